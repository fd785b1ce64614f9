"""What every DICOM object that we derive from an exam shares: study, geometry and references.

Call these with warnings off: those of highdicom and pydicom quote header values, names among them.
"""

import copy
import hashlib
import io
import re
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import highdicom as hd
import numpy as np
import pydicom
from highdicom.spatial import PixelToReferenceTransformer
from pydicom import DataElement, Dataset
from pydicom.charset import convert_encodings
from pydicom.errors import InvalidDicomError
from pydicom.sr.codedict import codes
from pydicom.uid import MRImageStorage
from pydicom.valuerep import DA, TM, DSfloat

from lobemr.errors import InputError
from lobemr.images.grid import LPS_RAS, Grid
from lobemr.images.orientation import reorient
from lobemr.images.volume import Volume
from lobemr.version import PRODUCT, VERSION

# The standard lets these be empty, and anonymisers leave them out; highdicom needs them present.
_MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "PatientAge"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime"),
)
# Where highdicom notes the time of writing.
_CLOCK = (
    *("InstanceCreationDate", "InstanceCreationTime", "ContributingEquipmentSequence"),
    *("DateOfSecondaryCapture", "TimeOfSecondaryCapture"),
)
# Stands in where an anonymiser left no date, and the standard demands one.
_NO_DATE = "19000101"
# The arguments that all of highdicom's classes share. `save_series` puts in the real UIDs.
NEW_OBJECT: dict[str, Any] = {
    **{"series_instance_uid": "2.25.1", "sop_instance_uid": "2.25.2", "instance_number": 1},
    **{"manufacturer": PRODUCT, "manufacturer_model_name": "lobemr"},
    **{"software_versions": VERSION, "device_serial_number": "0"},
}


@dataclass(frozen=True, eq=False)
class SourceImage:
    header: pydicom.Dataset
    # From 1, in a multi-frame file.
    frame_number: int | None
    # One slice of [row, column] pixels, 1 mm thick.
    grid: Grid


def derive_image(
    volume: Volume, images: Sequence[SourceImage], build: Callable[..., Dataset]
) -> Dataset:
    """Build a multi-frame object of `volume` on its own grid, in the images' frame of reference.

    `build` is a highdicom class with its particular arguments bound. It takes either one series
    or one multi-frame file, and an exam is often eight of either. So it is given a stand-in for
    each slice, and the references are put right after.
    """
    # Slices ascend along their normal: dcmqi takes the frames in the file's order to do so.
    volume = reorient(volume, images[0].grid.directions)
    by_slice = _match_to_slices(volume.grid, images)
    patient = copy_patient_and_study(images[0].header)
    derived = build(
        source_images=[
            _make_stand_in(patient, volume.grid.plane(0, n)) for n in range(len(by_slice))
        ],
        pixel_array=np.ascontiguousarray(volume.voxels),
        **NEW_OBJECT,
    )
    if "FloatPixelData" in derived:
        _sort_frames(derived, volume)
    _replace_references(derived, volume.grid, by_slice)
    for item in (*derived.DimensionOrganizationSequence, *derived.DimensionIndexSequence):
        item.DimensionOrganizationUID = make_uid(patient.StudyInstanceUID, derived.Modality)
    return derived


def save_series(files: Mapping[Path, Dataset], images: Sequence[SourceImage]) -> None:
    """Save the objects of one series under UIDs that are a hash of their content.

    They bear the exam's time and not the clock's, so that the same result is the same file, and
    a PACS that is sent it again stores nothing new.
    """
    header = images[0].header
    study = copy_patient_and_study(header)
    content = hashlib.sha256()
    for number, derived in enumerate(files.values(), 1):
        derived.InstanceNumber = number
        if character_set := header.get("SpecificCharacterSet"):
            derived.SpecificCharacterSet = character_set
        for keyword in _CLOCK:
            derived.pop(keyword, None)
        derived.ContentDate = study.StudyDate or _NO_DATE
        derived.ContentTime = study.StudyTime or "000000"
        derived.save_as(draft := io.BytesIO())
        content.update(draft.getbuffer())
    for path, derived in files.items():
        derived.SeriesInstanceUID = make_uid(content.hexdigest())
        derived.SOPInstanceUID = make_uid(content.hexdigest(), derived.InstanceNumber)
        derived.file_meta.MediaStorageSOPInstanceUID = derived.SOPInstanceUID
        derived.save_as(path)


def make_uid(*parts: object) -> str:
    """Make a UID that is the same for the same parts: a name-based UUID, under the root 2.25."""
    return f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, repr([PRODUCT, *map(str, parts)])).int}"


def copy_patient_and_study(header: Dataset) -> Dataset:
    """Copy the header's public attributes, less those that describe its frames."""
    kept = Dataset()
    for tag in header.keys():  # noqa: SIM118 (a Dataset iterates over elements)
        if not tag.is_private and tag.group not in (0x0028, 0x5200):
            kept.add(copy.copy(header[tag]))
    for keyword in _MAY_BE_EMPTY:
        if keyword not in kept or not _is_valid(kept[keyword]):
            setattr(kept, keyword, "")
    if not kept.get("StudyInstanceUID"):
        raise InputError(
            "The exam's DICOM names no study, which a DICOM export must belong to. "
            "Export as .seg.nrrd instead."
        )
    # highdicom 0.27 drops the character set, and 0.28 refuses some that scanners write.
    kept.pop("SpecificCharacterSet", None)
    kept.SOPClassUID, kept.Modality = MRImageStorage, "MR"
    return kept


