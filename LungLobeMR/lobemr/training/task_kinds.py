"""The tasks that a config can name: what each learns from, and the settings that it takes."""

from typing import NamedTuple

from lobemr.segmentation import model_folder

CT, MR = "ct", "mr"
COMPACT, MDGRU, NONEWNET = "compact", "md-gru", "nonewnet"

_ALWAYS = (
    *("task", "data", "output", "start_from", "widths", "steps", "batch_size", "learning_rate"),
    *("seed", "validate_every", "validation_samples"),
)
_EXAMS = ("labels", "labels_from", "only_corrected")
_PICTURES = ("matrix", "high_pass")
_WINDOWS = ("spacing_mm", "window", "inference_window", "padding", "border", "weight_decay")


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
    "lobes": Kind(CT, COMPACT, model_folder.LOBE_FRAME, ("unsure",)),
    "mr-lung": Kind(MR, COMPACT, model_folder.SLICES, ()),
    "mr-lobes": Kind(MR, COMPACT, model_folder.LOBE_FRAME, ()),
    "network-1": Kind(CT, MDGRU, model_folder.MASKED, (*_PICTURES, "thicknesses_mm", "sigmas")),
    "network-2": Kind(MR, MDGRU, model_folder.IMAGE_AND_MASK, _PICTURES),
    "network-3": Kind(MR, MDGRU, model_folder.IMAGE_ALONE, _PICTURES),
    "astley": Kind(MR, NONEWNET, model_folder.WINDOWS, _WINDOWS),
}
