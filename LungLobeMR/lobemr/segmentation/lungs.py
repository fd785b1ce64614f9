"""Finding both lungs: a quick look at the whole image, then a zoomed one at the chest.

Zooming by the size of the lungs shows the network a child's chest as large as an adult's.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from lobemr.anatomy.lobe_frame import LEAST_LUNG_SHARE, chest_centre_and_spread
from lobemr.anatomy.structures import LEFT_LUNG, LUNGS, RIGHT_LUNG
from lobemr.errors import InputError
from lobemr.images.brightness import brightness_range, normalise_brightness
from lobemr.images.masks import bounding_box, centre_and_spread, grow_in_slices, large_parts
from lobemr.images.separable import axis_weights, resample_axes, within_axis
from lobemr.images.volume import Volume
from lobemr.segmentation.models import Network
from lobemr.segmentation.not_lungs import NO_LUNGS, check_certainty

_SURVEY_PIXEL_MM, _SURVEY_SLICE_MM = 3.8, 10.0
_ZOOMED_PIXELS_PER_SPREAD = 30
_ZOOMED_PIXEL_RANGE_MM = (1.4, 3.3)
_ZOOMED_MARGIN_PIXELS = 12
_LEAST_WINDOW, _WINDOW_MULTIPLE = 128, 32
_SLICES_PER_CALL = 8
# The network sees each slice with a neighbour on either side, about 10 mm off or else adjacent.
_NEIGHBOUR_MM, _FURTHEST_NEIGHBOUR_MM = 10, 35
# On the network's scale of brightness. A neighbour may lack that share of a slice's tissue.
_TISSUE_FROM, _BLANK_BELOW, _MOST_BLANK_SHARE = 0.4, 0.1, 0.25
_STRAY_SHARE = 0.15
_RIM_PIXELS = 2
# A little over half, since training made lesions count more.
_LEAST_CHANCE = 0.55
# The mediastinum's brightness over the wall's: near 1 on gradient echo, and near 2 on bSSFP.
_FROM_DARK_TO_BRIGHT_BLOOD = (1.15, 1.5)


@dataclass(frozen=True)
class SliceSettings:
    # The chance of lung at which the mask ends, where blood is dark and where it is bright.
    edge_chances: tuple[float, float] = (_LEAST_CHANCE, _LEAST_CHANCE)
    # A lone lung's side shows only beside the place of the other, so the zoom may include that.
    frames_both_sides: bool = False

    def __post_init__(self) -> None:
        if len(self.edge_chances) != 2 or not all(0 < each < 1 for each in self.edge_chances):
            raise ValueError("The chances at the mask's edge are out of range.")

    def edge_chance(self, pictures: np.ndarray, sides: np.ndarray) -> float:
        """Choose the chance for a stack on the network's scale, by how bright its blood is."""
        glare = _blood_contrast(pictures, sides)
        return float(np.interp(glare, _FROM_DARK_TO_BRIGHT_BLOOD, self.edge_chances))


def find_lungs(image: Volume, network: Network) -> tuple[np.ndarray, float]:
    """Side labels and the network's certainty, for an image in coronal order."""
    # Thick axial slices are read as they were taken; everything else is read as coronal.
    order = [1, 0, 2] if image.grid.has_thick_slices and image.grid.slice_axis == 1 else [0, 1, 2]
    stack = _Stack(image.voxels.transpose(order), image.grid.spacing[order], network)
    survey = stack.survey_window()
    glimpse = stack.probabilities(*stack.pictures(survey), survey, mirror=False)
    settings = network.settings(SliceSettings)
    zoomed = stack.zoomed_window(survey, _cleaned(glimpse), settings.frames_both_sides)
    pictures, inside = stack.pictures(zoomed)
    probabilities = stack.probabilities(pictures, inside, zoomed, mirror=True)
    sides = _cleaned(probabilities)
    certainty = check_certainty(probabilities, sides, zoomed.step[1])
    edge = settings.edge_chance(pictures, sides)
    # One pixel more keeps the soft edge, and no wider region of which the network is unsure.
    probabilities *= grow_in_slices(sides, 1)
    if edge > _LEAST_CHANCE:
        # Only the rim is trimmed, and no vessel or lesion of which the network is less sure.
        core = ~grow_in_slices(sides == 0, _RIM_PIXELS)
        probabilities /= np.where(core, probabilities.sum(axis=0), np.float32(1))
    return stack.labels(probabilities, zoomed, edge).transpose(order), certainty


