"""The line that a correcting stroke means: carried on to the pleura, and with two sides."""

import numpy as np
from scipy.spatial import KDTree

from lobemr.fissures.kinds import any_of
from lobemr.fissures.placement import labels_at
from lobemr.fissures.strokes import Stroke, length_of, subdivide
from lobemr.images.volume import Volume

# A stroke that stops within this share of its length from the pleura was meant to get there.
_STOPPED_SHORT = 0.8
# Covers a pleura that slants, and wider lung on the next slices.
_PAST_THE_PLEURA_MM = 15
_LONGEST_MM = 300
# An end heads where this much of the stroke led.
_HEADING_MM = 25.0


class Course:
    """With `right_across`, the line runs to the pleura however short the stroke is."""

    def __init__(self, stroke: Stroke, lobes: Volume, *, right_across: bool) -> None:
        assert stroke.normal is not None
        drawn = subdivide(stroke.points, 1.0)
        furthest = np.inf if right_across else _STOPPED_SHORT * length_of(drawn)
        beside = (*stroke.fissure.above, *stroke.fissure.below)
        ends = []
        for line in (drawn[::-1], drawn):
            heading = line[-1] - line[-min(round(_HEADING_MM), len(line) // 2 + 1)]
            heading /= max(float(np.linalg.norm(heading)), 1e-9)
            ray = line[-1] + np.arange(1, _LONGEST_MM)[:, None] * heading
            gap = int(any_of(labels_at(lobes, ray), beside).argmin())
            ends.append(ray[: gap + _PAST_THE_PLEURA_MM if gap <= furthest else 0])
        self.points = np.vstack([ends[0][::-1], drawn, ends[1]])
        self.in_lobes = self.points[any_of(labels_at(lobes, self.points), beside)]
        # At a corner, the normal lies midway between those of the two legs.
        legs = np.cross(stroke.normal, np.diff(self.points, axis=0))
        legs /= np.maximum(np.linalg.norm(legs, axis=1, keepdims=True), 1e-9)
        self.normals = (np.vstack([legs[:1], legs]) + np.vstack([legs, legs[-1:]])) / 2

    def side_of(self, ras: np.ndarray) -> np.ndarray:
        """Millimetres from the line within its slice, positive on the side of `normals`."""
        nearest = KDTree(self.points).query(ras)[1]
        return np.einsum("ij,ij->i", ras - self.points[nearest], self.normals[nearest])
