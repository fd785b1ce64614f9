"""NIfTI, NRRD and MetaImage files."""

import re
from collections.abc import Mapping
from pathlib import Path

import SimpleITK as sitk

from lobemr.errors import InputError
from lobemr.images.formats import itk_files
from lobemr.images.formats.nifti import NiftiFile, write_nifti
from lobemr.images.formats.nrrd_series import NrrdSeries
from lobemr.images.series import TimeSeries
from lobemr.images.volume import Volume
from lobemr.storage.staging import staged_file

IMAGE_ENDINGS = (".nii.gz", ".nii", ".nrrd", ".nhdr", ".mha", ".mhd")
# No .nhdr or .mhd: a header and its data file cannot both be replaced in one step.
_WRITABLE = (".nii.gz", ".nii", ".nrrd", ".mha")
# Each has a `grid`, `times` and a `frame_count`, and can `read` parts of its frames.
FrameSource = TimeSeries | NiftiFile | NrrdSeries
_NRRD = (".nrrd", ".nhdr")


def image_ending(path: Path) -> str:
    """Find the one of IMAGE_ENDINGS that the name ends with, in any letter case, or ""."""
    return next((ending for ending in IMAGE_ENDINGS if path.name.lower().endswith(ending)), "")


def is_image_file(path: Path) -> bool:
    return bool(image_ending(path)) and path.is_file()


def slicer_misreads(path: Path) -> bool:
    """Tell whether Slicer's own reader would refuse the file, misplace it or drop its frames.

    Raises InputError for a file that cannot be placed in the patient.
    """
    if image_ending(path).startswith(".nii"):
        ours, theirs = NiftiFile(path), itk_files.find_itk_grid(path)
        return ours.frame_count > 1 or theirs is None or not ours.grid.matches(theirs)
    if image_ending(path) in _NRRD:
        return not itk_files.read_nrrd_header(path).suits_itk
    itk_files.check_metaimage_orientation(path)
    with path.open("rb") as file:
        return bool(re.search(rb"(?m)^NDims *= *4", file.read(2048)))


def open_series(path: Path) -> FrameSource:
    """Open a 2D, 3D or 4D image. A NIfTI or NRRD time series stays in its file until it is read."""
    _check_readable(path)
    if image_ending(path).startswith(".nii"):
        return NiftiFile(path)
    is_nrrd = image_ending(path) in _NRRD
    return itk_files.open_nrrd(path) if is_nrrd else itk_files.read_metaimage(path)


def read_series(path: Path) -> TimeSeries:
    """Read a 2D, 3D or 4D image, with all its frames in memory."""
    source = open_series(path)
    if isinstance(source, TimeSeries):
        return source
    return TimeSeries(source.read(range(source.frame_count)), source.grid, source.times)


def read_volume(path: Path) -> Volume:
    """Read a 2D or 3D image or label map."""
    series = open_series(path)
    if series.frame_count > 1:
        raise InputError(
            f"{path.name} is 4D, with {series.frame_count} frames or layers, where one 3D image "
            "is needed. Take a frame out of it with 'lobemr stack --frame N'."
        )
    return Volume(series.read([0])[0], series.grid)


def read_image(path: Path) -> sitk.Image:
    """Read a NRRD, such as a `.seg.nrrd`, with its layers and its header's fields as metadata."""
    _check_readable(path)
    return itk_files.read_nrrd_image(path)


def check_image_name(path: Path) -> None:
    """Refuse a name that `write_volume` would, so that a command can do so before its work."""
    if image_ending(path) not in _WRITABLE or path.is_dir():
        raise InputError(
            f"Cannot write an image to {path.name or path}. "
            f"Give a file name ending in {', '.join(_WRITABLE)}."
        )


def write_volume(volume: Volume, path: Path, metadata: Mapping[str, str] | None = None) -> None:
    """Write the file whole or not at all. Of the `metadata` fields, NIfTI holds "descrip"."""
    check_image_name(path)
    with staged_file(path) as scratch:
        if image_ending(path).startswith(".nii"):
            write_nifti(volume, scratch, (metadata or {}).get("descrip", ""))
        else:
            itk_files.write_with_itk(volume, scratch, metadata or {})


def _check_readable(path: Path) -> None:
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if not is_image_file(path):
        raise InputError(
            f"{path.name} is not an image file. Give a file ending in {', '.join(IMAGE_ENDINGS)}."
        )
