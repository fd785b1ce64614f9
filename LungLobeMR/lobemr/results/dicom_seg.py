"""DICOM Segmentation objects, built with highdicom."""

import copy
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import highdicom as hd
import numpy as np
from pydicom import DataElement, Dataset
from pydicom.sr.codedict import codes
from pydicom.uid import MRImageStorage
from pydicom.valuerep import DA, TM, DSfloat

from lobemr.anatomy.anatomy import Anatomy
from lobemr.anatomy.structures import ANATOMICAL_STRUCTURE, Code, Structure
from lobemr.errors import InputError
from lobemr.images.grid import Grid
from lobemr.images.orientation import reorient
from lobemr.images.volume import Volume
from lobemr.results.dicom_sources import LPS_RAS, SourceImage, read_sources, sources_by_slice
from lobemr.version import PRODUCT, VERSION

# The standard lets these be empty, and anonymisers leave them out; highdicom needs them present.
_MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime"),
)


def build_dicom_seg(
    labels: Volume,
    anatomy: Anatomy,
    algorithm_type: str,
    sources: Iterable[tuple[Path, int | None]],
) -> Dataset:
    """Build a binary SEG on the labels' grid, in the sources' study and frame of reference.

    highdicom takes either one series or one multi-frame file, and an exam is often eight of
    either. So it is given a stand-in for each slice, and the references are put right after.
    """
    images = read_sources(sources)
    labels = reorient(labels, images[0].grid.directions)
    by_slice = sources_by_slice(labels.grid, images)
    planes = [labels.cropped(np.s_[n : n + 1, :, :]).grid for n in range(len(by_slice))]
    patient = _patient_and_study(images[0].header)
    stand_ins = [_stand_in(patient, plane) for plane in planes]
    seg = hd.seg.Segmentation(
        source_images=stand_ins,
        pixel_array=np.ascontiguousarray(labels.voxels, np.uint8),
        segmentation_type="BINARY",
        segment_descriptions=[_describe(part, algorithm_type) for part in anatomy.structures],
        series_instance_uid=hd.UID(),
        series_number=900,
        sop_instance_uid=hd.UID(),
        instance_number=1,
        manufacturer=PRODUCT,
        manufacturer_model_name="lobemr",
        software_versions=VERSION,
        device_serial_number="0",
        content_label="LUNG",
        series_description=f"{PRODUCT} segmentation",
        # Empty slices keep the grid whole for readers that rebuild it from the frames.
        omit_empty_frames=False,
    )
    # highdicom 0.27 copies the patient's name, but not the character set that it is written in.
    if "SpecificCharacterSet" in patient:
        seg.SpecificCharacterSet = patient.SpecificCharacterSet
    uids = [stand_in.SOPInstanceUID for stand_in in stand_ins]
    _replace_references(seg, dict(zip(uids, zip(planes, by_slice, strict=True), strict=True)))
    return seg


def _patient_and_study(header: Dataset) -> Dataset:
    """The header's public attributes, less those that describe its frames."""
    kept = Dataset()
    for tag in header.keys():  # noqa: SIM118 (a Dataset iterates over elements)
        if not tag.is_private and tag.group not in (0x0028, 0x5200):
            kept.add(header[tag])
    for keyword in _MAY_BE_EMPTY:
        if keyword not in kept or not _is_valid(kept[keyword]):
            setattr(kept, keyword, "")
    if not kept.get("StudyInstanceUID"):
        raise InputError(
            "The exam's DICOM names no study, which a DICOM SEG must belong to. "
            "Export as .seg.nrrd instead."
        )
    kept.SOPClassUID, kept.Modality = MRImageStorage, "MR"
    return kept


def _is_valid(element: DataElement) -> bool:
    """Anonymisers write a sex of U and dates of zeros, which highdicom refuses."""
    if element.keyword == "PatientSex":
        return element.value in ("F", "M", "O")
    try:
        {"DA": DA, "TM": TM}.get(element.VR, str)(element.value)
    except ValueError:
        return False
    return True


