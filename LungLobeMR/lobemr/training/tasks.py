"""What each model learns from: endless samples, each an input and its target shares."""

from functools import partial
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from lobemr.anatomy import lobe_frame
from lobemr.anatomy.structures import LOBES, LUNG_LABEL_OF_LOBE
from lobemr.images.brightness import brightness_range, normalise_brightness
from lobemr.images.image_files import read_volume
from lobemr.images.separable import stretch_axes
from lobemr.images.volume import Volume
from lobemr.segmentation import chest_frame
from lobemr.segmentation.lungs import slice_channels
from lobemr.segmentation.models import load_models
from lobemr.synthesis import canvas, tissues
from lobemr.synthesis.bodies import bodies_from_ct, body_from_lobes, body_reshaped
from lobemr.synthesis.chest_samples import ChestSample, continued_lobes, lobes_on_canvas
from lobemr.synthesis.ct_vessels import lobes_and_blood, moved_vessels
from lobemr.synthesis.lobe_samples import SPACING, LobeSample, lobe_anatomy, lobes_of
from lobemr.synthesis.lung_samples import lung_sample
from lobemr.synthesis.pusterla.manifest import IMAGE
from lobemr.synthesis.pusterla.preparation import PreparedCt
from lobemr.synthesis.random_contrast import RandomContrast
from lobemr.synthesis.shape_model import ShapeModel, deviation, lobe_depths
from lobemr.training.config import TrainingConfig
from lobemr.training.subjects import Prepared, Subject


class Task(Protocol):
    """Targets have a channel for each class; where they sum to less than 1 they count less."""

    subjects: list[Subject]
    input_shape: tuple[int, ...]
    classes: int
    # The classes whose Dice is reported and optimised.
    scored: slice

    def sample(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]: ...


class Sources(NamedTuple):
    """The CTs and the lobe maps of one use. In a training set, each subject is both."""

    cts: list[Subject]
    shapes: list[Subject]
    use: str

    @property
    def is_set(self) -> bool:
        return self.cts == self.shapes

    @property
    def subjects(self) -> list[Subject]:
        return self.shapes if self.is_set else self.cts + self.shapes

    def ct(self, index: int) -> Volume:
        return read_volume(self.cts[index].file.with_name(IMAGE))

    def lobes(self, index: int) -> Volume:
        return read_volume(self.shapes[index].file)


