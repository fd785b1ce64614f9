"""Reading CSV as spreadsheets save it and people type it."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from lobemr.errors import InputError
from lobemr.tables.cells import unguarded

MAX_BYTES = 20_000_000
_SEPARATORS = ",;\t|"
_Lines = list[tuple[int, list[str]]]


@dataclass(frozen=True)
class Row:
    """The cells of one row by column name, and its line in the file, for messages."""

    line: int
    cells: dict[str, str]

    def __getitem__(self, column: str) -> str:
        """The cell without surrounding blanks; empty if the table has no such column."""
        return self.cells.get(column, "")


def read_csv(
    path: Path, required: Sequence[str], aliases: Mapping[str, str] | None = None
) -> list[Row]:
    """The rows under the first line that names all `required` columns.

    Column names are folded, so "Lung Mask" is `lung_mask`, and then renamed by `aliases`.
    Titles above the header, empty rows and repeats of the header are passed over.
    """
    text = text_of(path)
    tables = []
    for separator in _SEPARATORS:
        lines = _split(text, separator, path)
        for index, (line, cells) in enumerate(lines):
            names = _column_names(cells, aliases or {})
            if set(required) <= set(names):
                tables.append((len(names), -line, names, lines[index:]))
                break
    if not tables:
        raise InputError(
            f"{path.name} has no header row with the column {' and '.join(map(repr, required))}. "
            "Add one above the data."
        )
    *_, names, lines = max(tables, key=lambda table: table[:2])
    return _rows(names, lines, {*required, *(aliases or {}).values()}, path)


def text_of(path: Path) -> str:
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the path.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path.name} is over the limit of {MAX_BYTES // 10**6} MB. Split it.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path.name} is not UTF-8 text. Save it from the spreadsheet as 'CSV UTF-8'."
        ) from error


def _split(text: str, separator: str, path: Path) -> _Lines:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        return [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise InputError(
            f"{path.name}, line {reader.line_num}: {error}. Look for an unclosed quote."
        ) from error


def _column_names(header: list[str], aliases: Mapping[str, str]) -> list[str]:
    names = [re.sub(r"[\W_]+", "_", cell.casefold()).strip("_") for cell in header]
    # An alias stands in only for a column that is not there under its own name.
    return [name if aliases.get(name) in names else aliases.get(name, name) for name in names]


def _rows(names: list[str], lines: _Lines, known: set[str], path: Path) -> list[Row]:
    (header_line, header), *body = lines
    if twice := sorted(name for name in known if names.count(name) > 1):
        raise InputError(
            f"{path.name}, line {header_line}: two columns both mean '{twice[0]}'. Rename one."
        )
    rows = []
    for line, cells in body:
        if any(cells[len(names) :]):
            raise InputError(
                f"{path.name}, line {line} has more cells than the header. "
                "Put double quotes around text that holds a comma or semicolon."
            )
        if any(cells) and cells != header:
            rows.append(Row(line, dict(zip(names, map(unguarded, cells), strict=False))))
    return rows
