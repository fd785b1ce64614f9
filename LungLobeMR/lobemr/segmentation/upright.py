"""Straightening an image that is tilted further than the networks were trained to expect."""

import numpy as np

from lobemr.anatomy.structures import LOBES_OF
from lobemr.images.grid import Grid
from lobemr.images.masks import nearest_labels
from lobemr.images.orientation import CORONAL
from lobemr.images.resample import resample
from lobemr.images.volume import Volume

_TOLERATED_DEGREES = 10
_FINEST_SPACING_MM = 2.0


def thick_axis(grid: Grid) -> int | None:
    """The axis across a lone slice or a stack of thick ones; None for a 3D volume."""
    thickness = np.where(np.array(grid.shape) == 1, np.inf, grid.spacing)
    return int(thickness.argmax()) if thickness.max() > max(5, 1.5 * thickness.min()) else None


def upright_grid(grid: Grid) -> Grid | None:
    """A straight grid over `grid` (in coronal order), or None if that one will do.

    Thick slices are only turned within their plane: cutting across them would lose detail.
    """
    across = thick_axis(grid)
    directions = CORONAL if across is None else _turned_in_plane(grid, across)
    if np.diag(directions.T @ grid.directions).min() > np.cos(np.radians(_TOLERATED_DEGREES)):
        return None
    spacing = np.full(3, max(grid.spacing.min(), _FINEST_SPACING_MM))
    corners = grid.corners() @ directions
    low, extent = corners.min(axis=0), np.ptp(corners, axis=0)
    if across is not None:
        spacing[across] = extent[across] / grid.shape[across]
    affine = np.eye(4)
    affine[:3, :3] = directions * spacing
    affine[:3, 3] = directions @ (low + spacing / 2)
    return Grid(tuple(np.maximum(np.rint(extent / spacing), 1)), affine)


def _turned_in_plane(grid: Grid, across: int) -> np.ndarray:
    first, second = (axis for axis in range(3) if axis != across)
    normal = np.cross(grid.directions[:, first], grid.directions[:, second])
    directions = np.empty((3, 3))
    directions[:, across] = normal * np.sign(normal @ CORONAL[:, across]) / np.linalg.norm(normal)
    # Take from each patient axis what the directions settled so far already cover.
    settled = [across]
    for axis in (second, first):
        rest = CORONAL[:, axis] - directions[:, settled] @ (
            CORONAL[:, axis] @ directions[:, settled]
        )
        directions[:, axis] = rest / np.linalg.norm(rest)
        settled.append(axis)
    return directions


def lobes_carried_over(lobes: Volume, sides: Volume) -> np.ndarray:
    """`lobes` from the straight grid, filling exactly the lungs of `sides` on the tilted one."""
    result = np.zeros(sides.grid.shape, np.uint8)
    for side, its_lobes in LOBES_OF.items():
        labels = [lobe.label for lobe in its_lobes]
        own = lobes.voxels * np.isin(lobes.voxels, labels)
        everywhere = lobes.with_voxels(
            nearest_labels(own, lobes.grid.spacing) if own.any() else own
        )
        carried = resample(everywhere, sides.grid, linear=False).voxels
        np.copyto(result, np.maximum(carried, labels[0]), where=sides.voxels == side.label)
    return result
