"""The box around the whole chest in which the chest network works, and what it tells apart.

The box is wider than the lobe frame, since the lung model's outline may lack a lobe or a lung.
"""

import numpy as np

from lobemr.anatomy.lobe_frame import chest_centre_and_spread
from lobemr.images.brightness import normalise_brightness
from lobemr.images.separable import axis_weights, resample_axes, within_axis

SHAPE = (16, 64, 64)
INPUT_CHANNELS = 3
# Aerated lung is USUAL or MIRRORED by the situs of its chest. A PATCH is solid lung within an
# aerated lobe, and UPPER, MIDDLE and LOWER are lobes that are solid or collapsed throughout.
# FLUID is pleural space without lung: an effusion, or what fills the place of a whole lung.
NOTHING, USUAL, MIRRORED, PATCH, UPPER, MIDDLE, LOWER, FLUID = CLASSES = range(8)

_HALF_WIDTH_IN_SPREADS = np.array([2.6, 2.9, 2.15])
# Disease and few slices shorten the outline's depth and height more than its width.
_LEAST_SPREAD_BY_WIDTH = np.array([0.55, 0.72, 1.0])


class ChestFrame:
    """Maps between a stack in coronal order, with an outline in `sides`, and the network.

    `shift` moves the box by shares of its size, and `zoom` widens it.
    """

    def __init__(
        self,
        sides: np.ndarray,
        spacing: np.ndarray,
        shift: np.ndarray | float = 0.0,
        zoom: np.ndarray | float = 1.0,
    ) -> None:
        centre, spread = chest_centre_and_spread(sides, spacing)
        spread = np.maximum(spread, _LEAST_SPREAD_BY_WIDTH * spread[2])
        width = 2 * _HALF_WIDTH_IN_SPREADS * spread * zoom
        self._stack_shape = sides.shape
        self._positions = [
            (middle + length * ((np.arange(size) + 0.5) / size - 0.5)) / step
            for size, middle, length, step in zip(
                SHAPE, centre + shift * width, width, spacing, strict=True
            )
        ]
        axes = list(zip(sides.shape, self._positions, strict=True))
        reach = [within_axis(size, at) for size, at in axes]
        self._seen = reach[0][:, None, None] & reach[1][:, None] & reach[2]
        self._to_frame = [
            axis_weights(size, at, 0.8 * (at[1] - at[0])) * within[:, None]
            for (size, at), within in zip(axes, reach, strict=True)
        ]

    def to_frame(self, values: np.ndarray) -> np.ndarray:
        """Resample the stack's `values` onto the frame, with zeros where the stack has ended."""
        return resample_axes(values, self._to_frame)

    def network_input(self, image: np.ndarray, outline: np.ndarray) -> np.ndarray:
        """Channels: the outline, the image, and where the stack reaches."""
        picture = self.to_frame(image)
        dark, bright = np.percentile(picture[self._seen][::3], [1, 95])
        picture = (2 * normalise_brightness(picture, dark, bright) - 1) * self._seen
        return np.stack([self.to_frame(outline), picture, self._seen], dtype=np.float32)

    def to_stack(self) -> list[np.ndarray]:
        """By axis, the matrix from the frame to the stack. Its rows are zero beyond the frame."""
        matrices = []
        for size, at in zip(self._stack_shape, self._positions, strict=True):
            step = at[1] - at[0]
            cells = (np.arange(size) - at[0]) / step
            weights = axis_weights(len(at), cells, 0.6 / step)
            matrices.append(weights * within_axis(len(at), cells)[:, None])
        return matrices
