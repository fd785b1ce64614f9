"""The tags in use, under their classic names whichever kind of file holds them."""

import re
from collections.abc import Hashable, Mapping
from typing import Any

from pydicom.datadict import tag_for_keyword
from pydicom.dataelem import RawDataElement
from pydicom.dataset import Dataset
from pydicom.errors import BytesLengthException
from pydicom.tag import Tag
from pydicom.values import convert_value

Tags = Mapping[str, Any]

_CLASSIC_TAGS = """
    SOPClassUID SOPInstanceUID PatientID StudyInstanceUID StudyDate FrameOfReferenceUID
    SeriesInstanceUID SeriesNumber SeriesDescription ProtocolName SequenceName ScanningSequence
    ImageType ComplexImageComponent EchoTime InstanceNumber AcquisitionNumber
    TemporalPositionIdentifier TriggerTime AcquisitionTime AcquisitionDateTime ContentTime
    ImagePositionPatient ImageOrientationPatient PixelSpacing SliceThickness SpacingBetweenSlices
    Rows Columns NumberOfFrames PhotometricInterpretation BitsAllocated BitsStored
    PixelRepresentation RescaleSlope RescaleIntercept RescaleType RealWorldValueMappingSequence
    EchoNumbers AcquisitionMatrix MRAcquisitionType BodyPartExamined ContrastBolusAgent
    ImagedNucleus ResonantNucleus NumberOfTemporalPositions ImagesInAcquisition
    SharedFunctionalGroupsSequence PerFrameFunctionalGroupsSequence
"""
_KEYWORDS = {tag_for_keyword(keyword) or 0: keyword for keyword in _CLASSIC_TAGS.split()}
# Vendors' own tags by group and element: their creator, a name for them, and their kind of value.
# A sequence holds more of them.
_PRIVATE_TAGS = {
    (0x0019, 0x0A): ("SIEMENS MR HEADER", "TileCount", "US"),
    (0x0021, 0x75): ("SIEMENS MR SDI 02", "VendorImageType", "CS"),
    (0x0021, 0xFE): ("SIEMENS MR SDI 02", "", "SQ"),
    (0x0043, 0x2F): ("GEMS_PARM_01", "GEComponent", "SS"),
    (0x0065, 0x50): ("Image Private Header", "TileCount", "DS"),
    (0x2005, 0x0E): ("Philips MR Imaging DD 001", "PhilipsScaleSlope", "FL"),
    (0x2005, 0x0F): ("Philips MR Imaging DD 005", "", "SQ"),
    (0x2005, 0x11): ("Philips MR Imaging DD 001", "VendorImageType", "CS"),
    (0x2005, 0xA0): ("Philips MR Imaging DD 001", "VendorSeconds", "FL"),
}
# A creator may have taken any block of its group. In practice it has one of the first.
WANTED = [Tag(tag) for tag in _KEYWORDS] + [
    Tag(group, place)
    for group, element in _PRIVATE_TAGS
    for block in range(0x10, 0x16)
    for place in (block, block << 8 | element)
]
# Where an enhanced file keeps what a classic one has at the top, and under which name.
_ENHANCED_TAGS = {
    "PlanePositionSequence": ["ImagePositionPatient"],
    "PlaneOrientationSequence": ["ImageOrientationPatient"],
    "PixelMeasuresSequence": ["PixelSpacing", "SliceThickness"],
    "PixelValueTransformationSequence": ["RescaleSlope", "RescaleIntercept", "RescaleType"],
    "FrameContentSequence": ["TemporalPositionIndex", "FrameAcquisitionDateTime"],
    "CardiacSynchronizationSequence": ["NominalCardiacTriggerDelayTime"],
    "MREchoSequence": ["EffectiveEchoTime"],
    "MRImageFrameTypeSequence": ["FrameType", "ComplexImageComponent"],
}
_CLASSIC_NAMES = {
    "TemporalPositionIndex": "TemporalPositionIdentifier",
    "FrameAcquisitionDateTime": "AcquisitionDateTime",
    "NominalCardiacTriggerDelayTime": "TriggerTime",
    "EffectiveEchoTime": "EchoTime",
    "FrameType": "ImageType",
}


def read_classic_tags(dataset: Dataset, seen: dict[Hashable, Any]) -> dict[str, Any]:
    """Read the wanted values by keyword. `seen` caches them across files, as decoding is slow."""
    tags = _private_tags(dataset, nested=False)
    for element in list(dataset.values()):
        if (keyword := _KEYWORDS.get(int(element.tag))) is None:
            continue
        raw = element.value
        # Text that is not ASCII depends on its file's character set.
        if not isinstance(raw, bytes) or keyword.endswith("GroupsSequence") or not raw.isascii():
            tags[keyword] = dataset[element.tag].value
            continue
        key = keyword, raw, getattr(element, "is_little_endian", True)
        if key not in seen:
            seen[key] = dataset[element.tag].value
        tags[keyword] = seen[key]
    return tags


def read_enhanced_tags(group: Dataset) -> dict[str, Any]:
    """Read the wanted values in one functional group of an enhanced file."""
    tags = {
        _CLASSIC_NAMES.get(keyword, keyword): item[keyword].value
        for sequence, keywords in _ENHANCED_TAGS.items()
        for item in (group.get(sequence) or [])[:1]
        for keyword in keywords
        if keyword in item
    }
    if "RealWorldValueMappingSequence" in group:
        tags["RealWorldValueMappingSequence"] = group.RealWorldValueMappingSequence
    return tags | _private_tags(group, nested=True)


def _private_tags(dataset: Dataset, *, nested: bool) -> dict[str, Any]:
    tags: dict[str, Any] = {}
    elements = {int(tag): element for tag, element in dataset.items()}
    for tag, element in elements.items():
        group, block = tag >> 16, tag >> 8 & 0xFF
        if not block or (known := _PRIVATE_TAGS.get((group, tag & 0xFF))) is None:
            continue
        creator, name, kind = known
        # Anonymisers may drop the creator and keep its tags.
        stated = elements.get(group << 16 | block)
        if creator.lower() not in str(stated.value if stated else creator).lower():
            continue
        if not name and not nested:
            continue
        try:
            # Many files do not say which kind of value a private tag has.
            raw = isinstance(element, RawDataElement)
            value: Any = convert_value(kind, element) if raw else element.value  # type: ignore[arg-type]
            tags |= {name: value} if name else _private_tags(value[0], nested=False)
        except (BytesLengthException, ValueError, IndexError, OSError):
            continue  # An anonymiser has blanked it, or put something else there.
    return tags


def read_number(tags: Tags, keyword: str) -> float | None:
    try:
        return float(tags[keyword])
    except (KeyError, TypeError, ValueError):
        return None


def split_words(value: Any) -> tuple[str, ...]:
    return tuple(word.upper() for word in ([value] if isinstance(value, str) else value or ()))


def parse_time(time: object) -> float | None:
    """Turn HHMMSS.FFFFFF into seconds since midnight."""
    found = re.match(r"(\d\d):?(\d\d):?(\d\d(?:\.\d+)?)", str(time or ""))
    return 3600 * int(found[1]) + 60 * int(found[2]) + float(found[3]) if found else None
