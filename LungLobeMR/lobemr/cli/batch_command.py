"""`lobemr batch`."""

import argparse
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from lobemr.cli.function_command import add_analysis_arguments, read_request
from lobemr.cli.progress import Progress
from lobemr.errors import InputError
from lobemr.functional.slice_quality import FAILED, LIMITED
from lobemr.study.batch import run_batch
from lobemr.study.entries import ARRIVING, Entry, tally


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        type=Path,
        metavar="FOLDER_OR_CSV",
        help="a folder of exams, or a list with the column 'path' and, if wanted, 'subject', "
        "'visit', 'date' and more",
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="DIR",
        help="the folder for the results; a second run into it resumes",
    )
    add_analysis_arguments(parser)
    parser.add_argument(
        "--no-function", action="store_true", help="do not map ventilation and perfusion"
    )
    parser.add_argument(
        "--keep-columns",
        nargs="+",
        default=[],
        metavar="NAME",
        help="further columns of the list to carry into the tables",
    )
    parser.add_argument(
        "--controls",
        default="",
        metavar="GROUP",
        help="the list's group of controls, which gives the limits of normal (default: healthy)",
    )
    parser.add_argument(
        "--settle",
        type=float,
        default=0,
        metavar="MINUTES",
        help="leave an exam for the next run if a file of it arrived within this time",
    )
    parser.add_argument(
        "--jobs", type=int, metavar="N", help="exams to analyse at once (default: one a core)"
    )
    parser.add_argument(
        "--share",
        metavar="K/N",
        help="analyse only part K of N, as on a cluster; a last run without it joins the parts",
    )


def run(arguments: argparse.Namespace) -> int:
    if arguments.jobs is not None and not 1 <= arguments.jobs <= 60:
        raise InputError("--jobs takes a number from 1 to 60.")
    share = _read_share(arguments.share)
    request = read_request(arguments)
    with Progress() as progress:
        entries = run_batch(
            arguments.source,
            arguments.output,
            replace(request, function=None) if arguments.no_function else request,
            keep_columns=arguments.keep_columns,
            controls=arguments.controls,
            dicom=arguments.dicom,
            settle_minutes=arguments.settle,
            share=share,
            workers=arguments.jobs,
            progress=_Countdown(progress).show,
            say=progress.say,
        )
    print(tally(entries))
    if resumed := sum(entry.resumed for entry in entries):
        print(f"Taken over from an earlier run: {resumed}.")
    for line in _list_news(entries, dicom=arguments.dicom):
        print(line)
    if share:
        # A share's failed exams are rows of the study, and must not keep it from being joined.
        print("When all shares are done, run the command without --share to write the tables.")
        return 0
    print("See report.html and summary.html in the output folder, and the tables beside them.")
    arrived = [entry for entry in entries if entry.failure != ARRIVING]
    return int(bool(arrived) and all(entry.failure for entry in arrived))


def _list_news(entries: Sequence[Entry], *, dicom: bool) -> Iterator[str]:
    """Name what is new in this run, and all that still needs someone's attention."""
    waiting = [entry for entry in entries if not entry.excluded]
    kinds = {
        "New or changed": [e for e in entries if not (e.resumed or e.failure)],
        "Of poor quality": [
            e for e in waiting if e.quality in (LIMITED, FAILED) and not e.reviewed
        ],
        "Failed": [e for e in waiting if e.failure not in ("", ARRIVING)],
        "Not read from DICOM, and so not exported": [
            e
            for e in waiting
            if dicom and e.numbers and e.stored and not e.stored.facts.dicom_images
        ],
        "Still arriving": [e for e in entries if e.failure == ARRIVING],
    }
    for kind, which in kinds.items():
        if which:
            yield f"{kind}: {', '.join(entry.case.name for entry in which)}"


def _read_share(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    numbers = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", text)
    if not numbers or not 1 <= int(numbers[1]) <= int(numbers[2]):
        raise InputError("--share takes K/N with K from 1 to N, as in 3/10.")
    return int(numbers[1]), int(numbers[2])


class _Countdown:
    """Shows the exams done and the time left, which goes by those done in this run."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._start: tuple[float, int] | None = None

    def show(self, done: int, total: int) -> None:
        started, done_before = self._start = self._start or (time.monotonic(), done)
        text = f"Exams done: {done}/{total}"
        if done == total:
            text += ", finishing"
        elif done > done_before:
            seconds = (time.monotonic() - started) / (done - done_before) * (total - done)
            left = f"{seconds:.0f} s" if seconds < 100 else f"{seconds / 60:.0f} min"
            text += f", about {left} left"
        self._progress.show(done / total if total else 1, text)
