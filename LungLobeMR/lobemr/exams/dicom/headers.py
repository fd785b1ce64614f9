"""Reading a file's header, without its pixels."""

import functools
import io
import math
import warnings
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset
from pydicom.filereader import dcmread

from lobemr.errors import InputError
from lobemr.exams.dicom.identity import date_digits
from lobemr.exams.dicom.image import (
    TILED,
    UNPLACED,
    DicomFile,
    DicomImage,
    Moment,
    PixelFormat,
    UnusableScan,
)
from lobemr.exams.dicom.tags import (
    WANTED,
    Tags,
    parse_time,
    read_classic_tags,
    read_enhanced_tags,
    read_number,
    split_words,
)
from lobemr.exams.dicom.value_scale import read_scale
from lobemr.images.limits import check_size

_SMALL_FILE_BYTES = 1 << 20
# After the preamble, the element that gives the length of the file's own header.
_META_LENGTH = b"DICM\2\0\0\0UL\4\0"
# Some writers leave that element out. The UIDs that the header must hold still reach past this.
_SHORTEST_META_END = 200
_GE_COMPONENTS: dict[float | None, tuple[str, ...]] = {
    1: ("PHASE",),
    2: ("REAL",),
    3: ("IMAGINARY",),
}
_SCAN_CLASSES = (
    uid.MRImageStorage,
    uid.EnhancedMRImageStorage,
    uid.LegacyConvertedEnhancedMRImageStorage,
    uid.CTImageStorage,
    uid.EnhancedCTImageStorage,
)


def images_in(path: Path, seen: dict[Hashable, Any], *, as_map: bool = False) -> list[DicomImage]:
    """List a file's grey images that have a position; a report or a DICOMDIR has none."""
    size = path.stat().st_size
    # pydicom asks for its position at every element, which in a real file is a system call.
    opened = io.BytesIO(path.read_bytes()) if size < _SMALL_FILE_BYTES else path.open("rb")
    # It also warns of every departure from the standard, quoting the value.
    with opened as file, warnings.catch_warnings(action="ignore"):
        if _ends_in_meta(file.read(144), size):
            raise UnusableScan(f"A DICOM file of {size:,} bytes")
        file.seek(0)
        try:
            dataset = dcmread(file, stop_before_pixels=True, force=True, specific_tags=WANTED)
            tags = read_classic_tags(dataset, seen)
            return _read_images(path, dataset, tags, file.tell(), size, as_map)
        except (InputError, MemoryError):
            raise
        except Exception as error:  # pydicom has no error of its own for a malformed header.
            file.seek(0)
            start = file.read(512)
            if any(kind.encode() in start for kind in _SCAN_CLASSES):
                raise UnusableScan(f"A DICOM file of {size:,} bytes") from error
            return []


def _ends_in_meta(start: bytes, size: int) -> bool:
    """Tell whether the file is cut off before it could say what it holds."""
    if start[128:132] == b"DICM" and 132 < size < _SHORTEST_META_END:
        return True
    opens = size > 132 and _META_LENGTH.startswith(start[128:140])
    return opens and size < 144 + int.from_bytes(start[140:], "little") < _SMALL_FILE_BYTES


def _read_images(
    path: Path, dataset: Dataset, tags: Tags, offset: int, size: int, as_map: bool
) -> list[DicomImage]:
    meta = dataset.file_meta
    syntax = uid.UID(meta.get("TransferSyntaxUID") or uid.ImplicitVRLittleEndian)
    kind = meta.get("MediaStorageSOPClassUID") or tags.get("SOPClassUID") or ""
    if offset >= size and syntax != uid.DeflatedExplicitVRLittleEndian:
        if kind in _SCAN_CLASSES:
            # The UID is whole only if something follows it.
            series = tags.get("SeriesInstanceUID", "") if "SeriesNumber" in tags else ""
            raise UnusableScan(_label(tags, size), str(series))
        return []
    grey = str(tags.get("PhotometricInterpretation", "MONOCHROME2")).startswith("MONOCHROME")
    if "Rows" not in tags or not grey or kind == uid.SegmentationStorage:
        return []
    file = _describe_file(path, tags, syntax, offset, size)
    shared = read_enhanced_tags((tags.get("SharedFunctionalGroupsSequence") or [Dataset()])[0])
    groups = tags.get("PerFrameFunctionalGroupsSequence")
    if groups and len(groups) != (file.frame_count or 1):
        raise UnusableScan(file.label, file.series_uid)
    if not groups and (file.frame_count or 1) > 1 and read_number(tags, "SpacingBetweenSlices"):
        return []  # Its frames may be slices, and nothing says which way they run.
    frames = (
        [read_enhanced_tags(group) for group in groups]
        if groups
        else [{}] * (file.frame_count or 1)
    )
    images = [
        _describe_image(file, n, {**tags, **shared, **own}, as_map) for n, own in enumerate(frames)
    ]
    words = split_words(tags.get("ImageType"))
    if None in images and kind in _SCAN_CLASSES and "DERIVED" not in words:
        # UIH gives the position of each tile, and may give none for the picture.
        tiled = file.tile_count > 1 or "VFRAME" in words
        raise UnusableScan(file.label, file.series_uid, TILED if tiled else UNPLACED)
    return [image for image in images if image]


