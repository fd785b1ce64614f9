"""A fissure as a smooth sheet: a height above the plane in which it usually lies.

The height is a Gaussian process, which acts like a smoothing thin-plate spline among the points
but, unlike one, falls back on the usual tilt where they say nothing, as after a single stroke.
"""

from collections.abc import Callable

import numpy as np
from scipy import linalg, ndimage
from scipy.spatial.distance import cdist

from lobemr.fissures.kinds import Fissure

# Standard deviations: of a point's error, of the sheet's undulation, and of its tilt.
_JITTER_MM = 1.5
_UNDULATION_MM = 15.0
_TILT = 0.15
_UNDULATION_LENGTH_MM = 100.0

_MAX_POINTS = 400
_CELL_MM = 10.0
_LATTICE_MM = 4.0

Covariance = Callable[[np.ndarray, np.ndarray], np.ndarray]


class SmoothField:
    """Values at (n, 3) RAS `points`, spread smoothly over the plane in which a fissure lies."""

    def __init__(
        self, fissure: Fissure, points: np.ndarray, values: np.ndarray, covariance: Covariance
    ) -> None:
        across = np.cross(fissure.normal, [1.0, 0.0, 0.0])
        axes = np.column_stack([np.cross(across, fissure.normal), across])
        self._axes, self._covariance = axes / np.linalg.norm(axes, axis=0), covariance
        known = np.column_stack([points @ self._axes, values])
        self._centre = known.mean(axis=0)
        known = _thin_out(known - self._centre)
        self._places = known[:, :2]
        matrix = covariance(self._places, self._places) + _JITTER_MM**2 * np.eye(len(known))
        self._weights = linalg.cho_solve(linalg.cho_factor(matrix), known[:, 2])

    def at(self, ras: np.ndarray) -> np.ndarray:
        if not len(ras):
            return np.zeros(0)
        # The field is worked out on a coarse lattice, as a lung can have millions of voxels.
        at = (self._axes.T @ ras.T - self._centre[:2, None]) / _LATTICE_MM
        first, last = np.floor(at.min(axis=1)), np.ceil(at.max(axis=1))
        nodes = np.moveaxis(np.mgrid[first[0] : last[0] + 1, first[1] : last[1] + 1], 0, -1)
        field = self._covariance(nodes.reshape(-1, 2) * _LATTICE_MM, self._places) @ self._weights
        return self._centre[2] + ndimage.map_coordinates(
            field.reshape(nodes.shape[:2]), at - first[:, None], order=1, mode="nearest"
        )


class Surface:
    """The sheet that runs smoothly by (n, 3) RAS `points`, however few."""

    def __init__(self, fissure: Fissure, points: np.ndarray) -> None:
        self._up = np.array(fissure.normal) / np.linalg.norm(fissure.normal)
        self._level = SmoothField(fissure, points, points @ self._up, _covariance)

    def height_of(self, ras: np.ndarray) -> np.ndarray:
        """Return the millimetres by which (n, 3) positions lie above the sheet."""
        return ras @ self._up - self._level.at(ras)


def _covariance(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    """Compute the covariance of a Matérn 3/2 undulation, plus a free tilt and a free level."""
    apart = cdist(these, those) * (np.sqrt(3) / _UNDULATION_LENGTH_MM)
    return _UNDULATION_MM**2 * (1 + apart) * np.exp(-apart) + _TILT**2 * these @ those.T + 100.0**2


def _thin_out(local: np.ndarray) -> np.ndarray:
    """Reduce to _MAX_POINTS: one a cell, at the median height so that outliers do not count."""
    kept, cell_mm = local, _CELL_MM
    while len(kept) > _MAX_POINTS:
        rows, columns = np.floor(local[:, :2] / cell_mm).astype(np.int64).T
        cells = rows * 2**20 + columns
        order = np.lexsort((local[:, 2], cells))
        _, starts, counts = np.unique(cells[order], return_index=True, return_counts=True)
        kept = np.add.reduceat(local[order], starts) / counts[:, None]
        kept[:, 2] = local[order[starts + counts // 2], 2]
        cell_mm *= 1.3
    return kept
