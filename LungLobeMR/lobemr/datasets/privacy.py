"""Keeping patients' names, which exports put into folder and file names, out of the report."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lobemr.datasets.cases import Case
from lobemr.datasets.patients import Patient, patient_at


def without_patient_names(cases: Sequence[Case]) -> list[Case]:
    """`cases`, with the patient ID for each part of a name that holds a patient's name.

    A case with no name in a header of its own goes by what the others show a part to mean. One
    that cannot be read is taken to be named after a patient if those beside it are.
    """
    patients = [patient_at(case.path) for case in cases]
    named_by: dict[str, set[Patient]] = defaultdict(set)
    folders_of_names = set()
    for case, patient in zip(cases, patients, strict=True):
        parts = case.name.split("/")
        for depth, part in enumerate(parts):
            if patient.is_named_in(part):
                named_by[part.casefold()].add(patient)
                folders_of_names.add(tuple(parts[:depth]))
    private = []
    for case, patient in zip(cases, patients, strict=True):
        parts = case.name.split("/")
        if not patient.words:
            patient = _one_of({p for part in parts for p in named_by.get(part.casefold(), ())})
        hidden = [_private(part, patient) for part in parts]
        if case.problem and not patient.words:
            hidden = [
                f"id-unknown-{_digits(part)}" if tuple(parts[:depth]) in folders_of_names else part
                for depth, part in enumerate(parts)
            ]
        private.append(replace(case, name="/".join(hidden)))
    return private


def without_paths(message: str, case: Case) -> str:
    """`message`, less the exam's location and any word that names its patient."""
    for path, stand_in in ((case.lung_mask, "<lung mask>"), (case.path, "<exam>")):
        for form in _forms(path):
            message = re.sub(rf"(?<!\w){re.escape(form)}(?!\w)", stand_in, message)
    patient = patient_at(case.path)
    return " ".join("<name>" if patient.is_named_in(word) else word for word in message.split())


def _one_of(patients: set[Patient]) -> Patient:
    """Namesakes' names are hidden too, but no case is put down to the wrong one."""
    aliases = {patient.alias for patient in patients}
    words = frozenset(word for patient in patients for word in patient.words)
    return Patient(aliases.pop() if len(aliases) == 1 else "id-unknown", words)


def _private(part: str, patient: Patient) -> str:
    if not patient.is_named_in(part):
        return part
    if patient.is_all_of(part):
        return patient.alias
    # The rest tells visits apart, but may be a date of birth. Four digits give neither away.
    return f"{patient.alias}-{_digits(part)}"


def _digits(part: str) -> str:
    return hashlib.sha256(part.encode(errors="replace")).hexdigest()[:4]


def _forms(path: Path | None) -> list[str]:
    # An OSError quotes its path, which doubles backslashes.
    return [str(path), repr(str(path))[1:-1], path.name] if path and path.name else []
