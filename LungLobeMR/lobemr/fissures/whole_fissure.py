"""Moving a whole fissure by what one stroke across it shows of its error.

The models' fissures are mostly off as a whole. So the fissure keeps its shape and is shifted: to
the stroke, not at all where a person has placed it before, and evenly in between.
"""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import cdist

from lobemr.fissures.borders import faces_between
from lobemr.fissures.kinds import any_of
from lobemr.fissures.placement import labels_at
from lobemr.fissures.present import PresentFissure
from lobemr.fissures.splitting import positions_of
from lobemr.fissures.strokes import Stroke, evenly_spaced
from lobemr.fissures.surface import SmoothField, Surface
from lobemr.images.masks import bounding_box
from lobemr.images.volume import Volume

# A fissure's error wanders along it, by about 10 mm in 80 mm, and keeps its level past a stroke.
_ERROR_MM = 25.0
_ERROR_LENGTH_MM = 1000.0
# A smaller shift is a hand's tremor, and moves nothing.
_LEAST_MM = 2.0
_STEP_MM = 5.0


def find_passed_voxels(
    lobes: Volume,
    present: PresentFissure,
    stroke: Stroke,
    earlier: Sequence[Stroke],
    painted: np.ndarray,
) -> np.ndarray:
    """Return a mask of the voxels that the shifted fissure leaves on its other side.

    `earlier` strokes and `painted` voxels hold the fissure where they are.
    """
    fissure, grid = stroke.fissure, lobes.grid
    below = present.inside & ~present.above
    border = faces_between(present.above, below, lobes, range(3))
    surface = Surface(fissure, border)
    drawn = evenly_spaced(stroke.points, _STEP_MM)
    drawn = drawn[any_of(labels_at(lobes, drawn), fissure.beside)]
    held = [evenly_spaced(other.points, _STEP_MM) for other in earlier]
    painted = _drop_slivers(painted & present.inside)
    if painted.any():
        held.append(border[labels_at(lobes.with_voxels(ndimage.binary_dilation(painted)), border)])
    anchors = np.vstack([np.zeros((0, 3)), *held])
    anchors = anchors[~stroke.covers(anchors, grid)]
    shifts = np.r_[surface.height_of(drawn), np.zeros(len(anchors))]
    field = SmoothField(fissure, _flatten(np.vstack([drawn, anchors]), stroke), shifts, _covariance)

    free = present.inside & ~painted
    ras = positions_of(free, lobes)
    shift = field.at(_flatten(ras, stroke)).clip(shifts.min(), shifts.max())
    passed = (surface.height_of(ras) >= shift) != present.above[free]
    passed &= np.abs(shift) > _LEAST_MM
    for other in earlier:
        passed[passed] = ~other.covers(ras[passed], grid)
    free[free] = passed
    return free


def _flatten(ras: np.ndarray, stroke: Stroke) -> np.ndarray:
    """Move positions on to the fissure's plane, each within its slice, so that none overtakes."""
    assert stroke.normal is not None
    up = np.array(stroke.fissure.normal)
    in_slice = up - stroke.normal * (stroke.normal @ up)
    if in_slice @ up < 0.2:
        return ras
    return ras - np.outer(ras @ up / (in_slice @ up), in_slice)


def _drop_slivers(painted: np.ndarray) -> np.ndarray:
    """Drop the slivers that smoothing changes along a fissure, which say nothing of its place."""
    if painted.any():
        part = painted[bounding_box(painted)]
        squares = [np.ones(shape, bool) for shape in ((1, 3, 3), (3, 1, 3), (3, 3, 1))]
        part[:] = np.any([ndimage.binary_opening(part, square) for square in squares], axis=0)
    return painted


def _covariance(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    """Compute an exponential covariance, which joins strokes linearly and so never overshoots."""
    return _ERROR_MM**2 * np.exp(-cdist(these, those, "cityblock") / _ERROR_LENGTH_MM)
