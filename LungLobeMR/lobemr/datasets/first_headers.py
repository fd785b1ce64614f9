"""A quick look at the DICOM in a folder, without reading the exam."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lobemr.exams.dicom.walking import exam_root, is_dicom, walk
from lobemr.images.image_files import is_image_file

_KEYWORDS = [
    *("PatientName", "PatientID", "StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"),
    *("Modality", "NumberOfFrames", "Rows", "PatientBirthDate", "PatientSex", "StudyDate"),
]


def files_under(path: Path) -> Iterator[Path]:
    """The files that reading `path` as an exam looks at, in a fixed order."""
    path = exam_root(path)
    return iter([path]) if path.is_file() else walk(path)


def first_header(path: Path) -> Any:
    """A few attributes of the first DICOM image at or below `path`; empty if there is none."""
    return next(filter(None, map(image_header, files_under(path))), {})


def patient_header(path: Path) -> Any:
    """The same of the first DICOM file with a patient, be it a report or an image cut short."""
    headers = filter(None, map(_header, files_under(path)))
    return next((each for each in headers if each["PatientName"] or each["Rows"]), {})


def image_header(file: Path) -> Any:
    header = _header(file)
    return header if header and header["Rows"] is not None else None


def _header(file: Path) -> Any:
    try:
        if is_image_file(file) or not is_dicom(file):
            return None
        import pydicom

        # pydicom's warnings quote the values they are about.
        with warnings.catch_warnings(action="ignore"):
            header = pydicom.dcmread(
                file, stop_before_pixels=True, specific_tags=_KEYWORDS, force=True
            )
            return {key: header.get(key) for key in _KEYWORDS}
    except Exception:  # A damaged file fails in many ways; reading the exam will say which.
        return None


@dataclass(frozen=True)
class Header:
    patient_id: str
    patient_name: str
    birth_date: str
    sex: str
    study_uid: str
    study_date: str


def find_header(path: Path) -> Header | None:
    if not (header := patient_header(path)):
        return None
    keys = ("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "StudyInstanceUID")
    day = str(header["StudyDate"] or "")
    day = day and f"{day[:4]}-{day[4:6]}-{day[6:]}"
    return Header(*(str(header[key] or "") for key in keys), day)  # type: ignore[call-arg,arg-type]
