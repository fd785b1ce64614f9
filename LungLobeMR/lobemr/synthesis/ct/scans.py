"""Finding the CTs for a training set in a folder or a list, each with its lobes if it has any."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from lobemr.datasets.cases import MAX_CASES, Case, number_repeats
from lobemr.datasets.folders import cases_in_folder
from lobemr.datasets.label_pairing import (
    LABEL_FOLDER,
    attach_labels_beside,
    attach_labels_from,
    last_word,
    strip_ending,
)
from lobemr.datasets.lists import ALIASES, cases_from_rows, locate
from lobemr.datasets.naming import SORTING_FOLDER, name_cases
from lobemr.datasets.totalsegmentator import MASKS, find_dataset, list_chests, list_scans
from lobemr.errors import InputError
from lobemr.images.image_files import is_image_file
from lobemr.labels.parts import lobe_files
from lobemr.synthesis.ct.stack_folder import RECORD
from lobemr.tables.csv_reading import Row, fold_column, read_csv, text_of

Say = Callable[[str], None]
_NOT_FOUND = "No CT has that path or name, or several have. A table needs a column 'path' or 'id'."
_ALIASES = ALIASES | {"ct": "path", "license": "licence", "patient": "subject", "person": "subject"}
_ALIASES |= dict.fromkeys(
    ("name", "seriesuid", "series_uid", "uid", "scan", "scan_id", "image_id"), "case"
)


def find_scans(
    root: Path, list_file: Path | None, lobes: Path | None, output: Path, say: Say
) -> list[Case]:
    """Find the CTs below `root`, or those that a list selects. A `name` is a folder in the set."""
    for folder, what in ((root, "CTs"), (lobes, "lobes, named like the CTs")):
        if folder and not folder.is_dir():
            raise InputError(f"{folder} is not a folder. Give the folder of {what}.")
    if root.resolve() == output.resolve():
        raise InputError("The output folder is the folder of CTs. Choose another.")
    dataset = find_dataset(root)
    if list_file:
        rows = _select_rows(list_file, root, output)
        listed = zip(cases_from_rows(rows, root, say), rows, strict=True)
        cases = [case if row["path"] else replace(case, problem=_NOT_FOUND) for case, row in listed]
        # A selection from a dataset keeps the dataset's split.
        uses = {scan.path: scan.use for scan in list_scans(dataset)} if dataset else {}
        cases = [replace(case, use=case.use or uses.get(case.path, "")) for case in cases]
    elif dataset:
        cases = list_chests(dataset, say)
    else:
        cases = [replace(case, name="") for case in _search(root, output, lobes)]
    scans = _describe(cases, root, say)
    if lobes:
        problem = "The folder of lobes has no files of that name."
        scans = attach_labels_from([lobes], scans)
        scans = [s if s.labels or s.problem else replace(s, problem=problem) for s in scans]
    if not scans:
        raise InputError(
            f"There are no CTs in {list_file or root}. Give a folder of .mhd, NIfTI or NRRD "
            "files or of DICOM sub-folders, or a list with a row for each CT."
        )
    if len(scans) > MAX_CASES:
        raise InputError(f"{len(scans)} CTs are over the limit of {MAX_CASES}. Select fewer.")
    repeats = Counter(scan.name.casefold() for scan in scans)
    problem = "Several CTs go by that name. Rename them, or give each its own 'id' in a list."
    return [replace(s, problem=problem) if repeats[s.name.casefold()] > 1 else s for s in scans]


def find_lone_scan(path: Path) -> Case:
    """Describe one CT as it would be among the others of its folder."""
    if not path.exists():
        raise InputError(f"There is no file or folder {path}. Check the path.")
    path = path.absolute()
    root = path.parents[1] if SORTING_FOLDER.fullmatch(strip_ending(path.name)) else path.parent
    return _describe([Case("", path)], root, lambda _: None)[0]


def _search(root: Path, output: Path, lobes: Path | None = None) -> list[Case]:
    def is_ct(path: Path) -> bool:
        folders = (path if path.is_dir() else path.parent).relative_to(root).parts
        # LUNA16 comes with a folder of lung masks that are named like its CTs.
        if any(LABEL_FOLDER.fullmatch(name) or name.startswith("seg-lungs") for name in folders):
            return False
        among_lobes = lobes and lobes != root and lobes.resolve() in path.resolve().parents
        is_lobes = is_image_file(path) and last_word(path) == "lobes"
        return not (among_lobes or is_lobes or (path.parent / RECORD).exists())

    return [case for case in cases_in_folder(root, output, lambda _: None) if is_ct(case.path)]


def _describe(cases: Sequence[Case], root: Path, say: Say) -> list[Case]:
    """Add subjects, lobes and names. No CT that is added later renames an image file."""
    unlisted = [replace(case, name="ct", subject="") for case in cases]
    described = number_repeats(name_cases(unlisted, say, root=root))
    beside = attach_labels_beside(cases, root, only_lobes=True)
    scans = []
    for case, found, paired in zip(cases, described, beside, strict=True):
        parts = _telling_parts(case.path, root)
        by_path = is_image_file(case.path) and found.subject == parts[0]
        name = case.name or ("_".join(parts) if by_path else found.name)
        # LUNA16's names are DICOM UIDs, which are safe though long.
        if not re.fullmatch(r"[\d.]{0,63}\d", name):
            name = Case(name, case.path).folder_name
        scan = case if case.labels else paired
        if not scan.labels and case.path.name == "ct.nii.gz":
            masks = case.path.with_name(MASKS)
            scan = replace(scan, labels=masks if masks.is_dir() and lobe_files(masks) else None)
        # A subject that the list gives goes before the one in a set's manifest.
        columns = {**case.columns, "subject": case.subject}
        scans.append(
            replace(scan, name=name, subject=case.subject or found.subject, columns=columns)
        )
    return scans


def _telling_parts(path: Path, root: Path) -> list[str]:
    parts = list(path.relative_to(root).parts if path.is_relative_to(root) else path.parts[-1:])
    parts[-1:] = map(strip_ending, parts[-1:])
    telling = [part for part in parts if part != ".." and not SORTING_FOLDER.fullmatch(part)]
    return telling or parts or [root.resolve().name]


def _select_rows(list_file: Path, root: Path, output: Path) -> list[Row]:
    """Read a list's rows, a row for each CT. One may give a CT's name in place of its path."""
    rows, by_name = _read_rows(list_file), defaultdict(set)
    if not all(row["path"] and locate(row["path"], root).exists() for row in rows):
        for path in (case.path for case in _search(root, output)):
            for name in ("_".join(_telling_parts(path, root)), strip_ending(path.name), path.name):
                by_name[name.casefold()].add(path.relative_to(root).as_posix())
    # LUNA16's annotations have a row for each nodule.
    selected: dict[object, Row] = {}
    for row in rows:
        names = [row["path"], row["case"]] if row["path"] or row["case"] else [row["subject"]]
        paths = next(filter(None, (by_name[name.casefold()] for name in names)), set())
        if row["path"] and locate(row["path"], root).exists():
            image = f"{row['path']}/ct.nii.gz"
            paths = {image if locate(image, root).exists() else row["path"]}
        cells = {
            "path": paths.copy().pop() if len(paths) == 1 else "",
            "case": row["path"] and row["case"],
        }
        row = Row(row.line, row.cells | cells)
        key = (locate(row["path"], root), row["series"]) if row["path"] else (*names, "")
        first = selected.setdefault(key, row)
        if any(first[column] != row[column] for column in ("subject", "use", "labels")):
            raise InputError(
                f"{list_file.name}, line {row.line} repeats a CT with another subject, use or "
                "lobes. Keep one of its rows."
            )
    return list(selected.values())


def _read_rows(list_file: Path) -> list[Row]:
    """Read a table, or a plain list with one name on each line."""
    if list_file.suffix.lower() == ".xlsx":
        return read_csv(list_file, ["path"], _ALIASES)
    text = text_of(list_file)
    columns = {_ALIASES.get(name, name) for name in map(fold_column, re.split(r"[,;\t|\n]", text))}
    if key := next((name for name in ("path", "case", "subject") if name in columns), None):
        return read_csv(list_file, [key], _ALIASES)
    lines = enumerate((line.strip(' \t,;"') for line in text.splitlines()), start=1)
    return [Row(number, {"path": line}) for number, line in lines if line and line[0] != "#"]
