"""Reading a list of exams from a spreadsheet's CSV."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

from lobemr.cohort.cases import Case
from lobemr.cohort.privacy import without_patient_name
from lobemr.results.endings import split_ending
from lobemr.tables.reading import Row, read_csv

ALIASES = {
    **dict.fromkeys(
        ("file", "filename", "file_name", "file_path", "filepath", "folder", "directory"), "path"
    ),
    **dict.fromkeys(("input", "image", "image_path", "exam", "exam_path", "dicom"), "path"),
    **dict.fromkeys(("id", "case_id", "subject", "subject_id"), "case"),
    "mask": "lung_mask",
    "frames": "frame",
}


def cases_in_list(list_file: Path) -> list[Case]:
    """A case for each row. A row that makes no sense becomes a case with a `problem`."""
    rows = read_csv(list_file, ["path"], ALIASES)
    cases = [_case(row, list_file.parent) for row in rows]
    repeats = Counter(case.name for case in cases)
    for index, (row, case) in enumerate(zip(rows, cases, strict=True)):
        if not row["case"] and row["path"]:
            # a/image.nii.gz and b/image.nii.gz are told apart by their folders.
            name = case.path.absolute().parent.name if repeats[case.name] > 1 else case.name
            beside_list = case.path.parent == list_file.parent
            cases[index] = without_patient_name(case if beside_list else replace(case, name=name))
    return cases


def _case(row: Row, folder: Path) -> Case:
    if not row["path"]:
        problem = f"Line {row.line} of the list has no path."
        return Case(row["case"] or f"line {row.line}", Path("missing"), problem=problem)
    path = located(row["path"], folder)
    case = Case(
        row["case"] or (path.resolve().name if path.is_dir() else split_ending(path)[0]),
        path,
        located(row["lung_mask"], folder) if row["lung_mask"] else None,
    )
    # pandas writes 3 as 3.0 in a column that has empty cells.
    cells = {column: re.sub(r"(?<=\d)\.0+$", "", row[column]) for column in ("frame", "series")}
    for column, cell in cells.items():
        if not re.fullmatch(r"[0-9,; ]*", cell):
            problem = f"Line {row.line} of the list: '{column}' takes whole numbers, as in 3 4 5."
            return replace(case, problem=problem)
    return replace(case, frames=_numbers(cells["frame"]), series=_numbers(cells["series"]))


def located(cell: str, folder: Path) -> Path:
    # Windows' "Copy as path" adds quotes, and a list written there has backslashes.
    return folder / cell.strip('"').replace("\\", "/")


def _numbers(cell: str) -> tuple[int, ...] | None:
    return tuple(map(int, re.findall(r"[0-9]+", cell))) or None