def neighbours(pictures: np.ndarray, step_mm: float) -> np.ndarray:
    """Index each slice, the one before and the one behind it. One that is missing is the slice."""
    count = len(pictures)
    apart = max(round(_NEIGHBOUR_MM / step_mm), 1) * (step_mm <= _FURTHEST_NEIGHBOUR_MM)
    indices = np.arange(count) + np.array([[0], [-apart], [apart]])
    indices = np.where((indices >= 0) & (indices < count), indices, indices[0])
    # A slice that is blank, wholly or in large part, would pass for the air beyond the body.
    coarse = pictures[:, ::4, ::4]
    tissue = coarse > _TISSUE_FROM
    lost = (tissue & (coarse[indices] < _BLANK_BELOW)).sum(axis=(2, 3))
    return np.where(lost > _MOST_BLANK_SHARE * tissue.sum(axis=(1, 2)), indices[0], indices)


def slice_channels(here: np.ndarray, before: np.ndarray, behind: np.ndarray) -> np.ndarray:
    """Stack the network's channels: a slice, and how each neighbour differs from it."""
    return np.stack([here, before - here, behind - here], axis=-3)


@dataclass(frozen=True)
class _Window:
    """A regular grid along the stack's axes, in mm from the stack's first voxel."""

    start: np.ndarray
    step: np.ndarray
    shape: np.ndarray


