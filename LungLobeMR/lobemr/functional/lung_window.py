"""Cutting a slice down to its lung, and putting the maps back."""

import numpy as np

from lobemr.images.separable import axis_weights

# The diaphragm must stay in sight.
_SURROUNDINGS_MM = 36
# These sequences resolve about 3 mm, however finely their images are interpolated.
_WORKING_MM = 3.0
_FRAMES_AT_ONCE = 16


class Window:
    """The lung and its surroundings, at the resolution that the work is done in."""

    def __init__(self, lung: np.ndarray, spacing: np.ndarray) -> None:
        self.shape = lung.shape
        filled = [np.flatnonzero(lung.any(axis=1 - axis)) for axis in range(2)]
        # A small child's lung has finer parts, and is usually scanned with finer pixels.
        extent = max(np.ptp(at) * size for at, size in zip(filled, spacing, strict=True))
        wanted = _WORKING_MM * float(np.clip(extent / 240, 0.75, 1.1))
        self.scale = np.where(wanted / spacing < 1.25, 1, wanted / spacing)
        self.pixel_mm = float(np.sqrt(np.prod(self.scale * spacing)))
        reach = np.ceil(_SURROUNDINGS_MM / spacing).astype(int)
        self.box = tuple(
            slice(max(at[0] - more, 0), min(at[-1] + 1 + more, size))
            for at, more, size in zip(filled, reach, lung.shape, strict=True)
        )
        self.origin = np.array([part.start for part in self.box]) + (self.scale - 1) / 2
        self._shrinking, self._enlarging = [], []
        for part, scale in zip(self.box, self.scale, strict=True):
            size, first = part.stop - part.start, (scale - 1) / 2
            count = max(int(size / scale), 2)
            self._shrinking.append(axis_weights(size, first + scale * np.arange(count), scale))
            self._enlarging.append(axis_weights(count, (np.arange(size) - first) / scale))

    def shrink(self, frames: np.ndarray) -> np.ndarray:
        rows, columns = self._shrinking
        small = np.empty((len(frames), len(rows), len(columns)), np.float32)
        for start in range(0, len(frames), _FRAMES_AT_ONCE):
            part = frames[start : start + _FRAMES_AT_ONCE, *self.box].astype(np.float32)
            if frames.dtype.kind == "f":
                np.nan_to_num(part, copy=False, posinf=0, neginf=0)
            shrunk = rows @ part @ columns.T if self.scale.max() > 1 else part
            small[start : start + _FRAMES_AT_ONCE] = shrunk
        return small

    def enlarge(self, picture: np.ndarray, around: np.ndarray | float) -> np.ndarray:
        whole = np.empty(self.shape, np.result_type(picture.dtype, np.float32))
        whole[:] = around
        whole[self.box] = self._enlarging[0] @ picture @ self._enlarging[1].T
        return whole
