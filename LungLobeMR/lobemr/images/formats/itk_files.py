"""NRRD and MetaImage files, through SimpleITK."""

import re
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import SimpleITK as sitk

from lobemr.errors import InputError
from lobemr.images.formats.channels import LARGEST_VECTOR, grey_of
from lobemr.images.formats.quiet import captured_stderr
from lobemr.images.itk import grid_of, to_itk
from lobemr.images.limits import check_size
from lobemr.images.series import TimeSeries
from lobemr.images.volume import Volume

# ITK hands a UTF-8 name to the C library, which on Windows reads it in another code page.
ITK_NEEDS_ASCII_PATHS = sys.platform == "win32"
# Room for the fields of a segmentation with thousands of segments.
_LONGEST_HEADER = 1 << 22


def read_metaimage(path: Path) -> TimeSeries:
    with TemporaryDirectory() as scratch:
        return _read(openable(path, Path(scratch)), "MetaImageIO", path.name, listed=False)


def read_nrrd(path: Path) -> TimeSeries:
    with path.open("rb") as file:
        header = re.split(rb"\r?\n\r?\n", file.read(_LONGEST_HEADER), maxsplit=1)[0]
    fields = dict(re.findall(rb"(?m)^([a-z ]+): ([^\r\n]*)", header))
    directions = re.findall(rb"none|\(", fields.get(b"space directions", b""))
    if header.startswith(b"NRRD") and b"encoding" in fields and not directions:
        raise InputError(
            f"{path.name} states no orientation (it has no 'space directions'), so left cannot "
            "be told from right. Convert it again from DICOM, or use the DICOM itself."
        )
    kinds = fields.get(b"kinds", b"").split() or [b"domain"] * len(directions)
    other = {kind for kind, way in zip(kinds, directions, strict=False) if way == b"none"}
    with TemporaryDirectory() as scratch:
        source = openable(path, Path(scratch))
        # ITK refuses an axis of frames unless its kind is "list".
        if unlisted := other & {b"time", b"domain", b"none", b"???"}:
            source = _with_list_axis(path, header, directions, Path(scratch))
        return _read(source, "NrrdImageIO", path.name, listed=bool(unlisted) or b"list" in other)


def write_with_itk(volume: Volume, path: Path) -> None:
    # ITK knows lower-case endings only, so it writes under a plain name.
    with TemporaryDirectory() as scratch:
        plain = Path(scratch, "image" + path.suffix.lower())
        try:
            with captured_stderr():
                sitk.WriteImage(to_itk(volume), str(plain), useCompression=True)
        except RuntimeError as error:
            raise InputError(
                f"The image could not be written in {plain.parent.parent}, the folder for "
                "temporary files. Make room there, or save it as .nii.gz."
            ) from error
        shutil.copyfile(plain, path)


def openable(path: Path, scratch: Path) -> Path:
    """`path`, or a copy of it in the folder `scratch` if ITK could not open it by that name."""
    if str(path).isascii() or not ITK_NEEDS_ASCII_PATHS:
        return path
    if path.suffix.lower() in (".nhdr", ".mhd"):
        for data in path.parent.iterdir():
            if data.name.startswith(f"{path.stem}.") and data.is_file():
                shutil.copyfile(data, scratch / data.name)
    return Path(shutil.copyfile(path, scratch / f"header{path.suffix.lower()}"))


def _with_list_axis(path: Path, header: bytes, directions: list[bytes], scratch: Path) -> Path:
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


def _read(path: Path, image_io: str, name: str, *, listed: bool) -> TimeSeries:
    damaged = InputError(
        f"{name} is truncated or damaged, lacks its data file, or is not the kind of image "
        "that its ending says. Copy or export it again."
    )
    reader = sitk.ImageFileReader()
    reader.SetImageIO(image_io)
    reader.SetFileName(str(path))
    try:
        with captured_stderr() as complaints:
            reader.ReadImageInformation()
            size, channels = reader.GetSize(), reader.GetNumberOfComponents()
            if len(size) not in (2, 3, 4) or min(size) < 1:
                raise InputError(f"{name} is not a 2D, 3D or 4D image. Export it as one.")
            check_size(size[:3], name, channels * (size[3] if len(size) == 4 else 1))
            image = reader.Execute()
    except RuntimeError as error:
        raise damaged from error
    # MetaIO prints this and carries on with whatever was in memory.
    if b"Uncompress failed" in complaints:
        raise damaged
    grid = grid_of(image)
    voxels = sitk.GetArrayFromImage(image)
    voxels = voxels.reshape(-1, *grid.shape, image.GetNumberOfComponentsPerPixel())
    if len(voxels) == 1 and (listed or channels > LARGEST_VECTOR):
        voxels = np.swapaxes(voxels, 0, -1)
    return TimeSeries(grey_of(voxels, name), grid)
