"""How far a correcting stroke acts: past its ends, and into the neighbouring slices."""

from collections.abc import Sequence

import numpy as np

from lobemr.fissures.kinds import any_of
from lobemr.fissures.placement import labels_at
from lobemr.fissures.strokes import Stroke, thickness_along
from lobemr.images.volume import Volume

REACH_MM = 30.0
# A stroke that stops within this share of its length from the pleura was meant to get there.
_STOPPED_SHORT = 0.8


class Reach:
    """The influence of `stroke` on `lobes`, whose fissure now runs through `border`."""

    def __init__(
        self, stroke: Stroke, lobes: Volume, border: np.ndarray, earlier: Sequence[Stroke]
    ) -> None:
        assert stroke.normal is not None
        self._stroke, self._grid, self._normal = stroke, lobes.grid, stroke.normal
        self._thickness = thickness_along(stroke.normal, lobes.grid)
        self._depth = max(REACH_MM, 2 * self._thickness)
        self._span = self._span_meant(lobes, border)
        # A stroke drawn again on the same slice gives way; the others hold the fissure.
        self._anchors = [
            other
            for other in earlier
            if other.fissure == stroke.fissure
            and stroke.covers(other.points, lobes.grid).mean() < 0.1
        ]

    def slab(self) -> np.ndarray:
        """A mask of the slices within reach."""
        steps = self._normal @ self._grid.affine[:3, :3]
        start = (self._grid.affine[:3, 3] - self._stroke.points.mean(axis=0)) @ self._normal
        first, second, third = (
            (step * index).astype(np.float32)
            for step, index in zip(steps, np.indices(self._grid.shape, sparse=True), strict=True)
        )
        depth = self._thickness if self._stroke.one_slice else self._depth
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

    def lift_past_ends(self, ras: np.ndarray, line: np.ndarray, lift: np.ndarray) -> np.ndarray:
        """What to add to the `lift` of the line's ends, so it keeps its course to the pleura."""
        start, end = self._stroke.span
        along, third = line @ self._stroke.direction, (end - start) / 3
        slopes = [
            np.polyfit(along[part] - start, lift[part], 1)[0] if part.sum() > 2 else 0.0
            for part in (along <= start + third, along >= end - third)
        ]
        past = np.clip(self._stroke.beyond_ends(ras), self._span[0] - start, self._span[1] - end)
        return np.where(past < 0, *slopes) * past

    def _span_meant(self, lobes: Volume, border: np.ndarray) -> tuple[float, float]:
        stroke = self._stroke
        start, end = stroke.span
        off_plane = np.abs((border - stroke.points.mean(axis=0)) @ self._normal)
        # On a slice without this fissure, even a short stroke means a cut right across.
        is_absent = not (off_plane < 0.49 * self._thickness).any()
        along = stroke.points @ stroke.direction
        gaps = []
        for tip, sign in ((along.argmin(), -1), (along.argmax(), 1)):
            ray = stroke.points[tip] + sign * np.arange(300)[:, None] * stroke.direction
            inside = any_of(labels_at(lobes, ray), (*stroke.fissure.above, *stroke.fissure.below))
            gap = int(inside.argmin())
            meant = is_absent or gap <= _STOPPED_SHORT * (end - start)
            # The margin covers a pleura that slants, and wider lung on the next slices.
            gaps.append(gap + 15 if meant else 0)
        return start - gaps[0], end + gaps[1]


def _eased(share: np.ndarray) -> np.ndarray:
    share = np.clip(share, 0, 1)
    return share * share * (3 - 2 * share)
