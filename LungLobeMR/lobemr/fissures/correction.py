"""Moving a fissure that exists to a stroke, and leaving the rest as it was.

On the stroke's own slice, each voxel goes to the side of the stroke on which it lies. Elsewhere
the present fissure keeps its shape, and is lifted by a fading share of how far the stroke lies
from it.
"""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from lobemr.fissures.borders import continue_lobes
from lobemr.fissures.kinds import any_of
from lobemr.fissures.placement import labels_at
from lobemr.fissures.present import PresentFissure
from lobemr.fissures.reach import REACH_MM, Course, Reach
from lobemr.fissures.splitting import positions_of
from lobemr.fissures.strokes import Stroke, subdivide, thickness_along
from lobemr.fissures.surface import Surface
from lobemr.images.masks import bounding_box
from lobemr.images.volume import Volume

# A voxel of a stack takes its lift from the part of the stroke in its own slice, if there is one.
_ACROSS_SLICES = 4.0


def correct_fissure(labels: Volume, stroke: Stroke, earlier: Sequence[Stroke] = ()) -> Volume:
    """`labels` with the fissure moved to `stroke`. It stays put on the `earlier` strokes."""
    fissure = stroke.fissure
    beside = fissure.beside
    if not any_of(labels_at(labels, subdivide(stroke.points, 1.0)), beside).any():
        return labels
    box = bounding_box(any_of(labels.voxels, beside))
    lobes = labels.cropped(box)
    axis = labels.grid.slice_axis if labels.grid.has_thick_slices else None
    change = _Change(lobes, stroke, earlier, axis)
    crossing, was_above = change.crossing(), change.present.above
    rising = crossing & ~was_above & ~any_of(lobes.voxels, fissure.above)

    voxels = labels.voxels.copy()
    voxels[box][crossing & was_above] = fissure.below[0]
    voxels[box][rising] = fissure.above[0]
    if len(fissure.above) > 1 and rising.any():
        grown = continue_lobes(lobes, fissure.lung, positions_of(rising, lobes), fissure.above)
        if grown is not None:
            voxels[box][rising] = grown
    return labels.with_voxels(voxels)


class _Change:
    def __init__(
        self, lobes: Volume, stroke: Stroke, earlier: Sequence[Stroke], axis: int | None
    ) -> None:
        self._lobes, self._stroke, self._axis = lobes, stroke, axis
        self.present = PresentFissure(lobes, stroke.fissure, axis)
        # On a slice without this fissure, even a short stroke means a cut right across.
        is_absent = not (stroke.off_slice(self.present.points, lobes.grid) == 0).any()
        self._course = Course(stroke, lobes, right_across=is_absent)
        self._reach = Reach(stroke, lobes.grid, self._course.points, earlier)

    def crossing(self) -> np.ndarray:
        """A mask of the voxels that end up on the other side of the fissure."""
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
        present, line = self.present, self._course.in_lobes
        lift = present.height_of(line)
        most = np.abs(lift).max()
        # Most voxels lie further from the fissure than it can move; spare them the searches.
        near = present.inside & self._reach.slab() & present.surroundings(most)
        near &= present.above & (lift.max() > 0) | ~present.above & (lift.min() < 0)
        ras = positions_of(near, self._lobes)
        height = present.height_of(ras, limit=most)
        near[near] = within = np.abs(height) < most
        ras, height = ras[within], height[within]
        nearest = KDTree(self._stretch_across_slices(line)).query(self._stretch_across_slices(ras))[
            1
        ]
        # The fissure may cross these slices a second time, far from the stroke.
        beyond = np.linalg.norm(ras - line[nearest], axis=1) - 2 * most
        weight = self._reach.weight(ras) * np.clip(3 - beyond / REACH_MM, 0, 1)
        near[near] = weight * lift[nearest] / height > 1
        return near

    def _between_stroke_and_fissure(self, cut: np.ndarray) -> np.ndarray:
        """Which of the `cut` voxels are on the wrong side of the stroke, and joined to it."""
        ras, grid = positions_of(cut, self._lobes), self._lobes.grid
        side = self._course.side_of(ras)
        wrong = (side * self._upward(ras, side) >= 0) != self.present.above[cut]
        cut = cut[bounding_box(cut)]
        mask = np.zeros_like(cut)
        mask[cut] = wrong
        parts = ndimage.label(mask, np.ones((3, 3, 3)))[0][cut]
        touching = max(thickness_along(normal, grid) for normal in self._course.normals[::5])
        return np.isin(parts, parts[wrong & (np.abs(side) <= touching)])

    def _upward(self, ras: np.ndarray, side: np.ndarray) -> int:
        """1 if the upper lobe is on the stroke's positive side, and otherwise -1.

        Anatomy decides, except for a steep stroke: there the present fissure does.
        """
        usual = self._course.normals.mean(axis=0) @ self._stroke.fissure.normal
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
