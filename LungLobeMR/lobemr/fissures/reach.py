"""How far a correcting stroke acts: past its ends, and into the neighbouring slices."""

from collections.abc import Sequence

import numpy as np

from lobemr.fissures.strokes import Stroke, thickness_along
from lobemr.images.grid import Grid

REACH_MM = 30.0


class Reach:
    """The influence of `stroke` on `grid`; `course` is the whole line that it means."""

    def __init__(
        self, stroke: Stroke, grid: Grid, course: np.ndarray, earlier: Sequence[Stroke]
    ) -> None:
        assert stroke.normal is not None
        self._stroke, self._grid, self._normal = stroke, grid, stroke.normal
        self._thickness = thickness_along(stroke.normal, grid)
        self._depth = max(REACH_MM, 2 * self._thickness)
        along = course @ stroke.direction
        self._span = along.min(), along.max()
        # A stroke drawn again on the same slice gives way; the others hold the fissure.
        self._anchors = [
            other
            for other in earlier
            if other.fissure == stroke.fissure and stroke.covers(other.points, grid).mean() < 0.1
        ]

    def slab(self, *, own_slice: bool = False) -> np.ndarray:
        """A mask that holds the slices within reach, or just the stroke's own."""
        steps = self._normal @ self._grid.affine[:3, :3]
        start = (self._grid.affine[:3, 3] - self._stroke.points.mean(axis=0)) @ self._normal
        first, second, third = (
            (step * index).astype(np.float32)
            for step, index in zip(steps, np.indices(self._grid.shape, sparse=True), strict=True)
        )
        depth = self._thickness if own_slice or self._stroke.one_slice else self._depth
        return np.abs(first + np.float32(start) + second + third) < depth

    def weight(self, ras: np.ndarray) -> np.ndarray:
        """From 1 alongside the stroke on its own slice, smoothly down to 0."""
        stroke = self._stroke
        off_slice = stroke.off_slice(ras, self._grid)
        past = stroke.beyond_ends(ras, self._span)
        weight = _eased(1 - np.hypot(off_slice / self._depth, past / REACH_MM))
        own = np.hypot(off_slice, stroke.beyond_ends(ras))
        for anchor in self._anchors:
            theirs = np.hypot(anchor.off_slice(ras, self._grid), anchor.beyond_ends(ras))
            weight *= _eased(np.divide(theirs, own, out=np.ones(len(ras)), where=own > 0))
        return weight * (off_slice == 0) if stroke.one_slice else weight


def _eased(share: np.ndarray) -> np.ndarray:
    share = np.clip(share, 0, 1)
    return share * share * (3 - 2 * share)