def _label(tags: Tags, size: int) -> str:
    series, image = read_number(tags, "SeriesNumber"), read_number(tags, "InstanceNumber")
    if series is None or image is None:
        return f"A DICOM file of {size:,} bytes"
    return f"Image {image:.0f} of series {series:.0f}, a file of {size:,} bytes,"


def _describe_file(path: Path, tags: Tags, syntax: uid.UID, offset: int, size: int) -> DicomFile:
    label = _label(tags, size)
    bits = int(tags["BitsAllocated"])
    pixels = PixelFormat(
        str(syntax),
        int(tags["Rows"]),
        int(tags["Columns"]),
        bits,
        int(tags.get("BitsStored") or bits),
        bool(tags.get("PixelRepresentation")),
        tags.get("PhotometricInterpretation") == "MONOCHROME1",
    )
    count = int(tags.get("NumberOfFrames") or 1)
    check_size((pixels.rows, pixels.columns), label, count)
    plain = syntax in (uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian)
    number = read_number(tags, "SeriesNumber")
    return DicomFile(
        path=path,
        modified=path.stat().st_mtime_ns,
        patient_id=str(tags.get("PatientID") or ""),
        study_uid=str(tags.get("StudyInstanceUID") or ""),
        study_date=date_digits(tags.get("StudyDate")),
        space_uid=str(tags.get("FrameOfReferenceUID") or ""),
        series_uid=str(tags.get("SeriesInstanceUID") or ""),
        series_number=None if number is None else int(number),
        sop_instance_uid=str(tags.get("SOPInstanceUID") or ""),
        label=label,
        description=str(tags.get("SeriesDescription") or tags.get("ProtocolName") or ""),
        sequence=str(tags.get("SequenceName") or tags.get("ScanningSequence") or ""),
        pixels=pixels,
        pixel_offset=offset,
        frame_count=count if count > 1 or "PerFrameFunctionalGroupsSequence" in tags else None,
        truncated=plain and offset + 8 + count * pixels.rows * pixels.columns * bits // 8 > size,
        tile_count=int(read_number(tags, "TileCount") or 0),
        acquired_pixels=int(np.max(tags.get("AcquisitionMatrix") or 0)),
        body_part=str(tags.get("BodyPartExamined") or ""),
        nucleus=str(tags.get("ImagedNucleus") or tags.get("ResonantNucleus") or ""),
        is_3d=tags.get("MRAcquisitionType") == "3D",
        has_contrast=bool(tags.get("ContrastBolusAgent")),
        announced_frames=int(read_number(tags, "NumberOfTemporalPositions") or 0),
        announced_images=int(read_number(tags, "ImagesInAcquisition") or 0),
    )


def _describe_image(file: DicomFile, index: int, tags: Tags, as_map: bool) -> DicomImage | None:
    position, orientation, spacing = (
        tuple(float(value) for value in tags.get(keyword) or ())
        for keyword in ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing")
    )
    if (len(position), len(orientation), len(spacing)) != (3, 6, 2) or min(spacing) <= 0:
        return None
    if not _is_orientation(orientation) or not all(map(math.isfinite, position)):
        return None
    # After the date, which is eight digits.
    acquired = parse_time(str(tags.get("AcquisitionDateTime") or "")[8:])
    if file.frame_count is None or acquired is None:
        own = parse_time(tags.get("AcquisitionTime"))
        acquired = acquired if own is None else own
    return DicomImage(
        file=file,
        index=index,
        position=position,
        orientation=orientation,
        spacing=spacing,
        thickness=abs(
            read_number(tags, "SliceThickness") or read_number(tags, "SpacingBetweenSlices") or 1
        ),
        image_type=_read_image_type(tags),
        echo_time=read_number(tags, "EchoTime"),
        echo_number=read_number(tags, "EchoNumbers"),
        moment=Moment(
            read_number(tags, "TemporalPositionIdentifier"),
            acquired,
            read_number(tags, "TriggerTime"),
            read_number(tags, "AcquisitionNumber"),
            parse_time(tags.get("ContentTime")),
            read_number(tags, "InstanceNumber"),
            read_number(tags, "VendorSeconds"),
            file.series_number,
        ),
        scale=read_scale(tags, as_map=as_map),
    )


@functools.lru_cache
def _is_orientation(cosines: tuple[float, ...]) -> bool:
    axes = np.reshape(cosines, (2, 3))
    return bool(np.abs(axes @ axes.T - np.eye(2)).max() < 0.02)


def _read_image_type(tags: Tags) -> tuple[str, ...]:
    # The first two words never name a component, so the others must not take their place.
    words = (*split_words(tags.get("ImageType")), "", "")
    for keyword in ("ComplexImageComponent", "VendorImageType"):
        words += split_words(tags.get(keyword))
    return words + _GE_COMPONENTS.get(read_number(tags, "GEComponent"), ())
