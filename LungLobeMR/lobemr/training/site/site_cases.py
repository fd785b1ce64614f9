"""Finding a site's exams, each with its segmentation and the use that it was given."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from lobemr.datasets.batch_folder import CASES, IMAGE, batch_cases, is_batch_output
from lobemr.datasets.cases import Case
from lobemr.datasets.finding import find_cases
from lobemr.datasets.folders import UNREAD
from lobemr.datasets.label_pairing import (
    LABEL_FOLDER,
    attach_labels_beside,
    attach_labels_from,
    is_label_file,
    last_word,
    match_names,
)
from lobemr.datasets.lists import ALIASES, PERSON_COLUMNS
from lobemr.datasets.subject_split import parse_use
from lobemr.datasets.totalsegmentator import find_dataset
from lobemr.errors import InputError
from lobemr.study.entries import read_entries
from lobemr.synthesis.pusterla.manifest import MANIFEST
from lobemr.tables.csv_reading import read_csv

# What the module calls the frames that it took from a time series.
_STACK = "segmented stack"


def find_site_cases(data: Path, labels: Path | None, output: Path) -> list[Case]:
    """Find the exams of a folder, a CSV list or a study. `labels` may keep theirs apart."""
    if labels and not labels.is_dir():
        raise InputError(f"There is no folder {labels}. Set labels to that of the segmentations.")
    if is_batch_output(data) and not labels:
        return _without_excluded(map(_with_stored_image, batch_cases(data)), data)
    cases = [
        replace(case, labels=case.labels or case.lung_mask)
        for case in find_cases(data, output, remember=False)
    ]
    apart = [labels] if labels else []
    if data.is_dir() and not find_dataset(data):
        apart = apart or [
            p for p in data.iterdir() if p.is_dir() and LABEL_FOLDER.fullmatch(p.name)
        ]
        cases = _keep_exams(cases, data, apart)
        cases = cases if apart else attach_labels_beside(cases, data)
    cases = attach_labels_from(apart, cases)
    if labels and is_batch_output(labels):
        cases = _without_excluded(cases, labels)
    if (data / MANIFEST).is_file():
        cases = _apply_manifest(cases, data / MANIFEST)
    return [replace(case, use=case.use and parse_use(case.use, case.name)) for case in cases]


def _with_stored_image(case: Case) -> Case:
    """Take the stack that a study keeps beside the lobes, so that the exams need not be at hand."""
    stored = case.labels.with_name(IMAGE) if case.labels else case.path
    return replace(case, path=stored) if stored.is_file() else case


def _without_excluded(cases: Iterable[Case], study: Path) -> list[Case]:
    """Drop what a reader excluded, and folders that still hold an earlier exam of that name."""
    entries = read_entries(study.parent if study.name == CASES else study)
    excluded = {entry.folder.resolve() for entry in entries if entry.excluded or not entry.stored}
    return [c for c in cases if not (c.labels and c.labels.parent.resolve() in excluded)]


def _keep_exams(cases: list[Case], data: Path, apart: list[Path]) -> list[Case]:
    """Drop label and uncertainty maps, backups, notes, and a time series beside its stack."""

    def is_exam(case: Case) -> bool:
        path = case.path
        if case.problem in UNREAD and (path.is_file() or path.parent != data):
            return False
        is_apart = any(path.resolve().is_relative_to(folder.resolve()) for folder in apart)
        return not (is_apart or is_label_file(path) or last_word(path) == "doubt")

    cases = list(filter(is_exam, cases))
    stacks = [case for case in cases if case.path.name.lower().startswith(_STACK)]
    folders = {case.path.parent for case in stacks}
    return [case for case in cases if case in stacks or case.path.parent not in folders]


def _apply_manifest(cases: list[Case], manifest: Path) -> list[Case]:
    aliases = ALIASES | dict.fromkeys(PERSON_COLUMNS, "subject")
    aliases = {key: name for key, name in aliases.items() if name in ("case", "subject", "use")}
    rows = {row["case"]: row for row in read_csv(manifest, ["case"], aliases)}
    # It may be a test case under another spelling, so it is not taken on trust.
    problem = f"It has no row in {MANIFEST}. Add one with its id."
    return [
        replace(case, problem=problem)
        if name is None
        else replace(case, subject=rows[name]["subject"] or case.subject, use=rows[name]["use"])
        for case, name in zip(cases, match_names(rows, cases), strict=True)
    ]
