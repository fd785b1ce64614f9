"""Reading cases from a list, as a spreadsheet saves it."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from lobemr.datasets.cases import Case
from lobemr.errors import InputError
from lobemr.exams.dicom.walking import exam_root
from lobemr.tables.cells import read_dates
from lobemr.tables.csv_reading import Row

_SPELLINGS = {
    "path": "file filename file_name file_path filepath folder directory input image image_path "
    "exam exam_path dicom",
    "case": "id case_id",
    "subject": "subject_id patient_id patientid",
    "visit": "visit_id visit_name session timepoint time_point",
    "date": "study_date exam_date scan_date visit_date studydate",
    "labels": "label lobes lobes_path segmentation seg reference",
    "lung_mask": "mask mask_path mask_file lung lungs lung_path lungmask lung_mask_path "
    "lung_mask_file",
    "frame": "frames",
    "series": "series",
    "use": "split",
}
ALIASES = {other: name for name, others in _SPELLINGS.items() for other in others.split()}
# These say whose exam it is, but may do so by name.
PERSON_COLUMNS = ("patient", "person")


def cases_from_rows(rows: Sequence[Row], root: Path, say: Callable[[str], None]) -> list[Case]:
    """Make a case of each row, with paths from `root`. A senseless row gets a `problem`."""
    try:
        dates = read_dates([row["date"] for row in rows])
    except InputError as error:
        say(f"The list's dates are left out. {error}")
        dates = [""] * len(rows)
    return [replace(_make_case(row, root), date=day) for row, day in zip(rows, dates, strict=True)]


def locate(cell: str, root: Path) -> Path:
    """Turn a cell into a path. Windows' "Copy as path" adds quotes, and has backslashes."""
    return root / cell.strip('"').replace("\\", "/")


def _make_case(row: Row, root: Path) -> Case:
    # pandas writes 3 as 3.0 in a column that has empty cells.
    numbers = {column: re.sub(r"(?<=\d)\.0+$", "", row[column]) for column in ("frame", "series")}
    case = Case(
        row["case"],
        exam_root(locate(row["path"], root)) if row["path"] else Path("missing"),
        subject=row["subject"],
        visit=row["visit"],
        labels=locate(row["labels"], root) if row["labels"] else None,
        lung_mask=locate(row["lung_mask"], root) if row["lung_mask"] else None,
        use=row["use"].lower(),
        columns={key: cell for key, cell in row.cells.items() if key and key not in _SPELLINGS},
        line=row.line,
        problem=_find_problem(row, numbers),
    )
    if case.problem:
        return case
    frames, series = (tuple(map(int, re.findall(r"\d+", cell))) for cell in numbers.values())
    return replace(case, frames=frames or None, series=series or None)


def _find_problem(row: Row, numbers: Mapping[str, str]) -> str:
    if not row["path"]:
        return f"Line {row.line} of the list has no path."
    for column, cell in numbers.items():
        if not re.fullmatch(r"[0-9,; ]*", cell):
            return f"Line {row.line} of the list: '{column}' takes whole numbers, as in 3 4 5."
    return ""
