"""NRRD and MetaImage files, Slicer's sequences among them, through SimpleITK."""

import re
import shutil
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from lobemr.errors import InputError
from lobemr.images.formats import itk_guards as guards
from lobemr.images.itk import grid_of, to_itk
from lobemr.images.limits import LARGEST_VECTOR, check_size, drop_channels
from lobemr.images.series import TimeSeries, stated_times
from lobemr.images.volume import Volume

# Says whether the values of a voxel are colours, a vector or a list of frames.
_COMPONENT_KIND = "NRRD_kinds[pixel]"
_UNLISTED = {b"time", b"domain", b"none", b"???"}


def read_metaimage(path: Path) -> TimeSeries:
    with guards.scratch_folder() as scratch:
        image = _read(guards.openable_path(path, scratch), "MetaImageIO", path.name)
    return series_of(image, path.name)


def read_nrrd(path: Path) -> TimeSeries:
    series = series_of(read_nrrd_image(path), path.name)
    times = _nrrd_times(_nrrd_header(path), series.frame_count)
    return TimeSeries(series.frames, series.grid, times)


def read_nrrd_image(path: Path) -> sitk.Image:
    """The image with its header's fields as metadata; frames or layers are its components."""
    header = _nrrd_header(path)
    fields = dict(re.findall(rb"(?m)^([a-z ]+): ([^\r\n]*)", header))
    directions = re.findall(rb"none|\(", fields.get(b"space directions", b""))
    if header.startswith(b"NRRD") and b"encoding" in fields and not directions:
        raise InputError(
            f"{path.name} states no orientation (it has no 'space directions'), so left cannot "
            "be told from right. Convert it again from DICOM, or use the DICOM itself."
        )
    kinds = fields.get(b"kinds", b"").split() or [b"domain"] * len(directions)
    other = {kind for kind, way in zip(kinds, directions, strict=False) if way == b"none"}
    with guards.scratch_folder() as scratch:
        source = guards.openable_path(path, scratch)
        # ITK refuses an axis of frames unless its kind is "list".
        if other & _UNLISTED:
            source = _copy_with_list_axis(path, header, directions, scratch)
        image = _read(source, "NrrdImageIO", path.name)
    if other & {b"list", *_UNLISTED}:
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
    """The frames of a 2D, 3D or 4D image, or of a 3D one whose components are frames."""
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
    damaged = InputError(
        f"{name} is truncated or damaged, lacks its data file, or is not the kind of image "
        "that its ending says. Copy or export it again."
    )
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
        raise damaged from error
    # Of a damaged data file MetaIO prints this, and carries on with whatever was in memory.
    if b"Uncompress failed" in complaints or not guards.is_intact(path):
        raise damaged
    return image


def _nrrd_header(path: Path) -> bytes:
    with path.open("rb") as file:
        return re.split(rb"\r?\n\r?\n", file.read(guards.LONGEST_HEADER), maxsplit=1)[0]


def _nrrd_times(header: bytes, count: int) -> np.ndarray | None:
    """Frame times from a Slicer sequence's index, or from the spacing of the axis of frames."""
    fields = dict(re.findall(r"(?m)^([a-z\d ]+):[ =]([^\r\n]*)", header.decode("latin-1")))
    # Of the axes, only the one that lies in no direction of space can have a label or unit.
    label, unit = (re.sub(r'[" ]', "", fields.get(key, "")) for key in ("labels", "units"))
    listed = next((fields[key] for key in fields if key.endswith(" index values")), "")
    ways = re.findall(r"\(([^)]*)\)", fields["space directions"])
    try:
        if listed:
            values = np.array(listed.split(), float)
        elif len(ways) == 4:
            values = np.arange(count) * float(ways[3].split(",")[3])
            unit = fields.get("space units", '""').split()[-1].strip('"')
        else:
            values = np.arange(count) * np.fmax.reduce(np.array(fields["spacings"].split(), float))
    except (KeyError, IndexError, ValueError):
        return None
    timed = len(values) == count and (unit or label.lower() in ("", "time"))
    return stated_times(values, unit) if timed else None


def _copy_with_list_axis(path: Path, header: bytes, directions: list[bytes], scratch: Path) -> Path:
    kinds = b" ".join(b"list" if way == b"none" else b"domain" for way in directions)
    mended = re.sub(rb"\r?\nkinds: [^\r\n]*", b"", header).rstrip() + b"\nkinds: " + kinds
    mended = re.sub(
        rb"(?m)^(data ?file: )(?=[^/])",
        lambda found: found[1] + bytes(path.parent.absolute()) + b"/",
        mended,
    )
    copy = scratch / f"listed{path.suffix.lower()}"
    with path.open("rb") as source, copy.open("wb") as target:
        source.seek(len(header))
        target.write(mended)
        shutil.copyfileobj(source, target)
    return copy
