"""An exam's results as DICOM files in its own study, for a PACS."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import highdicom as hd
import numpy as np
from PIL import Image
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.uid import EncapsulatedPDFStorage, ExplicitVRLittleEndian

from lobemr.anatomy.structures import Structure
from lobemr.images.volume import Volume
from lobemr.reports.drawings import add_key, draw_capture
from lobemr.reports.parametric_maps import own_concept, write_parametric_map
from lobemr.reports.report_model import DISCLAIMER, Report
from lobemr.reports.sentences import Findings
from lobemr.results.derived_dicom import (
    NEW_OBJECT,
    copy_patient_and_study,
    make_uid,
    read_sources,
    save_series,
)
from lobemr.results.dicom_seg import to_concept, write_dicom_seg
from lobemr.results.result import Result
from lobemr.version import PRODUCT, VERSION

# By column: the measure, and its unit as a UCUM code.
_MEASUREMENTS = {
    "volume_ml": (codes.SCT.Volume, "mL"),
    "vdp_percent": (own_concept("vdp", "Ventilation defect percentage"), "%"),
    "qdp_percent": (own_concept("qdp", "Perfusion defect percentage"), "%"),
    "ventilation": (own_concept("median_fv", "Median fractional ventilation"), "mL/mL"),
    "perfusion": (own_concept("median_q", "Median perfusion-weighted signal"), "%"),
}


def write_dicom(
    folder: Path,
    report: Report,
    pdf: bytes,
    result: Result,
    maps: Mapping[str, Volume],
    findings: Findings,
) -> None:
    """Write the lobes, each of `maps`, the report's pictures, its `pdf` and the numbers."""
    sources = result.source_frames
    seg = write_dicom_seg(
        folder / "segmentation.dcm", result.labels, result.anatomy, result.algorithm_type, sources
    )
    for name, values in maps.items():
        write_parametric_map(folder / f"{name}.dcm", name, values, sources)
    # A PACS keeps the earlier version too, and the series' names must tell them apart.
    state = "reviewed" if result.reviewed else "edited" if result.edited else "not reviewed"
    with warnings.catch_warnings(action="ignore"):
        images = read_sources(sources)
        study = copy_patient_and_study(images[0].header)
        study.SOPClassUID = images[0].header.SOPClassUID
        headers = list({image.header.SOPInstanceUID: image.header for image in images}.values())
        keyed = (
            [add_key(t, each.key, 18, each.title) for t in each.tiles] for each in report.slices
        )
        pictures = {
            folder / f"picture-{number:02}.dcm": _build_capture(study, tiles)
            for number, tiles in enumerate(zip(*keyed, strict=True), 1)
        }
        document = _build_document(study, report, pdf)
        numbers = _build_measurements(study, report, findings, seg, headers)
        for name, files in {
            "pictures": pictures,
            "report": {folder / "report.dcm": document},
            "measurements": {folder / "measurements.dcm": numbers},
        }.items():
            for derived in files.values():
                derived.copy_patient_and_study_information(study)
                derived.SeriesDescription = f"{PRODUCT} {name} ({state})"
            save_series(files, images)


def _build_capture(study: Dataset, tiles: Sequence[Image.Image]) -> Dataset:
    capture: Any = hd.sc.SCImage.from_ref_dataset(
        study,
        np.asarray(draw_capture(tiles, DISCLAIMER)),
        photometric_interpretation="RGB",
        bits_allocated=8,
        coordinate_system="PATIENT",
        patient_orientation=("L", "F"),
        series_number=910,
        transfer_syntax_uid=ExplicitVRLittleEndian,
        **NEW_OBJECT,
    )
    # The sides are marked in the picture, which may be of any plane, and which names nobody.
    capture.PatientOrientation, capture.BurnedInAnnotation = "", "NO"
    capture.ConversionType, capture.BodyPartExamined = "WSD", "CHEST"
    return capture


def _build_document(study: Dataset, report: Report, pdf: bytes) -> Dataset:
    document = hd.base.SOPClass(
        study.StudyInstanceUID,
        series_number=911,
        sop_class_uid=EncapsulatedPDFStorage,
        modality="DOC",
        transfer_syntax_uid=ExplicitVRLittleEndian,
        **NEW_OBJECT,
    )
    document.ConversionType, document.BurnedInAnnotation = "WSD", "YES"
    document.AcquisitionDateTime, document.DocumentTitle = "", report.title
    title = hd.sr.CodedConcept.from_code(codes.DCM.ImagingMeasurementReport)
    document.ConceptNameCodeSequence = [title]
    document.MIMETypeOfEncapsulatedDocument = "application/pdf"
    document.EncapsulatedDocument, document.EncapsulatedDocumentLength = pdf, len(pdf)
    return document


def _build_measurements(
    study: Dataset, report: Report, findings: Findings, seg: Dataset, sources: Sequence[Dataset]
) -> Dataset:
    """Build a measurement report (TID 1500), in which each lobe refers to its segment."""
    segments = {part.key: n for n, part in enumerate(findings.anatomy.structures, 1)}
    images = [hd.sr.SourceImageForSegmentation(s.SOPClassUID, s.SOPInstanceUID) for s in sources]

    def build_group(region: Structure) -> Any:
        side = region.modifier and to_concept(region.modifier)
        contents: dict[str, Any] = {
            "tracking_identifier": hd.sr.TrackingIdentifier(
                make_uid(study.StudyInstanceUID, region.key), region.name
            ),
            "finding_type": to_concept(region.code),
            "finding_sites": [hd.sr.FindingSite(to_concept(region.code), side)],
            "algorithm_id": hd.sr.AlgorithmIdentification(PRODUCT, VERSION),
            "measurements": [
                hd.sr.Measurement(name, round(float(value), 3), hd.sr.CodedConcept(u, "UCUM", u))
                for column, (name, u) in _MEASUREMENTS.items()
                if (value := findings.value(region, column)) is not None
            ],
        }
        if region.key not in segments:
            return hd.sr.MeasurementsAndQualitativeEvaluations(**contents)
        segment = hd.sr.ReferencedSegment(
            seg.SOPClassUID, seg.SOPInstanceUID, segments[region.key], source_images=images
        )
        return hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
            referenced_segment=segment, **contents
        )

    groups = [build_group(r) for r in findings.regions if findings.value(r, "volume_ml")]
    device = hd.sr.DeviceObserverIdentifyingAttributes(make_uid("device"), PRODUCT)
    observer = hd.sr.ObserverContext(codes.DCM.Device, device)
    content = hd.sr.MeasurementReport(
        hd.sr.ObservationContext(observer_device_context=observer),
        codes.LN.MRIUnspecifiedBodyRegion,
        groups,
    )
    # The numbers must not travel without what limits them.
    heading = hd.sr.CodedConcept("C0034375", "UMLS", "Qualitative Evaluations")
    remarks = hd.sr.ContainerContentItem(heading, False, None, "CONTAINS")
    remarks.ContentSequence = hd.sr.ContentSequence(
        [
            hd.sr.TextContentItem(codes.DCM.Comment, _to_ascii(text), "CONTAINS")
            for text in report.remarks
        ]
    )
    content[0].ContentSequence.append(remarks)
    return hd.sr.ComprehensiveSR(
        [study, seg, *sources], content[0], series_number=912, is_complete=True, **NEW_OBJECT
    )


def _to_ascii(text: str) -> str:
    """Keep to the letters that every character set of DICOM has."""
    plain = text.replace("±", "+/-").replace("\N{EN DASH}", "-").replace("×", "x")
    return plain.encode("ascii", "replace").decode()
