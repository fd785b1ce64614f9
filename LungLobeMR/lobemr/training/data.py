"""Checking a stage's data without writing anything, and then preparing it. No torch."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from lobemr.errors import InputError
from lobemr.segmentation.pusterla.pictures import PictureSettings
from lobemr.synthesis.ct.set_folder import is_training_set, lung_area_of
from lobemr.synthesis.pusterla.training_set import TrainingSet
from lobemr.synthesis.pusterla.variants import variants_of
from lobemr.training.astley_task import WindowTask, window_settings
from lobemr.training.config import MDGRU, MR, NONEWNET, TrainingConfig
from lobemr.training.pusterla_tasks import MrPictureTask, PseudoMrTask
from lobemr.training.set_tasks import SetLobeTask, SetLungTask
from lobemr.training.site.cohort import Cohort, Say, check_cohort, label_with_model
from lobemr.training.site.compact_tasks import MrLobeTask, MrLungTask
from lobemr.training.site.replay_task import ReplayTask
from lobemr.training.subjects import subjects_of
from lobemr.training.tasks import TASK_TYPES, Task, uses_cts, vessel_donors

_USES = ("train", "validate")
_FEWEST_SLICES_STEP_MM = 60
_SET_TASKS: dict[str, Callable[..., Task]] = {
    "lung": SetLungTask,
    "lobes": SetLobeTask,
    "network-1": PseudoMrTask,
}
_MR_TASKS: dict[str, Callable[..., Task]] = {
    "mr-lung": MrLungTask,
    "mr-lobes": MrLobeTask,
    "network-2": MrPictureTask,
    "network-3": MrPictureTask,
    "astley": WindowTask,
}


@dataclass(frozen=True)
class TrainingData:
    training: Task
    validation: Task
    # What the model must know of its training in order to prepare its input alike.
    model_settings: dict[str, Any] = field(default_factory=dict)
    cohort: Cohort | None = None


def check_data(config: TrainingConfig, run: Path, say: Say) -> Callable[[], TrainingData]:
    """Check a stage's data, and return the function that does the slow work of preparing it."""
    if not config.data.exists():
        raise InputError(f"There is no folder or file {config.data}. Check the path of the data.")
    if config.kind.data == MR:
        return _site_mr(config, run, say)
    if config.task in TASK_TYPES and not is_training_set(config.data):
        return _public_anatomy(config)
    return _training_set(config, say)


def add_replay(config: TrainingConfig, data: TrainingData) -> TrainingData:
    """Mix made-up samples into those that a starting model trains on, if the config asks."""
    if not (config.replay and config.start_from and data.cohort):
        return data
    return replace(data, training=ReplayTask(config, data.training, data.cohort.of_use("train")))


def _site_mr(config: TrainingConfig, run: Path, say: Say) -> Callable[[], TrainingData]:
    checked = check_cohort(config, run, say)
    settings = {}
    if config.kind.network == NONEWNET:
        settings = asdict(window_settings(config))
    elif config.kind.network == MDGRU:
        settings = asdict(PictureSettings(config.matrix, config.high_pass))
    elif config.kind.finds_lobes:
        settings = {"learnt_from_mr": True}

    def prepare() -> TrainingData:
        cohort = label_with_model(checked, config, run, say) if config.labels_from else checked
        first, second = (_MR_TASKS[config.task](config, use, cohort.of_use(use)) for use in _USES)
        return TrainingData(first, second, settings, cohort)

    return prepare


def _training_set(config: TrainingConfig, say: Say) -> Callable[[], TrainingData]:
    if config.task not in _SET_TASKS:
        raise InputError(f"{config.task} learns from a folder with shapes/ and ct/, not a set.")
    variants = variants_of(config.thicknesses_mm, config.sigmas)
    if not is_training_set(config.data):
        raise InputError(
            f"{config.data} is not a training set. Make one with: lobemr synth FOLDER_OF_CTS -o SET"
        )
    sets = {use: TrainingSet(config.data, use, variants) for use in _USES}
    settings = {}
    if config.kind.network == MDGRU:
        area = lung_area_of(config.data)
        settings = asdict(PictureSettings(config.matrix, config.high_pass, area))
    for cts in sets.values():
        for member in cts.subjects:
            cts.stack(member, variants[0], _FEWEST_SLICES_STEP_MM)
    say(f"CTs: {', '.join(f'{len(cts.subjects)} to {use}' for use, cts in sets.items())}.")

    def prepare() -> TrainingData:
        first, second = (_SET_TASKS[config.task](config, use, sets[use]) for use in _USES)
        return TrainingData(first, second, settings)

    return prepare


def _public_anatomy(config: TrainingConfig) -> Callable[[], TrainingData]:
    """The folders `shapes` and `ct`, from which the shipped models are made."""
    if not (config.data / "shapes").is_dir():
        raise InputError(
            f"{config.data} is neither a training set nor a folder with shapes/manifest.csv. "
            "Make a set with: lobemr synth FOLDER_OF_CTS -o SET"
        )
    for use in _USES:
        subjects_of(config.data / "shapes", use, "lobes.nii.gz")
        if uses_cts(config):
            subjects_of(config.data / "ct", use, "image.nii.gz")
    task = TASK_TYPES[config.task]
    real_vessels = config.task == "lobes" and uses_cts(config) and vessel_donors(config, "train")
    settings = {"real_vessels": True} if real_vessels else {}
    return lambda: TrainingData(task(config, "train"), task(config, "validate"), settings)
