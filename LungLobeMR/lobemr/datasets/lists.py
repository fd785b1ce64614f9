"""Reading a list of exams from a spreadsheet's CSV."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from lobemr.datasets.cases import Case
from lobemr.datasets.privacy import without_patient_names
from lobemr.exams.dicom.walking import exam_root
from lobemr.labels.endings import split_ending
from lobemr.tables.csv_reading import Row, read_csv

ALIASES = {
    **dict.fromkeys(
        ("file", "filename", "file_name", "file_path", "filepath", "folder", "directory"), "path"
    ),
    **dict.fromkeys(("input", "image", "image_path", "exam", "exam_path", "dicom"), "path"),
    **dict.fromkeys(("id", "case_id", "subject", "subject_id"), "case"),
    **dict.fromkeys(("mask", "mask_path", "mask_file", "lung", "lungs", "lung_path"), "lung_mask"),
    **dict.fromkeys(("lungmask", "lung_mask_path", "lung_mask_file"), "lung_mask"),
    "frames": "frame",
}
# No aliases of `case`, as a list may have both. A column "patient" may hold names.
_PATIENT_ID = ("patient_id", "patientid")


def cases_in_list(list_file: Path, say: Callable[[str], None]) -> list[Case]:
    """A case for each row. A row that makes no sense becomes a case with a `problem`."""
    rows = read_csv(list_file, ["path"], ALIASES)
    used = {"", "series", *ALIASES.values(), *_PATIENT_ID}
    if ignored := sorted({column for row in rows for column in row.cells} - used):
        say(
            f"Columns of the list that are ignored: {', '.join(ignored)}. "
            "Those read are case, path, lung_mask, frame and series."
        )
    cases = [_case(row, list_file.parent) for row in rows]
    repeats = Counter(case.name for case in cases)
    from_paths = [
        # a/image.nii.gz and b/image.nii.gz are told apart by their folders.
        replace(case, name=case.path.absolute().parent.name)
        if repeats[case.name] > 1 and case.path.parent != list_file.parent
        else case
        for case in cases
    ]
    if not all(row["case"] for row in rows):
        from_paths = without_patient_names(from_paths)
    visits = Counter(map(_patient_id, rows))
    return [
        replace(case, name=row["case"] or _name(row, case, visits[_patient_id(row)]))
        for row, case in zip(rows, from_paths, strict=True)
    ]


def _patient_id(row: Row) -> str:
    return next((row[column] for column in _PATIENT_ID if row[column]), "")


def _name(row: Row, case: Case, visits: int) -> str:
    # A mistyped path may hold a patient's name, and leads to no header that would show it.
    name = case.name if row["path"] and _exists(case.path) else f"line {row.line}"
    if patient := _patient_id(row):
        return patient if visits == 1 else f"{patient}/{name}"
    return name


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:  # Not ours to read, or no path at all. Its row will say which.
        return False


def _case(row: Row, folder: Path) -> Case:
    if not row["path"]:
        problem = f"Line {row.line} of the list has no path."
        return Case("", Path("missing"), problem=problem)
    path = exam_root(located(row["path"], folder))
    case = Case(
        path.resolve().name if path.is_dir() else split_ending(path)[0],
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
