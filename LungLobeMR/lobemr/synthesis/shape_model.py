"""New lobe maps from a few hundred, by mixing how each differs from their average.

A network learns a few hundred maps by heart. A mixture moves outline and fissures together, as
they vary between people, so the fissures can still be told from the outline but not recalled.
"""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from lobemr.anatomy.structures import LOBES, LOBES_OF
from lobemr.images.masks import centre_and_spread
from lobemr.images.separable import axis_weights, resample_axes
from lobemr.synthesis.reshaping import match_depths, signed_depth

_SHAPE = np.array([24, 28, 36])
_HALF_WIDTH_IN_SPREADS = np.array([3.0, 3.0, 2.4])
_REGIONS = [[lobe.label] for lobe in LOBES] + [
    [lobe.label for lobe in lobes] for lobes in LOBES_OF.values()
]
_FINENESS = 2
_SMOOTHINGS = (3.0,) * 6 + (2.0,) * 10 + (1.3,) * 10
_PARTNERS = 2


def lobe_depths(lobes: np.ndarray) -> np.ndarray:
    """Measure the depth in each lobe and lung, on cells that follow the lungs' place and size."""
    centre, cell = _frame(lobes)
    offsets = [np.arange(size * _FINENESS) / _FINENESS - size / 2 for size in _SHAPE]
    at = [
        middle + step * (each + 0.5)
        for middle, step, each in zip(centre, cell, offsets, strict=True)
    ]
    fine = ndimage.map_coordinates(lobes, np.meshgrid(*at, indexing="ij"), order=0)
    coarse = (slice(None, None, _FINENESS),) * 3
    depths = [signed_depth(np.isin(fine, labels), 4 * _FINENESS)[coarse] for labels in _REGIONS]
    return np.stack(depths) / _FINENESS


def deviation(depths: np.ndarray, average: np.ndarray) -> np.ndarray:
    """Find the shift, in cells, from each point of the average lungs to the same in `depths`."""
    cells = np.indices(tuple(_SHAPE), np.float32)
    return match_depths(depths, average, cells.copy(), _SMOOTHINGS) - cells


class ShapeModel:
    """Mixes the `deviations` of a set of lobe maps."""

    def __init__(self, deviations: Sequence[np.ndarray]) -> None:
        self._deviations = np.stack(deviations)
        self._deviations -= self._deviations.mean(axis=0)

    def mixture(self, index: int, rng: np.random.Generator) -> np.ndarray:
        """Draw the shifts that turn this map into one that lies as far from the average."""
        partners = self._deviations[rng.integers(len(self._deviations), size=_PARTNERS)]
        weights = rng.standard_normal(_PARTNERS, np.float32)
        other = np.tensordot(weights / np.linalg.norm(weights), partners, 1)
        angle = np.float32(rng.uniform(0, 1.3))
        return (1 - np.cos(angle)) * self._deviations[index] - np.sin(angle) * other


class Morph:
    """A mixture's shifts, laid over its own lobe map, which has this `spacing`."""

    def __init__(self, shifts: np.ndarray, lung: np.ndarray, spacing: np.ndarray) -> None:
        centre, cell = _frame(lung[::2, ::2, ::2])
        self._centre = (2 * centre - np.array(lung.shape) / 2) * spacing
        self._cell = 2 * cell * spacing
        self._shifts = shifts * self._cell.astype(np.float32).reshape(3, 1, 1, 1)

    def on(self, axes_mm: Sequence[np.ndarray]) -> np.ndarray:
        """Read the shifts in mm, on a grid that is measured from the middle of the map."""
        axes = zip(axes_mm, _SHAPE, self._centre, self._cell, strict=True)
        matrices = [
            axis_weights(size, (axis - middle) / step + (size - 1) / 2)
            for axis, size, middle, step in axes
        ]
        return resample_axes(self._shifts, matrices)


def _frame(lobes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the frame's centre and the size of its cells, both in voxels."""
    centre, spread = centre_and_spread(lobes > 0, np.ones(3))
    return centre, 2 * _HALF_WIDTH_IN_SPREADS * spread / _SHAPE
