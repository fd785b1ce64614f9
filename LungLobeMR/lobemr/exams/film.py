"""One slice's frames in time, read only when they are asked for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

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
    # The image's own place: shape (1, rows, columns).
    grid: Grid


@dataclass(frozen=True, eq=False)
class Film:
    """One acquired slice. It can be pickled; a film from files then holds their paths alone."""

    # Of shape (1, rows, columns).
    grid: Grid
    frame_count: int
    # Seconds since the first frame, rising; None if the files do not say.
    times: np.ndarray | None
    reader: Callable[[Sequence[int]], np.ndarray] = field(repr=False)
    # The DICOM image of each frame; empty for other files.
    sources: Sequence[SliceSource] = field(default=(), repr=False)

    def read_frames(self, numbers: Sequence[int] | None = None) -> np.ndarray:
        """A new (frames, rows, columns) array of all frames, or of those with these numbers."""
        return self.reader(range(self.frame_count) if numbers is None else numbers)


def films_of(series: FrameSource) -> list[Film]:
    """A film for each slice along `series.grid.slice_axis`, in the array's order."""
    axis = series.grid.slice_axis
    order = [axis, *(other for other in range(3) if other != axis)]
    times = None if series.times is None else np.subtract(series.times, series.times[0])
    films = []
    for number in range(series.grid.shape[axis]):
        affine = series.grid.affine[:, [*order, 3]]
        affine[:, 3] += number * affine[:, 0]
        grid = Grid((1, *np.take(series.grid.shape, order[1:])), affine)
        films.append(Film(grid, series.frame_count, times, partial(_read, series, axis, number)))
    return films


def _read(series: FrameSource, axis: int, number: int, frames: Sequence[int]) -> np.ndarray:
    return series.read(frames, (*[slice(None)] * axis, slice(number, number + 1))).squeeze(axis + 1)
