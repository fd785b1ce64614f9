"""The model that a run starts from, where it does not start from nothing."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lobemr.errors import InputError
from lobemr.segmentation.model_folder import (
    REAL_VESSELS,
    model_folders_in,
    read_model_folder,
    read_weights,
)
from lobemr.segmentation.models import SHIPPED_MODELS
from lobemr.training.config import TrainingConfig

_LUNG, _LOBES, _CHEST = (SHIPPED_MODELS / task for task in ("lung", "lobes", "chest"))
# What "shipped" meant in older versions, by which their runs know their start: each model's hash,
# and how it was run.
FORMERLY_SHIPPED: tuple[dict[Path, tuple[str, dict[str, Any]]], ...] = (
    {
        _LUNG: ("6a259ab9a098ebc3dd24f2dee4cdb23aa7aa85c2597a82348369f858993f772c", {}),
        _LOBES: ("6da989961a65fb8ccfea45a5af1cf48627cd2a2905d7808384b058607158d3f9", {}),
    },
    {
        _LUNG: ("b5ef6cfc414e4216ad8ff561793fd4f1ed59a6e643eb34c81e3d5cd07d407cc4", {}),
        _LOBES: ("fd39e5877b423b38242f46591416b109e6f723f6d11bbd8707f30154b8eab742", REAL_VESSELS),
        _CHEST: ("f6eceeef43e3f158c4290f2494cc86f88666730fa1f501ee6ad4351b95b8d087", {}),
    },
)


@dataclass(frozen=True)
class StartingModel:
    folder: Path
    weights: bytes
    widths: list[int]
    sha256: str
    settings: dict[str, Any]
    # Its data keeps its credit in the models that follow from it.
    training_data: list[dict[str, Any]]


def starting_model(config: TrainingConfig) -> StartingModel | None:
    if config.start_from is None:
        return None
    models = {folder: read_model_folder(folder) for folder in model_folders_in(config.start_from)}
    fitting = [f for f, model in models.items() if model.preprocessing == config.kind.preprocessing]
    if len(fitting) != 1:
        raise InputError(
            f"start_from must hold one model of the kind that {config.task} trains, and "
            f"{config.start_from} holds {len(fitting)}. Choose another folder."
        )
    (folder,) = fitting
    if folder.resolve().parent == config.output.resolve():
        raise InputError("This run would replace the model it starts from. Choose another output.")
    description = models[folder].description
    widths = description.get("training", {}).get("widths") or config.widths
    if config.widths not in ([], widths):
        raise InputError(f"The model in start_from has the widths {widths}. Set widths to those.")
    return StartingModel(
        folder,
        read_weights(folder, models[folder]),
        widths,
        models[folder].sha256,
        description.get("settings", {}),
        description.get("training_data", []),
    )