class LungTask:
    """Pictures of CT bodies, of those warped around the lobe maps, and of invented bodies."""

    input_shape: tuple[int, ...] = (3, 128, 128)
    classes = 3
    scored = slice(1, None)
    _TORSOS_PER_CT = 6
    _SHARES = (0.22, 0.53, 0.25)

    def __init__(self, config: TrainingConfig, sources: Sources) -> None:
        def real(index: int, rng: np.random.Generator) -> np.ndarray:
            ct, unsure = sources.ct(index), config.unsure.get(sources.cts[index].name, [])
            if sources.is_set:
                return RandomContrast(PreparedCt(ct, sources.lobes(index))).body(rng)
            return bodies_from_ct(ct, unsure, self._TORSOS_PER_CT, rng)

        self.subjects, cache = sources.subjects, config.output / "cache"
        self._prepare(Prepared(sources.cts, cache / "ct", real), sources, cache)

    def _prepare(self, real: Prepared, sources: Sources, cache: Path) -> None:
        shapes = partial(Prepared, sources.shapes)
        drawn = shapes(cache / "shapes", lambda n, rng: body_from_lobes(sources.lobes(n), rng))
        warped = shapes(cache / "warped", lambda n, rng: body_reshaped(_any(real, rng), drawn[n]))
        self._bodies = real, warped, drawn

    def sample(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        bodies = self._bodies[rng.choice(len(self._SHARES), p=self._SHARES)]
        pictures, shares = lung_sample(_any(bodies, rng), self.input_shape[-1], rng)
        dark, bright = brightness_range(pictures[0, ::2, ::2])
        # In a stack, other slices set the scale too, so an empty slice stays dark.
        bright = max(bright, rng.uniform(0, 1.1)) * rng.lognormal(0.05, 0.2)
        return slice_channels(*normalise_brightness(pictures, dark, bright)), shares


class ChestTask(LungTask):
    """Stacks with painted disease, of a warped CT body or an invented one for each lobe map."""

    input_shape: tuple[int, ...] = (chest_frame.INPUT_CHANNELS, *chest_frame.SHAPE)
    classes = len(chest_frame.CLASSES)
    _WARPED_SHARE = 0.65

    def _prepare(self, real: Prepared, sources: Sources, cache: Path) -> None:
        def body(index: int, rng: np.random.Generator) -> np.ndarray:
            if rng.random() > self._WARPED_SHARE:
                return body_from_lobes(sources.lobes(index), rng)
            lungs = (lobes_on_canvas(sources.lobes(index)) > 0) * np.uint8(tissues.LEFT)
            return body_reshaped(_any(real, rng), lungs)

        shapes = partial(Prepared, sources.shapes)
        self._chests = shapes(cache / "chests", body)
        self._lobes = shapes(cache / "placed", lambda n, _: continued_lobes(sources.lobes(n)))

    def sample(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        shape = int(rng.integers(len(self._chests)))
        stack = ChestSample(self._chests[shape], self._lobes[shape], rng)
        if not stack.sides.any():
            return self.sample(rng)
        frame = chest_frame.ChestFrame(
            stack.sides, stack.spacing, rng.normal(0, 0.02, 3), rng.lognormal(0, 0.04, 3)
        )
        return frame.network_input(stack.image, stack.sides > 0), frame.to_frame(stack.shares)


class LobeTask:
    input_shape: tuple[int, ...] = (lobe_frame.INPUT_CHANNELS, *lobe_frame.INPUT_SHAPE)
    classes = len(LOBES)
    scored = slice(None)
    _TREES_PER_SHAPE = 4
    _MOVED_PER_SHAPE, _MOVED_SHARE = 2, 0.4
    _AVERAGED_SHAPES = 40
    _moved: Prepared | None = None
    _shape_model: ShapeModel | None = None

    def __init__(self, config: TrainingConfig, sources: Sources) -> None:
        def grown(index: int, rng: np.random.Generator) -> np.ndarray:
            return lobe_anatomy(sources.lobes(index), self._TREES_PER_SHAPE, rng)

        def blood(index: int, _: np.random.Generator) -> np.ndarray:
            lobes = sources.lobes(index) if sources.is_set else load_models().lobes
            return lobes_and_blood(sources.ct(index), lobes, SPACING)

        def moved(index: int, rng: np.random.Generator) -> np.ndarray:
            # A set's CTs keep their own vessels.
            own = [donors[n] for n in ([index] if sources.is_set else range(len(donors)))]
            lobes, count = lobes_of(self._anatomies[index]), min(len(own), self._MOVED_PER_SHAPE)
            return np.stack([moved_vessels(lobes, own, rng) for _ in range(count)])

        self.subjects, cache = sources.subjects, config.output / "cache"
        self._anatomies = Prepared(sources.shapes, cache / "lobes", grown)
        if config.real_vessels and sources.cts:
            donors = Prepared(sources.cts, cache / "blood", blood)
            self._moved = Prepared(sources.shapes, cache / "moved", moved)
        if sources.use == "train":
            self._shape_model = self._fit_shapes(sources.shapes, cache)

    def _fit_shapes(self, shapes: list[Subject], cache: Path) -> ShapeModel:
        depths = Prepared(
            shapes, cache / "depths", lambda n, _: lobe_depths(lobes_of(self._anatomies[n]))
        )
        average = np.mean([depths[n] for n in range(len(shapes))[: self._AVERAGED_SHAPES]], axis=0)
        shifts = Prepared(shapes, cache / "shifts", lambda n, _: deviation(depths[n], average))
        return ShapeModel([shifts[n] for n in range(len(shapes))])

    def sample(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        shape = int(rng.integers(len(self._anatomies)))
        trees = self._moved[shape] if self._moved and rng.random() < self._MOVED_SHARE else None
        mixture = self._shape_model.mixture(shape, rng) if self._shape_model else None
        stack = LobeSample(self._anatomies[shape], rng, trees, mixture)
        if not stack.sides.any():
            return self.sample(rng)
        frame = lobe_frame.LobeFrame(stack.sides, stack.spacing)
        inputs = frame.network_input(stack.image)
        lobes = stack.lobes_at(frame.positions(lobe_frame.OUTPUT_SHAPE))
        return inputs, within_lungs(np.stack([lobes == lobe.label for lobe in LOBES]), inputs)


def within_lungs(lobes: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """Weigh each of five lobes' shares by that of its lung in the lobe network's `inputs`."""
    return lobes * stretch_axes(inputs[:2], lobes.shape[2:])[np.subtract(LUNG_LABEL_OF_LOBE[1:], 1)]


def _any(bodies: Prepared, rng: np.random.Generator) -> np.ndarray:
    """Draw a body map. A CT may have several."""
    torsos = bodies[int(rng.integers(len(bodies)))].reshape(-1, *canvas.SHAPE)
    return torsos[rng.integers(len(torsos))]
