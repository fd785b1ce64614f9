"""What the user draws: a line on a slice, or loose points."""

import secrets
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from lobemr.fissures.kinds import Fissure
from lobemr.images.grid import Grid


@dataclass(frozen=True, eq=False)
class Stroke:
    """(n, 3) RAS `points` on a fissure.

    `normal` is the unit normal of the slice in which they form a line; None for loose points.
    """

    fissure: Fissure
    points: np.ndarray
    normal: np.ndarray | None = None
    one_slice: bool = False
    id: str = field(default_factory=lambda: secrets.token_hex(6))
    # Set in scenes of format version 1, where every stroke was a touch-up.
    local: bool = False

    @cached_property
    def direction(self) -> np.ndarray:
        """The line's long axis, whichever way it was drawn."""
        axis = np.linalg.svd(self.points - self.points.mean(axis=0), full_matrices=False)[2][0]
        return axis if axis[np.abs(axis).argmax()] > 0 else -axis

    @cached_property
    def span(self) -> tuple[float, float]:
        """Where the line starts and ends along `direction`."""
        along = self.points @ self.direction
        return float(along.min()), float(along.max())

    def beyond_ends(self, ras: np.ndarray, span: tuple[float, float] | None = None) -> np.ndarray:
        """Measure the mm past the start (negative) or the end (positive); zero alongside."""
        along = ras @ self.direction
        return along - np.clip(along, *(span or self.span))

    def off_slice(self, ras: np.ndarray, grid: Grid) -> np.ndarray:
        """Measure the mm from the line's plane; zero throughout the voxels that it cuts."""
        assert self.normal is not None
        distance = ras @ self.normal - self.points.mean(axis=0) @ self.normal
        half = thickness_along(self.normal, grid) / 2
        # The nudge gives a plane that runs exactly between two slices to just one of them.
        return np.where(np.abs(distance + 1e-4) < half, 0.0, np.abs(distance))

    def covers(self, ras: np.ndarray, grid: Grid) -> np.ndarray:
        """Tell which positions lie on this line's slice, alongside it."""
        if self.normal is None:
            return np.zeros(len(ras), bool)
        return (self.off_slice(ras, grid) == 0) & (np.abs(self.beyond_ends(ras)) < 2)

    def is_redrawn_by(self, later: "Stroke") -> bool:
        """Tell whether nearly all of this line runs alongside a later one in the same plane."""
        if later.fissure != self.fissure or later.normal is None:
            return False
        off_plane = np.abs((self.points - later.points.mean(axis=0)) @ later.normal)
        alongside = (off_plane < 0.5) & (np.abs(later.beyond_ends(self.points)) < 10)
        return bool(alongside.mean() > 0.8)


def thickness_along(normal: np.ndarray, grid: Grid) -> float:
    """Measure the extent of one voxel in a direction."""
    return float(np.abs(normal @ grid.affine[:3, :3]).sum())


def length_of(line: np.ndarray) -> float:
    return float(np.linalg.norm(np.diff(line, axis=0), axis=1).sum())


def evenly_spaced(line: np.ndarray, step_mm: float) -> np.ndarray:
    """Place points at most `step_mm` apart along a line, from one end to the other."""
    travelled = np.r_[0, np.linalg.norm(np.diff(line, axis=0), axis=1).cumsum()]
    stops = np.linspace(0, travelled[-1], int(np.ceil(travelled[-1] / step_mm)) + 1)
    return np.column_stack([np.interp(stops, travelled, values) for values in line.T])


def subdivide(line: np.ndarray, step_mm: float) -> np.ndarray:
    """Add points to a line wherever a gap is longer than `step_mm`."""
    gaps = [evenly_spaced(line[at : at + 2], step_mm)[1:] for at in range(len(line) - 1)]
    return np.vstack([line[:1], *gaps])
