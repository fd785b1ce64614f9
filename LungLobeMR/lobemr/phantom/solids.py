"""Simple solids, as tests of whether points lie inside them."""

import itertools
from typing import NamedTuple

import numpy as np

Triple = tuple[float, float, float]


class Points(NamedTuple):
    """Millimetres to the right, front and head of the lungs' centre. The arrays broadcast."""

    x: np.ndarray
    y: np.ndarray
    z: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return np.broadcast_shapes(self.x.shape, self.y.shape, self.z.shape)

    def mirror(self) -> "Points":
        """Points at which a solid on the right stands for a pair."""
        return Points(np.abs(self.x), self.y, self.z)


def ellipsoid(at: Points, centre: Triple, radii: Triple, lean: float = 0) -> np.ndarray:
    """`lean` raises the solid by so many millimetres for each one to the right."""
    x, y, z = (along - middle for along, middle in zip(at, centre, strict=True))
    if lean:
        z = z - lean * x
    return (z / radii[2]) ** 2 < 1 - (x / radii[0]) ** 2 - (y / radii[1]) ** 2


def tube(at: Points, radius: float, *path: Triple) -> np.ndarray:
    inside = np.zeros(at.shape, bool)
    for start, end in itertools.pairwise(path):
        if max(start[1], end[1]) + radius < at.y.min():
            continue
        if min(start[1], end[1]) - radius > at.y.max():
            continue
        x, y, z = (along - first for along, first in zip(at, start, strict=True))
        dx, dy, dz = (last - first for first, last in zip(start, end, strict=True))
        share = np.clip((x * dx + y * dy + z * dz) / (dx * dx + dy * dy + dz * dz), 0, 1)
        inside |= (x - share * dx) ** 2 + (y - share * dy) ** 2 + (z - share * dz) ** 2 < radius**2
    return inside
