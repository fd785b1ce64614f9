"""`lobemr batch`."""

import argparse
import sys
from contextlib import ExitStack
from pathlib import Path

from tqdm import tqdm

from lobemr.cli.segment import add_segmenting_arguments
from lobemr.cohort.batch import run_batch
from lobemr.cohort.layout import PAGE, TABLE
from lobemr.cohort.summary import tally
from lobemr.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        type=Path,
        metavar="FOLDER_OR_CSV",
        help="a folder of exams, or a list with the columns 'path' and, if wanted, 'case'",
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="DIR",
        help="the folder for the results; a second run into it resumes",
    )
    add_segmenting_arguments(parser)
    parser.add_argument(
        "--jobs", type=int, metavar="N", help="exams at once (default: one for each core)"
    )


def run(arguments: argparse.Namespace) -> int:
    if arguments.jobs is not None and not 1 <= arguments.jobs <= 60:
        raise InputError("--jobs takes a number from 1 to 60.")
    with ExitStack() as stack:
        bars: list[tqdm] = []

        def progress(done: int, total: int) -> None:
            if not bars:
                bars.append(stack.enter_context(tqdm(total=total, unit="exam")))
            bars[0].update(done - bars[0].n)

        finished = run_batch(
            arguments.source,
            arguments.output,
            lung_only=arguments.lung_only,
            frames=arguments.frame,
            series=arguments.series,
            model_folders=arguments.model,
            workers=arguments.jobs,
            progress=progress,
            say=lambda message: tqdm.write(message, file=sys.stderr),
        )
    print(tally(finished))
    if resumed := sum(report.resumed for _, report in finished):
        print(f"Taken over from an earlier run: {resumed}.")
    print(f"See {TABLE} and {PAGE} in the output folder.")
    return int(all(report.failure for _, report in finished))
