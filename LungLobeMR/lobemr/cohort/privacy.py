"""Keeping patients' names, which exports put into folder and file names, out of the report."""

import re
import unicodedata
from dataclasses import replace
from pathlib import Path
from typing import Any

from lobemr.cohort.cases import Case
from lobemr.cohort.headers import first_header

_PLACEHOLDERS = {
    *("anon", "anonymous", "anonymized", "anonymised", "case", "control", "exam", "healthy"),
    *("patient", "phantom", "study", "subject", "test", "volunteer"),
}
_UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue"})


def without_patient_name(case: Case) -> Case:
    """`case`, called by its patient ID if its name holds the name in its DICOM header."""
    header = first_header(case.path)
    if not _names_patient(case.name, header):
        return case
    identifier = str(header.get("PatientID") or "")
    if not identifier or _names_patient(identifier, header):
        identifier = str(header.get("StudyInstanceUID") or "")[-12:]
    return replace(case, name=f"id-{identifier}")


def without_paths(message: str, case: Case) -> str:
    """`message`, less the exam's location and any word that names its patient."""
    for path, stand_in in ((case.lung_mask, "<lung mask>"), (case.path, "<exam>")):
        for form in _forms(path):
            message = re.sub(rf"(?<!\w){re.escape(form)}(?!\w)", stand_in, message)
    header = first_header(case.path)
    return " ".join("<name>" if _names_patient(word, header) else word for word in message.split())


def _forms(path: Path | None) -> list[str]:
    # An OSError quotes its path, which doubles backslashes.
    return [str(path), repr(str(path))[1:-1], path.name] if path and path.name else []


def _names_patient(text: str, header: Any) -> bool:
    """Only Family^Given in letters is taken for a name. Pseudonyms like CF012 are not."""
    parts = str(header.get("PatientName") or "").split("=")[0].replace(",", "^").split("^")
    parts = parts if len(parts) > 1 else parts[0].split()
    if len(parts) < 2 or not _words(parts[1]) or re.search(r"\d", "".join(parts)):
        return False
    names = {word for word in _words(" ".join(parts[:2])) if len(word) > 1} - _PLACEHOLDERS
    run_together = {first + second for first in names for second in names}
    return bool((names | run_together) & _words(text))


def _words(text: str) -> set[str]:
    """Müller is also Mueller and Muller."""
    text = unicodedata.normalize("NFC", text).casefold()
    spelled = unicodedata.normalize("NFD", f"{text} {text.translate(_UMLAUTS)}")
    plain = "".join(letter for letter in spelled if not unicodedata.combining(letter))
    return set(re.findall(r"[^\W\d_]+", plain))
