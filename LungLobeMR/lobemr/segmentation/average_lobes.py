"""Where the lobes lie on average, for wherever the image and the outline say too little."""

from functools import cache

import numpy as np
from scipy import ndimage

from lobemr.anatomy.lobe_frame import HALF_WIDTH_IN_SPREADS, OUTPUT_SHAPE
from lobemr.images.grid import Grid
from lobemr.images.orientation import CORONAL
from lobemr.images.separable import stretch_axes
from lobemr.segmentation.models import SHIPPED_MODELS

ATLAS_FILE = SHIPPED_MODELS / "atlas" / "lobes.npy"

# The lungs' spread in depth, height and width, as a share of the last.
_USUAL_PROPORTIONS = np.array([0.62, 0.7, 1.0])
_THIN_BELOW_MM = 45
_CORONAL_WITHIN_DEGREES = 25


@cache
def atlas_chances() -> np.ndarray:
    """On the lobe frame's output cells, each lobe's chance among the lobes of its lung."""
    return stretch_axes((np.load(ATLAS_FILE) + 0.5) / 256, OUTPUT_SHAPE)


def is_cross_section(grid: Grid) -> bool:
    """Whether a grid in coronal order is a slice or two that are far from coronal."""
    extent = np.where(np.array(grid.shape) == 1, 0, grid.shape * grid.spacing)
    frontal = abs(_normal(grid, int(extent.argmin()))[0])
    return extent.min() < _THIN_BELOW_MM and frontal < np.cos(np.radians(_CORONAL_WITHIN_DEGREES))


def cross_section_chances(lung: np.ndarray, grid: Grid) -> np.ndarray:
    """The atlas on such a grid, taking the slices to pass somewhere near the lungs' middle."""
    points = np.indices(grid.shape).reshape(3, -1).T @ grid.affine[:3, :3].T @ CORONAL
    inside = points[lung.ravel()]
    width = max(inside[:, 2].std(), 1.0)
    half_frame = HALF_WIDTH_IN_SPREADS * _USUAL_PROPORTIONS * width
    normal = _normal(grid, int(np.argmin(grid.shape)))
    chances = []
    for shift in (-0.4, 0, 0.4):
        offsets = points - inside.mean(axis=0) + shift * width * normal
        cells = ((offsets / half_frame + 1) / 2 * OUTPUT_SHAPE - 0.5).T
        chances.append(
            [ndimage.map_coordinates(at, cells, order=1, mode="nearest") for at in atlas_chances()]
        )
    return np.mean(chances, axis=0).reshape(-1, *grid.shape)


def _normal(grid: Grid, across: int) -> np.ndarray:
    """Of the slices along this axis, in parts toward the back, the feet and the left."""
    return np.cross(*np.delete(grid.directions, across, axis=1).T) @ CORONAL
