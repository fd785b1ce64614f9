"""4D NRRD files, read a slice at a time. ITK would hold all frames in memory, and twice."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lobemr.images.formats.nrrd_header import NrrdHeader
from lobemr.images.formats.stored_voxels import StoredVoxels, fill_from
from lobemr.images.limits import check_size


class NrrdSeries:
    """A file whose header `is_plain_series`. Its voxels stay there until they are read."""

    def __init__(self, path: Path, header: NrrdHeader) -> None:
        self.grid, self.frame_count = header.describe_series()
        check_size(self.grid.shape, path.name, self.frame_count)
        self.times = header.frame_times(self.frame_count)
        self._kind, self._interleaved = header.value_type, header.frame_axis == 0
        with path.open("rb") as file:
            while file.readline().rstrip(b"\r\n"):
                pass
            start = file.tell()
        self._offset = 0 if header.is_gzipped else start
        size = self.frame_count * int(np.prod(self.grid.shape)) * self._kind.itemsize
        gzip_from = start if header.is_gzipped else None
        self._voxels = StoredVoxels(path, self._offset + size, gzip_from, is_series=True)

    def read(self, numbers: Sequence[int], box: tuple[slice, ...] = ()) -> np.ndarray:
        """Read those frames, or the part of each inside `box`."""
        slices, *picture = self.grid.shape
        part, within = range(slices)[box[0] if box else slice(None)], box[1:]
        stored = np.empty((*picture, self.frame_count if self._interleaved else 1), self._kind)
        shape = len(numbers), len(part), *stored[within].shape[:2]
        result = np.empty(shape, self._kind.newbyteorder("="))
        with self._voxels.open() as file:
            for frames, plane in zip(result.swapaxes(0, 1), part, strict=True):
                if self._interleaved:
                    fill_from(file, self._offset + plane * stored.nbytes, stored)
                for frame, number in zip(frames, numbers, strict=True):
                    if not self._interleaved:
                        place = range(self.frame_count)[number] * slices + plane
                        fill_from(file, self._offset + place * stored.nbytes, stored)
                    frame[:] = stored[within][..., number if self._interleaved else 0]
        return result
