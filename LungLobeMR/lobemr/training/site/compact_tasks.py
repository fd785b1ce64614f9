"""The shipped networks' tasks on a site's MR, for fine-tuning and self-training."""

import numpy as np

from lobemr.anatomy import lobe_frame
from lobemr.anatomy.structures import LEFT_LUNG, LOBES, LUNG_LABEL_OF_LOBE, LUNGS, RIGHT_LUNG
from lobemr.images.brightness import brightness_range, normalise_brightness
from lobemr.images.masks import bounding_box, centre_and_spread, nearest_labels
from lobemr.images.resample import respace
from lobemr.images.separable import axis_weights, resample_axes, within_axis
from lobemr.segmentation.lungs import SliceSettings, neighbours, slice_channels
from lobemr.synthesis.fields import centred_axis, smooth_field
from lobemr.training.config import TrainingConfig
from lobemr.training.site.exams import Labelled, SiteExam
from lobemr.training.site.prepared_exams import Stack, Stacks
from lobemr.training.starting import starting_model
from lobemr.training.tasks import LobeTask, LungTask, within_lungs
from lobemr.training.warps import middle_of, offsets, read_at

# Roughly the scales at which `find_lungs` looks: most pictures zoomed, the rest as in its survey.
_PIXELS_PER_SPREAD, _PIXEL_RANGE_MM = 30, (1.4, 3.3)
_SURVEY_SHARE, _SURVEY_PIXEL_MM = 0.3, 3.8
_ALONE_SHARE = 0.15
_LOBE_SPACING_MM = np.array([6.0, 2.5, 2.5])
_LOBE_MARGIN = 10


