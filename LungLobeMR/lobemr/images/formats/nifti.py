"""NIfTI-1 files.

ITK's reader is not used. It fills a truncated file with zeros and can turn NaN into 0, both
without a word, and it cannot keep a sheared grid.
"""

import gzip
import io
import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from lobemr.errors import InputError
from lobemr.images.formats.channels import LARGEST_VECTOR, grey_of
from lobemr.images.formats.nifti_header import HEADER, HEADER_BYTES, grid_in, set_grid
from lobemr.images.limits import check_size
from lobemr.images.series import TimeSeries, stated_times
from lobemr.images.volume import Volume

_TYPES = {2: "u1", 4: "i2", 8: "i4", 16: "f4", 64: "f8", 256: "i1", 512: "u2", 768: "u4"}
_TYPES |= {1024: "i8", 1280: "u8", 32: "c8", 1792: "c16"}
_COLOUR_CHANNELS = {128: 3, 2304: 4}
_MAGIC = b"n+1"
_CHUNK_BYTES = 1 << 22


def read_nifti(path: Path) -> TimeSeries:
    with _opened(path) as file:
        return _read(file, path.name)


def nifti_has_time_axis(path: Path) -> bool:
    with _opened(path) as file:
        axes, *sizes = _header(file)["dim"]
    return bool(axes >= 4 and sizes[3] > 1)


@contextmanager
def _opened(path: Path) -> Iterator[io.BufferedIOBase]:
    opener = gzip.open if path.name.lower().endswith(".gz") else open
    try:
        with opener(path, "rb") as file:
            yield file
    except EOFError as error:
        raise InputError(f"{path.name} is truncated. Copy or export it again.") from error
    except (gzip.BadGzipFile, zlib.error) as error:
        raise InputError(
            f"{path.name} is damaged, or is not compressed as its ending says. "
            "Copy or export it again."
        ) from error


def write_nifti(volume: Volume, path: Path) -> None:
    voxels = volume.voxels.astype(np.uint8) if volume.voxels.dtype == bool else volume.voxels
    voxels = np.ascontiguousarray(voxels, voxels.dtype.newbyteorder("<"))
    if max(voxels.shape) > np.iinfo(np.int16).max:
        raise InputError("The image has an axis too long for NIfTI. Save it as .nrrd.")
    header = np.zeros(1, HEADER)[0]
    header["sizeof_hdr"], header["magic"] = HEADER_BYTES, _MAGIC
    header["dim"] = 3, *voxels.shape[::-1], 1, 1, 1, 1
    header["datatype"] = {kind: code for code, kind in _TYPES.items()}[voxels.dtype.str[1:]]
    header["bitpix"], header["scl_slope"] = 8 * voxels.itemsize, 1
    # Four zero bytes after the header say that no extension follows.
    header["vox_offset"] = HEADER_BYTES + 4
    set_grid(header, volume.grid)
    with path.open("wb") as raw:
        # With no name or time in it, the same volume gives the same file.
        compressed = path.name.lower().endswith(".gz")
        with gzip.GzipFile("", "wb", 4, raw, mtime=0) if compressed else raw as file:
            file.write(header.tobytes() + bytes(4))
            file.write(voxels.reshape(-1).view(np.uint8).data)


def _header(file: io.BufferedIOBase) -> np.void:
    start = file.read(HEADER_BYTES)
    layout = HEADER.newbyteorder("<" if start[:4] == HEADER_BYTES.to_bytes(4, "little") else ">")
    header = np.frombuffer(start.ljust(HEADER_BYTES, b"\0"), layout)[0]
    if len(start) < HEADER_BYTES and (header["sizeof_hdr"] == HEADER_BYTES or not start):
        raise EOFError
    return header


def _read(file: io.BufferedIOBase, name: str) -> TimeSeries:
    header = _header(file)
    order = header.dtype["sizeof_hdr"].byteorder
    axes, code = int(header["dim"][0]), int(header["datatype"])
    sizes = [int(size) for size in header["dim"][1 : axes + 1]] + [1] * (7 - axes)
    known = code in _TYPES or code in _COLOUR_CHANNELS
    valid = known and 2 <= axes <= 7 and min(sizes) > 0 and 0 <= header["vox_offset"] < 2**31
    if header["magic"] != _MAGIC or not valid:
        raise InputError(f"{name} is not a readable NIfTI-1 image. Export it again.")
    shape, frames, components = tuple(sizes[2::-1]), sizes[3], math.prod(sizes[4:])
    channels = _COLOUR_CHANNELS.get(code, 1)
    check_size(shape, name, frames * components * channels)
    grid = grid_in(header, shape, name)

    file.seek(max(int(header["vox_offset"]), HEADER_BYTES + 4))
    voxels = np.empty((components, frames, *shape, channels), order + _TYPES.get(code, "u1"))
    _fill(voxels, file)
    voxels = grey_of(voxels.astype(voxels.dtype.newbyteorder("="), copy=False), name)
    # Some programs store time along the fifth axis, which is meant for vectors.
    if frames == 1 and (header["intent_code"] == 0 or components > LARGEST_VECTOR):
        voxels = voxels[:, 0]
    else:
        voxels = grey_of(np.moveaxis(voxels, 0, -1), name)
    unit = {0: "", 8: "s", 16: "ms", 24: "us"}.get(int(header["xyzt_units"]) & 56, "other")
    times = stated_times(np.arange(len(voxels)) * float(header["pixdim"][4]), unit)
    return TimeSeries(_scaled(voxels, header), grid, times)


def _fill(voxels: np.ndarray, file: io.BufferedIOBase) -> None:
    """Read in chunks, or gzip would hold a second copy of the image."""
    space = voxels.reshape(-1).view(np.uint8).data
    for start in range(0, len(space), _CHUNK_BYTES):
        chunk = space[start : start + _CHUNK_BYTES]
        if file.readinto(chunk) < len(chunk):
            raise EOFError
    file.read(_CHUNK_BYTES)  # gzip tests its checksum on reaching the end.


def _scaled(voxels: np.ndarray, header: np.void) -> np.ndarray:
    slope, intercept = np.nan_to_num([header["scl_slope"], header["scl_inter"]])
    if slope == 0 or (slope, intercept) == (1, 0):
        return voxels
    voxels = voxels.astype(np.result_type(voxels, np.float32), copy=False)
    voxels *= slope
    voxels += intercept
    return voxels
