"""Coronal pictures in 2D files, whose headers can only say axial."""

import numpy as np

from lobemr.anatomy.orientation_check import AXES, mirrored_chances
from lobemr.images.brightness import brightness_range, normalise_brightness
from lobemr.images.grid import Grid
from lobemr.images.masks import centre_and_spread
from lobemr.images.orientation import CORONAL
from lobemr.images.volume import Volume

# An axial body is at most about 0.8 as deep as it is wide.
_LEAST_HEIGHT_TO_WIDTH = 0.88


def is_coronal_picture(image: Volume) -> bool:
    """Tell whether an image in coronal order is one exactly axial slice of too tall a body."""
    if image.grid.shape[1] != 1 or not np.allclose(image.grid.directions, CORONAL, atol=1e-3):
        return False
    body = normalise_brightness(image.voxels, *brightness_range(image.voxels)) > 0.35
    height, _, width = centre_and_spread(body, image.grid.spacing)[1]
    return bool(height > _LEAST_HEIGHT_TO_WIDTH * width)


def is_head_first(flat_lungs: Volume) -> bool:
    lungs = stand_up(flat_lungs, head_first=True)
    return bool(mirrored_chances(lungs.voxels, lungs.grid.spacing)[AXES.index("head-foot")] < 0.5)


def stand_up(flat: Volume, *, head_first: bool) -> Volume:
    """Make the slice coronal, with the head at its first or last row. Sides are kept."""
    voxels = flat.voxels.swapaxes(0, 1)[:, :: 1 if head_first else -1]
    affine = np.eye(4)
    affine[:3, :3] = CORONAL * flat.grid.spacing[[1, 0, 2]]
    return Volume(voxels, Grid(voxels.shape, affine))


def lay_down(voxels: np.ndarray, *, head_first: bool) -> np.ndarray:
    """Undo `stand_up`."""
    return voxels[:, :: 1 if head_first else -1].swapaxes(0, 1)
