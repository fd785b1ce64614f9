"""Frames in time that share one grid."""

from dataclasses import dataclass

import numpy as np

from lobemr.images.grid import Grid
from lobemr.images.volume import Volume


@dataclass(frozen=True, eq=False)
class TimeSeries:
    """`frames[n]` is a 3D array on `grid`. A still image is a series of one frame."""

    frames: np.ndarray
    grid: Grid

    def __post_init__(self) -> None:
        if self.frames.shape[1:] != self.grid.shape:
            raise ValueError(f"Frames {self.frames.shape} do not fit the grid {self.grid.shape}.")

    def frame(self, number: int) -> Volume:
        return Volume(self.frames[number], self.grid)
