"""Reading tables as spreadsheets save them and people type them."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path

from lobemr.errors import InputError
from lobemr.tables.cells import unguard_formula
from lobemr.tables.workbooks import read_sheets

MAX_BYTES = 20_000_000
# The header is among this many first lines that are not empty.
_TITLE_LINES = 200
_ENCODINGS = ["ascii", "utf_8", "utf_16", "cp1252"]
_SEPARATORS = ",;\t|"
_Lines = list[tuple[int, list[str]]]
# Whether the line is no "Label:,value", and how many known columns it has, in all and by own name.
_Fit = tuple[bool, int, int]


@dataclass(frozen=True)
class Row:
    """The cells of one row by column name, and its line in the file, for messages."""

    line: int
    cells: dict[str, str]

    def __getitem__(self, column: str) -> str:
        """Return the cell without surrounding blanks; empty if the table has no such column."""
        return self.cells.get(column, "")


def read_csv(
    path: Path,
    required: Sequence[str],
    aliases: Mapping[str, str] | None = None,
    max_rows: int = 1_000_000,
) -> list[Row]:
    """Read the rows under the first line that names all `required` columns, from CSV or .xlsx.

    Column names are folded, so "Lung Mask" is `lung_mask`, and then renamed by `aliases`.
    Titles above the header, empty rows and repeats of the header are passed over.
    """

    def check_length(rows: int) -> None:
        if rows > max_rows:
            raise InputError(f"{path.name} is over the limit of {max_rows:,} rows. Split it.")

    aliases = aliases or {}
    # The readings to choose from: a workbook's sheets, or a text split by each separator.
    readings: list[tuple[str, _Lines]]
    if path.suffix.lower() == ".xlsx":
        _check_file(path)
        text, readings = "", [("", s) for s in read_sheets(path, max_rows + _TITLE_LINES + 1)]
    else:
        text = text_of(path)
        check_length(len(re.findall(r"\w.*", text)) - _TITLE_LINES)
        readings = [(separator, _split(text, separator, path)) for separator in _SEPARATORS]
    tables = []
    for separator, lines in readings:
        if found := _header(lines, required, aliases):
            fit, index = found
            tables.append((fit, len(lines[index][1]), -lines[index][0], separator, lines[index:]))
    if not tables:
        raise InputError(
            f"{path.name} has no header row with the column {' and '.join(map(repr, required))}. "
            "Add one above the data."
        )
    if not text and len(tables) > 1:
        raise InputError(
            f"{len(tables)} sheets of {path.name} could be the list. Hide all but one."
        )
    *_, separator, lines = max(tables, key=lambda table: table[:3])
    if text:
        _check_quotes(text, separator, lines, path)
    else:
        # A remark beside a sheet's table is no stray separator.
        lines = [(number, cells[: len(lines[0][1])]) for number, cells in lines]
    rows = _rows(_column_names(lines[0][1], aliases), lines, {*required, *aliases.values()}, path)
    check_length(len(rows))
    return rows


def fold_column(name: str) -> str:
    """Spell a column's name as the tables do: "Age (y)" is `age_y`."""
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")


def text_of(path: Path) -> str:
    """Read a table's text, in any of the encodings that Excel saves."""
    import charset_normalizer

    _check_file(path)
    # Only what spreadsheets write is considered, since a short list could pass for anything.
    found = charset_normalizer.from_path(path, cp_isolation=_ENCODINGS, threshold=1).best()
    if found is None:
        raise InputError(f"{path.name} is not text. Save it from the spreadsheet as 'CSV UTF-8'.")
    return re.sub(r"\r\n?", "\n", str(found))


def _check_file(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the path.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path.name} is over the limit of {MAX_BYTES // 10**6} MB. Split it.")


def _split(text: str, separator: str, path: Path) -> _Lines:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        return [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise InputError(
            f"{path.name}, line {reader.line_num}: {error}. Look for an unclosed quote."
        ) from error


def _header(
    lines: _Lines, required: Sequence[str], aliases: Mapping[str, str]
) -> tuple[_Fit, int] | None:
    """Find the header's fit and index. A title such as "Exam:,ufSSFP" names columns too."""
    known = {*required, *aliases.values()}
    best = None
    filled = ((index, cells) for index, (_, cells) in enumerate(lines) if any(cells))
    for index, cells in islice(filled, _TITLE_LINES):
        names = _column_names(cells, aliases)
        if set(required) <= set(names):
            labelled = cells[0].endswith(":") and not all(c.endswith(":") for c in cells if c)
            by_own_name = known & set(_column_names(cells, {}))
            fit = not labelled, len(known & set(names)), len(by_own_name)
            if best is None or fit > best[0]:
                best = fit, index
                continue
        # Further down, a row that happens to name columns is data.
        if best and best[0][0]:
            break
    return best


def _check_quotes(text: str, separator: str, lines: _Lines, path: Path) -> None:
    """Refuse a stray quote, which would swallow the rows below it."""
    raw = text.split("\n")
    for (before, _), (last, _) in pairwise(lines):
        if last > before + 1:
            try:
                record = raw[before:last]
                list(csv.reader(record, delimiter=separator, skipinitialspace=True, strict=True))
            except csv.Error as error:
                raise InputError(
                    f"{path.name}, line {before + 1}: a quote is not closed. Close or remove it."
                ) from error


def _column_names(header: list[str], aliases: Mapping[str, str]) -> list[str]:
    names = [fold_column(cell) for cell in header]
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
            rows.append(Row(line, dict(zip(names, map(unguard_formula, cells), strict=False))))
    return rows
