"""Finding what an export did to a slice's intensities, and undoing it."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Intensity:
    """What was added to all frames."""

    offset: float = 0.0

    def restore(self, frames: np.ndarray) -> np.ndarray:
        """Undo it in the slice's first frames, or all of them, at any resolution."""
        return frames - np.float32(self.offset) if self.offset else frames


def check_intensity(frames: np.ndarray, lung: np.ndarray) -> Intensity:
    """Look for an offset in [frame, row, column] `frames`, as they were read."""
    sample = frames[:: max(len(frames) // 16, 1), ::2, ::2]
    lowest = float(np.median(sample.min(axis=(1, 2))))
    # Noise takes some pixel of the air to zero, in every frame of a magnitude image.
    return Intensity(lowest if lowest > 0.5 * np.median(sample[:, lung[::2, ::2]]) else 0.0)
