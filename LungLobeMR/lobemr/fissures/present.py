"""A fissure as a label map has it now, and how far any voxel lies above or below it."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from lobemr.fissures.borders import faces_between
from lobemr.fissures.kinds import Fissure, any_of
from lobemr.fissures.placement import labels_at
from lobemr.fissures.splitting import positions_of
from lobemr.images.masks import large_parts
from lobemr.images.volume import Volume

# A part of a lobe that is smaller than this share of its main part is an island.
_ISLAND_SHARE = 0.1
_SLICES_APART_MM = 1e5


class PresentFissure:
    """Where the lobes above and below `fissure` meet, leaving out any islands of paint.

    In a stack, distances are taken within each slice. Across slices the border is a staircase,
    and the distance to its treads says nothing about which way the fissure lies.
    """

    def __init__(self, lobes: Volume, fissure: Fissure, axis: int | None) -> None:
        self._lobes, self.fissure, self.axis = lobes, fissure, axis
        self.inside = any_of(lobes.voxels, fissure.beside)
        self.above = _without_islands(any_of(lobes.voxels, fissure.above), self.inside, axis)
        below = self.inside & ~self.above
        self.points = faces_between(self.above, below, lobes, set(range(3)) - {axis})
        # In a stack, the whole fissure may lie between two slices.
        self.exists = bool(
            len(self.points) or (axis is not None and below.any() and self.above.any())
        )
        self._tree = KDTree(self._apart(self.points), balanced_tree=False, compact_nodes=False)

    def height_of(self, ras: np.ndarray, limit: float = np.inf) -> np.ndarray:
        """Measure the signed height above the fissure in mm. It may be infinite past `limit`."""
        distance = self._tree.query(self._apart(ras), eps=0.02, distance_upper_bound=limit)[0]
        is_above = labels_at(self._lobes.with_voxels(self.above), ras)
        if self.axis is not None:
            slices = self._slices_of(ras)
            for number in np.setdiff1d(slices, self._slices_of(self.points)):
                here = slices == number
                distance[here] = self._depth(ras[here], is_above[here], number)
        return np.where(is_above, distance, -distance)

    def surroundings(self, mm: float) -> np.ndarray:
        """Make A rough mask that holds every voxel whose height is within `mm`."""
        grid = self._lobes.grid
        if self.axis is not None:
            return self.inside
        steps = np.ceil(mm / grid.spacing).astype(int) + 1
        blocks = np.zeros(np.array(grid.shape) // steps + 1, bool)
        blocks[tuple((grid.to_indices(self.points).astype(int) // steps).T)] = True
        blocks = ndimage.maximum_filter(blocks, 3)
        for axis, step in enumerate(steps):
            blocks = blocks.take(np.arange(grid.shape[axis]) // step, axis)
        return blocks

    def _depth(self, ras: np.ndarray, is_above: np.ndarray, number: int) -> np.ndarray:
        """Measure heights on a slice without the fissure, as if it lay just beyond the pleura."""
        assert self.axis is not None
        across = self._lobes.grid.directions[:, self.axis]
        up = np.array(self.fissure.normal) - across * (across @ self.fissure.normal)
        up /= max(float(np.linalg.norm(up)), 1e-9)
        box = (slice(None),) * self.axis + (slice(number, number + 1),)
        first = self._lobes.grid.affine[:3, self.axis] * number
        levels = (positions_of(self.inside[box], self._lobes) + first) @ up
        steps = np.abs(self._slices_of(self.points) - number).min() if len(self.points) else 1
        beyond = steps * self._lobes.grid.spacing[self.axis] / 2
        return beyond + np.where(is_above, ras @ up - levels.min(), levels.max() - ras @ up)

    def _slices_of(self, ras: np.ndarray) -> np.ndarray:
        return np.rint(self._lobes.grid.to_indices(ras)[:, self.axis]).astype(int)

    def _apart(self, ras: np.ndarray) -> np.ndarray:
        """Move the slices so far apart that a position's nearest is always in its own slice."""
        if self.axis is None:
            return ras
        moved = self._lobes.grid.to_indices(ras) * self._lobes.grid.spacing
        moved[:, self.axis] = self._slices_of(ras) * _SLICES_APART_MM
        return moved


def _without_islands(above: np.ndarray, inside: np.ndarray, axis: int | None) -> np.ndarray:
    """Return `above`, with islands of either side given to the side around them."""
    islands = (
        inside ^ large_parts(above, _ISLAND_SHARE) ^ large_parts(inside ^ above, _ISLAND_SHARE)
    )
    if islands.any():
        above = above ^ (islands & large_parts(inside, _ISLAND_SHARE))
    return above if axis is None else above ^ _enclosed_in_slices(above, inside, axis)


def _enclosed_in_slices(above: np.ndarray, inside: np.ndarray, axis: int) -> np.ndarray:
    """Find small parts that reach no pleura. Thick slices may join them to their lobe by chance."""
    in_slice = ndimage.generate_binary_structure(3, 1)
    np.moveaxis(in_slice, axis, 0)[::2] = False
    parts, count = ndimage.label(above, in_slice)
    parts[inside ^ above] = count + ndimage.label(inside ^ above, in_slice)[0][inside ^ above]
    sizes = np.bincount(parts[inside])
    is_enclosed = sizes < _ISLAND_SHARE * sizes.max()
    is_enclosed[parts[~ndimage.binary_erosion(inside, in_slice)]] = False
    return is_enclosed[parts]
