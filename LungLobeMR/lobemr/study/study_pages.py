"""What is slow to write of a study: the cases' pictures, the pages, and the workbook."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from lobemr.analysis.facts import fingerprint
from lobemr.analysis.folder import PICTURE
from lobemr.analysis.reporting import PAGE
from lobemr.datasets.batch_folder import CASES, read_paths
from lobemr.datasets.cases import Case, number_repeats
from lobemr.errors import InputError, user_message
from lobemr.jobs.background import ProgressCallback, map_in_background, usable_cores
from lobemr.reports.report_model import DISCLAIMER
from lobemr.storage.json_format import JsonFormat
from lobemr.storage.locking import locked
from lobemr.storage.overwriting import staged_tables
from lobemr.storage.staging import sha256_of
from lobemr.study.changes import group_visits
from lobemr.study.entries import Entry, read_entries, tally, uncertain_first
from lobemr.study.exam_reports import Drawing, draw_case, make_contexts, needs_drawing
from lobemr.study.study_tables import describe_failure, make_tables, write_tables
from lobemr.study.subject_page import (
    NAMES,
    draw_subject,
)
from lobemr.study.trial import SUMMARY_PAGE, write_summary
from lobemr.tables.csv_writing import Cell
from lobemr.tables.pages import Html, element, picture, table, write_page
from lobemr.tables.workbooks import write_workbook
from lobemr.version import VERSION

WORKBOOK, SUBJECTS = "study.xlsx", "subjects"
# By file name: what each subject's page was made from, and its hash; and the same for the study's.
_MADE_FROM, _MADE_FROM_FORMAT = ".pages", JsonFormat("lobemr subject pages", 1)
# Starting a process takes about as long as drawing this many pages.
_PAGES_A_PROCESS = 3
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
    cases: Sequence[Case] = (),
    dicom: bool = False,
    workers: int | None = None,
    say: Callable[[str], None] = lambda _: None,
    ours: Collection[str] = (),
) -> None:
    """Bring a study's reports, tables, pages and workbook up to date with its cases' folders.

    A batch gives its `cases`, which know their exams' files.
    """
    workers = workers or usable_cores()
    with locked(output / SUBJECTS, wait_seconds=3600):
        stale = list(filter(needs_drawing, _list_drawings(output, cases, dicom=dicom)))
        for done, (drawing, said) in enumerate(_draw_all(draw_case, stale, workers)):
            progress(0.5 * done / len(stale), "Writing the exams' reports")
            for message in [f"No report: {said}"] if isinstance(said, InputError) else said:
                say(f"{drawing.entry.case.name}: {message}")
        write_tables(output, say, ours)
        entries = read_entries(output)
        before = _MADE_FROM_FORMAT.read(output / SUBJECTS / _MADE_FROM) or {}
        names, pages = _write_subject_pages(
            entries, before.get("pages", {}), progress, workers, say
        )
        tables, listed = make_tables(entries)
        write_summary(output, tables, listed, say)
        files, made_from = [output / WORKBOOK, output / PAGE], _describe(entries)
        if before.get("study") != [made_from, *(f.is_file() and sha256_of(f) for f in files)]:
            progress(0.9, "Writing the workbook and the study's page")
            tables = {n: each for n, each in tables.items() if n != "maps" or each[1]}
            with staged_tables(files, say, ours) as staged:
                write_workbook(staged[output / WORKBOOK], tables, dates=("date", "previous_date"))
                write_page(
                    staged[output / PAGE], "Lung lobes: the study", _draw_study(entries, names)
                )
        record = {"pages": pages, "study": [made_from, *map(sha256_of, files)]}
        _MADE_FROM_FORMAT.write(output / SUBJECTS / _MADE_FROM, record)


def _list_drawings(output: Path, cases: Sequence[Case], *, dicom: bool) -> list[Drawing]:
    entries = read_entries(output)
    contexts, paths = make_contexts(output, entries), read_paths(output)
    known = {case.name: case for case in cases}
    drawings = []
    for entry in entries:
        if (name := entry.case.name) in contexts:
            case = known.get(name) or replace(entry.case, path=paths.get(name, entry.folder))
            drawings.append(Drawing(replace(entry, case=case), contexts[name], dicom))
    return drawings


def _describe(entries: Sequence[Entry]) -> str:
    """Hash all that pages show of these cases."""
    stored = [e.stored and (e.stored.state, e.stored.report_for, e.excluded) for e in entries]
    return fingerprint(VERSION, [(e.case, e.failure, e.reader) for e in entries], stored)


def _write_subject_pages(
    entries: Sequence[Entry],
    before: dict[str, list[str]],
    progress: ProgressCallback,
    workers: int,
    say: Callable[[str], None],
) -> tuple[dict[str, str], dict[str, list[str]]]:
    """Write the pages whose visits have changed. Return their names, and `before` anew."""
    subjects = {s: v for s, v in group_visits(entries).items() if any(e.numbers for e in v)}
    unique = number_repeats(Case(subject, Path()) for subject in subjects)
    names = {s: f"{each.folder_name}.html" for s, each in zip(subjects, unique, strict=True)}
    folder = entries[0].output / SUBJECTS if entries else Path()
    sources = {names[subject]: _describe(visits) for subject, visits in subjects.items()}
    made = {
        n: before[n]
        for n in sources
        if before.get(n, [""])[0] == sources[n] and (folder / n).exists()
    }
    stale = [visits for subject, visits in subjects.items() if names[subject] not in made]
    for done, (visits, parts) in enumerate(_draw_all(draw_subject, stale, workers)):
        progress(0.5 + 0.4 * done / len(stale), "Writing the subjects' pages")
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
    return names, made


def _draw_all(
    draw: Callable[..., Any], items: list[Any], workers: int
) -> Iterator[tuple[Any, Any]]:
    """Yield each item with what `draw` gives for it, or with the InputError that it met."""
    if (workers := min(workers, len(items) // _PAGES_A_PROCESS)) > 1:
        return map_in_background("Drawing", partial(_try_drawing, draw), items, workers)
    return ((item, _try_drawing(draw, item, None)) for item in items)


def _try_drawing(draw: Callable[..., Any], item: Any, progress: ProgressCallback | None) -> Any:
    try:
        return draw(item, progress)
    except Exception as error:  # One page must not cost the study its tables.
        return InputError(user_message(error) or f"Unexpected {type(error).__name__}.")


def _draw_study(entries: Sequence[Entry], pages: dict[str, str]) -> Iterator[Html]:
    ordered = uncertain_first(entries)
    with_maps = any(entry.counted and entry.counted.has_maps for entry in entries)
    yield element("style", Html(_STYLE))
    yield element("p", tally(entries))
    yield element(
        "p", element("a", "The study's result, by group, visit and lobe", href=SUMMARY_PAGE)
    )
    yield element("p", "The most uncertain come first, and those that a reader has seen come last.")
    headings = ["Case", "Subject", "Visit", "Date", "Flags", "Lowest confidence"]
    headings += ["Quality", "VDP (%)", "QDP (%)"] * with_maps + ["Review"]
    yield table(headings, (_list_case(*each, pages, with_maps) for each in enumerate(ordered)))
    for place, entry in enumerate(ordered):
        yield element("article", *_show_case(entry), id=f"exam-{place}")
    yield element("p", DISCLAIMER, class_="note")


def _list_case(place: int, entry: Entry, pages: dict[str, str], with_maps: bool) -> list[Cell]:
    case, lung = entry.case, entry.counted.by_lobe.get("lung", {}) if entry.counted else {}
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
        *[entry.quality] * with_maps,
        *(share and round(share, 1) for share in shares),
        state or "edited" * entry.edited,
    ]


def _show_case(entry: Entry) -> Iterator[Html]:
    yield element("h2", entry.case.name)
    if entry.excluded:
        yield element("p", element("b", "excluded"), f": {entry.excluded}", class_="warning")
    if entry.failure:
        yield element("p", element("b", "failed"), f": {describe_failure(entry)}", class_="failure")
    if not (entry.numbers and entry.stored):
        return
    if entry.stored.no_maps:
        yield element("p", entry.stored.no_maps, class_="warning")
    for flag in entry.numbers.flags:
        yield element("p", element("b", flag.code), f": {flag.message}", class_="warning")
    if (file := entry.folder / PICTURE).is_file():
        yield picture(file.read_bytes(), "The lobes on their image", "image/jpeg")
    rows = entry.numbers.lobe_rows
    volumes = ("absent" if row["volume_ml"] is None else round(row["volume_ml"]) for row in rows)
    yield table(["", *(NAMES[row["lobe"]] for row in rows)], [["Volume (ml)", *volumes]])
    link = f"{CASES}/{quote(entry.case.folder_name)}/{PAGE}"
    yield element("p", element("a", "This exam's report", href=link))
