"""How each family of networks is built, optimised, scored and exported."""

import io
import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch

from lobemr.errors import InputError
from lobemr.training.config import COMPACT, MDGRU, NONEWNET, SHARP, TrainingConfig
from lobemr.training.muon import Muon
from lobemr.training.networks.mdgru import MdGru
from lobemr.training.networks.mdgru_onnx import mdgru_as_onnx
from lobemr.training.networks.nonewnet import NoNewNet
from lobemr.training.unet import CompactUNet

_Optimisers = list[torch.optim.Optimizer]
_Shape = tuple[int, ...]


def segmentation_loss(scores: torch.Tensor, targets: torch.Tensor, scored: slice) -> torch.Tensor:
    """Cross-entropy plus soft Dice over the batch, which keeps the small middle lobe in play."""
    log_probabilities = scores.float().log_softmax(1)
    entropy = cross_entropy(log_probabilities, targets)
    return entropy + 1 - dice_by_class(log_probabilities.exp(), targets)[scored].mean()


def cross_entropy(log_probabilities: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    return -(targets * log_probabilities).sum() / targets.sum().clamp(min=1)


def dice_by_class(probabilities: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    axes = (0, *range(2, targets.ndim))
    overlap = (probabilities * targets).sum(axes)
    predicted = (probabilities * targets.sum(1, keepdim=True)).sum(axes)
    return (2 * overlap + 1) / (predicted + targets.sum(axes) + 1)


class Method(NamedTuple):
    # Called with the number of dimensions, of inputs and of classes, and the widths.
    network: Callable[[int, int, int, list[int]], torch.nn.Module]
    optimisers: Callable[[torch.nn.Module, TrainingConfig], _Optimisers]
    loss: Callable[[torch.Tensor, torch.Tensor, slice], torch.Tensor]
    # The share of the learning rate to use, for the share of the steps that is done.
    schedule: Callable[[float], float]
    # Called with the shape of one input.
    as_onnx: Callable[[torch.nn.Module, _Shape], bytes]
    channels_last: bool = False


def _muon_and_adam(network: torch.nn.Module, config: TrainingConfig) -> _Optimisers:
    recurrent = isinstance(network, MdGru)
    kernels: list[torch.Tensor] = []
    others: list[torch.Tensor] = []
    for name, parameter in network.named_parameters():
        hidden = parameter.ndim > 1 and not name.startswith(("head", "place"))
        hidden &= not recurrent or name.endswith("kernels")
        (kernels if hidden else others).append(parameter)
    return [
        Muon(kernels, config.learning_rate, weight_decay=0.05, output_axes=1 + recurrent),
        torch.optim.AdamW(others, config.learning_rate, weight_decay=0),
    ]


def _adadelta(network: torch.nn.Module, config: TrainingConfig) -> _Optimisers:
    return [torch.optim.Adadelta(network.parameters(), config.learning_rate, rho=0.9)]


def _adam_with_l2(network: torch.nn.Module, config: TrainingConfig) -> _Optimisers:
    kernels = [parameter for parameter in network.parameters() if parameter.ndim > 1]
    others = [parameter for parameter in network.parameters() if parameter.ndim == 1]
    groups = [{"params": kernels, "weight_decay": config.weight_decay}, {"params": others}]
    return [torch.optim.Adam(groups, config.learning_rate)]


def _plain_cross_entropy(scores: torch.Tensor, targets: torch.Tensor, _: slice) -> torch.Tensor:
    return cross_entropy(scores.float().log_softmax(1), targets)


def _trapezoid(progress: float) -> float:
    """A short warm-up, a plateau, then a straight line down to zero."""
    return min(progress / 0.01, 1, (1 - progress) / 0.7)


def _constant(progress: float) -> float:
    return 1


def _compact_as_onnx(network: torch.nn.Module, shape: _Shape) -> bytes:
    # Slices come in any number and size; the lobe frame is fixed.
    return _trace_to_onnx(
        network, shape, {0: "slices", 2: "rows", 3: "columns"} if len(shape) == 3 else {}
    )


def _nonewnet_as_onnx(network: torch.nn.Module, shape: _Shape) -> bytes:
    sides = ("slices", "rows", "columns")[1 - len(shape) :]
    smallest = (shape[0], *[2 * 2 ** len(network.down)] * len(sides))
    return _trace_to_onnx(network, smallest, {0: "windows", **dict(enumerate(sides, 2))})


def check_exporter() -> None:
    """Refuse a torch whose ONNX exporter fails, before any step is trained in vain."""
    try:
        _trace_to_onnx(torch.nn.Conv2d(1, 1, 1), (1, 2, 2), {})
    except Exception as error:  # It is deprecated, and nobody knows how it will go.
        raise InputError(
            f"torch {torch.__version__} cannot write the trained model ({error}). "
            'Install one that can: python -m pip install "torch<2.14"'
        ) from error


def _trace_to_onnx(network: torch.nn.Module, shape: _Shape, free_axes: dict[int, str]) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        # Every supported torch has the tracing exporter. Its successor needs another package.
        options = {"dynamo": False} if torch.__version__ >= "2.5" else {}
        torch.onnx.export(
            network,
            (torch.zeros(1, *shape),),
            buffer,
            input_names=["input"],
            output_names=["scores"],
            dynamic_axes={"input": free_axes, "scores": free_axes},
            opset_version=17,
            **options,
        )
    return buffer.getvalue()


_COMPACT = Method(
    CompactUNet, _muon_and_adam, segmentation_loss, _trapezoid, _compact_as_onnx, True
)
METHODS = {
    COMPACT: _COMPACT,
    SHARP: _COMPACT._replace(network=partial(CompactUNet, sharp=True)),
    MDGRU: Method(MdGru, _adadelta, _plain_cross_entropy, _constant, mdgru_as_onnx),
    NONEWNET: Method(NoNewNet, _adam_with_l2, _plain_cross_entropy, _constant, _nonewnet_as_onnx),
}


def method_of(config: TrainingConfig) -> Method:
    method = METHODS[config.kind.network]
    if not config.short_run:
        return method
    # The published optimisers need a GPU's many steps, and cross-entropy long ignores a lobe of
    # 1% of the picture.
    short = method._replace(optimisers=_muon_and_adam, loss=segmentation_loss, schedule=_trapezoid)
    if config.kind.network != MDGRU:
        return short
    # So small a network leans on DropConnect's noise, and without it draws the lungs too wide.
    return short._replace(network=partial(MdGru, drop_connect=False))
