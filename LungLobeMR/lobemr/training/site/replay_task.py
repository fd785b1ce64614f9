"""Mixing synthetic scans into a site's exams, so that a model does not forget other scanners.

Their targets are the starting model's own answers. True labels would teach it these few shapes.
Half are the site's own exams as another scanner might show them. Without those, the network takes
whatever is not synthetic for the site's, and draws it in the site's way.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import softmax

from lobemr import phantom
from lobemr.anatomy.structures import LEFT_UPPER, RIGHT_UPPER
from lobemr.images.masks import bounding_box
from lobemr.images.volume import Volume
from lobemr.segmentation.lobes import predict_chances
from lobemr.segmentation.models import Network
from lobemr.synthesis.bodies import body_from_lobes
from lobemr.synthesis.fields import centred_axis
from lobemr.synthesis.lobe_samples import lobe_anatomy
from lobemr.synthesis.lung_texture import acquired, blurred, lung_signal
from lobemr.training.config import TrainingConfig
from lobemr.training.site.compact_tasks import MrLobeTask, MrLungTask
from lobemr.training.site.exams import SiteExam
from lobemr.training.starting import starting_model
from lobemr.training.subjects import Prepared, Subject
from lobemr.training.tasks import LobeTask, LungTask, Task, within_lungs

_MOST_SHAPES = 8
# A stack with less lung than this, in any direction, is no shape to build a chest around.
_LEAST_EXTENT_MM = 80
_TREES = 2
_OTHER_POWERS = (1.7, 3)


class ReplayTask:
    """A site's task, of whose samples the share `replay` is synthetic."""

    def __init__(self, config: TrainingConfig, site: Task, exams: list[SiteExam]) -> None:
        self.subjects, self.input_shape = site.subjects, site.input_shape
        self.classes, self.scored = site.classes, site.scored
        self._site, self._share = site, config.replay
        self._finds_lobes = config.kind.finds_lobes
        shapes = exams[:_MOST_SHAPES]
        self._synthetic: Sequence[Task]
        if self._finds_lobes:
            self._synthetic = _InventedLobes(config, shapes), _AlteredLobes(config, "train", exams)
        else:
            self._synthetic = _InventedLungs(config, shapes), _AlteredLungs(config, "train", exams)
        start = starting_model(config)
        assert start
        self._teacher = Network(start.folder, threads=1)

    def sample(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        if rng.random() >= self._share:
            return self._site.sample(rng)
        inputs, shares = self._synthetic[int(rng.integers(2))].sample(rng)
        if not self._finds_lobes:
            return inputs, softmax(self._teacher.scores(inputs[None])[0], axis=0) * shares.sum(0)
        return inputs, within_lungs(predict_chances(inputs, self._teacher), inputs)


class _InventedLungs(LungTask):
    def __init__(self, config: TrainingConfig, exams: list[SiteExam]) -> None:
        bodies = _prepare_shapes(config, exams, body_from_lobes)
        self._bodies = bodies, bodies, bodies


class _InventedLobes(LobeTask):
    def __init__(self, config: TrainingConfig, exams: list[SiteExam]) -> None:
        self._anatomies = _prepare_shapes(
            config, exams, lambda lobes, rng: lobe_anatomy(lobes, _TREES, rng)
        )


class _AlteredLungs(MrLungTask):
    """The site's slices, with far more or far less contrast than its exams differ by."""

    def _rescan(self, picture: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        power = rng.uniform(*_OTHER_POWERS) ** rng.choice([-1, 1])
        return super()._rescan(np.maximum(picture, 0) ** power, rng)


class _AlteredLobes(MrLobeTask):
    """The site's outlines, some drawn wider, around a synthetic lung."""

    def _varied(
        self, layers: np.ndarray, spacing: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        _, outline, lobes = super()._varied(layers, spacing, rng)
        axes = [centred_axis(size, step) for size, step in zip(outline.shape, spacing, strict=True)]
        lung = blurred(outline.astype(np.float32), spacing, rng.uniform(4, 11))
        outline = lung > rng.uniform(0.1, 0.6)
        lung = outline.astype(np.float32) if rng.random() < 0.5 else lung
        signal = lung * lung_signal(lung, None, axes, spacing[1], rng) + 1 - lung
        return acquired(signal, axes, spacing, rng), outline, lobes


def _prepare_shapes(
    config: TrainingConfig,
    exams: list[SiteExam],
    build: Callable[[Volume, np.random.Generator], np.ndarray],
) -> Prepared:
    """Build an anatomy around each exam's lungs or, where those are too thin, the phantom's."""

    def prepare(index: int, rng: np.random.Generator) -> np.ndarray:
        image, labels = exams[index].read()
        if not exams[index].with_lobes:
            labels = np.array([0, LEFT_UPPER.label, RIGHT_UPPER.label], np.uint8)[labels]
        extent = np.multiply(labels[bounding_box(labels > 0)].shape, image.grid.spacing)
        if extent.min() >= _LEAST_EXTENT_MM:
            return build(image.with_voxels(labels), rng)
        return build(phantom.chest(slices=24, pixels=96, breath=rng.uniform(-1, 1)).lobes, rng)

    subjects = [Subject(exam.digest, config.data, "", "") for exam in exams]
    return Prepared(subjects, config.output / "cache" / "replay", prepare)
