"""Checking a stage's data without writing anything, and then preparing it. No torch."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from lobemr.errors import InputError
from lobemr.segmentation.model_folder import LEARNT_FROM_CT, LEARNT_FROM_MR, REAL_VESSELS
from lobemr.segmentation.pusterla.pictures import PictureSettings
from lobemr.synthesis.ct.set_folder import is_training_set, lung_area_of
from lobemr.synthesis.pusterla.training_set import TrainingSet
from lobemr.synthesis.pusterla.variants import variants_of
from lobemr.training.astley_task import WindowTask, window_settings
from lobemr.training.config import MDGRU, MR, NONEWNET, TrainingConfig
from lobemr.training.pusterla_tasks import MrPictureTask, PseudoMrTask
from lobemr.training.site.cohort import Cohort, Say, check_cohort, label_with_model
from lobemr.training.site.compact_tasks import MrLobeTask, MrLungTask
from lobemr.training.site.replay_task import ReplayTask
from lobemr.training.subjects import subjects_in_set, subjects_of
from lobemr.training.tasks import ChestTask, LobeTask, LungTask, Sources, Task

_USES = ("train", "validate")
_FEWEST_SLICES_STEP_MM = 60
_Tasks = dict[str, Callable[..., Task]]
_CT_TASKS: _Tasks = {"lung": LungTask, "chest": ChestTask, "lobes": LobeTask}
_MR_TASKS: _Tasks = {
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
    if config.task in _CT_TASKS:
        return _our_networks(config, say)
    sets = _check_set(config, say)
    settings = asdict(PictureSettings(config.matrix, config.high_pass, lung_area_of(config.data)))
    task = partial(PseudoMrTask, config)
    return lambda: TrainingData(task("train", sets[0]), task("validate", sets[1]), settings)


def add_replay(config: TrainingConfig, data: TrainingData) -> TrainingData:
    """Mix synthetic samples into those that a starting model trains on, if the config asks."""
    if not (config.replay and config.start_from and data.cohort):
        return data
    return replace(data, training=ReplayTask(config, data.training, data.cohort.of_use("train")))


def _site_mr(config: TrainingConfig, run: Path, say: Say) -> Callable[[], TrainingData]:
    checked = check_cohort(config, run, say)
    settings: dict[str, Any] = {}
    if config.kind.network == NONEWNET:
        settings = asdict(window_settings(config))
    elif config.kind.network == MDGRU:
        settings = asdict(PictureSettings(config.matrix, config.high_pass))
    elif config.kind.finds_lobes:
        settings = LEARNT_FROM_MR

    def prepare() -> TrainingData:
        cohort = label_with_model(checked, config, run, say) if config.labels_from else checked
        first, second = (_MR_TASKS[config.task](config, use, cohort.of_use(use)) for use in _USES)
        return TrainingData(first, second, settings, cohort)

    return prepare


def _check_set(config: TrainingConfig, say: Say) -> list[TrainingSet]:
    variants = variants_of(config.thicknesses_mm, config.sigmas)
    if not is_training_set(config.data):
        raise InputError(
            f"{config.data} is not a training set. Make one with: lobemr synth FOLDER_OF_CTS -o SET"
        )
    sets = {use: TrainingSet(config.data, use, variants) for use in _USES}
    for cts in sets.values():
        for member in cts.subjects:
            cts.stack(member, variants[0], _FEWEST_SLICES_STEP_MM)
    say(f"CTs: {', '.join(f'{len(cts.subjects)} to {use}' for use, cts in sets.items())}.")
    return list(sets.values())


def _our_networks(config: TrainingConfig, say: Say) -> Callable[[], TrainingData]:
    """Check a training set, or the folders `shapes` and `ct` that the shipped models came from."""
    if is_training_set(config.data) or not (config.data / "shapes").is_dir():
        sets = zip(map(subjects_in_set, _check_set(config, say)), _USES, strict=True)
        first, second = (Sources(subjects, subjects, use) for subjects, use in sets)
    else:
        first, second = (_public_sources(config, use) for use in _USES)
    task = _CT_TASKS[config.task]
    vessels = REAL_VESSELS if config.real_vessels and first.cts else {}
    settings = LEARNT_FROM_CT.get(config.task, vessels)
    return lambda: TrainingData(task(config, first), task(config, second), settings)


def _public_sources(config: TrainingConfig, use: str) -> Sources:
    shapes, cts = subjects_of(config.data / "shapes", use, "lobes.nii.gz"), config.data / "ct"
    if config.task != "lobes":
        return Sources(subjects_of(cts, use, "image.nii.gz"), shapes, use)
    # The lobe model can do with grown vessels alone, and takes none from diseased lungs.
    donors = subjects_of(cts, use, "image.nii.gz") if config.real_vessels and cts.is_dir() else []
    return Sources([ct for ct in donors if ct.name not in config.unsure], shapes, use)
