"""Running a batch from start to finish."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from lobemr.datasets.finding import find_cases
from lobemr.errors import InputError
from lobemr.exams.assembly import Frames
from lobemr.jobs.pool import answers
from lobemr.results.destination import check_writable
from lobemr.segmentation.models import load_models
from lobemr.study.case_work import Job, Report, run_job
from lobemr.study.layout import CASES, PAGE, TABLE
from lobemr.study.renamed import move_corrections
from lobemr.study.summary import Finished, clear_summary, write_summary

_CRASH = "The process that worked on this exam died, perhaps for lack of memory. Try --jobs 1."


def run_batch(
    source: Path,
    output: Path,
    *,
    lung_only: bool = False,
    frames: Frames = None,
    series: int | Sequence[int] | None = None,
    model_folders: Sequence[Path] = (),
    workers: int | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
    say: Callable[[str], None] = lambda message: None,
) -> Finished:
    """Segment the exams of a folder or CSV list into `output`, and write the table and page.

    It starts processes, so a script calls it under `if __name__ == "__main__":`.
    """
    for name in (TABLE, PAGE):
        check_writable(output / name, [source])
    try:
        cases = find_cases(source, output, say)
        hashes = load_models(model_folders).hashes
    except InputError as error:
        if (output / TABLE).exists():
            raise InputError(f"{error} {TABLE} and {PAGE} are from an earlier run.") from error
        raise
    for kept in clear_summary(output):
        say(f"A file that someone had changed is now {kept.name}.")
    workers = min(workers or usable_cores(), len(cases))
    threads = max(usable_cores() // workers, 1)
    jobs = [
        Job(
            replace(case, frames=case.frames or frames, series=case.series or series),
            output / CASES / case.folder_name,
            lung_only,
            tuple(model_folders),
            dict(hashes),
            threads,
        )
        for case in cases
    ]
    move_corrections(output / CASES, jobs, say)
    reports: dict[str, Report] = {}
    progress(0, len(jobs))
    for job, answer in answers(run_job, jobs, workers):
        report = reports[job.case.name] = answer or Report(failure=_CRASH)
        if report.failure:
            say(f"{job.case.name} failed: {report.failure}")
        elif report.flags:
            say(f"{job.case.name} flagged: {report.flags}")
        progress(len(reports), len(jobs))
    finished = [(job, reports[job.case.name]) for job in jobs]
    write_summary(output, finished)
    return finished


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    # Windows can wait on no more pipes than this at once.
    return min(os.cpu_count() or 1, 60)
