"""The tidy tables of a whole study."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path

from lobemr.analysis.function_table import FUNCTION_COLUMNS
from lobemr.analysis.quantify import columns as map_columns
from lobemr.datasets.batch_folder import CASES, LABELS
from lobemr.functional.defects import DEFAULT_RULE
from lobemr.results.lobe_table import COLUMNS
from lobemr.storage.json_format import Record
from lobemr.storage.locking import locked
from lobemr.storage.overwriting import staged_tables
from lobemr.study.changes import CHANGE_COLUMNS, compare_visits, group_visits, pair_visits
from lobemr.study.entries import Entry, read_entries
from lobemr.tables.cells import read_numbers
from lobemr.tables.csv_writing import write_csv
from lobemr.tables.workbooks import Table
from lobemr.version import VERSION

_WHOSE = ("case", "subject", "visit", "date")
_STATE = ("folder", "edited", "reviewed", "reader", "excluded", "earlier_run")
# The first release's columns keep their places in lobes.csv.
_COLUMNS = {
    "function": (*_WHOSE, *FUNCTION_COLUMNS, "covered", *_STATE),
    "lobes": (*COLUMNS, *_WHOSE, *_STATE),
    "changes": (*CHANGE_COLUMNS, "folder"),
    "maps": (*_WHOSE, *map_columns(DEFAULT_RULE), "unit", *_STATE),
}
TABLES = tuple(f"{name}.csv" for name in _COLUMNS)


def write_tables(
    output: Path, say: Callable[[str], None] = lambda _: None, ours: Collection[str] = ()
) -> None:
    """Write the CSV tables from the cases' folders as they stand. See `staged_tables`."""
    # Of two readers who finish together, the second must see what the first stored.
    with locked(output / CASES, wait_seconds=60):
        tables = make_tables(read_entries(output))
        if not (output / "maps.csv").exists() and not tables["maps"][1]:
            del tables["maps"]
        with staged_tables([output / f"{name}.csv" for name in tables], say, ours) as staged:
            for scratch, table in zip(staged.values(), tables.values(), strict=True):
                write_csv(scratch, *table)


def make_tables(entries: Sequence[Entry]) -> dict[str, Table]:
    """Return each table's columns and rows, by its name."""
    listed = _carry_columns(entries)
    facts = {entry.case.name: _describe_case(entry) for entry in entries}
    for column, cells in listed.items():
        for each, cell in zip(facts.values(), cells, strict=True):
            each[column] = cell
    rows = {
        name: [row | facts[e.case.name] for e in entries for row in _list_rows(e, key)]
        for name, key in (("function", "function_rows"), ("lobes", "rows"), ("maps", "map_rows"))
    }
    rows["changes"] = [
        facts[after.case.name] | row
        for visits in group_visits(entries).values()
        for before, after in pair_visits(visits)
        for row in compare_visits(before, after)
    ]
    return {
        name: (dict.fromkeys((*columns, *listed)), rows[name]) for name, columns in _COLUMNS.items()
    }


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
        "covered": entry.outcome["rows"][0].get("covered") if entry.counts else None,
        **{key: getattr(entry, key) for key in _STATE[1:]},
    }


def _carry_columns(entries: Sequence[Entry]) -> dict[str, Iterable[object]]:
    """Gather the list's own columns. One that is named like one of ours becomes list_<name>."""
    taken = {column for columns in _COLUMNS.values() for column in columns}
    names = dict.fromkeys(name for entry in entries for name in entry.case.columns)
    carried: dict[str, Iterable[object]] = {
        f"list_{name}" if name in taken else name: read_numbers(
            [entry.case.columns.get(name, "") for entry in entries]
        )
        for name in names
    }
    return carried


def _list_rows(entry: Entry, key: str) -> Iterator[Record]:
    """A case that failed or was excluded has one row, with no numbers."""
    failure = describe_failure(entry)
    if entry.counts:
        for row in entry.outcome.get(key, ()):
            yield row | {"notes": f"{failure} {row['notes'] or ''}".strip()}
    elif key != "map_rows":
        flags = "excluded" if entry.excluded else "failed"
        yield {"flags": flags, "version": VERSION, "notes": failure}
