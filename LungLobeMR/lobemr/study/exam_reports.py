"""Drawing each case's report, which also speaks of the subject's other visits and the controls."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from lobemr.analysis.analysis import Analysis
from lobemr.analysis.context import Context
from lobemr.analysis.folder import (
    is_drawn,
    is_intact,
    name_drawings,
    read_folder,
    read_manifest,
    write_folder,
)
from lobemr.datasets.batch_folder import read_study
from lobemr.datasets.cases import Case, files_of, hide_paths
from lobemr.errors import user_message
from lobemr.functional.slice_quality import GOOD
from lobemr.jobs.background import ProgressCallback
from lobemr.storage.folder_change import holding
from lobemr.study.changes import group_visits, list_changes
from lobemr.study.entries import Entry
from lobemr.study.normal_limits import find_limits, is_control


class Drawing(NamedTuple):
    # Its case has the exam's path where DICOM may be needed.
    entry: Entry
    context: Context
    dicom: bool


def make_contexts(output: Path, entries: Sequence[Entry]) -> dict[str, Context]:
    """Return what the report of each case with numbers says of the rest of the study."""
    subjects, named = group_visits(entries), read_study(output).get("controls", "")
    # Each control counts once, with the first of their exams that is of good quality.
    controls = {
        subject: entry.counted
        for subject, visits in subjects.items()
        for entry in reversed(visits)
        if entry.counted and entry.quality == GOOD and is_control(entry.case, named)
        if entry.counted.is_covered_whole
    }
    contexts = {}
    for subject, visits in subjects.items():
        changes, ranges = list_changes(visits), share_colour_ranges(visits)
        others = [numbers for control, numbers in controls.items() if control != subject]
        for case, numbers in ((entry.case, entry.numbers) for entry in visits):
            if numbers:
                names = case.name, subject, case.visit, case.date
                limits = find_limits(numbers, others)
                contexts[case.name] = Context(*names, changes.get(case.name, ()), *limits, ranges)
    return contexts


def share_colour_ranges(visits: Sequence[Entry]) -> dict[str, tuple[float, float]]:
    """Return the ranges that span those of all of a subject's visits."""
    ranges: dict[str, tuple[float, float]] = {}
    for entry in visits:
        for name, (low, high) in entry.counted.colour_ranges.items() if entry.counted else ():
            least, most = ranges.get(name, (low, high))
            ranges[name] = min(low, least), max(high, most)
    return ranges


def needs_drawing(drawing: Drawing) -> bool:
    stored = drawing.entry.stored
    assert stored is not None
    report_for, dicom_for = name_drawings(stored, drawing.context)
    has_dicom = drawing.entry.reached and bool(stored.facts.dicom_images)
    wants_dicom = has_dicom and (drawing.dicom or stored.wants_dicom)
    return (
        report_for != stored.report_for
        or (wants_dicom and dicom_for != stored.dicom_for)
        or not is_drawn(drawing.entry.folder, stored)
    )


def draw_case(drawing: Drawing, _progress: ProgressCallback | None = None) -> list[str]:
    """Write a case's maps, reports and DICOM, and return what the user should be told."""
    entry, said = drawing.entry, list[str]()
    with holding(entry.folder, wait_seconds=60):
        stored = read_manifest(entry.folder)
        # What was changed since waits for the next turn, which checks and measures it.
        if stored and stored == entry.stored and is_intact(entry.folder, stored):
            analysis = read_folder(entry.folder)
            if drawing.dicom or stored.wants_dicom:
                exported = with_dicom_images(analysis, entry.case, said.append)
                try:
                    write_folder(exported, entry.folder, drawing.context, said.append, dicom=True)
                    return said
                except Exception as error:  # An odd header costs neither the report nor the batch.
                    cause = user_message(error) or f"Unexpected {type(error).__name__}."
                    said.append(f"No DICOM was written: {hide_paths(cause, entry.case)}")
            write_folder(analysis, entry.folder, drawing.context, said.append)
    return said


def with_dicom_images(
    analysis: Analysis, case: Case, say: Callable[[str], None] = lambda _: None
) -> Analysis:
    """Find the exam's DICOM images again, which its exports refer to."""
    if analysis.segmentation.sources or not analysis.facts.dicom_images:
        return analysis
    try:
        sources = analysis.facts.find_dicom_images(case.files or files_of(case.path))
    except OSError:
        sources = ()
    if not sources:
        say("No DICOM was written, as the exam's own files are out of reach or have changed.")
    return replace(analysis, segmentation=replace(analysis.segmentation, sources=sources))
