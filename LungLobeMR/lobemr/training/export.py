"""Writing a trained network as a model folder."""

import copy
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import onnx
import safetensors.torch
import torch

from lobemr.segmentation.model_folder import write_model_folder
from lobemr.training.methods import METHODS
from lobemr.training.subjects import Subject
from lobemr.training.task_kinds import Kind


def export_model(
    network: torch.nn.Module, kind: Kind, input_shape: tuple[int, ...], folder: Path, **facts: Any
) -> None:
    """`facts` go into model.json."""
    network = copy.deepcopy(network).cpu().to(memory_format=torch.contiguous_format).eval()
    # Half precision halves the file. The ONNX form is made from the rounded weights, so the
    # two files hold the same network.
    weights = {
        name: tensor.half() if tensor.ndim > 1 else tensor
        for name, tensor in network.state_dict().items()
    }
    network.load_state_dict(weights)
    graph = METHODS[kind.network].as_onnx(network, input_shape)
    onnx.checker.check_model(graph)
    write_model_folder(
        folder, kind.preprocessing, network=graph, weights=safetensors.torch.save(weights), **facts
    )


def credits_for(subjects: Iterable[Subject]) -> list[dict[str, Any]]:
    collections: dict[tuple[str, str], list[str]] = {}
    for subject in subjects:
        collections.setdefault((subject.collection, subject.licence), []).append(subject.name)
    return [
        {"collection": collection, "licence": licence, "subjects": names}
        for (collection, licence), names in collections.items()
    ]
