"""How each lobe changed from one visit of a subject to the next."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date
from itertools import pairwise
from typing import Any

from lobemr.analysis.protocols import compare_protocols
from lobemr.errors import InputError
from lobemr.storage.json_format import Record
from lobemr.study.entries import Entry
from lobemr.tables.cells import read_dates

CHANGE_COLUMNS = (
    *("subject", "visit", "date", "lobe", "vdp_change", "qdp_change", "volume_change_ml"),
    *("vdp_change_scatter", "qdp_change_scatter", "comparable", "days"),
    *("case", "previous_case", "previous_visit", "previous_date", "notes"),
)
SCATTER_NOTE = (
    "± is the scatter to expect from noise, taken from the difference between the two halves of "
    "each film. It leaves out day-to-day variation and that of where slices and outlines fall, so "
    "a real change is well beyond it."
)
# Between visits, the share of a lobe that has a map may differ by this many points.
_COVERAGE_LEEWAY = 10
# In a visit's name: that it is the first, and a day that does not begin with its year.
_FIRST = re.compile(r"(?<![a-z])(pre(op|treatment)?|before|baseline)(?![a-z])", re.IGNORECASE)
_DAY = re.compile(r"(?<!\d)\d\d?[._-]\d\d?[._-](?:19|20)\d\d(?!\d)")


def group_visits(entries: Sequence[Entry]) -> dict[str, list[Entry]]:
    """Group cases by subject, each subject's in the order of their visits."""
    subjects = defaultdict(list)
    for entry in entries:
        subjects[entry.case.subject].append(entry)
    return {subject: _sort_visits(visits) for subject, visits in subjects.items()}


def _sort_visits(visits: list[Entry]) -> list[Entry]:
    """Sort by name as far as names tell, and then put those with a date in its order."""
    first = [entry for entry in visits if _FIRST.search(entry.case.visit)]
    later = [entry for entry in visits if not _FIRST.search(entry.case.visit)]
    visits = [entry for part in (first, later) for entry in _sort_by_number(part) or part]
    dated = iter(sorted((e for e in visits if e.case.date), key=lambda entry: entry.case.date))
    return [next(dated) if entry.case.date else entry for entry in visits]


def _sort_by_number(visits: list[Entry]) -> list[Entry] | None:
    """Sort visits that are named alike, as V2 and V10 or by their days. None if they are not."""
    names = [entry.case.visit.casefold() for entry in visits]
    if len({re.sub(r"\d+", "#", name) for name in names}) != 1:
        return None
    keys: list[Any] = [[*map(int, re.findall(r"\d+", name))] for name in names]
    if all(days := [_DAY.findall(name) for name in names]):
        try:
            keys = [*zip(read_dates([d[0].replace("_", "-") for d in days]), keys, strict=True)]
        except InputError:
            return None
    return [visits[number] for number in sorted(range(len(visits)), key=keys.__getitem__)]


def _is_order_known(before: Entry, after: Entry) -> bool:
    """Tell whether more than the alphabet puts one visit before the other."""
    old, new = before.case, after.case
    if (old.date and new.date) or new.line:
        return True
    if _FIRST.search(old.visit) and not _FIRST.search(new.visit):
        return True
    # Only a case named by its path has its visit's number from there. The others were counted.
    by_number = "/" in old.name and "/" in new.name and _sort_by_number([before, after])
    return bool(by_number and by_number[0] is before)


def pair_visits(visits: Sequence[Entry]) -> Iterator[tuple[Entry, Entry]]:
    """Pair each visit with the one before, passing over those that failed or were excluded."""
    return pairwise(entry for entry in visits if entry.counts)


def compare_visits(before: Entry, after: Entry) -> list[Record]:
    """Return a row for each lobe of the later visit. VDP and QDP change in percentage points."""
    old_case, case = before.case, after.case
    dated = old_case.date and case.date
    days = (
        (date.fromisoformat(case.date) - date.fromisoformat(old_case.date)).days if dated else None
    )
    facts = {
        **{"subject": case.subject, "visit": case.visit, "date": case.date, "case": case.name},
        **{"previous_case": old_case.name, "previous_visit": old_case.visit, "days": days},
        "previous_date": old_case.date,
    }
    differences, remarks = list_differences(before, after), list_remarks(before, after)
    earlier = before.lobe_numbers()
    rows = []
    for lobe, new in after.lobe_numbers().items():
        old = earlier.get(lobe, {})
        reasons = differences + _compare_coverage(old, new)
        row = facts | {"lobe": lobe, "volume_change_ml": _subtract(new, old, "volume_ml")}
        for name in ("vdp", "qdp"):
            row[f"{name}_change"] = _subtract(new, old, f"{name}_percent")
            scatters: list[Any] = [each.get(f"{name}_scatter") for each in (old, new)]
            row[f"{name}_change_scatter"] = None if None in scatters else math.hypot(*scatters)
        rows.append(row | {"comparable": not reasons, "notes": " ".join(reasons + remarks)})
    return rows


def list_differences(before: Entry, after: Entry) -> list[str]:
    """Say in sentences what, other than the lungs, may have changed the numbers."""
    old, new = before.outcome, after.outcome
    old_row, new_row = (next(iter(entry.lobe_numbers().values())) for entry in (before, after))
    sentences = []
    if not _is_order_known(before, after):
        sentences.append("Which visit came first is not known; give their dates in a list.")
    if protocol := compare_protocols(old.get("protocol", {}), new.get("protocol", {})):
        sentences.append(f"The protocol differs: {', '.join(protocol)}.")
    for key, what in (("rule", "defect rule"), ("method", "method of mapping")):
        if key in old_row and key in new_row and old_row[key] != new_row[key]:
            sentences.append(f"The {what} differs.")
    old_row, new_row = old["rows"][0], new["rows"][0]
    # A reader who accepted both has vouched for the lobes, whichever models proposed them.
    if old_row["model_hash"] != new_row["model_hash"] and not (before.reviewed and after.reviewed):
        sentences.append("The lobes come from different models.")
    if "in part" in (old_row.get("covered"), new_row.get("covered")):
        sentences.append("The lungs were covered only in part.")
    if old.get("anatomy", "") != new.get("anatomy", ""):
        sentences.append("The anatomy differs.")
    return sentences


def list_remarks(before: Entry, after: Entry) -> list[str]:
    remarks = []
    if any(
        a.edited and not (b.edited or b.reviewed) for a, b in ((before, after), (after, before))
    ):
        remarks.append("Only one visit's lobes were corrected.")
    if before.earlier_run or after.earlier_run:
        remarks.append("Numbers from an earlier run are used.")
    return remarks


def _compare_coverage(old: Record, new: Record) -> list[str]:
    steps = (
        _subtract(new, old, f"{name}_covered_percent") for name in ("ventilation", "perfusion")
    )
    differs = any(abs(step or 0) > _COVERAGE_LEEWAY for step in steps)
    return ["The maps cover different shares of it."] if differs else []


def _subtract(new: Record, old: Record, key: str) -> float | None:
    return None if new.get(key) is None or old.get(key) is None else new[key] - old[key]
