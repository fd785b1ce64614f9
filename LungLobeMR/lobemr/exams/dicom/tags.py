"""The tags in use, under their classic names whichever kind of file holds them."""

import re
from collections.abc import Hashable, Mapping
from typing import Any

from pydicom.datadict import tag_for_keyword
from pydicom.dataset import Dataset

Tags = Mapping[str, Any]

_CLASSIC_TAGS = """
    SOPClassUID SOPInstanceUID PatientID StudyInstanceUID StudyDate FrameOfReferenceUID
    SeriesInstanceUID SeriesNumber SeriesDescription ProtocolName SequenceName ScanningSequence
    ImageType ComplexImageComponent EchoTime InstanceNumber AcquisitionNumber
    TemporalPositionIdentifier TriggerTime AcquisitionTime AcquisitionDateTime ContentTime
    ImagePositionPatient ImageOrientationPatient PixelSpacing SliceThickness SpacingBetweenSlices
    Rows Columns NumberOfFrames SamplesPerPixel PhotometricInterpretation BitsAllocated BitsStored
    PixelRepresentation RescaleSlope RescaleIntercept
    SharedFunctionalGroupsSequence PerFrameFunctionalGroupsSequence
"""
WANTED = {tag_for_keyword(keyword) or 0: keyword for keyword in _CLASSIC_TAGS.split()}
# Where an enhanced file keeps what a classic one has at the top, and under which name.
_ENHANCED_TAGS = {
    "PlanePositionSequence": ["ImagePositionPatient"],
    "PlaneOrientationSequence": ["ImageOrientationPatient"],
    "PixelMeasuresSequence": ["PixelSpacing", "SliceThickness"],
    "PixelValueTransformationSequence": ["RescaleSlope", "RescaleIntercept"],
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


def classic_tags(dataset: Dataset, seen: dict[Hashable, Any]) -> dict[str, Any]:
    """The wanted values by keyword. `seen` keeps them from file to file, as decoding is slow."""
    tags = {}
    for element in list(dataset.values()):
        if (keyword := WANTED.get(int(element.tag))) is None:
            continue
        raw = element.value
        if keyword.endswith("GroupsSequence") or not isinstance(raw, bytes) or not raw.isascii():
            tags[keyword] = dataset[element.tag].value
            continue
        key = keyword, raw, getattr(element, "is_little_endian", True)
        if key not in seen:
            seen[key] = dataset[element.tag].value
        tags[keyword] = seen[key]
    return tags


def enhanced_tags(group: Dataset) -> dict[str, Any]:
    return {
        _CLASSIC_NAMES.get(keyword, keyword): item[keyword].value
        for sequence, keywords in _ENHANCED_TAGS.items()
        for item in (group.get(sequence) or [])[:1]
        for keyword in keywords
        if keyword in item
    }


def number_in(tags: Tags, keyword: str) -> float | None:
    try:
        return float(tags[keyword])
    except (KeyError, TypeError, ValueError):
        return None


def words_of(value: Any) -> tuple[str, ...]:
    return tuple(word.upper() for word in ([value] if isinstance(value, str) else value or ()))


def seconds_of(time: object) -> float | None:
    """Since midnight, from HHMMSS.FFFFFF."""
    found = re.match(r"(\d\d):?(\d\d):?(\d\d(?:\.\d+)?)", str(time or ""))
    return 3600 * int(found[1]) + 60 * int(found[2]) + float(found[3]) if found else None
