"""What is slow to write of a study: the cases' pictures, the pages, and the workbook."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from lobemr.datasets.batch_folder import CASES, LABELS, find_result, read_outcome
from lobemr.datasets.cases import Case, number_repeats
from lobemr.errors import InputError
from lobemr.jobs.background import ProgressCallback, map_in_background, usable_cores
from lobemr.results.page import DISCLAIMER
from lobemr.storage.json_format import JsonFormat
from lobemr.storage.locking import locked
from lobemr.storage.overwriting import staged_tables
from lobemr.storage.staging import sha256_of
from lobemr.study.case_numbers import (
    PAGE,
    SECTION,
    draw_case,
    hash_labels,
    is_drawn,
    measure_case,
    read_lobes,
)
from lobemr.study.case_work import fingerprint
from lobemr.study.changes import group_visits
from lobemr.study.entries import Entry, doubtful_first, read_entries, tally
from lobemr.study.study_tables import describe_failure, make_tables
from lobemr.study.subject_page import COLOURS, MEASURES, draw_subject, get_series, list_lobes
from lobemr.tables.csv_writing import Cell
from lobemr.tables.figures import embed_figure, new_figure
from lobemr.tables.pages import Html, element, table, write_page
from lobemr.tables.workbooks import write_workbook
from lobemr.version import VERSION

WORKBOOK, SUBJECTS = "study.xlsx", "subjects"
# By file name: what each subject's page was made from, and its hash.
_MADE_FROM, _MADE_FROM_FORMAT = ".pages", JsonFormat("lobemr subject pages", 1)
# Starting a process takes about as long as drawing this many pages.
_PAGES_A_PROCESS = 4
_STYLE = """
@page { size: A4; margin: 12mm; }
td:first-child { white-space: nowrap; }
article { content-visibility: auto; contain-intrinsic-size: auto 50em; }
@media print {
  body { font-size: 8pt; line-height: 1.25; max-width: none; margin: 0; padding: 0; }
  th, td { padding-block: 0.05em; }
  article { content-visibility: visible; }
  article img { max-height: 62mm; }
}
"""


def update_pages(
    output: Path,
    progress: ProgressCallback = lambda fraction, step: None,
    *,
    workers: int | None = None,
    say: Callable[[str], None] = lambda _: None,
    ours: Collection[str] = (),
) -> None:
    """Bring a study's pictures, pages and workbook up to date with its cases' numbers."""
    with locked(output / SUBJECTS, wait_seconds=3600):
        progress(0, "Drawing corrected cases")
        for entry in read_entries(output):
            if entry.measured and not is_drawn(entry.case, entry.outcome):
                _redraw_case(entry, say)
        entries = read_entries(output)
        pages = _write_subject_pages(output, entries, progress, workers or usable_cores(), say)
        progress(0.9, "Writing the workbook and the study's page")
        tables = {
            name: each for name, each in make_tables(entries).items() if name != "maps" or each[1]
        }
        with staged_tables([output / WORKBOOK, output / PAGE], say, ours) as staged:
            write_workbook(staged[output / WORKBOOK], tables, dates=("date", "previous_date"))
            write_page(staged[output / PAGE], "Lung lobes: the study", _draw_study(entries, pages))


def _redraw_case(entry: Entry, say: Callable[[str], None]) -> None:
    folder = entry.folder
    with locked(folder, wait_seconds=60):
        outcome = read_outcome(folder)
        # Lobes that were changed by hand since wait for the next batch, which checks them.
        if outcome.get("labels") == hash_labels(folder):
            result = read_lobes(find_result(folder) or folder / LABELS)
            draw_case(folder, entry.case, measure_case(folder, result, outcome), outcome, say)


def _write_subject_pages(
    output: Path,
    entries: Sequence[Entry],
    progress: ProgressCallback,
    workers: int,
    say: Callable[[str], None],
) -> dict[str, str]:
    """Write the pages whose visits have changed, and return each subject's file name."""
    folder = output / SUBJECTS
    subjects = {s: v for s, v in group_visits(entries).items() if any(e.measured for e in v)}
    unique = number_repeats(Case(subject, folder) for subject in subjects)
    names = {s: f"{each.folder_name}.html" for s, each in zip(subjects, unique, strict=True)}
    before = (_MADE_FROM_FORMAT.read(folder / _MADE_FROM) or {}).get("pages", {})
    sources = {
        names[subject]: fingerprint(VERSION, [(e.case, e.failure, e.stored) for e in visits])
        for subject, visits in subjects.items()
    }
    made = {
        n: before[n]
        for n in sources
        if before.get(n, [""])[0] == sources[n] and (folder / n).exists()
    }
    stale = [visits for subject, visits in subjects.items() if names[subject] not in made]
    for done, (visits, parts) in enumerate(_draw_subjects(stale, workers)):
        progress(0.1 + 0.8 * done / len(stale), "Writing the subjects' pages")
        subject = visits[0].case.subject
        if isinstance(parts, InputError):
            say(f"The page of {subject} could not be drawn: {parts}")
            parts = [element("p", f"This page could not be drawn: {parts}", class_="failure")]
            sources[names[subject]] = ""
        path = folder / names[subject]
        with staged_tables([path], say) as staged:
            write_page(staged[path], f"Subject {subject}", parts)
        made[path.name] = [sources[path.name], sha256_of(path)]
    # A page that we wrote for a subject who is now named otherwise would show outdated numbers.
    for path in (folder / name for name in before.keys() - made.keys()):
        if path.is_file() and sha256_of(path) == before[path.name][1]:
            path.unlink()
    _MADE_FROM_FORMAT.write(folder / _MADE_FROM, {"pages": made})
    return names


