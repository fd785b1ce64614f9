"""`lobemr batch`."""

import argparse
from pathlib import Path

from lobemr.cli.progress import Progress
from lobemr.cli.segment_command import add_segmenting_arguments
from lobemr.errors import InputError
from lobemr.study.batch import run_batch
from lobemr.study.entries import tally
from lobemr.study.study_tables import PAGE, TABLE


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
    with Progress() as progress:
        finished = run_batch(
            arguments.source,
            arguments.output,
            lung_only=arguments.lung_only,
            frames=arguments.frame,
            series=arguments.series,
            model_folders=arguments.model,
            workers=arguments.jobs,
            progress=lambda done, total: progress.show(done / total, f"Exams done: {done}/{total}"),
            say=progress.say,
        )
    print(tally(finished))
    if resumed := sum(entry.resumed for entry in finished):
        print(f"Taken over from an earlier run: {resumed}.")
    print(f"See {TABLE} and {PAGE} in the output folder.")
    return int(all(entry.failure for entry in finished))