class _Stack:
    def __init__(self, voxels: np.ndarray, spacing: np.ndarray, network: Network) -> None:
        self._voxels, self._spacing, self._network = voxels, spacing, network
        self._shape = np.array(voxels.shape)
        self._last = (self._shape - 1) * spacing
        self._range: tuple[float, float] | None = None

    def survey_window(self) -> _Window:
        return self._window(np.zeros(3), self._last, _SURVEY_PIXEL_MM, _SURVEY_SLICE_MM)

    def zoomed_window(self, survey: _Window, sides: np.ndarray, both_sides: bool) -> _Window:
        if not sides.any():
            raise InputError(NO_LUNGS)
        smaller = min(np.mean(sides[sides > 0] == lung.label) for lung in LUNGS)
        widens = both_sides and smaller <= LEAST_LUNG_SHARE
        centre, spread = (
            chest_centre_and_spread(sides, survey.step)
            if widens
            else centre_and_spread(sides > 0, survey.step)
        )
        size = max(spread[2], spread[1])
        pixel = float(np.clip(size / _ZOOMED_PIXELS_PER_SPREAD, *_ZOOMED_PIXEL_RANGE_MM))
        box = bounding_box(sides > 0)
        margin = np.array([2 * survey.step[0], *[_ZOOMED_MARGIN_PIXELS * pixel] * 2])
        low = survey.start + survey.step * [part.start for part in box] - margin
        high = survey.start + survey.step * [part.stop - 1 for part in box] + margin
        if widens:
            across = 2 * (survey.start[2] + centre[2])
            low[2], high[2] = min(low[2], across - high[2]), max(high[2], across - low[2])
        return self._window(low, high, pixel, 1.2 * pixel)

    def _window(self, low: np.ndarray, high: np.ndarray, pixel: float, slice_mm: float) -> _Window:
        """Slices are kept as they are, or averaged in whole groups when they are thin."""
        group = min(max(round(slice_mm / self._spacing[0]), 1), self._shape[0])
        step = np.array([group * self._spacing[0], pixel, pixel])
        pixels = np.maximum((high - low)[1:] / pixel, _LEAST_WINDOW)
        size = np.ceil(pixels / _WINDOW_MULTIPLE).astype(int) * _WINDOW_MULTIPLE
        first, last = np.clip(np.rint([low[0], high[0]] / self._spacing[0]), 0, self._shape[0] - 1)
        start = [first * self._spacing[0], *((low + high)[1:] - (size - 1) * pixel) / 2]
        return _Window(np.array(start), step, np.array([int(last - first) // group + 1, *size]))

    def pictures(self, window: _Window) -> tuple[np.ndarray, np.ndarray]:
        """The window's slices on the network's scale, and which pixels the image reaches."""
        matrices, reach = [], []
        for axis, size in enumerate(self._shape):
            at = window.start[axis] + window.step[axis] * np.arange(window.shape[axis])
            at, width = at / self._spacing[axis], window.step[axis] / self._spacing[axis]
            matrices.append(axis_weights(size, at, 0.8 * width))
            reach.append(within_axis(size, at))
        pictures = resample_axes(self._voxels, matrices)
        inside = reach[1][:, None] & reach[2]
        self._range = self._range or brightness_range(pictures[:, inside])
        return normalise_brightness(pictures, *self._range) * inside, inside

    def probabilities(
        self, pictures: np.ndarray, inside: np.ndarray, window: _Window, *, mirror: bool
    ) -> np.ndarray:
        """Of the left and the right lung, as (2, slices, rows, columns)."""
        starts = range(_SLICES_PER_CALL, len(pictures), _SLICES_PER_CALL)
        channels = slice_channels(*(pictures[at] for at in neighbours(pictures, window.step[0])))
        batches = np.split(channels, starts)
        lungs = np.concatenate([self._predict(batch, mirror) for batch in batches])
        return lungs.swapaxes(0, 1) * inside

    def _predict(self, pictures: np.ndarray, mirror: bool) -> np.ndarray:
        lungs = softmax(self._network.scores(pictures), axis=1)[:, 1:]
        if not mirror:
            return lungs
        # In a mirror the lungs trade places, so both columns and classes are turned back.
        return (lungs + self._predict(pictures[..., ::-1], mirror=False)[:, ::-1, :, ::-1]) / 2

    def labels(self, probabilities: np.ndarray, window: _Window, edge: float) -> np.ndarray:
        """The window's probabilities as side labels on the stack's own voxels."""
        box, matrices = [], []
        for axis, size in enumerate(self._shape):
            at = (np.arange(size) * self._spacing[axis] - window.start[axis]) / window.step[axis]
            covered = np.flatnonzero(within_axis(window.shape[axis], at))
            box.append(slice(covered[0], covered[-1] + 1))
            matrices.append(axis_weights(window.shape[axis], at[covered]))
        sides = np.zeros(self._voxels.shape, np.uint8)
        sides[tuple(box)] = _most_likely(resample_axes(probabilities, matrices), edge)
        return sides


def _most_likely(probabilities: np.ndarray, least: float = _LEAST_CHANCE) -> np.ndarray:
    left, right = probabilities
    return (left + right > least) * (2 - (left > right).astype(np.uint8))


def _cleaned(probabilities: np.ndarray) -> np.ndarray:
    """Side labels without the small islands that gas and airways leave."""
    sides = _most_likely(probabilities)
    for side in LUNGS:
        found = sides == side.label
        sides[found & ~large_parts(found, _STRAY_SHARE)] = 0
    return sides


def _blood_contrast(pictures: np.ndarray, sides: np.ndarray) -> float:
    """Divide the mediastinum's upper quartile of brightness by the chest wall's median."""
    near, around = (grow_in_slices(sides, pixels) for pixels in (2, 7))
    between = np.maximum.accumulate(sides == RIGHT_LUNG.label, axis=2)
    between &= np.maximum.accumulate(sides[..., ::-1] == LEFT_LUNG.label, axis=2)[..., ::-1]
    heart, wall = pictures[between & ~near] ** 2, pictures[around & ~near & ~between] ** 2
    wall = wall[wall > 0]  # Beyond the image, or blanked.
    return np.percentile(heart, 75) / max(np.median(wall), 1e-3) if heart.size * wall.size else 1
