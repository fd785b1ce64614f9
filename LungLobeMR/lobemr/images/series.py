"""Frames in time that share one grid."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lobemr.images.grid import Grid
from lobemr.images.volume import Volume

# A shorter step is the sequence's repetition time, which converters put in the frame's place.
_SHORTEST_FRAME_SECONDS = 0.01


@dataclass(frozen=True, eq=False)
class TimeSeries:
    """`frames[n]` is a 3D array on `grid`. A still image is a series of one frame."""

    frames: np.ndarray
    grid: Grid
    # Of each frame, in seconds; None if they are not known.
    times: np.ndarray | None = None

    def __post_init__(self) -> None:
        if self.frames.shape[1:] != self.grid.shape:
            raise ValueError(f"Frames {self.frames.shape} do not fit the grid {self.grid.shape}.")
        if self.times is not None and len(self.times) != len(self.frames):
            raise ValueError(f"There are {len(self.times)} times for {len(self.frames)} frames.")

    @property
    def frame_count(self) -> int:
        return len(self.frames)

    def read(self, numbers: Sequence[int], box: tuple[slice, ...] = ()) -> np.ndarray:
        """Copy those frames, or the part of each inside `box`."""
        return self.frames[(slice(None), *box)][list(numbers)]

    def frame(self, number: int) -> Volume:
        return Volume(self.frames[number], self.grid)


def usable_times(seconds: np.ndarray) -> np.ndarray | None:
    """Count a header's frame times from the first, or return None if they cannot be real."""
    steps = np.diff(seconds)
    rising = len(steps) > 0 and np.isfinite(steps).all() and steps.min() > 0
    return seconds - seconds[0] if rising and steps.mean() >= _SHORTEST_FRAME_SECONDS else None


def stated_times(values: np.ndarray, unit: str = "") -> np.ndarray | None:
    """Convert an image file's time axis, whose `unit` may be empty, to seconds.

    Steps of exactly 1 are what programs write when they know nothing, often with the unit "s".
    """
    steps = np.diff(values)
    if (steps == 1).all() or (not unit and steps.max() >= 10):  # The latter may be s or ms.
        return None
    seconds = {"": 1, "s": 1, "sec": 1, "ms": 1e-3, "msec": 1e-3, "us": 1e-6}.get(unit, 0)
    return usable_times(values * seconds)
