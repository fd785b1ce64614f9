"""Writing tables as one Excel workbook, in which text stays text."""

import math
from collections.abc import Collection, Iterable, Mapping
from datetime import date
from pathlib import Path
from typing import Any

from lobemr.storage.staging import staged_file
from lobemr.tables.csv_writing import Cell, cell_text

# A table's columns, and its rows.
Table = tuple[Collection[str], Iterable[Mapping[str, Cell]]]


def write_workbook(path: Path, sheets: Mapping[str, Table], dates: Collection[str] = ()) -> None:
    """Write a sheet for each table. The columns in `dates` hold dates such as 2024-03-31."""
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell
    from openpyxl.utils import get_column_letter

    def make_cell(sheet: Any, value: Cell, is_date: bool = False) -> Any:
        if is_date and value:
            return date.fromisoformat(str(value))
        if isinstance(value, float):
            return float(cell_text(value)) if math.isfinite(value) else None
        if not isinstance(value, str | bool) or value == "":
            return value if value != "" else None
        cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub(" ", cell_text(value)))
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
