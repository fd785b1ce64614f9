"""NRRD and MetaImage files, Slicer's sequences among them, through SimpleITK."""

import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from lobemr.errors import InputError
from lobemr.images.formats import itk_guards as guards
from lobemr.images.formats.nrrd_header import NrrdHeader
from lobemr.images.formats.nrrd_series import NrrdSeries
from lobemr.images.grid import LPS_RAS, Grid
from lobemr.images.itk import grid_of, to_itk
from lobemr.images.limits import LARGEST_VECTOR, check_size, drop_channels
from lobemr.images.series import TimeSeries, stated_times
from lobemr.images.volume import Volume
from lobemr.storage.staging import ending_of

# Says whether the values of a voxel are colours, a vector or a list of frames.
_COMPONENT_KIND = "NRRD_kinds[pixel]"


def read_metaimage(path: Path) -> TimeSeries:
    with guards.scratch_folder() as scratch:
        image = _read(guards.openable_path(path, scratch), "MetaImageIO", path.name)
    check_metaimage_orientation(path)
    return series_of(image, path.name)


def check_metaimage_orientation(path: Path) -> None:
    with path.open("rb") as file:
        header = file.read(guards.LONGEST_HEADER).partition(b"ElementDataFile")[0]
    letters = re.search(rb"(?m)^\s*AnatomicalOrientation *= *([RLAPSI]{3})", header)
    has_matrix = re.search(rb"(?m)^\s*(TransformMatrix|Rotation|Orientation) *=", header)
    # ITK ignores the letters, and without a matrix assumes the one that "RAI" stands for.
    grid = find_itk_grid(path)
    unturned = grid is not None and np.array_equal(grid.directions[:, ::-1], LPS_RAS[:3, :3])
    if (letters[1] != b"RAI" and unturned) if letters else not has_matrix:
        raise InputError(
            f"{path.name} states no orientation (its TransformMatrix is missing, or contradicts "
            "its AnatomicalOrientation), so left cannot be told from right. Convert it again from "
            "DICOM, or use the DICOM itself."
        )


def find_itk_grid(path: Path) -> Grid | None:
    """Ask ITK, and so Slicer, where a NIfTI or MetaImage lies; None if it cannot open it."""
    reader = sitk.ImageFileReader()
    reader.SetImageIO("NiftiImageIO" if ".nii" in ending_of(path).lower() else "MetaImageIO")
    with (
        guards.scratch_folder() as scratch,
        guards.captured_stderr(),
        suppress(RuntimeError, InputError),
    ):
        reader.SetFileName(str(guards.openable_path(path, scratch)))
        reader.ReadImageInformation()
        return grid_of(reader)
    return None


def open_nrrd(path: Path) -> TimeSeries | NrrdSeries:
    header = read_nrrd_header(path)
    if header.is_plain_series:
        return NrrdSeries(path, header)
    series = series_of(read_nrrd_image(path), path.name)
    return TimeSeries(series.frames, series.grid, header.frame_times(series.frame_count))


def read_nrrd_header(path: Path) -> NrrdHeader:
    text = _read_start(path)
    try:
        if text.startswith(b"NRRD") and re.search(rb"(?im)^encoding: ", text):
            return NrrdHeader(text, path.name)
    except (KeyError, ValueError) as error:
        raise _damaged(path.name) from error
    raise _damaged(path.name)


def read_nrrd_image(path: Path) -> sitk.Image:
    """Read the image, with its header's fields as metadata and frames or layers as components."""
    header = read_nrrd_header(path)
    with guards.scratch_folder() as scratch:
        source = guards.openable_path(path, scratch)
        if not header.suits_itk:
            folder, source = source.parent, scratch / f"rewritten{path.suffix.lower()}"
            with path.open("rb") as original, source.open("wb") as copy:
                original.seek(len(_read_start(path)))
                copy.write(header.rewrite_for_itk(folder) + b"\n" * (source.suffix == ".nhdr"))
                shutil.copyfileobj(original, copy)
        image = _read(source, "NrrdImageIO", path.name)
    if header.frame_axis is not None:
        image.SetMetaData(_COMPONENT_KIND, "list")
    return image


def write_with_itk(volume: Volume, path: Path, metadata: Mapping[str, str]) -> None:
    image = to_itk(volume)
    for key, value in metadata.items():
        image.SetMetaData(key, value)
    # ITK knows lower-case endings only, so it writes under a plain name.
    with guards.scratch_folder() as scratch:
        plain = scratch / f"image{path.suffix.lower()}"
        try:
            with guards.captured_stderr():
                sitk.WriteImage(image, str(plain), useCompression=True)
            # ITK reports success even if the file was cut short.
            _read(plain, "NrrdImageIO" if plain.suffix == ".nrrd" else "MetaImageIO", path.name)
        except (RuntimeError, InputError) as error:
            raise InputError(
                f"The image could not be written in {scratch.parent}, the folder for "
                "temporary files. Make room there, or save it as .nii.gz."
            ) from error
        shutil.copyfile(plain, path)


def series_of(image: sitk.Image, name: str = "The image") -> TimeSeries:
    """Take the frames of a 2D, 3D or 4D image, or of a 3D one whose components are frames."""
    grid = grid_of(image)
    channels = image.GetNumberOfComponentsPerPixel()
    listed = image.HasMetaDataKey(_COMPONENT_KIND) and image.GetMetaData(_COMPONENT_KIND) == "list"
    voxels = sitk.GetArrayFromImage(image)
    voxels = voxels.reshape(-1, *grid.shape, channels)
    if len(voxels) == 1 and (listed or channels > LARGEST_VECTOR):
        voxels = np.swapaxes(voxels, 0, -1)
    step = image.GetSpacing()[3] if image.GetDimension() == 4 else 1
    return TimeSeries(
        drop_channels(voxels, name), grid, stated_times(step * np.arange(len(voxels)))
    )


def _read(path: Path, image_io: str, name: str) -> sitk.Image:
    reader = sitk.ImageFileReader()
    reader.SetImageIO(image_io)
    reader.SetFileName(str(path))
    try:
        with guards.captured_stderr() as complaints:
            reader.ReadImageInformation()
            size, channels = reader.GetSize(), reader.GetNumberOfComponents()
            if len(size) not in (2, 3, 4) or min(size) < 1:
                raise InputError(f"{name} is not a 2D, 3D or 4D image. Export it as one.")
            check_size(size[:3], name, channels * (size[3] if len(size) == 4 else 1))
            image = reader.Execute()
    except RuntimeError as error:
        raise _damaged(name) from error
    # Of a damaged data file MetaIO prints this, and carries on with whatever was in memory.
    if b"Uncompress failed" in complaints or not guards.is_intact(path):
        raise _damaged(name)
    return image


def _read_start(path: Path) -> bytes:
    """Read the file up to its first empty line, which ends a NRRD header."""
    with path.open("rb") as file:
        return re.split(rb"\r?\n\r?\n", file.read(guards.LONGEST_HEADER), maxsplit=1)[0]


def _damaged(name: str) -> InputError:
    return InputError(
        f"{name} is truncated or damaged, lacks its data file, or is not the kind of image "
        "that its ending says. Copy or export it again."
    )
