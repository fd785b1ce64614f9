"""NRRD files, Slicer's sequences among them."""

import re
import shutil
from pathlib import Path

import SimpleITK as sitk

from lobemr.errors import InputError
from lobemr.images.formats.checksums import LONGEST_HEADER
from lobemr.images.formats.itk_files import COMPONENT_KIND, read_with_itk, series_of
from lobemr.images.formats.plain_paths import openable, scratch_folder
from lobemr.images.series import TimeSeries

_UNLISTED = {b"time", b"domain", b"none", b"???"}


def read_nrrd(path: Path) -> TimeSeries:
    return series_of(read_nrrd_image(path), path.name)


def read_nrrd_image(path: Path) -> sitk.Image:
    """The image with its header's fields as metadata; frames or layers are its components."""
    with path.open("rb") as file:
        header = re.split(rb"\r?\n\r?\n", file.read(LONGEST_HEADER), maxsplit=1)[0]
    fields = dict(re.findall(rb"(?m)^([a-z ]+): ([^\r\n]*)", header))
    directions = re.findall(rb"none|\(", fields.get(b"space directions", b""))
    if header.startswith(b"NRRD") and b"encoding" in fields and not directions:
        raise InputError(
            f"{path.name} states no orientation (it has no 'space directions'), so left cannot "
            "be told from right. Convert it again from DICOM, or use the DICOM itself."
        )
    kinds = fields.get(b"kinds", b"").split() or [b"domain"] * len(directions)
    other = {kind for kind, way in zip(kinds, directions, strict=False) if way == b"none"}
    with scratch_folder() as scratch:
        source = openable(path, scratch)
        # ITK refuses an axis of frames unless its kind is "list".
        if other & _UNLISTED:
            source = _with_list_axis(path, header, directions, scratch)
        image = read_with_itk(source, "NrrdImageIO", path.name)
    if other & {b"list", *_UNLISTED}:
        image.SetMetaData(COMPONENT_KIND, "list")
    return image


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
