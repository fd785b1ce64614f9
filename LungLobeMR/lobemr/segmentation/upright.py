"""Straightening an image that is tilted further than the networks were trained to expect."""

import numpy as np

from lobemr.anatomy.anatomy import Anatomy
from lobemr.anatomy.flat_pictures import lay_down, stand_up
from lobemr.images.grid import Grid
from lobemr.images.masks import nearest_labels
from lobemr.images.orientation import CORONAL
from lobemr.images.resample import resample
from lobemr.images.volume import Volume

_TOLERATED_DEGREES = 10
_FINEST_SPACING_MM = 2.0


class UprightView:
    """An image in coronal order as the networks should see it, and the way there and back.

    `head_first` is given for a coronal picture whose header says axial, and says which way up.
    """

    def __init__(self, coronal: Volume, head_first: bool | None = None) -> None:
        self._coronal, self._head_first = coronal, head_first
        self._grid = upright_grid(coronal.grid) if head_first is None else None
        self.image = coronal
        if head_first is not None:
            self.image = stand_up(coronal, head_first=head_first)
        elif self._grid is not None:
            self.image = resample(coronal, self._grid, linear=True, outside=coronal.voxels.min())

    def enter(self, labels: np.ndarray) -> np.ndarray:
        """Bring labels of the original image onto `image`."""
        volume = self._coronal.with_voxels(labels)
        if self._head_first is not None:
            return stand_up(volume, head_first=self._head_first).voxels
        return labels if self._grid is None else resample(volume, self._grid, linear=False).voxels

    def leave(self, labels: np.ndarray) -> np.ndarray:
        """Bring labels of `image` back onto the original."""
        if self._head_first is not None:
            return lay_down(labels, head_first=self._head_first)
        if self._grid is None:
            return labels
        return resample(self.image.with_voxels(labels), self._coronal.grid, linear=False).voxels

    def leave_lobes(self, lobes: np.ndarray, sides: np.ndarray, anatomy: Anatomy) -> np.ndarray:
        """Bring lobes back so that they fill exactly the original's lungs, `sides`."""
        if self._grid is None:
            return self.leave(lobes) * (sides > 0)
        result = np.zeros_like(sides)
        for lung in anatomy.lungs:
            labels = [lobe.label for lobe in anatomy.lobes_of(lung)]
            own = lobes * np.isin(lobes, labels)
            carried = self.leave(nearest_labels(own, self._grid.spacing) if own.any() else own)
            np.copyto(result, np.where(carried, carried, labels[0]), where=sides == lung.label)
        return result


def upright_grid(grid: Grid) -> Grid | None:
    """A straight grid over `grid` (in coronal order), or None if that one will do.

    Thick slices are only turned within their plane: cutting across them would lose detail.
    """
    across = grid.slice_axis if grid.has_thick_slices else None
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
