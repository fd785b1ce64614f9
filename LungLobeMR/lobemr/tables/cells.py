"""Cells as spreadsheets treat them: text that they would change, and their dates."""

import re
from collections.abc import Sequence
from datetime import date, datetime

from lobemr.errors import InputError

_MONTH = (
    "(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?"
    "|sep(t|tember)?|oct(ober)?|nov(ember)?|dec(ember)?)"
)
_CHANGED_BY_SPREADSHEETS = re.compile(
    rf"""
    \s*[=+\-@].*                                        # formulas
    | [\t\r].*
    | (?![1-9]\d{{0,10}}\Z|0\Z|0\.\d+\.\d+\Z)           # a plain integer or version survives,
      [\s.($]*\d[\d\s.,:/\-]*(e[+-]?\d+|%|\)|[ap]m)?    # unlike 007, 1.10, 3-4 and 1e5
    | (\d+[\s./\-]*)?{_MONTH}[\s./\-]*\d[\d\s,./\-]* | \d+[\s./\-]*{_MONTH}
    | true | false
    """,
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)


def guard_formula(text: str) -> str:
    """`text`, after an apostrophe if a spreadsheet would run it or make a number or date of it."""
    return f"'{text}" if _CHANGED_BY_SPREADSHEETS.fullmatch(text) else text


def unguard_formula(cell: str) -> str:
    """Undo `guard_formula`."""
    return cell[1:] if guard_formula(cell[1:]) == cell else cell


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


def _read_date(cell: str) -> tuple[date | None, date | None]:
    """Read `cell` with the day before the month, and with the month before the day."""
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
