"""Whether drawn points lie in the right lung, and turning a mouse path into a stroke."""

import itertools

import numpy as np
from scipy import ndimage

from lobemr.anatomy.structures import LUNGS
from lobemr.errors import InputError
from lobemr.fissures.kinds import Fissure, any_of, lung_labels
from lobemr.fissures.strokes import Stroke, evenly_spaced
from lobemr.images.grid import Grid
from lobemr.images.volume import Volume

MIN_LENGTH_MM = 5.0
_HANDLE_SPACING_MM = 8.0
_TURN_MM = 6
# A hand that aims at the pleura misses it by a few millimetres.
_NEARBY_MM = 4.0 * np.array(list(itertools.product((-1, 0, 1), repeat=3)))


def labels_at(labels: Volume, ras: np.ndarray) -> np.ndarray:
    """Look up the label at each of (..., 3) positions; 0 outside the grid."""
    indices = np.rint(labels.grid.to_indices(ras))
    inside = ((indices >= 0) & (indices < labels.grid.shape)).all(axis=-1)
    found = np.zeros(inside.shape, labels.voxels.dtype)
    found[inside] = labels.voxels[tuple(indices[inside].astype(int).T)]
    return found


def near(labels: Volume, wanted: tuple[int, ...], ras: np.ndarray) -> np.ndarray:
    """Tell which positions lie in one of the `wanted` labels, or just outside it."""
    around = labels_at(labels, ras[:, None] + _NEARBY_MM)
    return np.count_nonzero(any_of(around, wanted), axis=1) > 0


def check_side(labels: Volume, fissure: Fissure, ras: np.ndarray, *, ratio: float = 1) -> None:
    """Refuse points that miss the fissure's lung, or lie `ratio` times as often in the other."""
    other = next(lung for lung in LUNGS if lung != fissure.lung)
    found = labels_at(labels, ras)
    here, there = (any_of(found, lung_labels(lung)).sum() for lung in (fissure.lung, other))
    if there > ratio * here:
        raise InputError(
            f"The {fissure.name} is drawn on the wrong side, in the {other.name.lower()}. "
            f"Draw it in the patient's {fissure.lung.name.lower()}, or choose another fissure."
        )
    if not here:
        raise InputError(
            f"The {fissure.name} is drawn outside the {fissure.lung.name.lower()}. "
            "Draw it across the lung."
        )


def trace_stroke(
    labels: Volume, fissure: Fissure, path: np.ndarray, normal: np.ndarray, *, one_slice: bool
) -> Stroke:
    """Turn a mouse path into a stroke: the part over the lung, as a few points to drag."""
    if tuple(path[0].round(3)) > tuple(path[-1].round(3)):
        path = path[::-1]
    line = evenly_spaced(path, 1.0)
    # One sweep across both lungs is fine; a line that only grazes the chosen one is a slip.
    check_side(labels, fissure, line, ratio=3)
    inside = np.flatnonzero(any_of(labels_at(labels, line), lung_labels(fissure.lung)))
    line = _longest_pass(line[inside[0] : inside[-1] + 1])
    if np.ptp(line, axis=0).max() < MIN_LENGTH_MM:
        raise InputError(
            f"That stroke is too short for the {fissure.name}. "
            "Hold the mouse button down and draw across the lung."
        )
    return Stroke(fissure, evenly_spaced(line, _HANDLE_SPACING_MM), normal, one_slice)


def _longest_pass(line: np.ndarray) -> np.ndarray:
    """Find the longest part in which a line, with points 1 mm apart, does not double back."""
    chords = line[_TURN_MM:] - line[:-_TURN_MM]
    turning = (chords[_TURN_MM:] * chords[:-_TURN_MM]).sum(axis=1) / _TURN_MM**2
    is_sharpest = turning == ndimage.minimum_filter1d(turning, 2 * _TURN_MM + 1)
    turns = _TURN_MM + np.flatnonzero(is_sharpest & (turning < -0.5))
    return max(np.split(line, turns), key=len)


def shift_to_slice_centre(point: np.ndarray, normal: np.ndarray, grid: Grid) -> np.ndarray:
    """Find the shift that takes a plane to the middle of its slice; zero if it crosses slices."""
    cosines = np.abs(normal @ grid.directions)
    axis = int(cosines.argmax())
    if cosines[axis] < 0.9999:
        return np.zeros(3)
    index = grid.to_indices(point)[axis]
    return (np.rint(index) - index) * grid.affine[:3, axis]
