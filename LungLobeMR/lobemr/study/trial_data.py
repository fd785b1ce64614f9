"""A study's tidy rows as a trial's samples, in which each subject counts once."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from lobemr.anatomy.structures import LUNG_OF, LUNGS, WHOLE_LUNG
from lobemr.datasets.cases import Case
from lobemr.datasets.visit_order import order_visits
from lobemr.storage.json_format import Record
from lobemr.tables.csv_writing import cell_text
from lobemr.tables.workbooks import Table

ALL, NO_GROUP, LUNG = "all", "no group", WHOLE_LUNG.key
REGIONS = {part.key: part.abbreviation for part in (*LUNG_OF, *LUNGS, WHOLE_LUNG)}
# By table and column: the measure's title.
_MEASURES = {
    "function": {
        "vdp_percent": "VDP (%)",
        "qdp_percent": "QDP (%)",
        "ventilation": "Ventilation (ml/ml)",
        "perfusion": "Perfusion amplitude (%)",
    },
    "maps": {
        "xenon_vdp_percent": "{map}: gas VDP (%)",
        "defect_percent": "{map}: defects (%)",
        "change_percent": "{map}: change in volume (%)",
        "median": "{map}: median{unit}",
    },
    "lobes": {"volume_ml": "Volume (ml)", "consolidation_ml": "Consolidation (ml)"},
}
# A number for each subject.
Sample = dict[str, float]


class When(NamedTuple):
    """A visit or, with `since`, the change from that visit to this one."""

    visit: str
    since: str = ""


def time_of(row: Record) -> When:
    return When(row["visit"], row["since"])


class Trial:
    """The numbers of the cases that count, and which of them can be compared.

    `listed` names the columns of the tables that come from the study's list.
    """

    def __init__(self, tables: Mapping[str, Table], listed: Collection[str]) -> None:
        self.rows: dict[str, list[Any]] = {name: [*rows] for name, (_, rows) in tables.items()}
        # Every case has rows in the table of lobes, also one that failed.
        self.cases: dict[str, Record] = {row["case"]: row for row in self.rows["lobes"]}
        self.titles: dict[str, str] = {}
        # By measure and region, and then by case.
        self.values: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)
        self._read_measures()
        self.counted = {case for by_case in self.values.values() for case in by_case}
        self.listed = _read_listed(self.cases, listed)
        self._visits = _visits_by_subject(self.cases)
        self.group_of = _read_groups(self._visits, self.cases)
        self.subjects = {self.cases[case]["subject"] for case in self.counted}
        self.groups = sorted({self.group_of[each] for each in self.subjects}, key=str.casefold)
        # By case and region: the case before it, or None if the two are not comparable.
        self._previous: dict[tuple[str, str], str | None] = {}
        for row in self.rows.get("changes", ()):
            previous = row["previous_case"] if row["comparable"] else None
            self._previous[row["case"], row["lobe"]] = previous
            # Exams without maps have no row for the whole lung, whose first lobe speaks for it.
            self._previous.setdefault((row["case"], LUNG), previous)
        self._at: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        self.times = self._match_visits()

    def regions(self, measure: str) -> list[str]:
        """List the lobes, or else the two lungs, and then the whole lung."""
        found = [region for region in REGIONS if (measure, region) in self.values]
        has_lobes = any(map(str.isupper, found))
        return [each for each in found if not has_lobes or each.isupper() or each == LUNG]

    def sample(self, measure: str, region: str, when: When, column: str = "") -> Sample:
        """Give each subject's value or change. With `column`, that of the list's in those cases."""
        measured = self.values.get((measure, region), {})
        values = self.listed[column] if column else measured
        sample = {}
        for subject, cases in self._at[when.visit].items():
            own = [case for case in cases if case in measured and case in values]
            numbers = [values[case] for case in own]
            if when.since:
                numbers = [
                    values[case] - values[first]
                    for case in own
                    for first in self._at[when.since].get(subject, ())
                    if first in measured and first in values and self._links(first, case, region)
                ]
            if numbers:
                sample[subject] = fmean(numbers)
        return sample

    def within(self, sample: Sample, group: str) -> Sample:
        return {s: number for s, number in sample.items() if self.group_of[s] == group}

    def _links(self, first: str, case: str | None, region: str) -> bool:
        """Tell whether every step from `first` to `case` is comparable."""
        while case and case != first:
            case = self._previous.get((case, region))
        return case == first

    def _read_measures(self) -> None:
        for table, columns in _MEASURES.items():
            for column, title in columns.items():
                for row, number in _numbers_in(self.rows.get(table, ()), column):
                    measure, unit = column, f" ({row['unit']})" if row.get("unit") else ""
                    if table == "maps":
                        # Medians in different units must not be pooled.
                        measure = f"{row['map']}_{column}{unit * (column == 'median')}"
                    self.titles.setdefault(measure, title.format(map=row.get("map"), unit=unit))
                    self.values[measure, row["lobe"]][row["case"]] = number
        for measure in _MEASURES["lobes"]:
            totals: dict[str, float] = defaultdict(float)
            for row, number in _numbers_in(self.rows["lobes"], measure):
                totals[row["case"]] += number
            if any(totals.values()):
                self.values[measure, LUNG] = totals | self.values.get((measure, LUNG), {})
            else:
                self.titles.pop(measure, None)

    def _match_visits(self) -> list[When]:
        """Match visits by name or, if most names are one subject's alone, by their turn."""
        subjects = defaultdict(set)
        spelling: dict[str, str] = {}
        for subject, cases in self._visits.items():
            for case in cases:
                name = spelling.setdefault(case.visit.casefold(), case.visit)
                subjects[name].add(subject)
        shared = sum(len(each) for each in subjects.values() if len(each) > 1)
        by_turn = len(self._visits) > 1 and 2 * shared < sum(map(len, subjects.values()))
        last_turn: dict[str, int] = {}
        firsts: Counter[str] = Counter()
        for subject, cases in self._visits.items():
            names = [spelling[case.visit.casefold()] for case in cases]
            names = [str(turn) for turn in range(1, len(cases) + 1)] if by_turn else names
            firsts[names[0]] += len(set(names)) > 1
            for turn, (name, case) in enumerate(zip(names, cases, strict=True)):
                if case.name in self.counted:
                    last_turn[name] = max(turn, last_turn.get(name, 0))
                    self._at[name][subject].append(case.name)
        visits = sorted(last_turn, key=last_turn.__getitem__)
        first = max(visits, key=lambda v: (v.casefold() == "baseline", firsts[v]), default="")
        later = visits[visits.index(first) + 1 :] if visits else []
        return [*map(When, visits), *(When(visit, first) for visit in later)]


