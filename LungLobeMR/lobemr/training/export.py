"""Writing a trained network as a model folder."""

import copy
import io
import warnings
from pathlib import Path
from typing import Any

import onnx
import safetensors.torch
import torch

from lobemr.segmentation.model_folder import write_model_folder
from lobemr.training.tasks import Task


def export_model(network: torch.nn.Module, task: Task, run: dict[str, Any], folder: Path) -> None:
    """`run` holds the settings and score of the run, and names its task."""
    network = copy.deepcopy(network).cpu().to(memory_format=torch.contiguous_format).eval()
    # Half precision halves the file. The ONNX form is made from the rounded weights, so the
    # two files hold the same network.
    weights = {
        name: tensor.half() if tensor.ndim > 1 else tensor
        for name, tensor in network.state_dict().items()
    }
    network.load_state_dict(weights)
    collections: dict[tuple[str, str], list[str]] = {}
    for subject in task.subjects:
        collections.setdefault((subject.collection, subject.licence), []).append(subject.name)
    write_model_folder(
        folder,
        run["task"],
        network=_as_onnx(network, task.input_shape),
        weights=safetensors.torch.save(weights),
        training=run,
        training_data=[
            {"collection": collection, "licence": licence, "subjects": names}
            for (collection, licence), names in collections.items()
        ],
    )


def _as_onnx(network: torch.nn.Module, input_shape: tuple[int, ...]) -> bytes:
    # Slices come in any number and size; the lobe frame is fixed.
    free = {0: "slices", 2: "rows", 3: "columns"} if len(input_shape) == 3 else {}
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        # The tracing exporter is the one that every supported torch has.
        options = {"dynamo": False} if torch.__version__ >= "2.5" else {}
        torch.onnx.export(
            network,
            (torch.zeros(1, *input_shape),),
            buffer,
            input_names=["input"],
            output_names=["scores"],
            dynamic_axes={"input": free, "scores": free},
            opset_version=17,
            **options,
        )
    onnx.checker.check_model(buffer.getvalue())
    return buffer.getvalue()
