"""The tasks that a config can name, the settings for training one network, and their limits."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from lobemr.errors import InputError
from lobemr.segmentation import model_folder
from lobemr.segmentation.masked_pictures import MATRIX
from lobemr.segmentation.model_folder import SLICES
from lobemr.synthesis.pusterla.variants import SIGMAS, THICKNESSES_MM, variants_of

CT, MR = "ct", "mr"
COMPACT, SHARP, MDGRU, NONEWNET = "compact", "compact-sharp", "md-gru", "nonewnet"

_ALWAYS = (
    *("task", "data", "output", "start_from", "widths", "steps", "batch_size", "learning_rate"),
    *("seed", "validate_every", "validation_samples"),
)
_EXAMS = ("labels", "labels_from", "only_corrected")
_PICTURES = ("matrix", "high_pass", "short_run")
_WINDOWS = (
    *("spacing_mm", "window", "inference_window", "padding", "border", "weight_decay"),
    "short_run",
)
PATHS = ("data", "output", "labels", "start_from", "labels_from")


class Kind(NamedTuple):
    data: str
    network: str
    preprocessing: str
    own_settings: tuple[str, ...]

    @property
    def settings(self) -> tuple[str, ...]:
        return (*_ALWAYS, *(_EXAMS if self.data == MR else ()), *self.own_settings)

    @property
    def finds_lobes(self) -> bool:
        return model_folder.TASK_OF[self.preprocessing] == "lobes"


KINDS = {
    "lung": Kind(CT, COMPACT, model_folder.SLICES, ("unsure",)),
    "lobes": Kind(CT, COMPACT, model_folder.LOBE_FRAME, ("unsure", "real_vessels")),
    "chest": Kind(CT, SHARP, model_folder.CHEST_FRAME, ("unsure",)),
    "mr-lung": Kind(MR, COMPACT, model_folder.SLICES, ("replay",)),
    "mr-lobes": Kind(MR, COMPACT, model_folder.LOBE_FRAME, ("replay",)),
    "network-1": Kind(CT, MDGRU, model_folder.MASKED, (*_PICTURES, "thicknesses_mm", "sigmas")),
    "network-2": Kind(MR, MDGRU, model_folder.IMAGE_AND_MASK, _PICTURES),
    "network-3": Kind(MR, MDGRU, model_folder.IMAGE_ALONE, _PICTURES),
    "astley": Kind(MR, NONEWNET, model_folder.WINDOWS, _WINDOWS),
}


_Rule = tuple[Callable[[Any], bool], str]


def _whole(least: int, most: int) -> _Rule:
    return (
        lambda value: type(value) is int and least <= value <= most,
        f"a whole number from {least:,} to {most:,}",
    )


def _number(least: float, most: float) -> _Rule:
    return (
        lambda value: type(value) in (int, float) and least <= value <= most,
        f"a number from {least:g} to {most:g}",
    )


def _list(rule: _Rule, fewest: int, most: int) -> _Rule:
    count = most if fewest == most else f"up to {most}"
    return (
        lambda values: (
            isinstance(values, list) and fewest <= len(values) <= most and all(map(rule[0], values))
        ),
        f"a list in square brackets of {count}, each {rule[1]}",
    )


_Switch = Annotated[bool, (lambda value: isinstance(value, bool), "true or false")]
_Count = Annotated[int, _whole(1, 10**8)]
_Sizes = Annotated[list[float], _list(_number(0, 100), 1, 20)]
_Window = Annotated[list[int], _list(_whole(1, 512), 3, 3)]
_Margin = Annotated[list[int], _list(_whole(0, 256), 3, 3)]
_BALLS = _list(_list(_number(-1e5, 1e5), 4, 4), 0, 100)
_UNSURE: _Rule = (
    lambda table: isinstance(table, dict) and all(map(_BALLS[0], table.values())),
    "a table that gives a CT's id a list of balls, each [R, A, S, radius]",
)
_SPACING: _Rule = (
    lambda value: _number(0.5, 20)[0](value) or _number(0, 0)[0](value),
    "a number from 0.5 to 20, or 0 for the acquired voxels",
)


@dataclass(frozen=True)
class TrainingConfig:
    """One network's settings, as in docs/training.md. Its Kind lists those that count."""

    task: str
    data: Path
    output: Path
    steps: _Count
    batch_size: Annotated[int, _whole(1, 1024)]
    learning_rate: Annotated[float, _number(1e-12, 100)]
    # May be empty with `start_from`, whose model then decides.
    widths: Annotated[list[int], _list(_whole(1, 2048), 0, 9)] = field(default_factory=list)
    start_from: Path | None = None
    seed: Annotated[int, _whole(0, 2**32 - 1)] = 0
    validate_every: _Count = 500
    validation_samples: Annotated[int, _whole(1, 2000)] = 96
    unsure: Annotated[dict[str, list[list[float]]], _UNSURE] = field(default_factory=dict)
    real_vessels: _Switch = False

    labels: Path | None = None
    labels_from: Path | None = None
    only_corrected: _Switch = False
    replay: Annotated[float, _number(0, 0.9)] = 0.0

    matrix: Annotated[int, _whole(16, MATRIX)] = MATRIX
    high_pass: _Switch = True
    short_run: _Switch = False
    thicknesses_mm: _Sizes = field(default_factory=lambda: list(THICKNESSES_MM))
    sigmas: _Sizes = field(default_factory=lambda: list(SIGMAS))

    spacing_mm: Annotated[float, _SPACING] = 1.0
    window: _Window = field(default_factory=lambda: [96, 96, 96])
    inference_window: _Window = field(default_factory=lambda: [128, 128, 128])
    padding: _Margin = field(default_factory=lambda: [10, 10, 10])
    border: _Margin = field(default_factory=lambda: [1, 0, 0])
    weight_decay: Annotated[float, _number(0, 1)] = 1e-6

    def __post_init__(self) -> None:
        kind_of(self.task)
        for setting in fields(self):
            for fits, wanted in getattr(setting.type, "__metadata__", ()):
                if not fits(getattr(self, setting.name)):
                    raise InputError(f"{setting.name} must be {wanted}.")
        variants_of(self.thicknesses_mm, self.sigmas)
        if self.widths or not self.start_from:
            self._check_widths()

    @property
    def kind(self) -> Kind:
        return KINDS[self.task]

    @property
    def settings(self) -> dict[str, Any]:
        """What decides the result. Folders are left out: they may move, and may name people."""
        return {name: getattr(self, name) for name in self.kind.settings if name not in PATHS}

    def _check_widths(self) -> None:
        levels = len(self.widths)
        if self.kind.network in (COMPACT, SHARP):
            # Each level halves the picture, which the lobe frame's 24 slices allow three times.
            most = 5 if self.kind.preprocessing == SLICES else 4
            if not 1 <= levels <= most:
                raise InputError(f"widths must be a list of 1 to {most} whole numbers.")
        if self.kind.network == MDGRU and levels % 2 == 0:
            raise InputError(
                "widths must have an odd count: recurrent layers with a convolution between each "
                "two, as in [16, 25, 32, 45, 64]."
            )
        if self.kind.network == NONEWNET:
            if levels < 2:
                raise InputError("widths must have a number for each of 2 levels or more.")
            self._check_windows(2 ** (levels - 1))

    def _check_windows(self, multiple: int) -> None:
        flat = self.window[0] == 1
        if flat != (self.inference_window[0] == 1):
            raise InputError("For 2D, window and inference_window must both start with 1.")
        for name in ("window", "inference_window"):
            if any(side % multiple or side == multiple for side in getattr(self, name)[flat:]):
                raise InputError(
                    f"With {len(self.widths)} widths, the sides of {name} must be multiples of "
                    f"{multiple}, from {2 * multiple} up."
                )
        if any(
            2 * cut >= side for cut, side in zip(self.border, self.inference_window, strict=True)
        ):
            raise InputError("border must be less than half of inference_window.")


def kind_of(task: object) -> Kind:
    if not isinstance(task, str) or task not in KINDS:
        raise InputError(f"task is {task!r}; it must be one of {', '.join(KINDS)}.")
    return KINDS[task]
