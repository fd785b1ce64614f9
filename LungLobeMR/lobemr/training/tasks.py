"""What each model learns from: endless samples, each an input and its target shares."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from lobemr.anatomy import lobe_frame
from lobemr.anatomy.structures import LOBES, LUNG_LABEL_OF_LOBE
from lobemr.images.brightness import brightness_range, normalise_brightness
from lobemr.images.image_files import read_volume
from lobemr.images.separable import stretch_axes
from lobemr.segmentation import chest_frame
from lobemr.segmentation.models import load_models
from lobemr.synthesis import tissues
from lobemr.synthesis.bodies import bodies_from_ct, body_from_lobes, body_reshaped
from lobemr.synthesis.chest_samples import ChestSample, continued_lobes, lobes_on_canvas
from lobemr.synthesis.ct_vessels import lobes_and_blood, moved_vessels
from lobemr.synthesis.lobe_samples import SPACING, LobeSample, lobe_anatomy, lobes_of
from lobemr.synthesis.lung_samples import lung_sample
from lobemr.training.config import TrainingConfig
from lobemr.training.subjects import Subject, prepare_subjects, subjects_of


class Task(Protocol):
    """Targets have a channel for each class; where they sum to less than 1 they count less."""

    subjects: list[Subject]
    input_shape: tuple[int, ...]
    classes: int
    # The classes whose Dice is reported and optimised.
    scored: slice

    def __init__(self, config: TrainingConfig, use: str) -> None: ...

    def sample(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]: ...


def vessel_donors(config: TrainingConfig, use: str) -> list[Subject]:
    cts = subjects_of(config.data / "ct", use, "image.nii.gz")
    return [ct for ct in cts if ct.name not in config.unsure]


def uses_cts(config: TrainingConfig) -> bool:
    """Whether a task needs the folder `ct`. The lobe model can do with grown vessels alone."""
    return config.task != "lobes" or (config.real_vessels and (config.data / "ct").is_dir())


class LungTask:
    """Pictures of CT bodies, of those warped around the lobe maps, and of invented bodies."""

    input_shape: tuple[int, ...] = (1, 128, 128)
    classes = 3
    scored = slice(1, None)
    _TORSOS_PER_CT = 6
    _SHARES = (0.2, 0.45, 0.35)

    def __init__(self, config: TrainingConfig, use: str) -> None:
        cts = subjects_of(config.data / "ct", use, "image.nii.gz")
        shapes = subjects_of(config.data / "shapes", use, "lobes.nii.gz")
        self.subjects = cts + shapes
        by_ct = prepare_subjects(
            cts,
            config.output / "cache" / "ct",
            lambda ct, rng: bodies_from_ct(
                read_volume(ct.file), config.unsure.get(ct.name, []), self._TORSOS_PER_CT, rng
            ),
        )
        self._prepare(
            [body for bodies in by_ct for body in bodies], shapes, config.output / "cache"
        )

    def _prepare(self, real: list[np.ndarray], shapes: list[Subject], cache: Path) -> None:
        invented = prepare_subjects(
            shapes,
            cache / "shapes",
            lambda shape, rng: body_from_lobes(read_volume(shape.file), rng),
        )
        warped = prepare_subjects(
            shapes,
            cache / "warped",
            lambda shape, rng: body_reshaped(
                real[rng.integers(len(real))], invented[shapes.index(shape)]
            ),
        )
        self._bodies = real, warped, invented

    def sample(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        bodies = self._bodies[rng.choice(len(self._SHARES), p=self._SHARES)]
        picture, shares = lung_sample(bodies[rng.integers(len(bodies))], self.input_shape[-1], rng)
        dark, bright = brightness_range(picture[::2, ::2])
        # In a stack, other slices set the scale too, so an empty slice stays dark.
        bright = max(bright, rng.uniform(0, 1.1)) * rng.lognormal(0.05, 0.2)
        return normalise_brightness(picture, dark, bright)[None], shares


class ChestTask(LungTask):
    """Stacks with painted disease, of a warped CT body or an invented one for each lobe map."""

    input_shape: tuple[int, ...] = (chest_frame.INPUT_CHANNELS, *chest_frame.SHAPE)
    classes = len(chest_frame.CLASSES)
    _WARPED_SHARE = 0.65

    def _prepare(self, real: list[np.ndarray], shapes: list[Subject], cache: Path) -> None:
        def body(shape: Subject, rng: np.random.Generator) -> np.ndarray:
            lobes = read_volume(shape.file)
            if rng.random() > self._WARPED_SHARE:
                return body_from_lobes(lobes, rng)
            lungs = (lobes_on_canvas(lobes) > 0) * np.uint8(tissues.LEFT)
            return body_reshaped(real[rng.integers(len(real))], lungs)

        self._chests = prepare_subjects(shapes, cache / "chests", body)
        self._lobes = prepare_subjects(
            shapes, cache / "placed", lambda shape, _: continued_lobes(read_volume(shape.file))
        )

    def sample(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        shape = rng.integers(len(self._chests))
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
    _moved: Sequence[np.ndarray] = ()

    def __init__(self, config: TrainingConfig, use: str) -> None:
        self.subjects = subjects_of(config.data / "shapes", use, "lobes.nii.gz")
        self._anatomies = prepare_subjects(
            self.subjects,
            config.output / "cache" / "lobes",
            lambda shape, rng: lobe_anatomy(read_volume(shape.file), self._TREES_PER_SHAPE, rng),
        )
        if uses_cts(config):
            self._move_vessels(config, use)

    def _move_vessels(self, config: TrainingConfig, use: str) -> None:
        """Give each lobe map the vessels of some CTs whose lungs are whole."""
        if not (cts := vessel_donors(config, use)):
            return
        shapes, cache, network = self.subjects, config.output / "cache", load_models().lobes
        donors = prepare_subjects(
            cts,
            cache / "blood",
            lambda ct, _: lobes_and_blood(read_volume(ct.file), network, SPACING),
        )

        def move(shape: Subject, rng: np.random.Generator) -> np.ndarray:
            lobes = lobes_of(self._anatomies[shapes.index(shape)])
            return np.stack(
                [moved_vessels(lobes, donors, rng) for _ in range(self._MOVED_PER_SHAPE)]
            )

        self._moved = prepare_subjects(shapes, cache / "moved", move)
        self.subjects = cts + shapes

    def sample(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        shape = int(rng.integers(len(self._anatomies)))
        real = self._moved and rng.random() < self._MOVED_SHARE
        stack = LobeSample(self._anatomies[shape], rng, self._moved[shape] if real else None)
        if not stack.sides.any():
            return self.sample(rng)
        frame = lobe_frame.LobeFrame(stack.sides, stack.spacing)
        inputs = frame.network_input(stack.image)
        lobes = stack.lobes_at(frame.positions(lobe_frame.OUTPUT_SHAPE))
        lungs = stretch_axes(inputs[:2], lobe_frame.OUTPUT_SHAPE[1:])
        return inputs, np.stack(
            [(lobes == lobe.label) * lungs[LUNG_LABEL_OF_LOBE[lobe.label] - 1] for lobe in LOBES]
        )


TASK_TYPES: dict[str, type[Task]] = {"lung": LungTask, "chest": ChestTask, "lobes": LobeTask}
