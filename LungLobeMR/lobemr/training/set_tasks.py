"""The shipped models' tasks on a training set that `lobemr synth` made."""

import hashlib

import numpy as np

from lobemr.images.image_files import read_volume
from lobemr.synthesis.lobe_samples import lobe_anatomy
from lobemr.synthesis.pusterla.manifest import IMAGE, LOBES
from lobemr.synthesis.pusterla.preparation import PreparedCt
from lobemr.synthesis.pusterla.training_set import TrainingSet
from lobemr.synthesis.random_contrast import RandomContrast
from lobemr.training.config import TrainingConfig
from lobemr.training.subjects import Subject, prepare_subjects
from lobemr.training.tasks import LobeTask, LungTask


def subjects_in_set(cts: TrainingSet) -> list[Subject]:
    """Named after their lobes' content. Only a CT of a stated collection keeps its id too."""
    subjects = []
    for member in cts.subjects:
        file = cts.folder / member.name / LOBES
        digest = hashlib.sha256(read_volume(file).voxels.tobytes()).hexdigest()[:12]
        name = f"{member.name if member.collection else 'ct'}-{digest}"
        subjects.append(Subject(name, file, member.collection or "The site's CT", member.licence))
    return subjects


class SetLungTask(LungTask):
    def __init__(self, config: TrainingConfig, use: str, cts: TrainingSet) -> None:
        self.subjects = subjects_in_set(cts)
        cache = config.output / "cache"
        self._prepare(
            prepare_subjects(self.subjects, cache / "ct", _real_body), self.subjects, cache
        )


class SetLobeTask(LobeTask):
    def __init__(self, config: TrainingConfig, use: str, cts: TrainingSet) -> None:
        self.subjects = subjects_in_set(cts)
        self._anatomies = prepare_subjects(
            self.subjects,
            config.output / "cache" / "lobes",
            lambda ct, rng: lobe_anatomy(read_volume(ct.file), self._TREES_PER_SHAPE, rng),
        )


def _real_body(subject: Subject, rng: np.random.Generator) -> np.ndarray:
    ct, lobes = read_volume(subject.file.with_name(IMAGE)), read_volume(subject.file)
    return RandomContrast(PreparedCt(ct, lobes)).body(rng)
