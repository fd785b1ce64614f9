"""One slice's frames in time, read only when they are asked for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from lobemr.errors import InputError
from lobemr.images.grid import Grid
from lobemr.images.image_files import FrameSource


@dataclass(frozen=True)
class SliceSource:
    """The DICOM image that was used for one acquired slice."""

    # Scanners put patients' names into file names: keep this out of logs and records.
    path: Path = field(repr=False)
    sop_instance_uid: str
    # Counted from 1, as DICOM does; None in a single-frame file.
    frame_number: int | None


@dataclass(frozen=True, eq=False)
class Film:
    """One slice's time series. Pickled, one that comes from files holds their paths alone."""

    # Of shape (1, rows, columns).
    grid: Grid
    frame_count: int
    # Seconds since the first frame, rising; None if the files do not say.
    times: np.ndarray | None
    reader: Callable[[Sequence[int]], np.ndarray] = field(repr=False)
    # The DICOM image of each frame; empty for other files.
    sources: Sequence[SliceSource] = field(default=(), repr=False)
    # Each frame's place in an even count from 0, which skips lost frames. None if not known.
    ticks: np.ndarray | None = field(default=None, repr=False)
    # Why the frames cannot be put in order, as a message; empty if they can.
    fault: str = ""

    def times_at(self, frame_seconds: float | None) -> np.ndarray | None:
        """Return the frames' times: at the step that a user gave, or else as the files state.

        Raises InputError if the frames are in no known order.
        """
        if self.fault:
            raise InputError(self.fault)
        if frame_seconds is None:
            return self.times
        return frame_seconds * (np.arange(self.frame_count) if self.ticks is None else self.ticks)

    def read_frames(self, numbers: Sequence[int] | None = None) -> np.ndarray:
        """Read all frames, or those numbered, into a new (frames, rows, columns) array."""
        return self.reader(range(self.frame_count) if numbers is None else numbers)


def split_into_films(series: FrameSource) -> list[Film]:
    """Split into slices along `series.grid.slice_axis`, in the array's order."""
    axis = series.grid.slice_axis
    times = None if series.times is None else np.subtract(series.times, series.times[0])
    return [
        Film(series.grid.plane(axis, n), series.frame_count, times, partial(_read, series, axis, n))
        for n in range(series.grid.shape[axis])
    ]


def _read(series: FrameSource, axis: int, number: int, frames: Sequence[int]) -> np.ndarray:
    return series.read(frames, (*[slice(None)] * axis, slice(number, number + 1))).squeeze(axis + 1)
