"""Naming every package that training lacks at once, before any slow work."""

from importlib.util import find_spec

from lobemr.errors import InputError

# What training needs besides torch and what segmenting needs.
PACKAGES = (
    "onnx>=1.16",
    "safetensors>=0.4",
    "tensorboard>=2.16",
    "tqdm>=4.60",
)


def check_installed() -> None:
    names = ["torch", "onnxruntime", *(requirement.partition(">")[0] for requirement in PACKAGES)]
    if absent := [name for name in names if find_spec(name) is None]:
        raise InputError(
            f"Training needs {', '.join(absent)}. Run: python -m pip install {' '.join(absent)}. "
            "In Slicer, the PseudoMRSynth module installs them when you first start training."
        )
