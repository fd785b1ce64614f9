"""A model on disk: model.json, model.onnx and weights.safetensors."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lobemr.errors import InputError
from lobemr.files import written_whole
from lobemr.version import VERSION

FORMAT_VERSION = 1
DESCRIPTION, NETWORK, WEIGHTS = "model.json", "model.onnx", "weights.safetensors"

# The name of the preparation that each task's network expects of its input.
PREPROCESSING = {"lung": "slices-root-of-percentiles", "lobes": "frame-of-centroid-and-spread"}


@dataclass(frozen=True)
class ModelFolder:
    task: str
    network: bytes
    sha256: str


def read_model_folder(folder: Path) -> ModelFolder:
    if not (folder / DESCRIPTION).is_file() or not (folder / NETWORK).is_file():
        raise InputError(
            f"{folder} is not a model. Choose a folder that holds {DESCRIPTION} and {NETWORK}."
        )
    try:
        description = json.loads((folder / DESCRIPTION).read_bytes())
        too_new = description["format_version"] > FORMAT_VERSION
        task, expected = description["task"], description["hashes"][NETWORK]
        known = description["preprocessing"] == PREPROCESSING.get(task)
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder / DESCRIPTION} is damaged. Copy the model again.") from error
    if too_new or not known:
        raise InputError(f"The model in {folder} needs a newer LungLobeMR than {VERSION}.")
    network = (folder / NETWORK).read_bytes()
    if _sha256(network) != expected:
        raise InputError(f"{folder / NETWORK} does not match its hash. Copy the model again.")
    return ModelFolder(task, network, expected)


def write_model_folder(
    folder: Path, task: str, *, network: bytes, weights: bytes, **provenance: Any
) -> None:
    files = {NETWORK: network, WEIGHTS: weights}
    description = {
        "format_version": FORMAT_VERSION,
        "task": task,
        "preprocessing": PREPROCESSING[task],
        "lobemr_version": VERSION,
        "hashes": {name: _sha256(content) for name, content in files.items()},
        **provenance,
    }
    files[DESCRIPTION] = json.dumps(description, indent=1).encode() + b"\n"
    for name, content in files.items():
        with written_whole(folder / name) as scratch:
            scratch.write_bytes(content)


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
