"""Telling apart the visits and patients in one flat DICOM export."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from lobemr.datasets.cases import Case, is_reachable
from lobemr.exams.dicom.identity import DicomIdentity, identify, identities
from lobemr.exams.dicom.walking import is_dicom, walk

# Reading every header of every exam would take minutes. A visit that so many files miss is
# small, and the exam's reader then asks which series is meant.
_SAMPLE = 40


def split_visits(cases: Iterable[Case]) -> list[Case]:
    """Replace each case whose folder holds several visits by a case for each."""
    return [visit for case in cases for visit in _split(case)]


def _split(case: Case) -> list[Case]:
    if case.problem or case.series or not (is_reachable(case.path) and case.path.is_dir()):
        return [case]
    files = list(walk(case.path))
    # Steps of the golden ratio miss no visit whose files alternate with another's.
    sample = {files[int(n * 0.618034 % 1 * len(files))] for n in range(_SAMPLE) if files}
    if len(files) > _SAMPLE and len(_group(sorted(sample))) < 2:
        return [case]
    visits = _group(files)
    if len(visits) < 2:
        return [case]
    if not case.line:
        return [replace(case, files=tuple(own)) for _, own in visits]
    # A list's row speaks of one exam, and its other cells must not go to anyone else's.
    on_date = [own for first, own in visits if first.study_date == case.date.replace("-", "")]
    if case.date and len(on_date) == 1:
        return [replace(case, files=tuple(on_date[0]))]
    problem = f"Its folder holds {len(visits)} visits. Give one's study date in the column 'date'."
    return [replace(case, problem=problem)]


def _group(files: Sequence[Path]) -> list[tuple[DicomIdentity, list[Path]]]:
    """Group images by visit, earliest first, each with its first image's identity."""
    images = {file: found for file in files if (found := identify(file))}
    in_study = Counter(found.study_uid for found in images.values())
    visits: dict[tuple[str, ...], list[Path]] = defaultdict(list)
    for file, found in images.items():
        # Some anonymisers give each file a study of its own.
        shared = in_study[found.study_uid] > 1 or found.frame_count > 1
        visits[found.study_date, found.patient_id, found.study_uid * shared].append(file)
    # A file too damaged to show whose it is may be a slice of any visit, whose reader must see it.
    others = {file: _study_of(file) for file in files if file not in images and _is_dicom(file)}
    return [
        (images[own[0]], own + [f for f in others if others[f] in ("", images[own[0]].study_uid)])
        for _, own in sorted(visits.items())
    ]


def _study_of(file: Path) -> str:
    return next((found.study_uid for _, found in identities(file)), "")


def _is_dicom(file: Path) -> bool:
    with suppress(OSError):
        return is_dicom(file)
    return True
