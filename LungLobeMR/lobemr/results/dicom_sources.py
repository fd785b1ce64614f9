"""The DICOM images that an export refers to, and where they lie."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pydicom
from highdicom.spatial import PixelToReferenceTransformer
from pydicom.charset import convert_encodings
from pydicom.errors import InvalidDicomError

from lobemr.errors import InputError
from lobemr.images.grid import LPS_RAS, Grid


@dataclass(frozen=True, eq=False)
class SourceImage:
    header: pydicom.Dataset
    # From 1, in a multi-frame file.
    frame_number: int | None
    # One slice of [row, column] pixels, 1 mm thick.
    grid: Grid


def read_sources(sources: Iterable[tuple[Path, int | None]]) -> list[SourceImage]:
    """A multi-frame file given without a frame number stands for all its frames."""
    headers: dict[Path, pydicom.Dataset] = {}
    images = []
    for path, frame_number in dict.fromkeys(sources):
        try:
            if path not in headers:
                headers[path] = _read_header(path)
            images += _images_in(headers[path], frame_number)
        except (OSError, InvalidDicomError, AttributeError, LookupError, ValueError) as error:
            raise InputError(
                "A DICOM export needs the exam's own files, with their position and frame of "
                f"reference, and one cannot be read so ({type(error).__name__}). "
                "Export as .seg.nrrd instead."
            ) from error
    return images


def _read_header(path: Path) -> pydicom.Dataset:
    header = pydicom.dcmread(path, stop_before_pixels=True, force=True)
    # This set has no Latin letters, so it belongs after an empty value, which scanners leave out.
    if header.get("SpecificCharacterSet") == "ISO 2022 IR 87":
        header.SpecificCharacterSet = sets = ["", "ISO 2022 IR 87"]
        implicit, little = header.original_encoding
        header.set_original_encoding(implicit, little, convert_encodings(sets))
    return header


def _images_in(header: pydicom.Dataset, frame_number: int | None) -> list[SourceImage]:
    # Anonymisers often drop it, and highdicom then takes the image to have no position.
    if not header.get("FrameOfReferenceUID"):
        header.FrameOfReferenceUID = pydicom.uid.generate_uid(
            entropy_srcs=[header.StudyInstanceUID]
        )
    numbers: Iterable[int | None] = [None]
    if "PerFrameFunctionalGroupsSequence" in header:
        numbers = [frame_number] if frame_number else range(1, int(header.NumberOfFrames) + 1)
    images = []
    for number in numbers:
        to_lps = PixelToReferenceTransformer.for_image(header, frame_number=number).affine
        grid = Grid.from_ijk_to_ras((1, header.Rows, header.Columns), LPS_RAS @ to_lps)
        images.append(SourceImage(header, number or frame_number, grid))
    return images


def sources_by_slice(grid: Grid, images: list[SourceImage]) -> list[list[SourceImage]]:
    """For each slice of `grid`, the images at the nearest position.

    That is one image, unless all frames of a time series were given.
    """
    centres = [image.grid.corners().mean(axis=0) for image in images]
    indices = grid.to_indices(centres)
    if not ((indices > -1) & (indices < grid.shape)).all(axis=1).any():
        raise InputError(
            "The result does not lie on the DICOM images it is to refer to. "
            "Export as .seg.nrrd instead."
        )
    nearest = []
    for index in range(grid.shape[0]):
        distances = np.abs(indices[:, 0] - index)
        nearest.append([images[n] for n in np.flatnonzero(distances < distances.min() + 0.01)])
    return nearest
