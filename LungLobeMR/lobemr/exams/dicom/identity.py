"""Whose DICOM a file or folder holds, and of which visit, without reading the exam."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

from lobemr.exams.dicom.walking import exam_root, is_dicom, walk

_TEXTS = ("PatientID", "StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "Modality")
_PERSON = ("PatientName", "PatientBirthDate", "PatientSex")


@dataclass(frozen=True)
class DicomIdentity:
    """Each text is empty where the header has none."""

    patient_id: str = field(repr=False)
    study_uid: str
    series_uid: str
    sop_instance_uid: str
    modality: str
    # As YYYYMMDD.
    study_date: str
    # These tell apart people whom an anonymiser gave one ID. Compare them, and never store them.
    patient_name: str = field(repr=False)
    birth_date: str = field(repr=False)
    sex: str = field(repr=False)
    # 0 for a file with no image, such as a report.
    frame_count: int
    # At the exam, in completed years, or tenths under two years. None if it is not known.
    age_years: float | None = None


def identify(path: Path) -> DicomIdentity | None:
    """Read the identity of the first DICOM image at or below `path`; None if there is none."""
    return next((found for _, found in identities(path) if found.frame_count), None)


def identities(path: Path) -> Iterator[tuple[Path, DicomIdentity]]:
    """Yield each readable DICOM file at or below `path` with its identity, in a fixed order."""
    root = exam_root(path)
    for file in walk(root) if root.is_dir() else [root]:
        try:
            found = _read_identity(file) if is_dicom(file) else None
        except Exception:  # A damaged file fails in many ways; reading the exam will say which.
            continue
        if found:
            yield file, found


def find_scattered_studies(files: Iterable[tuple[str, str, str, str]]) -> set[str]:
    """Find the study UIDs that say nothing, as one series is spread over many of them.

    Each file is given as its patient ID, study date, series UID and study UID.
    """
    studies = defaultdict(set)
    for patient, day, series, study in files:
        studies[patient, day, series or study].add(study)
    return {study for spread in studies.values() if len(spread) > 4 for study in spread}


def date_digits(value: object) -> str:
    """Return A DICOM date as YYYYMMDD, or "" if it is anything else."""
    digits = re.sub(r"[-. ]", "", str(value))
    return digits if re.fullmatch(r"[0-9]{8}", digits) else ""


def _read_identity(file: Path) -> DicomIdentity:
    from pydicom import dcmread  # It takes longer to import than most images take to read.

    wanted = [*_TEXTS, *_PERSON, "PatientAge", "StudyDate", "NumberOfFrames", "Rows"]
    # pydicom's warnings quote the values they are about.
    with warnings.catch_warnings(action="ignore"):
        header = dcmread(file, stop_before_pixels=True, specific_tags=wanted, force=True)
        patient, study, series, image, modality = (str(header.get(k) or "").strip() for k in _TEXTS)
        name, birth, sex = (str(header.get(key) or "").strip("^ ") for key in _PERSON)
        frames = int(header.get("NumberOfFrames") or 1) if "Rows" in header else 0
        day = date_digits(header.get("StudyDate"))
        age = _read_age(str(header.get("PatientAge") or ""), date_digits(birth), day)
    return DicomIdentity(
        patient, study, series, image, modality, day, name, birth, sex, frames, age
    )


def _read_age(stated: str, birth: str, day: str) -> float | None:
    """Work out the age, coarsely enough that it does not give away the birthday."""
    years = 0.0
    if found := re.fullmatch(r"(\d{1,3}) ?([DWMY]?)", stated.strip().upper()):
        years = int(found[1]) / {"D": 365, "W": 52, "M": 12}.get(found[2], 1)
    # Anonymisers write an age of 0, and birth dates such as 19000101 or the day of the exam.
    if not years and birth > "19000101":
        with suppress(ValueError):
            days = (date.fromisoformat(day) - date.fromisoformat(birth)).days
            years = max((int(day) - int(birth)) // 10_000, days / 366)
    if not 0 < years < 120:
        return None
    return float(int(years)) if years >= 2 else int(10 * years) / 10
