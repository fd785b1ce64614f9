"""NIfTI files: both versions are read, and NIfTI-1 is written.

ITK's reader is not used. It fills a truncated file with zeros and can turn NaN into 0, both
without a word, and it reads neither NIfTI-2 nor a sheared grid.
"""

import gzip
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lobemr.errors import InputError
from lobemr.images.formats.nifti_header import HEADER, read_grid, read_header, set_grid
from lobemr.images.formats.stored_voxels import StoredVoxels, fill_from, open_stream
from lobemr.images.limits import LARGEST_VECTOR, check_size, drop_channels
from lobemr.images.series import stated_times
from lobemr.images.volume import Volume

_TYPES = {2: "u1", 4: "i2", 8: "i4", 16: "f4", 64: "f8", 256: "i1", 512: "u2", 768: "u4"}
_TYPES |= {1024: "i8", 1280: "u8", 32: "c8", 1792: "c16"}
_COLOUR_CHANNELS = {128: 3, 2304: 4}
_LONGEST_AXIS = 1_000_000
_TIME_UNITS = {0: "", 8: "s", 16: "ms", 24: "us"}


class NiftiFile:
    """A NIfTI image whose voxels stay in the file until they are read. It can be pickled."""

    def __init__(self, path: Path) -> None:
        self._name = name = path.name
        gzip_from = 0 if _is_compressed(path) else None
        with open_stream(path, gzip_from) as file:
            header = read_header(file)
        unreadable = InputError(f"{name} is not a readable NIfTI image. Export it again.")
        if header is None:
            raise unreadable
        self._header = header
        axes, code = int(header["dim"][0]), int(header["datatype"])
        sizes = [int(size) for size in header["dim"][1 : axes + 1]] + [1] * (7 - axes)
        known = code in _TYPES or code in _COLOUR_CHANNELS
        sized = 2 <= axes <= 7 and 0 < min(sizes) <= max(sizes) <= _LONGEST_AXIS
        if not (known and sized and 0 <= header["vox_offset"] < 2**31):
            raise unreadable
        shape, frames, components = tuple(sizes[2::-1]), sizes[3], math.prod(sizes[4:])
        # Some programs store time along the fifth axis, which is meant for vectors.
        if frames == 1 and (header["intent_code"] == 0 or components > LARGEST_VECTOR):
            frames, components = components, 1
        self._layout = components, frames, *shape, _COLOUR_CHANNELS.get(code, 1)
        check_size(shape, name, frames * components * self._layout[-1])
        self._kind = np.dtype(header.dtype["sizeof_hdr"].byteorder + _TYPES.get(code, "u1"))
        self._offset = max(int(header["vox_offset"]), header.itemsize + 4)
        end = self._offset + math.prod(self._layout) * self._kind.itemsize
        self._voxels = StoredVoxels(path, end, gzip_from, is_film=frames > 1)
        self.grid, self.frame_count = read_grid(header, shape, name), frames
        unit = _TIME_UNITS.get(int(header["xyzt_units"]) & 56, "not time")
        self.times = stated_times(np.arange(frames) * float(header["pixdim"][4]), unit)

    def read(self, numbers: Sequence[int], box: tuple[slice, ...] = ()) -> np.ndarray:
        """Those frames, or the part of each inside `box`."""
        components, frames, slices, *picture = self._layout
        part = range(slices)[box[0] if box else slice(None)]
        slice_bytes = math.prod(picture) * self._kind.itemsize
        with self._voxels.open() as file:
            for place, number in enumerate(numbers):
                stored = np.empty((components, len(part), *picture), self._kind)
                for component, voxels in enumerate(stored):
                    first = (component * frames + range(frames)[number]) * slices + part.start
                    fill_from(file, self._offset + first * slice_bytes, voxels)
                frame = self._to_values(stored)[(slice(None), *box[1:])]
                if len(numbers) == 1:
                    return np.ascontiguousarray(frame[None])
                if place == 0:
                    result = np.empty((len(numbers), *frame.shape), frame.dtype)
                result[place] = frame
        return result

    def _to_values(self, stored: np.ndarray) -> np.ndarray:
        voxels = stored.astype(stored.dtype.newbyteorder("="), copy=False)
        name = self._name
        voxels = drop_channels(np.moveaxis(drop_channels(voxels, name), 0, -1), name)
        slope, intercept = np.nan_to_num([self._header["scl_slope"], self._header["scl_inter"]])
        if slope == 0 or (slope, intercept) == (1, 0):
            return voxels
        voxels = voxels.astype(np.result_type(voxels, np.float32), copy=False)
        voxels *= slope
        voxels += intercept
        return voxels


def write_nifti(volume: Volume, path: Path, description: str) -> None:
    voxels = volume.voxels.astype(np.uint8) if volume.voxels.dtype == bool else volume.voxels
    voxels = np.ascontiguousarray(voxels, voxels.dtype.newbyteorder("<"))
    if max(voxels.shape) > np.iinfo(np.int16).max:
        raise InputError("The image has an axis too long for NIfTI. Save it as .nrrd.")
    header = np.zeros(1, HEADER)[0]
    header["sizeof_hdr"], header["magic"] = HEADER.itemsize, b"n+1"
    header["dim"] = 3, *voxels.shape[::-1], 1, 1, 1, 1
    header["datatype"] = {kind: code for code, kind in _TYPES.items()}[voxels.dtype.str[1:]]
    header["bitpix"], header["scl_slope"] = 8 * voxels.itemsize, 1
    # Four zero bytes after the header say that no extension follows.
    header["vox_offset"] = HEADER.itemsize + 4
    header["descrip"] = description.encode()
    set_grid(header, volume.grid)
    # With no name or time in it, the same volume gives the same file.
    with (
        path.open("wb") as raw,
        gzip.GzipFile("", "wb", 4, raw, mtime=0) if _is_compressed(path) else raw as file,
    ):
        file.write(header.tobytes() + bytes(4))
        file.write(voxels.reshape(-1).view(np.uint8).data)


def _is_compressed(path: Path) -> bool:
    return path.name.lower().endswith(".gz")