def _draw_subjects(subjects: list[list[Entry]], workers: int) -> Iterable[tuple[list[Entry], Any]]:
    workers = min(workers, len(subjects) // _PAGES_A_PROCESS)
    if workers > 1:
        return map_in_background("Drawing", draw_subject, subjects, workers)
    return ((visits, draw_subject(visits, lambda fraction, step: None)) for visits in subjects)


def _draw_study(entries: Sequence[Entry], pages: dict[str, str]) -> Iterator[Html]:
    ordered = doubtful_first(entries)
    with_maps = any(entry.counts and entry.outcome.get("has_maps") for entry in entries)
    measures = ["vdp_percent", "qdp_percent"] if with_maps else ["volume_ml"]
    yield element("style", Html(_STYLE))
    yield element("p", tally(entries))
    if counted := [entry for entry in entries if entry.counts]:
        yield _plot_lobes(counted, measures)
        yield element("p", "Each dot is one exam, and each bar the median.", class_="note")
    yield element("p", "The most doubtful come first, and those that a reader has seen come last.")
    headings = ["Case", "Subject", "Visit", "Date", "Flags", "Lowest confidence"]
    headings += ["VDP (%)", "QDP (%)"] * with_maps + ["Review"]
    yield table(headings, (_list_case(*each, pages, with_maps) for each in enumerate(ordered)))
    for place, entry in enumerate(ordered):
        yield element("article", *_show_case(entry), id=f"exam-{place}")
    yield DISCLAIMER


def _plot_lobes(entries: Sequence[Entry], measures: Sequence[str]) -> Html:
    numbers = [entry.lobe_numbers() for entry in entries]
    lobes = list_lobes(numbers)
    figure, row = new_figure(4.8 * len(measures), len(measures))
    for axes, key in zip(row, measures, strict=True):
        for place, lobe in enumerate(lobes):
            if values := get_series(numbers, lobe, key)[1]:
                # Steps of the golden ratio spread the dots evenly, and alike in every run.
                spread = (np.arange(len(values)) * 0.618 + 0.5) % 1 - 0.5
                axes.scatter(place + spread / 2, values, 14, color=COLOURS[lobe], alpha=0.8)
                axes.hlines(np.median(values), place - 0.35, place + 0.35, color="black")
        axes.set_xticks(range(len(lobes)), lobes)
        axes.set_title(MEASURES[key])
    return embed_figure(figure, f"{' and '.join(map(MEASURES.__getitem__, measures))} by lobe")


def _list_case(place: int, entry: Entry, pages: dict[str, str], with_maps: bool) -> list[Cell]:
    case, lung = entry.case, entry.lobe_numbers().get("lung", {}) if entry.counts else {}
    page = pages.get(case.subject)
    shares = [lung.get(key) for key in ("vdp_percent", "qdp_percent") if with_maps]
    state = "excluded" if entry.excluded else "reviewed" if entry.reviewed else ""
    return [
        element("a", case.name, href=f"#exam-{place}"),
        element("a", case.subject, href=f"{SUBJECTS}/{quote(page)}") if page else case.subject,
        case.visit,
        element("span", case.date, style="white-space: nowrap"),
        "failed" if entry.failure else entry.flags,
        entry.confidence and round(entry.confidence, 2),
        *(share and round(share, 1) for share in shares),
        state or "edited" * entry.edited,
    ]


def _show_case(entry: Entry) -> Iterator[Html]:
    yield element("h2", entry.case.name)
    if entry.excluded:
        yield element("p", element("b", "excluded"), f": {entry.excluded}", class_="warning")
    if entry.failure:
        yield element("p", element("b", "failed"), f": {describe_failure(entry)}", class_="failure")
    if note := entry.outcome.get("no_maps"):
        yield element("p", note, class_="warning")
    if entry.measured and (entry.folder / SECTION).exists():
        yield Html((entry.folder / SECTION).read_text(encoding="utf-8"))
        link = f"{CASES}/{quote(entry.case.folder_name)}/{PAGE}"
        yield element("p", element("a", "This exam's page", href=link))
