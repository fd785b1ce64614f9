"""The model that a run starts from, where it does not start from nothing."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lobemr.errors import InputError
from lobemr.segmentation.model_folder import model_folders_in, read_model_folder, read_weights
from lobemr.training.config import TrainingConfig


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