def add_listed_changes(tables: Mapping[str, Table], listed: Collection[str]) -> Table:
    """Return the table of changes with that of each of the list's numbers, as `fev1_change`."""
    columns, rows = tables["changes"]
    numbers = _read_listed({str(row["case"]): dict(row) for row in tables["lobes"][1]}, listed)
    # A list's column "vdp" must not replace our own change.
    names = {key: f"{'list_' * (f'{key}_change' in columns)}{key}_change" for key in numbers}

    def changes(before: object, after: object) -> Record:
        return {
            names[key]: by_case[str(after)] - by_case[str(before)]
            for key, by_case in numbers.items()
            if before in by_case and after in by_case
        }

    rows = [{**row, **changes(row["previous_case"], row["case"])} for row in rows]
    return dict.fromkeys([*columns, *names.values()]), rows


def _is_number(cell: object) -> bool:
    return isinstance(cell, int | float) and not isinstance(cell, bool) and math.isfinite(cell)


def _numbers_in(rows: Sequence[Record], column: str) -> Iterator[tuple[Record, float]]:
    for row in rows:
        # A part of a lung has a defect percentage, but its volume is not the lung's.
        partial = column.endswith("_ml") and row.get("covered") == "in part"
        unfit = row.get("excluded") or row.get("quality") == "failed" or partial
        if row.get("lobe") and not unfit and _is_number(row.get(column)):
            yield row, float(row[column])


def _read_listed(cases: Mapping[str, Record], listed: Collection[str]) -> dict[str, Sample]:
    numbers = {
        column: {case: row[column] for case, row in cases.items() if _is_number(row.get(column))}
        for column in listed
        if column != "group"
    }
    return {column: by_case for column, by_case in numbers.items() if by_case}


def _visits_by_subject(cases: Mapping[str, Record]) -> dict[str, list[Case]]:
    subjects = defaultdict(list)
    for line, (name, row) in enumerate(cases.items(), 1):
        case = Case(name, Path(), row["subject"], row["visit"] or "1", row["date"] or "", line=line)
        subjects[case.subject].append(case)
    return {subject: order_visits(own)[0] for subject, own in subjects.items()}


def _read_groups(visits: Mapping[str, list[Case]], cases: Mapping[str, Record]) -> dict[str, str]:
    """Give each subject one group. One who is listed in two is in the group "a, then b"."""
    spelling: dict[str, str] = {}
    groups = {}
    for subject, own in visits.items():
        cells = filter(None, (cell_text(cases[case.name].get("group")) for case in own))
        names = dict.fromkeys(spelling.setdefault(cell.casefold(), cell) for cell in cells)
        groups[subject] = ", then ".join(names)
    return {subject: name or (NO_GROUP if spelling else ALL) for subject, name in groups.items()}
