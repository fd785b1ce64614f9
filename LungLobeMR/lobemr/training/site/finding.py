"""Finding a site's exams, and the segmentation that belongs to each."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from lobemr.datasets.cases import Case
from lobemr.datasets.finding import find_cases
from lobemr.datasets.folders import UNREAD
from lobemr.datasets.lists import ALIASES, locate
from lobemr.errors import InputError
from lobemr.evaluation.case_names import is_role, matched, without_ending
from lobemr.images.image_files import is_image_file
from lobemr.results.destination import holds_work
from lobemr.study.layout import CASES
from lobemr.synthesis.pusterla.manifest import MANIFEST, use_named
from lobemr.tables.csv_reading import Row, read_csv
from lobemr.training.site.label_names import is_label_file, label_files, words_of

_SPELLINGS = {
    "labels": ("label", "lobes", "segmentation", "seg", "reference", "lung", "lungs"),
    "subject": ("subject_id", "patient", "patient_id", "patientid", "person"),
    "use": ("split",),
}
_ALIASES = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings}
_LABEL_FOLDER = re.compile(r"labels(tr|ts)?|masks|segmentations|references", re.IGNORECASE)
_IMAGE_SUFFIX = re.compile(r"[-_. ](image|img|mri?|0000)$", re.IGNORECASE)
# What the module calls the frames that it took from a time series.
_STACK = "segmented stack"
_KEEP_ONE = "Keep one there, or name image and labels in a CSV list."


@dataclass(frozen=True)
class Entry:
    case: Case
    labels: Path | None = None
    subject: str = ""
    use: str = ""


def find_entries(data: Path, labels: Path | None, output: Path) -> list[Entry]:
    """`data` is a folder or a CSV list. `labels` is a folder that keeps the labels apart."""
    if labels and not labels.is_dir():
        raise InputError(f"There is no folder {labels}. Set labels to that of the segmentations.")
    cases = find_cases(data, output, lambda message: None)
    if not data.is_dir():
        aliases = {key: name for key, name in ALIASES.items() if name == "path"} | _ALIASES
        entries = [
            _described(Entry(case, _listed_labels(row, case, data)), row, data)
            for case, row in zip(cases, read_csv(data, ["path"], aliases), strict=True)
        ]
        return _with_labels_from([labels], entries) if labels else entries

    apart = [labels] if labels else [p for p in data.iterdir() if _is_label_folder(p)]
    cases = [case for case in cases if not (_within(case.path, apart) or _is_stray(case, data))]
    cases = _exams_among(cases)
    if apart:
        entries = _with_labels_from(apart, [Entry(case) for case in cases])
    else:
        entries = _with_labels_beside(cases, data)
    return _with_manifest(entries, data / MANIFEST) if (data / MANIFEST).is_file() else entries


def _listed_labels(row: Row, case: Case, list_file: Path) -> Path | None:
    return locate(row["labels"], list_file.parent) if row["labels"] else case.lung_mask


def _described(entry: Entry, row: Row, table: Path) -> Entry:
    use = row["use"] and use_named(row["use"], f"{table.name}, line {row.line}")
    return replace(entry, subject=row["subject"], use=use)


def _with_manifest(entries: list[Entry], manifest: Path) -> list[Entry]:
    rows = {row["id"]: row for row in read_csv(manifest, ["id"], {**_ALIASES, "case": "id"})}
    described = []
    for entry, name in zip(entries, _partners(entries, list(rows)), strict=True):
        if name is None:
            # It may be a test case under another spelling, so it is not taken on trust.
            problem = f"It has no row in {MANIFEST}. Add one with its id."
            entry = replace(entry, case=replace(entry.case, problem=problem))
        described.append(entry if name is None else _described(entry, rows[name], manifest))
    return described


def _is_stray(case: Case, data: Path) -> bool:
    """A backup beside the exams, or a folder of notes within one, is no reason to stop a run."""
    beside = case.path.parent == data and case.path.is_file()
    return case.problem in UNREAD and (beside or "/" in case.name)


def _exams_among(cases: list[Case]) -> list[Case]:
    """Less the label and doubt maps, and a time series saved beside its segmented stack."""
    cases = [case for case in cases if not is_label_file(case.path)]
    cases = [case for case in cases if words_of(case.path)[-1] != "doubt"]
    stacks = [case for case in cases if case.path.name.lower().startswith(_STACK)]
    folders = {case.path.parent for case in stacks}
    return [case for case in cases if case in stacks or case.path.parent not in folders]


def _with_labels_beside(cases: list[Case], root: Path) -> list[Entry]:
    """Labels inside a DICOM folder, or beside the exam: any if it is alone there, else by name."""
    neighbours: dict[Path, list[Case]] = defaultdict(list)
    for case in cases:
        neighbours[case.path.parent].append(case)
    entries = []
    for folder, its_cases in neighbours.items():
        beside = label_files(folder)
        by_name = defaultdict(list)
        for file in beside:
            by_name[_bare_name(file)].append(file)
        unclaimed = folder != root and not any(_bare_name(c.path) in by_name for c in its_cases)
        for case in its_cases:
            files = (case.path.is_dir() and label_files(case.path)) or by_name[
                _bare_name(case.path)
            ]
            if not files and beside and (unclaimed or len(its_cases) == 1):
                files = beside
                if len(its_cases) > 1:
                    problem = f"{len(its_cases)} images lie beside the segmentation. {_KEEP_ONE}"
                    case = replace(case, problem=problem)
            entries.append(_with_one_of(files, Entry(case)))
    return entries


def _bare_name(path: Path) -> str:
    """The same for case1_image.nrrd and for Case1-lobes.nii.gz."""
    words = words_of(path)
    while len(words) > 1 and (is_role(words[-1]) or _IMAGE_SUFFIX.search(f"_{words[-1]}")):
        words.pop()
    return " ".join(words)


def _with_labels_from(folders: list[Path], entries: list[Entry]) -> list[Entry]:
    found: dict[str, list[Path]] = {}
    for folder in folders:
        for path in sorted((folder / CASES if (folder / CASES).is_dir() else folder).iterdir()):
            files = label_files(path) if path.is_dir() else [path] * is_image_file(path)
            if files and not path.name.startswith("."):
                found.setdefault(without_ending(path.name), []).extend(files)
    return [
        _with_one_of(found[name], entry) if name else entry
        for entry, name in zip(entries, _partners(entries, list(found)), strict=True)
    ]


def _partners(entries: list[Entry], names: list[str]) -> list[str | None]:
    """For each entry the one of `names` that means it, going by a spelling that no other has."""
    partners: list[str | None] = [None] * len(entries)
    for spell in (
        lambda case: case.name,
        lambda case: case.folder_name,
        lambda case: _IMAGE_SUFFIX.sub("", case.name.split("/")[-1]),
        lambda case: case.name.split("/")[0],
    ):
        spellings = [spell(entry.case) for entry in entries]
        unique = [spelling for spelling, count in Counter(spellings).items() if count == 1]
        pairs = matched(unique, set(names) - set(partners))
        partners = [known or pairs.get(s) for known, s in zip(partners, spellings, strict=True)]
    return partners


def _with_one_of(files: list[Path], entry: Entry) -> Entry:
    """A person's work goes before an automatic result, and lobes before lungs."""

    def rank(file: Path) -> tuple[bool, bool]:
        name = file.name.lower()
        return holds_work(file), "lobe" in name or not re.search("lung|mask", name)

    best = max(map(rank, files), default=None)
    files = [file for file in files if rank(file) == best]
    if len(files) > 1:
        problem = f"{len(files)} files could be its segmentation. {_KEEP_ONE}"
        return replace(entry, case=replace(entry.case, problem=problem), labels=files[0])
    return replace(entry, labels=files[0]) if files else entry


def _is_label_folder(path: Path) -> bool:
    return path.is_dir() and bool(_LABEL_FOLDER.fullmatch(path.name))


def _within(path: Path, folders: list[Path]) -> bool:
    return any(path.resolve().is_relative_to(folder.resolve()) for folder in folders)
