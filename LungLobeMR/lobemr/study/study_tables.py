"""The tables and the page of a whole study."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path

from lobemr.datasets.batch_folder import CASES, LABELS
from lobemr.results.lobe_table import COLUMNS
from lobemr.results.page import DISCLAIMER
from lobemr.storage.overwriting import staged_tables
from lobemr.study.case_work import SECTION
from lobemr.study.entries import Entry, doubtful_first, tally
from lobemr.tables.csv_writing import Cell, write_csv
from lobemr.tables.pages import Html, element, table, write_page
from lobemr.version import VERSION

TABLE, PAGE = "lobes.csv", "report.html"
_CASE_COLUMNS = ("subject", "visit", "date", "folder", "edited", "reviewed", "earlier_run")
# The list that opens the page goes on past the flagged exams until it is this long.
_ALWAYS_LISTED = 20


def write_study(
    output: Path, entries: Sequence[Entry], say: Callable[[str], None], ours: Collection[str]
) -> None:
    with staged_tables([output / TABLE, output / PAGE], say, ours) as staged:
        write_csv(staged[output / TABLE], dict.fromkeys((*COLUMNS, *_CASE_COLUMNS)), _rows(entries))
        write_page(staged[output / PAGE], "Lung lobes: batch report", _page_parts(entries))


def _rows(entries: Sequence[Entry]) -> Iterator[Mapping[str, Cell]]:
    for entry in entries:
        case, failure = entry.case, _describe_failure(entry)
        facts: dict[str, Cell] = {"case": case.name, "subject": case.subject, "visit": case.visit}
        facts |= {"date": case.date, "folder": f"{CASES}/{case.folder_name}"}
        facts |= {key: entry.outcome.get(key) for key in ("edited", "reviewed")}
        facts["earlier_run"] = entry.earlier_run
        for row in entry.outcome.get("rows") or [{"flags": "failed", "version": VERSION}]:
            yield row | facts | {"notes": f"{failure} {row.get('notes', '')}".strip()}


def _describe_failure(entry: Entry) -> str:
    if entry.earlier_run:
        return f"From an earlier run, as this one failed: {entry.failure}"
    if entry.failure and (entry.folder / LABELS).exists():
        return f"{entry.failure} The files in its folder are not from this run."
    return entry.failure


def _page_parts(entries: Sequence[Entry]) -> Iterator[Html]:
    ordered = doubtful_first(entries)
    yield element("p", f"{tally(entries)} The most doubtful come first.")
    doubtful = [
        (
            element("a", entry.case.name, href=f"#exam-{place}"),
            "failed" if entry.failure else entry.flags,
            entry.confidence and round(entry.confidence, 2),
        )
        for place, entry in enumerate(ordered)
        if entry.failure or entry.flags or place < _ALWAYS_LISTED
    ]
    yield table(("Case", "Flags", "Lowest confidence"), doubtful)
    for place, entry in enumerate(ordered):
        parts = [element("h2", entry.case.name)]
        if entry.failure:
            cause = f": {_describe_failure(entry)}"
            parts.append(element("p", element("b", "failed"), cause, class_="failure"))
        if entry.measured and (entry.folder / SECTION).exists():
            parts.append(Html((entry.folder / SECTION).read_text(encoding="utf-8")))
        yield element("article", *parts, id=f"exam-{place}")
    yield DISCLAIMER
