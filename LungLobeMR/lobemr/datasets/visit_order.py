"""Which of a subject's visits came first."""

import re
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from lobemr.datasets.cases import Case
from lobemr.errors import InputError
from lobemr.tables.cells import read_dates

_DAY = re.compile(r"(?<!\d)(\d{1,4}[./_-]\d\d?[./_-]\d{1,4}|\d{8})(?!\d)")
_MONTH = re.compile(r"(\d\d?)[./_-](\d{4})|(\d{4})[./_-](\d\d?)")
# A minus sign follows a blank, as in "day -7". In "ses-2" it is a hyphen.
_WORD = re.compile(r"(?<!\S)-\d+|\d+(?:[.,]\d+)*|[^\W\d_]+")
_STAND_INS = (*(f"{year}-01-01" for year in (1800, 1900, 1901, 1970, 2000)), "1899-12-30")
_PHASES = {"pre": 0, "before": 0, "post": 1, "after": 1}


def order_visits(cases: Sequence[Case]) -> tuple[list[Case], bool]:
    """Sort one subject's cases from first to last, and tell whether that order is known.

    Distinct dates decide; else names that differ in one whole number, or as pre and post; else the
    order of a list's rows. The same objects are returned.
    """
    if all(case.date for case in cases):
        by_date = groupby(sorted(cases, key=lambda case: case.date), key=lambda case: case.date)
        days = [_order_undated(list(same_day)) for _, same_day in by_date]
        return [case for day, _ in days for case in day], all(known for _, known in days)
    ordered, known = _order_undated(cases)
    dates = [case.date for case in ordered if case.date]
    return ordered, known and dates == sorted(dates)


def is_real_date(day: str) -> bool:
    """Tell a date such as 2024-03-31, even a shifted one, from an anonymiser's stand-in."""
    return "1200" < day < "9000" and day not in _STAND_INS


def _order_undated(cases: Sequence[Case]) -> tuple[list[Case], bool]:
    names = [case.visit.casefold() for case in cases]
    lines = [case.line for case in cases]
    for keys in (_dates_in(names), _ranks_of(names), lines if all(lines) else []):
        if len(set(keys)) == len(cases):
            return [cases[index] for index in sorted(range(len(cases)), key=keys.__getitem__)], True
    return sorted(cases, key=lambda case: case.line), len(cases) < 2


def _dates_in(names: Sequence[str]) -> list[Any]:
    """Read visits that are named by their day or month. Empty unless all are, unambiguously."""
    if all(months := [_MONTH.fullmatch(name) for name in names]):
        return [(int(m[2] or m[3]), int(m[1] or m[4])) for m in months if m]
    days = [(day[0] if (day := _DAY.search(name)) else name).replace("_", "-") for name in names]
    try:
        # A bare number of five digits is a spreadsheet's date only in a column of dates.
        return [day for day in read_dates(days) if day and not any(map(str.isdecimal, names))]
    except InputError:
        return []


def _ranks_of(names: Sequence[str]) -> list[Any]:
    """Rank names by the one word that differs, if that is a whole number or pre and post."""
    words = [_WORD.findall(name) for name in names]
    if len(set(map(len, words))) != 1:
        return []
    differing = [column for column in zip(*words, strict=True) if len(set(column)) > 1]
    if len(differing) != 1:
        return []
    if set(column := differing[0]) <= set(_PHASES):
        return [_PHASES[word] for word in column]
    # "7 days before" counts backwards, and a longer number is a code or a date without its dots.
    countable = all(re.fullmatch(r"-?\d{1,4}|(19|20)\d\d[01]\d[0-3]\d", word) for word in column)
    return list(map(int, column)) if countable and "before" not in words[0] else []
