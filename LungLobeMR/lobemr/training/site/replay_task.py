"""Mixing made-up scans into a site's exams, so that a model does not forget other scanners.

Their targets are the starting model's own answers. True labels would teach it these few shapes.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import softmax

from lobemr import phantom
from lobemr.anatomy.structures import LEFT_UPPER, LUNG_LABEL_OF_LOBE, RIGHT_UPPER
from lobemr.images.masks import bounding_box
from lobemr.images.separable import stretch_axes
from lobemr.images.volume import Volume
from lobemr.segmentation.lobes import predict_chances
from lobemr.segmentation.models import Network
from lobemr.synthesis.bodies import body_from_lobes
from lobemr.synthesis.lobe_samples import lobe_anatomy
from lobemr.training.config import TrainingConfig
from lobemr.training.site.exams import SiteExam
from lobemr.training.starting import starting_model
from lobemr.training.subjects import Subject, prepare_subjects
from lobemr.training.tasks import LobeTask, LungTask, Task

_MOST_SHAPES = 8
# A stack with less lung than this, in any direction, is no shape to build a chest around.
_LEAST_EXTENT_MM = 80
_TREES = 2


class ReplayTask:
    """A site's task, of whose samples the share `replay` is made up."""

    def __init__(self, config: TrainingConfig, site: Task, exams: list[SiteExam]) -> None:
        self.subjects, self.input_shape = site.subjects, site.input_shape
        self.classes, self.scored = site.classes, site.scored
        self._site, self._share = site, config.replay
        made_up = _MadeUpLobes if config.kind.finds_lobes else _MadeUpLungs
        start = starting_model(config)
        assert start
        self._made_up = made_up(config, exams[:_MOST_SHAPES], Network(start.folder, threads=1))

    def sample(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        return (self._made_up if rng.random() < self._share else self._site).sample(rng)


class _MadeUpLungs(LungTask):
    def __init__(self, config: TrainingConfig, exams: list[SiteExam], start: Network) -> None:
        bodies = _prepare_shapes(config, exams, body_from_lobes)
        self._bodies = bodies, bodies, bodies
        self._teacher = start

    def sample(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        picture, shares = super().sample(rng)
        return picture, softmax(self._teacher.scores(picture[None])[0], axis=0) * shares.sum(0)


class _MadeUpLobes(LobeTask):
    def __init__(self, config: TrainingConfig, exams: list[SiteExam], start: Network) -> None:
        self._anatomies = _prepare_shapes(
            config, exams, lambda lobes, rng: lobe_anatomy(lobes, _TREES, rng)
        )
        self._teacher = start

    def sample(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        inputs, shares = super().sample(rng)
        lungs = stretch_axes(inputs[:2], shares.shape[2:])[np.subtract(LUNG_LABEL_OF_LOBE[1:], 1)]
        return inputs, predict_chances(inputs, self._teacher) * lungs


def _prepare_shapes(
    config: TrainingConfig,
    exams: list[SiteExam],
    build: Callable[[Volume, np.random.Generator], np.ndarray],
) -> list[np.ndarray]:
    """Build an anatomy around each exam's lungs or, where those are too thin, the phantom's."""
    by_name = {exam.digest: exam for exam in exams}

    def prepare(subject: Subject, rng: np.random.Generator) -> np.ndarray:
        exam = by_name[subject.name]
        image, labels = exam.read()
        if not exam.with_lobes:
            labels = np.array([0, LEFT_UPPER.label, RIGHT_UPPER.label], np.uint8)[labels]
        extent = np.multiply(labels[bounding_box(labels > 0)].shape, image.grid.spacing)
        if extent.min() >= _LEAST_EXTENT_MM:
            return build(image.with_voxels(labels), rng)
        return build(phantom.chest(slices=24, pixels=96, breath=rng.uniform(-1, 1)).lobes, rng)

    subjects = [Subject(name, config.data, "", "") for name in by_name]
    return prepare_subjects(subjects, config.output / "cache" / "replay", prepare)