class MrLungTask:
    input_shape, classes, scored = LungTask.input_shape, LungTask.classes, LungTask.scored

    def __init__(self, config: TrainingConfig, use: str, exams: list[SiteExam]) -> None:
        self._stacks = Stacks(exams, config.output / "cache" / "slices", _slices)
        self.subjects, self._augments = self._stacks.subjects, use == "train"
        start = starting_model(config)
        settings = SliceSettings(**start.settings if start else {})
        self._edges, self._neighbours = [], []
        for index in range(len(exams)):
            (image, left, right, _), spacing, _ = self._stacks[index]
            pictures = normalise_brightness(image, 0, 1)
            sides = (left > 0.5) * LEFT_LUNG.label + (right > 0.5) * RIGHT_LUNG.label
            self._edges.append(settings.edge_chance(pictures, sides))
            self._neighbours.append(neighbours(pictures, spacing[0]))

    def sample(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        index = int(rng.integers(len(self.subjects)))
        stack, edge = self._stacks[index], self._edges[index]
        count, *shape = stack.layers.shape[1:]
        slices = self._neighbours[index][:, rng.integers(count)]
        positions = offsets(self.input_shape[1:], rng if self._augments else None)
        if rng.random() < _SURVEY_SHARE:
            # Off centre, or the network would forget that the air beside the body is not lung.
            shift = rng.uniform(-0.4, 0.4, 2) * shape
            positions = positions * _SURVEY_PIXEL_MM / stack.spacing[2] + shift[:, None, None]
        positions += middle_of(shape)
        pictures = read_at(stack.layers[0, slices], positions)
        left, right, seen = read_at(stack.layers[1:, slices[0]], positions)
        if self._augments:
            pictures = self._rescan(pictures, rng) * seen
            # A neighbour that was not scanned repeats the slice, noise and all.
            pictures[(slices == slices[0]) | (rng.random() < _ALONE_SHARE)] = pictures[0]
            if rng.random() < 0.5:
                # Sides must follow the header, and never the place of the heart.
                pictures, right, left, seen = (a[..., ::-1] for a in (pictures, left, right, seen))
        shares = np.stack([np.maximum(seen - left - right, 0), left, right])
        # The mask ends at the chance `edge`, so that is what the site's border must be given.
        shares[1:] *= edge / (1 - edge)
        shares *= seen / (shares.sum(axis=0) + 1e-6)
        return slice_channels(*normalise_brightness(pictures, 0, 1)), shares

    def _rescan(self, picture: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return _rescanned(picture, rng)


class MrLobeTask:
    input_shape, classes, scored = LobeTask.input_shape, LobeTask.classes, LobeTask.scored

    def __init__(self, config: TrainingConfig, use: str, exams: list[SiteExam]) -> None:
        self._stacks = Stacks(exams, config.output / "cache" / "lobes", _lobes)
        self.subjects, self._augments = self._stacks.subjects, use == "train"

    def sample(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        stack = self._stacks.any(rng)
        spacing = np.array(stack.spacing)
        image, lung, lobes = self._varied(stack.layers, spacing, rng)
        sides = np.take(LUNG_LABEL_OF_LOBE, lobes.astype(np.uint8)) * lung
        if not sides.any():
            return self.sample(rng)
        frame = lobe_frame.LobeFrame(sides, spacing)
        inputs = frame.network_input(image)
        cells = zip(lobes.shape, frame.positions(lobe_frame.OUTPUT_SHAPE), strict=True)
        matrices = [axis_weights(size, at, at[1] - at[0]) for size, at in cells]
        shares = resample_axes(np.stack([lobes == lobe.label for lobe in LOBES]), matrices)
        return inputs, within_lungs(shares, inputs)

    def _varied(
        self, layers: np.ndarray, spacing: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        image, lung, lobes = layers
        if not self._augments:
            return image, lung > 0.5, lobes
        shape, aspect = image.shape[1:], spacing[1] / spacing[2]
        positions = middle_of(shape) + offsets(shape, rng, aspect)
        image, lung = read_at(layers[:2], positions)
        outline = lung > rng.uniform(0.2, 0.8)
        return _rescanned(image, rng), outline, read_at(lobes, positions, linear=False)


def _rescanned(pictures: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """With another contrast, shading and noise. Bright tissue is at 1."""
    axes = [centred_axis(size, 1 / size) for size in pictures.shape[-2:]]
    shading = np.exp(rng.normal(0, 0.15) + rng.uniform(0, 0.25) * smooth_field(rng, axes, 0.8)[0])
    noise = max(rng.uniform(-0.015, 0.03), 0) * rng.standard_normal(pictures.shape, np.float32)
    return np.abs(np.maximum(pictures, 0) ** rng.lognormal(0, 0.2) * shading + noise)


def _scaled(voxels: np.ndarray) -> np.ndarray:
    dark, bright = brightness_range(voxels)
    return (voxels - dark) / max(bright - dark, 1e-30)


def _slices(exam: Labelled) -> Stack:
    """Layers: the picture, left lung, right lung and what was scanned, centred on the lungs."""
    grid = exam.image.grid
    order = [1, 0, 2] if grid.has_thick_slices and grid.slice_axis == 1 else [0, 1, 2]
    image, sides = (voxels.transpose(order) for voxels in (exam.image.voxels, exam.labels))
    spacing = grid.spacing[order]
    centre, spread = centre_and_spread(sides > 0, spacing)
    pixel = float(np.clip(spread[1:].max() / _PIXELS_PER_SPREAD, *_PIXEL_RANGE_MM))
    group = max(round(1.2 * pixel / spacing[0]), 1)
    matrices = [axis_weights(len(image), np.arange(0, len(image), group), 0.8 * group)]
    for size, middle, step in zip(image.shape[1:], centre[1:], spacing[1:], strict=True):
        reach = max(middle, size * step - middle)
        at = (middle + centred_axis(2 * int(reach / pixel) + 2, pixel)) / step
        matrices.append(axis_weights(size, at, 0.8 * pixel / step) * within_axis(size, at)[:, None])
    layers = [_scaled(image), *(sides == lung.label for lung in LUNGS), np.ones_like(image)]
    return Stack(
        np.stack([resample_axes(layer, matrices) for layer in layers]),
        (group * spacing[0], pixel, pixel),
    )


def _lobes(exam: Labelled) -> Stack:
    """Layers: the image, the lung, and the lobes continued past the pleura."""
    spacing = np.maximum(exam.image.grid.spacing, _LOBE_SPACING_MM)
    image = respace(exam.image, spacing, linear=True).voxels
    lobes = respace(exam.image.with_voxels(exam.labels), spacing, linear=False).voxels
    box = bounding_box(lobes > 0, _LOBE_MARGIN)
    layers = [_scaled(image)[box], lobes[box] > 0, nearest_labels(lobes[box], spacing)]
    return Stack(np.stack(layers), tuple(spacing))
