"""The file that a run resumes from, and whether it belongs to this run."""

import hashlib
import json
import pickle
from dataclasses import replace
from typing import Any

import torch

from lobemr.errors import InputError
from lobemr.segmentation.model_folder import DESCRIPTION
from lobemr.storage.staging import staged_file
from lobemr.training.config import TrainingConfig
from lobemr.training.data import TrainingData
from lobemr.training.recipes import MODEL
from lobemr.training.starting import FORMERLY_SHIPPED, StartingModel, starting_model

CHECKPOINT, FORMAT_VERSION = "checkpoint.pt", 1
_WAY_OUT = "Choose another output folder; start_from can take up its model there."


def continued_config(config: TrainingConfig) -> TrainingConfig:
    """Return the settings to go on with. Refuse a folder that holds other work."""
    if not (state := _read_state(config)):
        return config
    settings = json.loads(state["settings"])
    # A run that is older than these settings ends as it began.
    if config.replay and "replay" not in settings:
        config = replace(config, replay=0.0)
    if config.short_run and "short_run" not in settings:
        config = replace(config, short_run=False, learning_rate=settings["learning_rate"])
    if config.real_vessels and "real_vessels" not in settings:
        config = replace(config, real_vessels=False, unsure=settings["unsure"])
    settings = {"replay": 0, "short_run": False, "real_vessels": False} | settings
    # Without widths, the model in start_from decides them.
    changed = [k for k, v in config.settings.items() if settings.get(k) != v and v != []]
    if changed:
        was = ", ".join(f"{name} = {settings.get(name)}" for name in changed)
        raise InputError(f"{config.output} holds a run with other settings ({was}). {_WAY_OUT}")
    return config


def continued_start(config: TrainingConfig) -> StartingModel | None:
    """Return the starting model, or for a run that an older version began, the one it had."""
    start, state = starting_model(config), _read_state(config)
    if start and state:
        for models in FORMERLY_SHIPPED:
            sha256, settings = models.get(start.folder, ("", {}))
            if sha256 and state.get("start_from") == sha256:
                # The checkpoint has the weights, which must be run as they were then.
                return replace(start, sha256=sha256, settings=settings)
    return start


def _read_state(config: TrainingConfig) -> dict[str, Any] | None:
    """Read the state to resume from, if there is one."""
    path = config.output / CHECKPOINT
    if not path.exists():
        if (config.output / MODEL / DESCRIPTION).exists():
            raise InputError(f"{config.output} holds a model but no run to resume. {_WAY_OUT}")
        return None
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
        _, step = state["settings"], state["step"]
    except (RuntimeError, pickle.UnpicklingError, EOFError, KeyError, OSError) as error:
        raise InputError(f"{path} is damaged, so the run cannot resume. {_WAY_OUT}") from error
    return state if step else None


class Checkpoint:
    def __init__(
        self,
        config: TrainingConfig,
        data: TrainingData,
        start: StartingModel | None,
        processes: int,
    ) -> None:
        self._config = config
        names = [[s.name for s in task.subjects] for task in (data.training, data.validation)]
        self._origins = {
            "data": hashlib.sha256(json.dumps(names).encode()).hexdigest(),
            "start_from": start.sha256 if start else "",
            "processes": processes,
        }

    def read(self) -> dict[str, Any] | None:
        # Another run may have written here since the settings were checked.
        state = _read_state(continued_config(self._config))
        for name, origin in self._origins.items():
            if state and state.get(name, origin) != origin:
                raise InputError(
                    f"{self._config.output} holds a run that differs in its {name}. {_WAY_OUT}"
                )
        return state

    def write(self, state: dict[str, Any]) -> None:
        heading = {"format_version": FORMAT_VERSION, "settings": json.dumps(self._config.settings)}
        with staged_file(self._config.output / CHECKPOINT) as scratch, scratch.open("wb") as file:
            torch.save({**heading, **self._origins, **state}, file)