def _stand_in(patient: Dataset, plane: Grid) -> Dataset:
    def decimals(values: np.ndarray) -> list[DSfloat]:
        return [DSfloat(round(float(value), 9), auto_format=True) for value in values]

    lps = (LPS_RAS @ plane.affine)[:3]
    down, across = lps[:, 1] / plane.spacing[1], lps[:, 2] / plane.spacing[2]
    image = copy.deepcopy(patient)
    image.SOPInstanceUID = hd.UID()
    image.Rows, image.Columns = plane.shape[1:]
    image.PixelSpacing = decimals(plane.spacing[1:])
    image.ImagePositionPatient = decimals(lps[:, 3])
    image.ImageOrientationPatient = decimals(np.concatenate([across, down]))
    # Gaps count toward volumes, so a slice is as thick as the step to the next.
    step = decimals(np.abs([lps[:, 0] @ np.cross(across, down)]))[0]
    image.SliceThickness = image.SpacingBetweenSlices = step
    return image


def _describe(structure: Structure, algorithm_type: str) -> hd.seg.SegmentDescription:
    def concept(code: Code) -> hd.sr.CodedConcept:
        return hd.sr.CodedConcept(code.value, "SCT", code.meaning)

    kind = concept(structure.code)
    if structure.modifier:
        kind.SegmentedPropertyTypeModifierCodeSequence = [concept(structure.modifier)]
    return hd.seg.SegmentDescription(
        segment_number=structure.label,
        segment_label=structure.name,
        segmented_property_category=concept(ANATOMICAL_STRUCTURE),
        segmented_property_type=kind,
        algorithm_type=algorithm_type,
        algorithm_identification=hd.AlgorithmIdentificationSequence(
            PRODUCT, codes.DCM.ArtificialIntelligence, VERSION
        ),
        display_color=hd.color.CIELabColor.from_rgb(*structure.colour),
    )


def _replace_references(seg: Dataset, slices: dict[str, tuple[Grid, list[SourceImage]]]) -> None:
    """`slices` gives, for the UID that `seg` now refers to, the slice's grid and true sources."""
    # Frames may share one reference item, so read them all before changing any.
    derivations = [f.DerivationImageSequence[0] for f in seg.PerFrameFunctionalGroupsSequence]
    templates = [derivation.SourceImageSequence[0] for derivation in derivations]
    for derivation, template in zip(derivations, templates, strict=True):
        plane, images = slices[template.ReferencedSOPInstanceUID]
        derivation.SourceImageSequence = [_for_frame(template, plane, image) for image in images]

    by_series: dict[str, dict[str, Dataset]] = defaultdict(dict)
    for _, images in slices.values():
        for image in images:
            by_series[image.header.SeriesInstanceUID][image.header.SOPInstanceUID] = image.header
    seg.SourceImageSequence, seg.ReferencedSeriesSequence = [], []
    for series_uid, headers in by_series.items():
        series = Dataset()
        series.SeriesInstanceUID = series_uid
        series.ReferencedInstanceSequence = [_instance(header) for header in headers.values()]
        seg.ReferencedSeriesSequence.append(series)
        seg.SourceImageSequence.extend(_instance(header) for header in headers.values())


def _for_frame(template: Dataset, plane: Grid, image: SourceImage) -> Dataset:
    reference = copy.deepcopy(template)
    reference.update(_instance(image.header))
    if image.frame_number is not None:
        reference.ReferencedFrameNumber = image.frame_number
    # The two differ in thickness, which says nothing of where their pixels are.
    as_thick = image.grid.affine.copy()
    as_thick[:, 0] = plane.affine[:, 0]
    preserved = plane.matches(Grid(image.grid.shape, as_thick))
    reference.SpatialLocationsPreserved = "YES" if preserved else "NO"
    return reference


def _instance(header: Dataset) -> Dataset:
    reference = Dataset()
    reference.ReferencedSOPClassUID = header.SOPClassUID
    reference.ReferencedSOPInstanceUID = header.SOPInstanceUID
    return reference
