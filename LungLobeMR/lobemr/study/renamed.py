"""Keeping a person's correction with its exam when the case gets another name.

A second visit turns the case p2 into p2/2023, for example.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from lobemr.results.destination import holds_work
from lobemr.study.case_work import Job, read_outcome, source_of
from lobemr.study.layout import LABELS


def move_corrections(cases: Path, jobs: Sequence[Job], say: Callable[[str], None]) -> None:
    """Rename the folders in `cases` whose exam is now another job's, and name the rest."""
    in_use = {job.folder.name.casefold() for job in jobs}
    stranded = {
        labels.parent: read_outcome(labels.parent).get("source")
        for labels in sorted(cases.glob(f"*/{LABELS}"))
        if labels.parent.name.casefold() not in in_use and holds_work(labels)
    }
    for job in jobs:
        if not stranded or job.case.problem or job.folder.exists():
            continue
        # An exam that cannot be read fails in its own job, with the cause.
        with suppress(OSError):
            source = source_of(job.case)
            if folder := next((old for old in stranded if stranded[old] == source), None):
                folder.rename(job.folder)
                del stranded[folder]
                say(f"The corrected case in {folder.name} is now {job.case.name}.")
    if stranded:
        names = ", ".join(folder.name for folder in stranded)
        say(f"Corrected cases of no exam in this run, which stay out of the table: {names}")
