"""Keeping users' text as text when a spreadsheet opens it."""

import re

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
    """The text that `guarded` was given."""
    return cell[1:] if guard_formula(cell[1:]) == cell else cell
