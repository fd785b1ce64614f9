"""Moving a fissure that exists to a stroke.

On the stroke's own slice, each voxel goes to the side of the stroke on which it lies. Elsewhere a
stroke across the lung shifts the whole fissure, and a short one lifts it by a share that fades.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from lobemr.fissures.borders import continue_lobes
from lobemr.fissures.kinds import any_of
from lobemr.fissures.placement import labels_at
from lobemr.fissures.present import PresentFissure
from lobemr.fissures.reach import REACH_MM, ExtendedLine, Reach, find_holding, means_whole_fissure
from lobemr.fissures.splitting import positions_of
from lobemr.fissures.strokes import Stroke, subdivide, thickness_along
from lobemr.fissures.surface import Surface
from lobemr.fissures.whole_fissure import find_passed_voxels
from lobemr.images.masks import bounding_box
from lobemr.images.volume import Volume

# A voxel of a stack takes its lift from the part of the stroke in its own slice, if there is one.
_ACROSS_SLICES = 4.0


def correct_fissure(
    labels: Volume,
    stroke: Stroke,
    earlier: Sequence[Stroke] = (),
    painted: np.ndarray | None = None,
) -> Volume:
    """Return `labels` with the fissure moved to `stroke`.

    It stays put on the `earlier` strokes, and the mask `painted` changes only beside the stroke.
    """
    fissure = stroke.fissure
    if not any_of(labels_at(labels, subdivide(stroke.points, 1.0)), fissure.beside).any():
        return labels
    box = bounding_box(any_of(labels.voxels, fissure.beside))
    labels = labels.with_voxels(labels.voxels.copy())
    # A view, so that changes reach `labels`.
    lobes = labels.cropped(box)
    axis = labels.grid.slice_axis if labels.grid.has_thick_slices else None
    present = PresentFissure(lobes, fissure, axis)
    if present.exists and means_whole_fissure(stroke, lobes):
        painted = np.zeros_like(present.inside) if painted is None else painted[box]
        holding = find_holding(stroke, earlier, labels.grid)
        _change_sides(lobes, present, find_passed_voxels(lobes, present, stroke, holding, painted))
        # What is left is to follow the stroke's own bends on its slice.
        present = PresentFissure(lobes, fissure, axis)
        stroke = replace(stroke, one_slice=True)
    _change_sides(lobes, present, _LocalChange(lobes, present, stroke, earlier).crossing())
    return labels


def _change_sides(lobes: Volume, present: PresentFissure, crossing: np.ndarray) -> None:
    """Give the `crossing` voxels to the lobes on the fissure's other side, in place."""
    fissure, voxels = present.fissure, lobes.voxels
    rising = crossing & ~present.above & ~any_of(voxels, fissure.above)
    grown = None
    if len(fissure.above) > 1 and rising.any():
        grown = continue_lobes(lobes, fissure.lung, positions_of(rising, lobes), fissure.above)
    voxels[crossing & present.above] = fissure.below[0]
    voxels[rising] = fissure.above[0] if grown is None else grown


class _LocalChange:
    def __init__(
        self, lobes: Volume, present: PresentFissure, stroke: Stroke, earlier: Sequence[Stroke]
    ) -> None:
        self._lobes, self._stroke, self._axis = lobes, stroke, present.axis
        self.present = present
        # On a slice without this fissure, even a short stroke means a cut right across.
        is_absent = not (stroke.off_slice(self.present.points, lobes.grid) == 0).any()
        self._line = ExtendedLine(stroke, lobes, right_across=is_absent)
        self._reach = Reach(stroke, lobes.grid, self._line.points, earlier)

    def crossing(self) -> np.ndarray:
        """Make A mask of the voxels that end up on the other side of the fissure."""
        present, stroke = self.present, self._stroke
        crossing = np.zeros_like(present.inside)
        if present.exists:
            crossing = self._passed_by_the_fissure()
        elif not stroke.one_slice:
            # A fissure that is missing altogether has nothing to blend into: the stroke defines it.
            ras = positions_of(present.inside, self._lobes)
            height = Surface(stroke.fissure, stroke.points).height_of(ras)
            crossing[present.inside] = (height >= 0) != present.above[present.inside]
        cut = present.inside & self._reach.slab(own_slice=True)
        cut[cut] = self._reach.weight(positions_of(cut, self._lobes)) == 1
        if cut.any():
            crossing[cut] = self._between_stroke_and_fissure(cut)
        return crossing

    def _passed_by_the_fissure(self) -> np.ndarray:
        present, line = self.present, self._line.in_lobes
        lift = present.height_of(line)
        most = np.abs(lift).max()
        # Most voxels lie further from the fissure than it can move; spare them the searches.
        near = present.inside & self._reach.slab() & present.surroundings(most)
        near &= present.above & (lift.max() > 0) | ~present.above & (lift.min() < 0)
        ras = positions_of(near, self._lobes)
        height = present.height_of(ras, limit=most)
        near[near] = within = np.abs(height) < most
        ras, height = ras[within], height[within]
        tree = KDTree(self._stretch_across_slices(line))
        nearest = tree.query(self._stretch_across_slices(ras))[1]
        # The fissure may cross these slices a second time, far from the stroke.
        beyond = np.linalg.norm(ras - line[nearest], axis=1) - 2 * most
        weight = self._reach.weight(ras) * np.clip(3 - beyond / REACH_MM, 0, 1)
        near[near] = weight * lift[nearest] / height > 1
        return near

    def _between_stroke_and_fissure(self, cut: np.ndarray) -> np.ndarray:
        """Tell which of the `cut` voxels are on the wrong side of the stroke, and joined to it."""
        ras, grid = positions_of(cut, self._lobes), self._lobes.grid
        side = self._line.side_of(ras)
        wrong = (side * self._upward(ras, side) >= 0) != self.present.above[cut]
        cut = cut[bounding_box(cut)]
        mask = np.zeros_like(cut)
        mask[cut] = wrong
        parts = ndimage.label(mask, np.ones((3, 3, 3)))[0][cut]
        touching = max(thickness_along(normal, grid) for normal in self._line.normals[::5])
        return np.isin(parts, parts[wrong & (np.abs(side) <= touching)])

    def _upward(self, ras: np.ndarray, side: np.ndarray) -> int:
        """Return 1 if the upper lobe is on the stroke's positive side, and otherwise -1.

        Anatomy decides, except for a steep stroke: there the present fissure does.
        """
        usual = self._line.normals.mean(axis=0) @ self._stroke.fissure.normal
        nearby = np.argsort(np.abs(side), kind="stable")[: len(side) // 3]
        slope = 0.0
        if self.present.exists and len(nearby) > 2 and np.ptp(side[nearby]) > 1:
            slope = np.polyfit(side[nearby], self.present.height_of(ras[nearby]), 1)[0]
        return 1 if usual + np.clip(slope, -1, 1) / 2 >= 0 else -1

    def _stretch_across_slices(self, ras: np.ndarray) -> np.ndarray:
        if self._axis is None:
            return ras
        across = self._lobes.grid.directions[:, self._axis]
        return ras + (_ACROSS_SLICES - 1) * np.outer(ras @ across, across)
