"""Reading cases from a list, as a spreadsheet saves it."""

import os
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path
from unicodedata import normalize

from lobemr.anatomy.anatomy import Declared
from lobemr.datasets.cases import Case
from lobemr.datasets.visit_order import is_real_date
from lobemr.errors import InputError
from lobemr.exams.dicom.walking import exam_root
from lobemr.exams.series_option import parse_series
from lobemr.images.image_files import image_ending
from lobemr.labels.label_mapping import list_some
from lobemr.tables.cells import is_date, is_empty, read_dates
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
    "situs": "situs",
    "absent": "absent_lobes resected",
    "frame_seconds": "frame_seconds",
    "skip_slices": "skip_slices",
    "pulse": "pulse",
    "corrected_lobes": "corrected_lobes",
    "exclude": "excluded",
    "expiration": "expiration",
}
ALIASES = {other: name for name, others in _SPELLINGS.items() for other in others.split()}
# These say whose exam it is, but may do so by name.
PERSON_COLUMNS = ("patient", "person")
_NO = ("", "no", "n", "0", "0.0", "false", "nein", "non")
_YES = ("yes", "y", "1", "1.0", "true", "x")


def cases_from_rows(rows: Sequence[Row], root: Path, say: Callable[[str], None]) -> list[Case]:
    """Make a case of each row, with paths from `root`. A senseless row gets a `problem`."""
    rows = [
        Row(row.line, {k: "" if is_empty(c) else c for k, c in row.cells.items()}) for row in rows
    ]
    dates = _read_days(rows, say)
    others = dict.fromkeys(key for row in rows for key in row.cells if key not in ("", *_SPELLINGS))
    maps = [column for column in others if _names_maps(column, [row[column] for row in rows])]
    anatomies = [f"{column}_anatomy" for column in maps]
    maps = [column for column in maps if column not in anatomies]
    kept = [column for column in others if column not in (*maps, *anatomies)]
    return [
        replace(_make_case(row, root, kept, maps), date=day)
        for row, day in zip(rows, dates, strict=True)
    ]


def locate(cell: str, root: Path) -> Path:
    """Turn a cell into a path. Windows' "Copy as path" adds quotes, and has backslashes."""
    text = cell.strip('"').replace("\\", "/")
    # macOS stores an accent apart from its letter, and Windows joins them.
    paths = [root / text, *(root / normalize(form, text) for form in ("NFC", "NFD"))]
    return next(filter(os.path.exists, paths), paths[0])


def _read_days(rows: Sequence[Row], say: Callable[[str], None]) -> list[str]:
    """Read the column of dates. A cell that is no real date costs no other row its date."""
    cells = [row["date"] if is_date(row["date"]) else "" for row in rows]
    if unread := [str(r.line) for r, cell in zip(rows, cells, strict=True) if r["date"] != cell]:
        say(f"Lines whose date is left out, as it is not like 2024-03-31: {list_some(unread)}")
    try:
        return [day if is_real_date(day) else "" for day in read_dates(cells)]
    except InputError as error:
        say(f"The list's dates are left out, so visits go by their names or rows. {error}")
        return [""] * len(rows)


def _names_maps(column: str, cells: Sequence[str]) -> bool:
    """Tell a column of maps by its cells' endings or, as for DICOM folders, by its name."""
    if {"mask", "labels", "lobes"} & {*column.split("_")}:
        return False
    files = [Path(cell.strip('"')) for cell in cells if cell]
    has_files = any(image_ending(file) or file.suffix.lower() == ".dcm" for file in files)
    # MAP is also the mean arterial pressure.
    is_named_so = "map" in column.split("_") and not all(re.fullmatch(r"[\d.,]*", c) for c in cells)
    return has_files or is_named_so


def _make_case(row: Row, root: Path, kept: Collection[str], maps: Collection[str]) -> Case:
    def file(column: str) -> Path | None:
        return locate(row[column], root) if row[column] else None

    reason = row["exclude"]
    case = Case(
        row["case"],
        exam_root(locate(row["path"], root)) if row["path"] else Path("missing"),
        subject=row["subject"],
        visit=row["visit"],
        labels=file("labels"),
        lung_mask=file("lung_mask"),
        corrected_lobes=file("corrected_lobes"),
        maps={name: path for name in maps if (path := file(name))},
        map_anatomies={name: path for name in maps if (path := file(f"{name}_anatomy"))},
        expiration=file("expiration"),
        excluded={**dict.fromkeys(_NO, ""), **dict.fromkeys(_YES, "Excluded in the list")}.get(
            reason.lower(), reason
        ),
        use=row["use"].lower(),
        columns={column: row[column] for column in kept},
        line=row.line,
    )
    if not row["path"]:
        # It may be a row of units or totals, whose words would spoil the columns of numbers.
        return replace(case, columns={}, problem=f"Line {row.line} of the list has no path.")
    try:
        return replace(
            case,
            frames=_whole_numbers(row, "frame") or None,
            series=parse_series(_without_decimals(row["series"])),
            skip_slices=_whole_numbers(row, "skip_slices"),
            frame_seconds=_number(row, "frame_seconds", "0.3"),
            pulse=_number(row, "pulse", "85"),
            declared=Declared.parse(row["situs"], row["absent"]),
        )
    except InputError as error:
        return replace(case, problem=f"Line {row.line} of the list: {error}")


def _without_decimals(cell: str) -> str:
    # pandas writes 3 as 3.0 in a column that has empty cells.
    return re.sub(r"^(\d+)\.0+$", r"\1", cell)


def _whole_numbers(row: Row, column: str) -> tuple[int, ...]:
    cell = _without_decimals(row[column])
    if not re.fullmatch(r"[0-9,; ]*", cell):
        raise InputError(f"'{column}' takes whole numbers, as in 3 4 5.")
    return tuple(map(int, re.findall(r"\d+", cell)))


def _number(row: Row, column: str, example: str) -> float | None:
    if not re.fullmatch(r"([0-9]*[.,]?[0-9]+)?", cell := row[column]):
        raise InputError(f"'{column}' takes a number, as in {example}.")
    return float(cell.replace(",", ".")) if cell else None
