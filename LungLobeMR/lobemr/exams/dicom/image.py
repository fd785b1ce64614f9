"""What the headers say of one 2D image: a classic file, or one frame of an enhanced one."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lobemr.errors import InputError
from lobemr.exams.dicom.value_scale import ValueScale
from lobemr.images.grid import LPS_RAS, Grid

# How the standard and the vendors mark these in the image type. Philips writes such as "R_FFE".
_COMPONENTS = {
    "phase": r"PHASE([ _]MAP)?|P(_\w+)?",
    "real": r"REAL|R(_\w+)?",
    "imaginary": r"IMAGINARY|I(_\w+)?",
}
_DIXON = {
    "water": "WATER|W",
    "fat": "FAT|F",
    "in phase": "IN_PHASE|IP",
    "opposed phase": "(OPP|OUT|OUT_OF)_PHASE|OP",
    "fat fraction": "FAT_FRAC(TION)?|FF",
    "water fraction": "WATER_FRAC(TION)?",
}
_DAMAGED = "is truncated or damaged. Copy or export the exam again."
UNPLACED = "lacks its position, orientation or spacing. Copy or export the exam again."
TILED = (
    "is a mosaic (UIH calls it a grid), with many slices tiled into one image. "
    "Convert the series to NIfTI with dcm2niix, or export it with one slice in each image."
)


class UnusableScan(InputError):
    """An MR file that cannot be used. `series_uid` is empty if even that is lost."""

    def __init__(self, label: str, series_uid: str = "", fault: str = _DAMAGED) -> None:
        super().__init__(f"{label} {fault}")
        self.series_uid = series_uid


class PixelFormat(NamedTuple):
    transfer_syntax: str
    rows: int
    columns: int
    bits_allocated: int
    bits_stored: int
    signed: bool
    # MONOCHROME1: the lowest value is white.
    inverted: bool


class Moment(NamedTuple):
    """Whatever may order a slice's frames, most trusted first. Clock times are in seconds."""

    temporal_position: float | None
    acquisition_time: float | None
    trigger_time: float | None
    acquisition_number: float | None
    content_time: float | None
    instance_number: float | None
    # Since the series began, by Philips's own tag.
    vendor_seconds: float | None
    # It orders frames that were exported as a series each.
    series_number: float | None


@dataclass(frozen=True, eq=False)
class DicomFile:
    """What a header says of the whole file. Scanners put patients' names into `path`."""

    path: Path = field(repr=False)
    # When it was last written, in nanoseconds.
    modified: int
    patient_id: str = field(repr=False)
    study_uid: str
    study_date: str
    space_uid: str
    series_uid: str
    series_number: int | None
    sop_instance_uid: str
    # Names the file in messages, by its numbers.
    label: str
    # Free text, for telling series apart. It is never shown or stored.
    description: str = field(repr=False)
    sequence: str = field(repr=False)
    pixels: PixelFormat
    # Where the element that holds the pixels begins.
    pixel_offset: int
    # None in a single-frame file.
    frame_count: int | None
    truncated: bool
    # How many slices the vendor says are tiled into a picture, and the longer side of one as
    # it was acquired. Each is 0 if it is not stated.
    tile_count: int
    acquired_pixels: int
    # These tell the scans of a visit apart. The first two are free text, and are never shown.
    body_part: str = field(repr=False)
    nucleus: str = field(repr=False)
    is_3d: bool
    has_contrast: bool
    # How many frames a slice, and images in the series, the header announces; else 0.
    announced_frames: int
    announced_images: int


@dataclass(frozen=True, eq=False)
class DicomImage:
    file: DicomFile
    # Counted from 0 within the file.
    index: int
    # In LPS, as in the tags.
    position: tuple[float, ...]
    orientation: tuple[float, ...]
    spacing: tuple[float, ...]
    thickness: float
    # The standard's words for the kind of image, followed by the vendor's.
    image_type: tuple[str, ...]
    echo_time: float | None
    echo_number: float | None
    moment: Moment
    scale: ValueScale

    @property
    def kind(self) -> str:
        """Such as "phase" or "derived"; empty for a magnitude image as it was acquired."""
        return self._first_of(_COMPONENTS) or ("derived" if "DERIVED" in self.image_type else "")

    @property
    def dixon(self) -> str:
        """Which image of a Dixon scan this is, such as "water"; empty for any other."""
        return self._first_of(_DIXON)

    def _first_of(self, marks: dict[str, str]) -> str:
        words = "\n".join(self.image_type[2:])
        return next((name for name in marks if re.search(f"(?m)^({marks[name]})$", words)), "")

    @property
    def normal(self) -> np.ndarray:
        normal = np.cross(self.orientation[:3], self.orientation[3:])
        return normal / np.linalg.norm(normal)

    @property
    def grid(self) -> Grid:
        """Of shape (1, rows, columns)."""
        across = np.array(self.orientation[:3]) / np.linalg.norm(self.orientation[:3])
        # Rounded cosines are not quite at right angles, and other programs insist on that.
        down = np.cross(self.normal, across)
        affine = np.eye(4)
        affine[:3, :3] = np.transpose([self.normal, down, across]) * [self.thickness, *self.spacing]
        affine[:3, 3] = self.position
        return Grid((1, self.file.pixels.rows, self.file.pixels.columns), LPS_RAS @ affine)
