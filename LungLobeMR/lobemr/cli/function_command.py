"""`lobemr function`."""

import argparse
import sys
from pathlib import Path

from threadpoolctl import threadpool_limits

from lobemr.analysis.function_table import summary_as_text
from lobemr.cli.anatomy_options import add_anatomy_arguments
from lobemr.cli.progress import Progress
from lobemr.cli.segment_command import add_model_argument
from lobemr.cli.stack_command import add_exam_arguments, whole_numbers
from lobemr.functional.defects import RULE_NAMES, DefectRule
from lobemr.functional.exam_maps import METHOD_NAMES
from lobemr.functional.map_files import TABLE_FILE
from lobemr.functional.measure import PAGE_FILE, check_folder, measure_function
from lobemr.storage.overwriting import naming_older_files


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "input", type=Path, metavar="EXAM", help="a DICOM folder, or a 4D NIfTI or NRRD file"
    )
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="DIR", help="the folder to write into"
    )
    outline = parser.add_mutually_exclusive_group()
    outline.add_argument(
        "--lobes", type=Path, metavar="FILE", help="corrected lobes, in place of segmenting"
    )
    outline.add_argument(
        "--lung-mask",
        type=Path,
        metavar="FILE",
        help="a lung outline to keep; a single slice may then lie in any plane",
    )
    add_function_arguments(parser)
    parser.add_argument(
        "--skip-slices",
        type=whole_numbers,
        default=[],
        metavar="N,...",
        help="slices to leave out, counted from 1 as on the page",
    )
    parser.add_argument(
        "--pulse", type=float, metavar="BPM", help="the pulse that was recorded during the exam"
    )
    add_anatomy_arguments(parser)
    add_exam_arguments(parser)
    add_model_argument(parser)
    parser.add_argument(
        "--dicom", action="store_true", help="also write both maps as DICOM Parametric Maps"
    )
    parser.add_argument(
        "--overwrite", action="store_true", help="replace DIR's lobes even if they were edited"
    )


def add_function_arguments(parser: argparse.ArgumentParser) -> None:
    """The options that hold for every exam of a study. `read_rule` gives their rule."""
    parser.add_argument(
        "--method",
        type=str.lower,
        choices=METHOD_NAMES,
        default=METHOD_NAMES[0],
        help="how each pixel's swings are measured (default: %(default)s)",
    )
    parser.add_argument(
        "--rule",
        type=str.lower,
        choices=RULE_NAMES,
        default=RULE_NAMES[0],
        help="what counts as a defect (default: healthy, below 60%% of the healthy lung's median)",
    )
    parser.add_argument(
        "--threshold",
        type=float,
        nargs="+",
        default=[],
        metavar="X",
        help="another percentage for the rule; for 'absolute', ventilation in ml/ml and then "
        "perfusion in percent",
    )
    parser.add_argument(
        "--frame-seconds",
        type=float,
        metavar="S",
        help="the time from one frame to the next, if the files do not say, or say wrongly",
    )


def read_rule(arguments: argparse.Namespace) -> DefectRule:
    return DefectRule.named(arguments.rule, arguments.threshold)


# The matrices are small, and idle BLAS threads would spin on the cores that map the slices.
@threadpool_limits.wrap(limits=1, user_api="blas")
def run(arguments: argparse.Namespace) -> None:
    folder = arguments.output
    inputs = [path for path in (arguments.input, arguments.lobes, arguments.lung_mask) if path]
    check_folder(folder, inputs, arguments.lung_mask, overwrite=arguments.overwrite)
    with naming_older_files([folder / TABLE_FILE, folder / PAGE_FILE]), Progress() as progress:
        result = measure_function(
            arguments.input,
            lobes=arguments.lobes,
            lung_mask=arguments.lung_mask,
            method=arguments.method,
            rule=read_rule(arguments),
            skip_slices=arguments.skip_slices,
            frame_seconds=arguments.frame_seconds,
            pulse=arguments.pulse,
            situs=arguments.situs,
            absent=arguments.absent,
            frames=arguments.frame,
            series=arguments.series,
            models=arguments.model,
            progress=progress.show if sys.stderr.isatty() else None,
        )
    page = result.save(
        folder, overwrite=arguments.overwrite, dicom=arguments.dicom, say=progress.say
    )
    for line in (result.exam.describe_frames(), *result.exam.notes):
        progress.say(line)
    for flag in result.segmentation.flags:
        progress.say(f"Flag {flag.code}: {flag.message}")
    print(summary_as_text(result.summary))
    print(f"Wrote {page}, with the maps and {TABLE_FILE} beside it")
