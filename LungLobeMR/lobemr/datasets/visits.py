"""Telling apart the visits and patients in one flat DICOM export."""

import hashlib
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from lobemr.datasets.cases import Case, is_reachable
from lobemr.exams.dicom.identity import DicomIdentity, find_scattered_studies, identify, identities
from lobemr.exams.dicom.walking import is_dicom, walk
from lobemr.storage.json_format import JsonFormat

# Reading every header of every exam would take minutes. A visit that so many files miss is
# small, and the exam's reader then asks which series is meant.
_SAMPLE = 40
_MEMORY, _FORMAT = ".visits", JsonFormat("lobemr visits", 1)
# Its study date, and the places of its files in the folder's `walk`.
_Visit = list[Any]


def split_visits(cases: Iterable[Case], study: Path | None = None) -> list[Case]:
    """Replace each case whose folder holds several visits by a case for each.

    What was found is remembered in the folder `study`, so that a rerun reads no header for it.
    """
    known = ((study and _FORMAT.read(study / _MEMORY)) or {}).get("folders", {})
    found: dict[str, list[_Visit]] = {}

    def find_visits(folder: Path) -> list[_Visit]:
        # One visit was told by a sample of the files, and several by all of them.
        for whole in (False, True):
            if (stamp := _stamp(folder, whole=whole)) in known:
                found[stamp] = known[stamp]
                return known[stamp]
        visits = _read_visits(list(walk(folder)))
        found[stamp if visits else _stamp(folder, whole=False)] = visits
        return visits

    split = []
    for case in cases:
        is_folder = is_reachable(case.path) and case.path.is_dir()
        # A place in a list of series picks its visit too. A pattern may match in each.
        is_chosen = case.series and not isinstance(case.series, str)
        visits = find_visits(case.path) if is_folder and not (case.problem or is_chosen) else []
        split += _split(case, visits) if visits else [case]
    if study and study.is_dir() and found != known:
        _FORMAT.write(study / _MEMORY, {"folders": found})
    return split


def _stamp(folder: Path, *, whole: bool) -> str:
    """Hash the names in a folder, with the sizes and times of all files or of a sample."""
    facts: list[object] = [whole, os.fspath(folder.absolute())]
    seen = {os.fspath(parent) for parent in folder.resolve().parents}
    # With a quarter of a million files, `walk` and its `Path` objects are too slow for this.
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders.sort()
        names.sort()
        facts.append("/".join([parent, *names]))
        for name in names[:: 1 if whole else len(names) // _SAMPLE + 1]:
            with suppress(OSError):
                status = Path(parent, name).stat()
                facts.append((status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return hashlib.sha256(ascii(facts).encode()).hexdigest()


def _read_visits(files: list[Path]) -> list[_Visit]:
    """List the visits among the files if there are several, and else none."""
    # Steps of the golden ratio miss no visit whose files alternate with another's.
    sample = {files[int(n * 0.618034 % 1 * len(files))] for n in range(_SAMPLE) if files}
    if len(files) > _SAMPLE and len(_group(sorted(sample))) < 2:
        return []
    places = {file: place for place, file in enumerate(files)}
    visits = [[first.study_date, [places[file] for file in own]] for first, own in _group(files)]
    return visits if len(visits) > 1 else []


def _split(case: Case, found: list[_Visit]) -> list[Case]:
    files = list(walk(case.path))
    visits = [(day, [files[place] for place in places]) for day, places in found]
    if not case.line:
        return [replace(case, files=tuple(own)) for _, own in visits]
    # A list's row speaks of one exam, and its other cells must not go to anyone else's.
    on_date = [own for day, own in visits if day == case.date.replace("-", "")]
    if case.date and len(on_date) == 1:
        return [replace(case, files=tuple(on_date[0]))]
    problem = f"Its folder holds {len(visits)} visits. Give one's study date in the column 'date'."
    return [replace(case, problem=problem)]


def _group(files: Sequence[Path]) -> list[tuple[DicomIdentity, list[Path]]]:
    """Group images by visit, earliest first, each with its first image's identity."""
    images = {file: found for file in files if (found := identify(file))}
    in_study = Counter(found.study_uid for found in images.values())
    scattered = find_scattered_studies(
        (h.patient_id, h.study_date, h.series_uid, h.study_uid) for h in images.values()
    )
    visits: dict[tuple[str, ...], list[Path]] = defaultdict(list)
    for file, found in images.items():
        # Some anonymisers give each file, or each frame, a study of its own.
        shared = in_study[found.study_uid] > 1 or found.frame_count > 1
        shared = shared and found.study_uid not in scattered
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
