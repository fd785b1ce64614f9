"""Cells as spreadsheets treat them: formulas, numbers and dates."""

import re
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from functools import lru_cache

from lobemr.errors import InputError

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,8})([.,][0-9]+)?([eE][+-][0-9][0-9])?")
_DATE_IN_TEXT = re.compile(r"\d([./-])\d\d?\1\d\d|\d\W*[^\W\d_]{3,}\W*(19|20)\d\d\b")
_EMPTY = re.compile(r"|[-–.]|n/?a|n\.a\.|nan|<na>|#n/a|#[a-z/0]+[!?]", re.IGNORECASE)
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
# Tables of the first release also have an apostrophe before what looks like a number or date.
_GUARDED = re.compile(
    r"'([\W\d]|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W*\d|(true|false)$)",
    re.IGNORECASE,
)


@lru_cache(4096)
def guard_formula(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    runs = _FORMULA.match(text) and not _NUMBER.fullmatch(text)
    return f"'{text}" if runs or _GUARDED.match(text) else text


def unguard_formula(cell: str) -> str:
    """Undo `guard_formula`."""
    return cell[1:] if _GUARDED.match(cell) else cell


def is_empty(cell: str) -> bool:
    """Tell whether a cell is empty, or says so as R, pandas, Excel and people do."""
    return bool(_EMPTY.fullmatch(cell))


def is_date(cell: str) -> bool:
    return bool(cell) and any(_read_date(cell))


def holds_date(cell: str) -> bool:
    """Tell whether a cell may be a date, or has one in its text."""
    if re.fullmatch(r"\d{7,8}", cell):
        digits = cell.zfill(8)
        return any(_read_date(cell) + _read_date(f"{digits[:2]}/{digits[2:4]}/{digits[4:]}"))
    return bool(_DATE_IN_TEXT.search(cell)) or is_date(cell)


def read_numbers(cells: Sequence[str]) -> Sequence[str | int | float | None]:
    """Turn a column into numbers if it holds nothing else. Codes such as 007 stay text."""
    filled = [cell for cell in cells if not is_empty(cell)]
    plain = filled and all(map(_PLAIN_NUMBER.fullmatch, filled))
    commas = [cell for cell in filled if "," in cell]
    # 1,234 may as well be a thousand and more.
    if not plain or (commas and all(re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", c) for c in commas)):
        return cells
    kind = int if all(cell.lstrip("-").isdigit() for cell in filled) else float
    numbers = {cell: kind(cell.replace(",", ".")) for cell in filled}
    return [numbers.get(cell) for cell in cells]


def read_dates(cells: Sequence[str]) -> list[str]:
    """Read a column of dates, and return them as 2024-03-31. Empty cells stay empty.

    Whether 03/04/2024 has the day first is settled by the column's other cells, or refused.
    """
    readings = {cell: _read_date(cell) for cell in cells if cell}
    if unread := next((cell for cell, both in readings.items() if not any(both)), None):
        raise InputError(f"{unread!r} is not a date. Write dates as 2024-03-31.")
    columns = {column for column in zip(*readings.values(), strict=True) if all(column)}
    if len(columns) != 1 and readings:
        raise InputError("It is not clear whether day or month comes first. Write 2024-03-31.")
    days = dict(zip(readings, next(iter(columns), ()), strict=True))
    return [str(days.get(cell, "")) for cell in cells]


@lru_cache(4096)
def _read_date(cell: str) -> tuple[date | None, date | None]:
    """Read `cell` with the day before the month, and with the month before the day."""
    if re.fullmatch(r"[345][0-9]{4}(\.[0-9]+)?", cell):
        # A spreadsheet's date that has lost its format, from 1982 to 2064.
        day = date(1899, 12, 30) + timedelta(int(float(cell)))
        return day, day
    text = re.sub(r"([T ]\d+:\d.*|(?<=\d{8})\.0)$", "", cell)
    words = " ".join(re.split(r"[\s,./-]+", text))

    def parse(*forms: str) -> date | None:
        for form in forms:
            try:
                return datetime.strptime(words, form).date()
            except ValueError:
                continue
        return None

    named = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y")
    plain = parse("%Y %m %d", *named, *["%Y%m%d"] * (len(words) == 8))
    day_first = plain or parse("%d %m %Y", "%d %m %y")
    # No country puts the month first and writes dots.
    return day_first, day_first if plain or "." in text else parse("%m %d %Y", "%m %d %y")
