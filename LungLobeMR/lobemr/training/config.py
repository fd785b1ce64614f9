"""The TOML file that describes a training run."""

import tomllib
from dataclasses import MISSING, dataclass, field, fields
from pathlib import Path

from lobemr.errors import InputError

TASKS = ("lung", "lobes")


@dataclass(frozen=True)
class TrainingConfig:
    task: str
    data: Path
    output: Path
    widths: list[int]
    steps: int
    batch_size: int
    learning_rate: float
    seed: int = 0
    validate_every: int = 500
    validation_samples: int = 96
    unsure: dict[str, list[list[float]]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.task not in TASKS:
            raise InputError(f"task is {self.task!r}; it must be one of {', '.join(TASKS)}.")
        for name in ("steps", "batch_size", "validate_every", "validation_samples"):
            if not _is_count(getattr(self, name)):
                raise InputError(f"{name} must be a whole number above zero.")
        if not (isinstance(self.seed, int) and self.seed >= 0):
            raise InputError("seed must be a whole number, zero or above.")
        if not (isinstance(self.learning_rate, int | float) and self.learning_rate > 0):
            raise InputError("learning_rate must be a number above zero.")
        # Each level halves the picture, which the lobe frame's 24 slices allow three times.
        most = 5 if self.task == "lung" else 4
        if not (
            isinstance(self.widths, list)
            and 1 <= len(self.widths) <= most
            and all(map(_is_count, self.widths))
        ):
            raise InputError(f"widths must be a list of 1 to {most} whole numbers.")


def read_config(path: Path, data: Path | None = None, output: Path | None = None) -> TrainingConfig:
    """Folders in the file are relative to it; `data` and `output` take their place if given."""
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path.name} is not valid TOML: {error}") from error
    for name, folder in (("data", data), ("output", output)):
        if folder is not None:
            settings[name] = folder
        elif name in settings:
            settings[name] = path.parent / str(settings[name])
    known = {setting.name: setting for setting in fields(TrainingConfig)}
    if unknown := sorted(settings.keys() - known.keys()):
        raise InputError(
            f"{path.name} has unknown settings: {', '.join(unknown)}. Known: {', '.join(known)}."
        )
    missing = [
        name
        for name, setting in known.items()
        if name not in settings and setting.default is setting.default_factory is MISSING
    ]
    if missing:
        raise InputError(f"{path.name} must also set: {', '.join(missing)}.")
    return TrainingConfig(**settings)


def _is_count(value: object) -> bool:
    return isinstance(value, int) and value > 0
