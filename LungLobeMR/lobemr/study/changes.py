"""Each subject's visits in order, and the rows of changes.csv between them."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from itertools import pairwise

from lobemr.analysis import visit_change
from lobemr.datasets.visit_order import order_visits
from lobemr.storage.json_format import Record
from lobemr.study.entries import Entry

CHANGE_COLUMNS = (
    *("subject", "visit", "date", "case", "previous_visit", "previous_date", "previous_case"),
    *("days", *visit_change.CHANGE_COLUMNS),
)


def group_visits(entries: Sequence[Entry]) -> dict[str, list[Entry]]:
    """Group cases by subject: those that count in the order of their visits, then the others."""
    subjects = defaultdict(list)
    for entry in entries:
        subjects[entry.case.subject].append(entry)
    return {
        subject: sort_visits([e for e in visits if e.counted])[0]
        + [e for e in visits if not e.counted]
        for subject, visits in subjects.items()
    }


def sort_visits(visits: Sequence[Entry]) -> tuple[list[Entry], bool]:
    """Sort one subject's cases from first to last, and tell whether that order is known."""
    by_name = {entry.case.name: entry for entry in visits}
    cases, is_known = order_visits([entry.case for entry in visits])
    return [by_name[case.name] for case in cases], is_known


def list_changes(visits: Sequence[Entry]) -> dict[str, list[Record]]:
    """Compare each of a subject's visits with the one before. Return the rows by case name.

    A visit that failed or was excluded is passed over.
    """
    ordered, is_known = sort_visits([entry for entry in visits if entry.counted])
    return {new.case.name: _compare(old, new, is_known) for old, new in pairwise(ordered)}


def _compare(before: Entry, after: Entry, is_order_known: bool) -> list[Record]:
    assert before.numbers and after.numbers
    old, new = before.case, after.case
    days = None
    if old.date and new.date:
        days = (date.fromisoformat(new.date) - date.fromisoformat(old.date)).days
    facts = {
        **{"subject": new.subject, "visit": new.visit, "date": new.date, "case": new.name},
        **{"previous_case": old.name, "previous_visit": old.visit, "previous_date": old.date},
        "days": days,
    }
    unknown = ["Which visit came first is not known; give their dates in a list."]
    earlier = ["Numbers from an earlier run are used."] * (before.earlier_run or after.earlier_run)
    obstacles = [] if is_order_known else unknown
    if before.stored and after.stored and before.stored.facts.is_same_exam(after.stored.facts):
        obstacles.append("Both visits are the same exam.")
    rows = visit_change.compare_numbers(before.numbers, after.numbers, obstacles, earlier)
    return [facts | row for row in rows]