def _is_valid(element: DataElement) -> bool:
    """Tell a value from a sex of U, an age of 0Y and dates of zeros, as anonymisers write them."""
    if element.keyword == "PatientSex":
        return element.value in ("F", "M", "O")
    if element.VR == "AS":
        return bool(re.fullmatch(r"\d{3}[DWMY]", str(element.value)))
    try:
        {"DA": DA, "TM": TM}.get(element.VR, str)(element.value)
    except ValueError:
        return False
    return True


def _make_stand_in(patient: Dataset, plane: Grid) -> Dataset:
    def decimals(values: np.ndarray) -> list[DSfloat]:
        return [DSfloat(round(float(value), 9), auto_format=True) for value in values]

    lps = (LPS_RAS @ plane.affine)[:3]
    down, across = lps[:, 1] / plane.spacing[1], lps[:, 2] / plane.spacing[2]
    image = Dataset({element.tag: copy.copy(element) for element in patient})
    image.SOPInstanceUID = hd.UID()
    image.Rows, image.Columns = plane.shape[1:]
    image.PixelSpacing = decimals(plane.spacing[1:])
    image.ImagePositionPatient = decimals(lps[:, 3])
    image.ImageOrientationPatient = decimals(np.concatenate([across, down]))
    # Gaps count toward volumes, so a slice is as thick as the step to the next.
    step = decimals(np.abs([lps[:, 0] @ np.cross(across, down)]))[0]
    image.SliceThickness = image.SpacingBetweenSlices = step
    return image


def _find_slice(frame: Dataset, grid: Grid) -> int:
    lps = np.array(frame.PlanePositionSequence[0].ImagePositionPatient, float)
    return round(grid.to_indices(LPS_RAS[:3, :3] @ lps)[0])


def _sort_frames(derived: Dataset, volume: Volume) -> None:
    """Put a map's frames in the order of the volume's slices, which highdicom may have reversed."""
    frames = sorted(
        derived.PerFrameFunctionalGroupsSequence, key=lambda frame: _find_slice(frame, volume.grid)
    )
    for number, frame in enumerate(frames, 1):
        frame.FrameContentSequence[0].DimensionIndexValues = number
    derived.PerFrameFunctionalGroupsSequence = frames
    derived.FloatPixelData = volume.voxels.astype("<f4").tobytes()


def _replace_references(derived: Dataset, grid: Grid, by_slice: list[list[SourceImage]]) -> None:
    """Refer each frame to the true sources of the slice at its position."""
    is_seg = derived.Modality == "SEG"
    how = codes.DCM.SegmentationImageDerivation if is_seg else codes.DCM.ImageProcessing
    for frame in derived.PerFrameFunctionalGroupsSequence:
        index = _find_slice(frame, grid)
        derivation = Dataset()
        derivation.DerivationCodeSequence = [hd.sr.CodedConcept.from_code(how)]
        plane = grid.plane(0, index)
        derivation.SourceImageSequence = [
            _refer_to_frame(plane, image) for image in by_slice[index]
        ]
        frame.DerivationImageSequence = [derivation]

    headers = {image.header.SOPInstanceUID: image.header for each in by_slice for image in each}
    derived.SourceImageSequence = [_refer_to_instance(header) for header in headers.values()]
    # Some scanners export each frame as a study of its own.
    studies: dict[str, dict[str, list[Dataset]]] = defaultdict(lambda: defaultdict(list))
    for header in headers.values():
        studies[header.StudyInstanceUID][header.SeriesInstanceUID].append(
            _refer_to_instance(header)
        )
    for uid, by_series in studies.items():
        study = derived
        if uid != derived.StudyInstanceUID:
            study = Dataset()
            study.StudyInstanceUID = uid
            others = derived.get("StudiesContainingOtherReferencedInstancesSequence", [])
            derived.StudiesContainingOtherReferencedInstancesSequence = [*others, study]
        study.ReferencedSeriesSequence = [Dataset() for _ in by_series]
        for series, each in zip(study.ReferencedSeriesSequence, by_series.items(), strict=True):
            series.SeriesInstanceUID, series.ReferencedInstanceSequence = each


def _refer_to_frame(plane: Grid, image: SourceImage) -> Dataset:
    reference = _refer_to_instance(image.header)
    reference.PurposeOfReferenceCodeSequence = [
        hd.sr.CodedConcept.from_code(codes.DCM.SourceImageForImageProcessingOperation)
    ]
    if image.frame_number is not None:
        reference.ReferencedFrameNumber = image.frame_number
    # The two differ in thickness, which says nothing of where their pixels are.
    as_thick = image.grid.affine.copy()
    as_thick[:, 0] = plane.affine[:, 0]
    preserved = plane.matches(Grid(image.grid.shape, as_thick))
    reference.SpatialLocationsPreserved = "YES" if preserved else "NO"
    return reference


def _refer_to_instance(header: Dataset) -> Dataset:
    reference = Dataset()
    reference.ReferencedSOPClassUID = header.SOPClassUID
    reference.ReferencedSOPInstanceUID = header.SOPInstanceUID
    return reference


def read_sources(sources: Iterable[tuple[Path, int | None]]) -> list[SourceImage]:
    """Read the headers. A multi-frame file without a frame number stands for all its frames."""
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
                f"reference, and these cannot be read from one ({type(error).__name__}). "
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


def _match_to_slices(grid: Grid, images: Sequence[SourceImage]) -> list[list[SourceImage]]:
    """Find, for each slice of `grid`, the images at the nearest position.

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
        nearest.append([images[int(n)] for n in np.flatnonzero(distances < distances.min() + 0.01)])
    return nearest
