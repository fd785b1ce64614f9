"""NIfTI files: both versions are read, and NIfTI-1 is written, with nibabel's headers.

ITK's reader is not used. It fills a truncated file with zeros and can turn NaN into 0, both
without a word, and it reads neither NIfTI-2 nor a sheared grid. Voxels come through
`StoredVoxels`, because nibabel's own proxy unpacks a gzipped time series again for each slice.
"""

import gzip
import json
import math
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lobemr.errors import InputError
from lobemr.images.formats.nifti_header import read_grid, set_grid
from lobemr.images.formats.stored_voxels import StoredVoxels, fill_from, open_stream
from lobemr.images.limits import LARGEST_VECTOR, check_size, drop_channels
from lobemr.images.series import stated_times, usable_times
from lobemr.images.volume import Volume

if TYPE_CHECKING:
    from nibabel.nifti1 import Nifti1Header

_LONGEST_AXIS, _LARGEST_SIDECAR = 1_000_000, 10_000_000
_TIME_UNITS = {0: "", 8: "s", 16: "ms", 24: "us"}


class NiftiFile:
    """A NIfTI image whose voxels stay in the file until they are read. It can be pickled."""

    def __init__(self, path: Path) -> None:
        self._name = name = path.name
        gzip_from = 0 if _is_compressed(path) else None
        self._header = header = _read_header(path, gzip_from)
        sizes = [*header["dim"][1 : header["dim"][0] + 1].tolist(), *[1] * 5]
        shape, frames, components = tuple(sizes[2::-1]), sizes[3], math.prod(sizes[4:])
        # Some programs store time along the fifth axis, which is meant for vectors.
        if frames == 1 and (header["intent_code"] == 0 or components > LARGEST_VECTOR):
            frames, components = components, 1
        # A colour voxel is a record of bytes.
        kind = header.get_data_dtype()
        self._kind = kind[0] if kind.names else kind
        self._layout = components, frames, *shape, kind.itemsize // self._kind.itemsize
        check_size(shape, name, frames * components * self._layout[-1])
        self._offset = max(header.get_data_offset(), header.single_vox_offset)
        end = self._offset + math.prod(self._layout) * self._kind.itemsize
        self._voxels = StoredVoxels(path, end, gzip_from, is_series=frames > 1)
        self.grid, self.frame_count = read_grid(header, shape, name), frames
        unit = _TIME_UNITS.get(int(header["xyzt_units"]) & 56, "not time")
        self.times = stated_times(np.arange(frames) * float(header["pixdim"][4]), unit)
        # dcm2niix's JSON file. Its free text may name the patient.
        self.sidecar = _read_sidecar(path)
        with suppress(KeyError, TypeError, ValueError):
            if "VolumeTiming" in self.sidecar:
                self.times = usable_times(np.reshape(self.sidecar["VolumeTiming"], frames) * 1.0)
            # With the TR given apart, RepetitionTime is the measured time from frame to frame.
            elif self.times is None or "RepetitionTimeExcitation" in self.sidecar:
                self.times = usable_times(np.arange(frames) * float(self.sidecar["RepetitionTime"]))

    def read(self, numbers: Sequence[int], box: tuple[slice, ...] = ()) -> np.ndarray:
        """Read those frames, or the part of each inside `box`."""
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


def _read_header(path: Path, gzip_from: int | None) -> "Nifti1Header":
    """Read the header as it is stored. nibabel's repairs would hide a contradiction."""
    nibabel = _import_nibabel()
    first, second = nibabel.Nifti1Header, nibabel.Nifti2Header
    with open_stream(path, gzip_from) as file:
        start = file.read(second.sizeof_hdr)
        version = second if second.may_contain_header(start) else first
        if len(start) < version.sizeof_hdr:
            raise EOFError
    header = version(start[: version.sizeof_hdr], check=False)
    sizes = header["dim"][1:][: header["dim"][0]]
    if not (
        header["magic"] == version.single_magic
        and int(header["datatype"]) in nibabel.nifti1.data_type_codes.value_set()
        and header.get_data_dtype().itemsize
        and 2 <= header["dim"][0] <= 7
        and 0 < sizes.min() <= sizes.max() <= _LONGEST_AXIS
        and 0 <= header["vox_offset"] < 2**31
    ):
        raise InputError(f"{path.name} is not a readable NIfTI image. Export it again.")
    return header


def sidecar_path(path: Path) -> Path:
    return path.with_name(path.name[: path.name.lower().rindex(".nii")] + ".json")


def _read_sidecar(path: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, RecursionError), sidecar_path(path).open("rb") as file:
        # Older versions copy Latin-1 from the DICOM header.
        found = json.loads(file.read(_LARGEST_SIDECAR).decode("utf-8-sig", "replace"), strict=False)
        return found if isinstance(found, dict) else {}
    return {}


def write_nifti(volume: Volume, path: Path, description: str) -> None:
    voxels = volume.voxels.astype(np.uint8) if volume.voxels.dtype == bool else volume.voxels
    voxels = np.ascontiguousarray(voxels, voxels.dtype.newbyteorder("<"))
    if max(voxels.shape) > np.iinfo(np.int16).max:
        raise InputError("The image has an axis too long for NIfTI. Save it as .nrrd.")
    header = _import_nibabel().Nifti1Header(endianness="<")
    header.set_data_shape(voxels.shape[::-1])
    header.set_data_dtype(voxels.dtype)
    header["descrip"] = description.encode()
    set_grid(header, volume.grid)
    # With no name or time in it, the same volume gives the same file.
    with (
        path.open("wb") as raw,
        gzip.GzipFile("", "wb", 4, raw, mtime=0) if _is_compressed(path) else raw as file,
    ):
        header.write_to(file)
        file.write(voxels.reshape(-1).view(np.uint8).data)


def _import_nibabel() -> Any:
    """Import nibabel without pydicom, which takes 0.3 s and serves a header extension alone."""
    hidden = threading.active_count() == 1 and "pydicom" not in sys.modules
    if hidden:
        sys.modules["pydicom"] = None  # type: ignore[assignment]
    try:
        import nibabel
    finally:
        if hidden:
            del sys.modules["pydicom"]
    return nibabel


def _is_compressed(path: Path) -> bool:
    return path.name.lower().endswith(".gz")
