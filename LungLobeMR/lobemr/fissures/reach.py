"""How far a correcting stroke acts: on to the pleura, past its ends, and into other slices."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from lobemr.fissures.kinds import any_of
from lobemr.fissures.placement import labels_at
from lobemr.fissures.strokes import Stroke, length_of, subdivide, thickness_along
from lobemr.images.grid import Grid
from lobemr.images.volume import Volume

# A stroke that stops within this share of its length from the pleura was meant to get there.
_STOPPED_SHORT = 0.8
# Covers a pleura that slants, and wider lung on the next slices.
_PAST_THE_PLEURA_MM = 15
_LONGEST_MM = 300
# An end heads where this much of the stroke led.
_HEADING_MM = 25.0
REACH_MM = 30.0


def means_whole_fissure(stroke: Stroke, lobes: Volume) -> bool:
    """Tell whether a stroke runs across its lung, and is not a touch-up."""
    if stroke.one_slice or stroke.local or length_of(stroke.points) < REACH_MM:
        return False
    return ExtendedLine(stroke, lobes, right_across=False).runs_across


def find_holding(stroke: Stroke, earlier: Sequence[Stroke], grid: Grid) -> list[Stroke]:
    """Return the earlier strokes that hold the fissure. One that is drawn again gives way."""
    return [
        other
        for other in earlier
        if other.fissure == stroke.fissure and stroke.covers(other.points, grid).mean() < 0.1
    ]


class ExtendedLine:
    """A stroke, extended to the pleura if it stops near it, or always with `right_across`."""

    def __init__(self, stroke: Stroke, lobes: Volume, *, right_across: bool) -> None:
        assert stroke.normal is not None
        drawn = subdivide(stroke.points, 1.0)
        furthest = np.inf if right_across else _STOPPED_SHORT * length_of(drawn)
        beside = stroke.fissure.beside
        ends, self.runs_across = [], True
        for line in (drawn[::-1], drawn):
            heading = line[-1] - line[-min(round(_HEADING_MM), len(line) // 2 + 1)]
            heading /= max(float(np.linalg.norm(heading)), 1e-9)
            ray = line[-1] + np.arange(1, _LONGEST_MM)[:, None] * heading
            gap = int(any_of(labels_at(lobes, ray), beside).argmin())
            self.runs_across &= gap <= furthest
            ends.append(ray[: gap + _PAST_THE_PLEURA_MM if gap <= furthest else 0])
        self.points = np.vstack([ends[0][::-1], drawn, ends[1]])
        self.in_lobes = self.points[any_of(labels_at(lobes, self.points), beside)]
        # At a corner, the normal lies midway between those of the two legs.
        legs = np.cross(stroke.normal, np.diff(self.points, axis=0))
        legs /= np.maximum(np.linalg.norm(legs, axis=1, keepdims=True), 1e-9)
        self.normals = (np.vstack([legs[:1], legs]) + np.vstack([legs, legs[-1:]])) / 2

    def side_of(self, ras: np.ndarray) -> np.ndarray:
        """Measure the distance in mm from the line in its slice, positive towards `normals`."""
        nearest = KDTree(self.points).query(ras)[1]
        return np.einsum("ij,ij->i", ras - self.points[nearest], self.normals[nearest])


class Reach:
    """The influence of `stroke` on `grid`; `line` holds the points of its ExtendedLine."""

    def __init__(
        self, stroke: Stroke, grid: Grid, line: np.ndarray, earlier: Sequence[Stroke]
    ) -> None:
        assert stroke.normal is not None
        self._stroke, self._grid, self._normal = stroke, grid, stroke.normal
        self._thickness = thickness_along(stroke.normal, grid)
        self._depth = max(REACH_MM, 2 * self._thickness)
        along = line @ stroke.direction
        self._span = along.min(), along.max()
        self._anchors = find_holding(stroke, earlier, grid)

    def slab(self, *, own_slice: bool = False) -> np.ndarray:
        """Make A mask that holds the slices within reach, or just the stroke's own."""
        steps = self._normal @ self._grid.affine[:3, :3]
        start = (self._grid.affine[:3, 3] - self._stroke.points.mean(axis=0)) @ self._normal
        first, second, third = (
            (step * index).astype(np.float32)
            for step, index in zip(steps, np.indices(self._grid.shape, sparse=True), strict=True)
        )
        depth = self._thickness if own_slice or self._stroke.one_slice else self._depth
        return np.abs(first + np.float32(start) + second + third) < depth

    def weight(self, ras: np.ndarray) -> np.ndarray:
        """Weight positions from 1 alongside the stroke on its own slice, smoothly down to 0."""
        stroke = self._stroke
        off_slice = stroke.off_slice(ras, self._grid)
        past = stroke.beyond_ends(ras, self._span)
        weight = _ease(1 - np.hypot(off_slice / self._depth, past / REACH_MM))
        own = np.hypot(off_slice, stroke.beyond_ends(ras))
        for anchor in self._anchors:
            theirs = np.hypot(anchor.off_slice(ras, self._grid), anchor.beyond_ends(ras))
            weight *= _ease(np.divide(theirs, own, out=np.ones(len(ras)), where=own > 0))
        return weight * (off_slice == 0) if stroke.one_slice else weight


def _ease(share: np.ndarray) -> np.ndarray:
    share = np.clip(share, 0, 1)
    return share * share * (3 - 2 * share)
