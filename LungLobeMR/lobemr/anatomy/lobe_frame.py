"""The box around the lungs in which the lobe network works.

It is placed by the lungs' centroid and spread. Unlike a bounding box, those hardly move when
a mask is rough or a tip is missing, and they make a child's chest the size of an adult's.
"""

import numpy as np

from lobemr.anatomy.structures import LEFT_LUNG, RIGHT_LUNG
from lobemr.images.masks import bounding_box, centre_and_spread
from lobemr.images.separable import axis_weights, resample_axes, within_axis

INPUT_SHAPE = (24, 96, 96)
OUTPUT_SHAPE = (24, 48, 48)
INPUT_CHANNELS = 4

HALF_WIDTH_IN_SPREADS = np.array([2.7, 2.7, 2.1])
# A few slices say little about the lungs' extent across them, so no spread is taken to be less
# than this share of the largest.
_LEAST_RELATIVE_SPREAD = np.array([0.42, 0.45, 0.6])
# The header of a lone slice seldom gives its true thickness.
_LONE_SLICE_MM = 15.0
# Contrast above this is compressed, so that trunks do not drown the branches near the fissures.
_FAINT_VESSEL = 0.05
# A lung with less than this share of the lung mask says nothing of where the chest is.
LEAST_LUNG_SHARE = 0.1
# How far a lung's centroid lies from the midline, in spreads of that lung's width.
_MIDLINE_IN_SPREADS = 2.3


class LobeFrame:
    """Maps between a stack in coronal order, with lungs labelled in `sides`, and the network."""

    def __init__(self, sides: np.ndarray, spacing: np.ndarray) -> None:
        self._sides = sides
        self._spacing = np.where(np.array(sides.shape) == 1, _LONE_SLICE_MM, spacing)
        self._centre, spread = chest_centre_and_spread(sides, self._spacing)
        spread = np.maximum(spread, _LEAST_RELATIVE_SPREAD * spread.max())
        self._width = 2 * HALF_WIDTH_IN_SPREADS * spread

    def positions(self, shape: tuple[int, ...]) -> list[np.ndarray]:
        """Locate the frame's cells at this resolution, as the stack's indices on each axis."""
        return [
            (centre + width * ((np.arange(size) + 0.5) / size - 0.5)) / spacing
            for size, centre, width, spacing in zip(
                shape, self._centre, self._width, self._spacing, strict=True
            )
        ]

    def network_input(self, image: np.ndarray) -> np.ndarray:
        """Build the channels: left lung, right lung, field of view, and vessel contrast."""
        box = bounding_box(self._sides > 0)
        sides = self._sides[box]
        matrices, reach = [], []
        for part, size, at in zip(box, image.shape, self.positions(INPUT_SHAPE), strict=True):
            reach.append(within_axis(size, at))
            matrices.append((axis_weights(size, at, at[1] - at[0]) * reach[-1][:, None])[:, part])
        left, right, vessels = (
            resample_axes(channel, matrices)
            for channel in (
                sides == LEFT_LUNG.label,
                sides == RIGHT_LUNG.label,
                _vessel_contrast(image[box], sides > 0),
            )
        )
        seen = reach[0][:, None, None] & reach[1][:, None] & reach[2]
        compressed = np.arcsinh(vessels / _FAINT_VESSEL) / 2
        return np.stack([left, right, seen, compressed], dtype=np.float32)

    def to_stack(self) -> list[np.ndarray]:
        """Build each axis's matrix from the network's output to the stack's thick slices."""
        matrices = []
        for size, at in zip(self._sides.shape, self.positions(OUTPUT_SHAPE), strict=True):
            step = at[1] - at[0]
            matrices.append(axis_weights(len(at), (np.arange(size) - at[0]) / step, 0.6 / step))
        return matrices


def chest_centre_and_spread(
    sides: np.ndarray, spacing: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Measure the centroid and spread of both lungs in mm. A missing lung mirrors the other."""
    left, right = sides == LEFT_LUNG.label, sides == RIGHT_LUNG.label
    left_share = np.count_nonzero(left) / np.count_nonzero(sides)
    if LEAST_LUNG_SHARE < left_share < 1 - LEAST_LUNG_SHARE:
        return centre_and_spread(left | right, spacing)
    lung, inward = (left, -1) if left_share > 0.5 else (right, 1)
    centre, spread = centre_and_spread(lung, spacing)
    centre[2] += inward * _MIDLINE_IN_SPREADS * spread[2]
    spread[2] *= np.hypot(1, _MIDLINE_IN_SPREADS)
    return centre, spread


def linear_contrast(channel: np.ndarray) -> np.ndarray:
    """Undo the compression of the last channel of the network's input."""
    return np.sinh(2 * channel) * _FAINT_VESSEL


def _vessel_contrast(image: np.ndarray, lung: np.ndarray) -> np.ndarray:
    """Scale the lung's brightness from 0 at its median to 1 at the brightest tissue nearby.

    Dividing by the lung's own scatter instead would blow plain noise up into vessels.
    """
    image = image.astype(np.float32, copy=False)
    step = 1 + image.size // 60_000
    parenchyma = np.median(image[lung][::step])
    dark, bright = np.percentile(image.ravel()[::step], [1, 98])
    contrast = max(bright - parenchyma, 0.3 * (bright - dark))
    if contrast <= 0:
        return np.zeros(image.shape, np.float32)
    return np.clip((image - parenchyma) / np.float32(contrast), -0.3, 1.2) * lung
