"""DICOM Segmentation objects, built with highdicom."""

import warnings
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import highdicom as hd
import numpy as np
from pydicom import Dataset
from pydicom.sr.codedict import codes

from lobemr.anatomy.anatomy import Anatomy
from lobemr.anatomy.structures import ANATOMICAL_STRUCTURE, Code, Structure
from lobemr.images.volume import Volume
from lobemr.results.derived_dicom import derive_image, read_sources, save_series
from lobemr.version import PRODUCT, VERSION


def write_dicom_seg(
    path: Path,
    labels: Volume,
    anatomy: Anatomy,
    algorithm_type: str,
    sources: Iterable[tuple[Path, int | None]],
) -> Dataset:
    """Write a binary SEG and return it. Its segments count from 1, whatever their labels."""
    numbered = list(enumerate(anatomy.structures, start=1))
    numbers = np.zeros(256, np.uint8)
    for number, structure in numbered:
        numbers[structure.label] = number
    build = partial(
        hd.seg.Segmentation,
        segmentation_type="BINARY",
        segment_descriptions=[_describe(*each, algorithm_type) for each in numbered],
        series_number=900,
        content_label="LUNG",
        series_description=f"{PRODUCT} segmentation",
        # Empty slices keep the grid whole for readers that rebuild it from the frames.
        omit_empty_frames=False,
    )
    with warnings.catch_warnings(action="ignore"):
        images = read_sources(sources)
        seg = derive_image(labels.with_voxels(numbers[labels.voxels]), images, build)
        save_series({path: seg}, images)
    return seg


def to_concept(code: Code) -> hd.sr.CodedConcept:
    return hd.sr.CodedConcept(code.value, "SCT", code.meaning)


def _describe(number: int, structure: Structure, algorithm_type: str) -> hd.seg.SegmentDescription:
    kind = to_concept(structure.code)
    if structure.modifier:
        kind.SegmentedPropertyTypeModifierCodeSequence = [to_concept(structure.modifier)]
    return hd.seg.SegmentDescription(
        segment_number=number,
        segment_label=structure.name,
        segmented_property_category=to_concept(ANATOMICAL_STRUCTURE),
        segmented_property_type=kind,
        algorithm_type=algorithm_type,
        algorithm_identification=hd.AlgorithmIdentificationSequence(
            PRODUCT, codes.DCM.ArtificialIntelligence, VERSION
        ),
        display_color=hd.color.CIELabColor.from_rgb(*structure.colour),
    )
