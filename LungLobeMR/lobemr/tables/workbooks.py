"""Reading and writing Excel workbooks, in which text stays text."""

import math
import re
import warnings
from collections.abc import Collection, Iterable, Mapping
from datetime import date, datetime
from itertools import islice
from pathlib import Path
from typing import Any

from lobemr.errors import InputError
from lobemr.storage.staging import staged_file
from lobemr.tables.csv_writing import Cell, cell_text

# A table's columns, and its rows.
Table = tuple[Collection[str], Iterable[Mapping[str, Cell]]]
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def read_sheets(path: Path, max_rows: int) -> list[list[tuple[int, list[str]]]]:
    """Read each visible sheet's filled rows as text, with their numbers, up to `max_rows`."""
    from openpyxl import load_workbook

    try:
        # openpyxl warns of the styles and validations that it drops.
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            sheets = []
            for sheet in load_workbook(file, read_only=True, data_only=True).worksheets:
                if sheet.sheet_state == "visible":
                    # Some programs state a wrong size.
                    sheet.reset_dimensions()
                    rows = enumerate(([*map(_as_text, row)] for row in sheet.iter_rows()), 1)
                    sheets.append([*islice((row for row in rows if any(row[1])), max_rows)])
    except OSError:
        raise
    except Exception as error:  # A damaged or encrypted file fails in many ways.
        raise InputError(
            f"{path.name} cannot be read as a workbook. Save it again, with no password."
        ) from error
    return sheets


def _as_text(cell: Any) -> str:
    if isinstance(value := cell.value, datetime):
        return value.date().isoformat()
    # The format 000 shows 7 as 007.
    if isinstance(value, int) and re.fullmatch("00+", cell.number_format):
        return str(value).zfill(len(cell.number_format))
    return "" if value is None else str(value).strip()


def write_workbook(path: Path, sheets: Mapping[str, Table], dates: Collection[str] = ()) -> None:
    """Write a sheet for each table. The columns in `dates` hold dates such as 2024-03-31."""
    from openpyxl import Workbook
    from openpyxl.cell.cell import WriteOnlyCell
    from openpyxl.utils import get_column_letter

    def make_cell(sheet: Any, value: Cell, is_date: bool = False) -> Any:
        # Excel has no dates before this one, so those stay text.
        if is_date and str(value or "") >= "1900-03-01":
            return date.fromisoformat(str(value))
        if isinstance(value, float):
            return float(cell_text(value)) if math.isfinite(value) else None
        if not isinstance(value, str | bool) or value == "":
            return value if value != "" else None
        cell = WriteOnlyCell(sheet, _NOT_IN_XML.sub(" ", cell_text(value)))
        # Else text that starts with = is stored as a formula.
        cell.data_type = "s"
        return cell

    book = Workbook(write_only=True)
    for title, (columns, rows) in sheets.items():
        sheet = book.create_sheet(title)
        sheet.freeze_panes = "B2"
        for number, column in enumerate(columns, start=1):
            width = max(len(column) + 2, 20 if "case" in column else 12)
            sheet.column_dimensions[get_column_letter(number)].width = width
        sheet.append([make_cell(sheet, column) for column in columns])
        for row in rows:
            sheet.append([make_cell(sheet, row.get(key), key in dates) for key in columns])
    with staged_file(path) as scratch:
        book.save(scratch)
