"""`lobemr segment`."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

from lobemr.cli.anatomy_options import add_anatomy_arguments, read_declared
from lobemr.cli.stack_command import add_exam_arguments, add_input_argument
from lobemr.exams.reading import read_exam
from lobemr.labels.label_maps import read_lung_mask
from lobemr.labels.sidecar import DICOM_SEG, EXPORT_ENDINGS, is_edited, split_ending
from lobemr.results.label_exports import check_destination, check_dicom_export
from lobemr.results.lobe_table import volumes_as_text
from lobemr.results.result import Result
from lobemr.results.stored_results import check_in_view, put_on_exam, read_result
from lobemr.segmentation.models import load_models
from lobemr.segmentation.segment import segment
from lobemr.storage.overwriting import naming_older_files


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_argument(parser)
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="LOBES",
        help=f"the label map to write ({', '.join(EXPORT_ENDINGS)}); a JSON record goes beside it",
    )
    given = parser.add_mutually_exclusive_group()
    given.add_argument(
        "--lung-mask", type=Path, metavar="FILE", help="use this lung mask, unchanged"
    )
    given.add_argument(
        "--lobes",
        type=Path,
        metavar="FILE",
        help="do not segment, but accept these lobes as this exam's and write them with a record",
    )
    add_segmenting_arguments(parser)
    add_anatomy_arguments(parser)
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="replace LOBES even if it was drawn or edited, or was not written by lobemr",
    )


def add_segmenting_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options that `function` and `batch` share with `segment`."""
    parser.add_argument(
        "--lung-only", action="store_true", help="segment only the lungs (1 left, 2 right)"
    )
    add_exam_arguments(parser)
    parser.add_argument(
        "--model",
        type=Path,
        action="append",
        default=[],
        metavar="DIR",
        help="use this model folder or training run in place of the shipped model for its task, "
        "or give 'sfcm' to segment the lungs by spatial fuzzy c-means; may be repeated",
    )


def run(arguments: argparse.Namespace) -> None:
    output = arguments.output
    inputs = [path for path in (arguments.input, arguments.lung_mask, arguments.lobes) if path]
    check_destination(output, inputs, overwrite=arguments.overwrite)
    with naming_older_files([output]):
        result = _read_and_segment(arguments)
        result.save(output, overwrite=arguments.overwrite)
    print(volumes_as_text(result))
    for flag in result.flags:
        print(f"Flag {flag.code}: {flag.message}", file=sys.stderr)


def _read_and_segment(arguments: argparse.Namespace) -> Result:
    declared = read_declared(arguments)
    models = load_models(arguments.model)
    mask = read_lung_mask(arguments.lung_mask) if arguments.lung_mask else None
    given = read_result(arguments.lobes, declared=declared) if arguments.lobes else None
    frames = arguments.frame or (given.frames if given else None)
    exam = read_exam(arguments.input, frames=frames, series=arguments.series)
    if split_ending(arguments.output)[1] == DICOM_SEG:
        check_dicom_export(exam.sources)
    for line in filter(None, (exam.describe_frames(), *exam.notes)):
        print(line, file=sys.stderr)
    if given:
        check_in_view(given.labels, exam.stack)
        return replace(put_on_exam(given, exam), edited=is_edited(arguments.lobes) is not False)
    return segment(
        exam,
        lung_mask=mask,
        lung_only=arguments.lung_only,
        situs=declared.situs,
        absent=declared.absent,
        models=models,
    )
