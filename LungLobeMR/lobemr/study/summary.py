"""The one table and the one page of a batch."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from lobemr.results.lobe_table import COLUMNS
from lobemr.results.page import DISCLAIMER
from lobemr.results.record import sha256_of
from lobemr.storage.older_tables import set_aside
from lobemr.study.case_work import Job, Report, read_outcome
from lobemr.study.layout import MARKER, MARKER_FORMAT, PAGE, TABLE
from lobemr.tables.csv_writing import Cell, write_csv
from lobemr.tables.pages import Html, element, table, write_page
from lobemr.version import VERSION

Finished = Sequence[tuple[Job, Report]]
# The list that opens the page goes on past the flagged exams until it is this long.
_ALWAYS_LISTED = 20


def clear_summary(output: Path) -> list[Path]:
    """Take away an earlier table and page, so that they cannot pass for this run's.

    One that someone changed, or that is not ours, is renamed instead. Returns the new names.
    """
    written = (MARKER_FORMAT.read(output / MARKER) or {}).get("written", {})
    kept = []
    for path in (output / TABLE, output / PAGE):
        if path.exists() and written.get(path.name) != sha256_of(path):
            kept.append(set_aside(path))
        path.unlink(missing_ok=True)
    _mark(output, {})
    return kept


def write_summary(output: Path, finished: Finished) -> None:
    write_csv(output / TABLE, COLUMNS, _rows(finished))
    write_page(output / PAGE, "Lung lobes: batch report", _page_parts(finished))
    _mark(output, {name: sha256_of(output / name) for name in (TABLE, PAGE)})


def _mark(output: Path, written: dict[str, str]) -> None:
    MARKER_FORMAT.write(output / MARKER, {"written": written})


def _rows(finished: Finished) -> Iterator[Mapping[str, Cell]]:
    for job, report in finished:
        if report.failure:
            yield {
                "case": job.case.name,
                "flags": "failed",
                "version": VERSION,
                "notes": report.failure,
            }
        else:
            yield from read_outcome(job.folder)["rows"]


def _page_parts(finished: Finished) -> Iterator[Html]:
    ordered = sorted(finished, key=lambda item: (not item[1].failure, -item[1].doubt))
    yield element("p", f"{tally(finished)} The most doubtful come first.")
    doubtful = [
        (
            element("a", job.case.name, href=f"#exam-{place}"),
            "failed" if report.failure else report.flags,
            report.confidence and round(report.confidence, 2),
        )
        for place, (job, report) in enumerate(ordered)
        if report.failure or report.flags or place < _ALWAYS_LISTED
    ]
    yield table(("Case", "Flags", "Lowest confidence"), doubtful)
    for place, (job, report) in enumerate(ordered):
        if report.failure:
            cause = element("p", element("b", "failed"), f": {report.failure}", class_="failure")
            section = element("section", element("h2", job.case.name), cause)
        else:
            section = Html(read_outcome(job.folder)["section"])
        yield element("div", section, id=f"exam-{place}")
    yield DISCLAIMER


def tally(finished: Finished) -> str:
    failed = sum(bool(report.failure) for _, report in finished)
    flagged = sum(bool(report.flags) for _, report in finished)
    total = len(finished)
    return f"Segmented {total - failed} of {total}; {flagged} flagged, {failed} failed."
