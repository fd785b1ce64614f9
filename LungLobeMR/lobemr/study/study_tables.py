"""The tidy tables of a whole study, derived from its cases' folders."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path

from lobemr.analysis.function_table import FUNCTION_COLUMNS
from lobemr.analysis.other_maps import MAP_COLUMNS
from lobemr.datasets.batch_folder import CASES, LABELS
from lobemr.results.lobe_table import COLUMNS
from lobemr.storage.json_format import Record
from lobemr.storage.locking import locked
from lobemr.storage.overwriting import staged_tables
from lobemr.study.changes import CHANGE_COLUMNS, group_visits, list_changes
from lobemr.study.entries import Entry, read_entries
from lobemr.study.trial_data import add_listed_changes
from lobemr.tables.cells import read_numbers
from lobemr.tables.csv_writing import write_csv
from lobemr.tables.workbooks import Table
from lobemr.version import VERSION

_WHOSE = ("case", "subject", "visit", "date")
_STATE = ("folder", "edited", "reviewed", "reader", "excluded", "earlier_run")
# The columns that each table starts with. Other maps bring further changes.
_COLUMNS = {
    "function": (*_WHOSE, *FUNCTION_COLUMNS),
    "lobes": (*_WHOSE, *COLUMNS),
    "changes": CHANGE_COLUMNS,
    "maps": (*_WHOSE, *MAP_COLUMNS),
}
TABLES = tuple(f"{name}.csv" for name in _COLUMNS)


def write_tables(
    output: Path, say: Callable[[str], None] = lambda _: None, ours: Collection[str] = ()
) -> None:
    """Write the CSV tables from the cases' folders as they stand. See `staged_tables`."""
    # Of two readers who finish together, the second must see what the first stored.
    with locked(output / CASES, wait_seconds=60):
        tables, _ = make_tables(read_entries(output))
        if not (output / "maps.csv").exists() and not tables["maps"][1]:
            del tables["maps"]
        with staged_tables([output / f"{name}.csv" for name in tables], say, ours) as staged:
            for scratch, table in zip(staged.values(), tables.values(), strict=True):
                write_csv(scratch, *table)


def make_tables(entries: Sequence[Entry]) -> tuple[dict[str, Table], list[str]]:
    """Return each table's columns and rows by its name, and which columns are the list's."""
    owned = {
        name: [(entry.case.name, row) for entry in entries for row in _list_rows(entry, key)]
        for name, key in (("function", "function_rows"), ("lobes", "lobe_rows"))
    }
    owned["changes"] = [
        (name, row)
        for visits in group_visits(entries).values()
        for name, rows in list_changes(visits).items()
        for row in rows
    ]
    owned["maps"] = [(e.case.name, row) for e in entries for row in _list_rows(e, "map_rows")]
    columns = {name: dict.fromkeys(first) for name, first in _COLUMNS.items()}
    columns["changes"] |= dict.fromkeys(key for _, row in owned["changes"] for key in row)
    for name in columns:
        columns[name] |= dict.fromkeys(_STATE[:1] if name == "changes" else _STATE)
    listed = _carry_columns(entries, {column for each in columns.values() for column in each})
    facts = {entry.case.name: _describe_case(entry) for entry in entries}
    for column, cells in listed.items():
        for each, cell in zip(facts.values(), cells, strict=True):
            each[column] = cell
    tables: dict[str, Table] = {
        name: ((*columns[name], *listed), [row | facts[case] for case, row in rows])
        for name, rows in owned.items()
    }
    return tables | {"changes": add_listed_changes(tables, list(listed))}, list(listed)


def describe_failure(entry: Entry) -> str:
    if entry.earlier_run:
        return f"From an earlier run, as this one failed: {entry.failure}"
    if entry.failure and (entry.folder / LABELS).exists():
        return f"{entry.failure} The files in its folder are not from this run."
    return entry.failure


def _describe_case(entry: Entry) -> Record:
    case = entry.case
    return {
        **{"case": case.name, "subject": case.subject, "visit": case.visit, "date": case.date},
        "folder": f"{CASES}/{case.folder_name}",
        "covered": entry.counted.lobe_rows[0].get("covered") if entry.counted else None,
        **{key: getattr(entry, key) for key in _STATE[1:]},
    }


def _carry_columns(entries: Sequence[Entry], taken: Collection[str]) -> dict[str, Iterable[object]]:
    """Gather the list's own columns. One that is named like one of ours becomes list_<name>."""
    names = dict.fromkeys(name for entry in entries for name in entry.case.columns)
    carried: dict[str, Iterable[object]] = {
        f"list_{name}" if name in taken else name: read_numbers(
            [entry.case.columns.get(name, "") for entry in entries]
        )
        for name in names
    }
    return carried


def _list_rows(entry: Entry, key: str) -> Iterator[Record]:
    """List a case's rows. One that failed or was excluded has one row, with no numbers."""
    failure = describe_failure(entry)
    if entry.counted:
        for row in getattr(entry.counted, key):
            yield row | {"notes": f"{failure} {row['notes'] or ''}".strip()}
    elif key != "map_rows":
        flags = "excluded" if entry.excluded else "failed"
        yield {"flags": flags, "version": VERSION, "notes": failure}
