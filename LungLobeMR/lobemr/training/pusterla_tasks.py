"""What Pusterla's three networks learn from."""

import numpy as np

from lobemr.anatomy.structures import LOBES
from lobemr.images.separable import stretch_axes
from lobemr.segmentation.model_folder import IMAGE_AND_MASK
from lobemr.segmentation.pusterla.pictures import network_input
from lobemr.segmentation.pusterla.predicting import whole_pictures
from lobemr.synthesis.pusterla.training_set import TrainingSet
from lobemr.training.config import TrainingConfig
from lobemr.training.site.exams import Labelled, SiteExam
from lobemr.training.site.prepared_exams import Stack, Stacks
from lobemr.training.subjects import subjects_in_set
from lobemr.training.warps import warp_picture

# The noise's SD is drawn up to this share of the picture's own.
_NOISE = 0.1
_LABELS = np.array([lobe.label for lobe in LOBES])


class _PictureTask:
    classes = 1 + len(LOBES)
    scored = slice(1, None)

    def __init__(self, config: TrainingConfig, use: str) -> None:
        self._config, self._augments = config, use == "train"
        self._with_mask = config.kind.preprocessing == IMAGE_AND_MASK
        channels = (1 + self._with_mask) * (1 + config.high_pass)
        self.input_shape: tuple[int, ...] = (channels, config.matrix, config.matrix)

    def _example(
        self, picture: np.ndarray, labels: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        layers = np.stack([picture, *(labels == _LABELS[:, None, None])])
        layers = stretch_axes(layers, self.input_shape[1:])
        if self._augments:
            layers = warp_picture(layers, rng)
            noise = rng.uniform(0, _NOISE) * layers[0].std()
            layers[0] += noise * rng.standard_normal(layers[0].shape, np.float32)
        lung = layers[1:].sum(axis=0)
        seen = np.stack([layers[0], lung] if self._with_mask else [layers[0]])
        targets = np.stack([np.maximum(1 - lung, 0), *layers[1:]])
        return network_input(seen, high_pass=self._config.high_pass), targets


class PseudoMrTask(_PictureTask):
    """Network-1: masked pseudo-MR, drawn on the fly."""

    def __init__(self, config: TrainingConfig, use: str, cts: TrainingSet) -> None:
        super().__init__(config, use)
        self.subjects, self._cts = subjects_in_set(cts), cts

    def sample(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        return self._example(*self._cts.sample(rng), rng)


class MrPictureTask(_PictureTask):
    """Network-2 and Network-3: unmasked MR slices, with and without their lung mask."""

    def __init__(self, config: TrainingConfig, use: str, exams: list[SiteExam]) -> None:
        super().__init__(config, use)
        self._stacks = Stacks(exams, config.output / "cache" / "pictures", _pictures)
        self.subjects = self._stacks.subjects

    def sample(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        pictures, labels = self._stacks.any(rng).layers
        index = rng.integers(len(pictures))
        return self._example(pictures[index], labels[index], rng)


def _pictures(exam: Labelled) -> Stack:
    frame, layers = whole_pictures(exam.image)
    shares = [frame.pictures(exam.labels == label) for label in _LABELS]
    labels = (np.sum(shares, axis=0) > 0.5) * _LABELS[np.argmax(shares, axis=0)]
    return Stack(np.stack([*layers, labels]))
