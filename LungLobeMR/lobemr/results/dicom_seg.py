"""DICOM Segmentation objects, built with highdicom."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

import highdicom as hd
import numpy as np
from pydicom.sr.codedict import codes

from lobemr.anatomy.anatomy import Anatomy
from lobemr.anatomy.structures import ANATOMICAL_STRUCTURE, Code, Structure
from lobemr.images.volume import Volume
from lobemr.results.derived_dicom import write_derived
from lobemr.version import PRODUCT, VERSION


def write_dicom_seg(
    path: Path,
    labels: Volume,
    anatomy: Anatomy,
    algorithm_type: str,
    sources: Iterable[tuple[Path, int | None]],
) -> None:
    """Write a binary SEG. DICOM numbers its segments from 1 without gaps, whatever their labels."""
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
    write_derived(path, labels.with_voxels(numbers[labels.voxels]), sources, build)


def _describe(number: int, structure: Structure, algorithm_type: str) -> hd.seg.SegmentDescription:
    def concept(code: Code) -> hd.sr.CodedConcept:
        return hd.sr.CodedConcept(code.value, "SCT", code.meaning)

    kind = concept(structure.code)
    if structure.modifier:
        kind.SegmentedPropertyTypeModifierCodeSequence = [concept(structure.modifier)]
    return hd.seg.SegmentDescription(
        segment_number=number,
        segment_label=structure.name,
        segmented_property_category=concept(ANATOMICAL_STRUCTURE),
        segmented_property_type=kind,
        algorithm_type=algorithm_type,
        algorithm_identification=hd.AlgorithmIdentificationSequence(
            PRODUCT, codes.DCM.ArtificialIntelligence, VERSION
        ),
        display_color=hd.color.CIELabColor.from_rgb(*structure.colour),
    )
