"""`lobemr stack`: write the 3D stack that `segment` would work on."""

import argparse
import re
from pathlib import Path

from lobemr.errors import InputError
from lobemr.exams.reading import read_exam
from lobemr.exams.series_option import Series, parse_series
from lobemr.images.image_files import check_image_name, write_volume
from lobemr.labels.label_maps import holds_labels
from lobemr.labels.sidecar import read_record, record_path
from lobemr.storage.overwriting import check_replaceable, naming_older_files


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_argument(parser)
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="IMAGE",
        help="the image to write (.nii.gz, .nii, .nrrd, .mha)",
    )
    add_exam_arguments(parser)
    parser.add_argument(
        "--overwrite", action="store_true", help="replace IMAGE even if it may be a label map"
    )


def add_input_argument(parser: argparse.ArgumentParser) -> None:
    kinds = "a DICOM folder or file, a folder of NIfTI slices, or a NIfTI, NRRD or MetaImage file"
    parser.add_argument("input", type=Path, metavar="INPUT", help=kinds)


def add_exam_arguments(parser: argparse.ArgumentParser) -> None:
    """Add `--frame` and `--series`, which give `read_exam`'s `frames` and `series`."""
    parser.add_argument(
        "--frame",
        type=whole_numbers,
        metavar="N",
        help="the frame to use, counted from 0: one for all slices, or one for each, such as "
        "40,52,47 (default: a mid-breath frame of each slice)",
    )
    parser.add_argument(
        "--series",
        type=series_argument,
        metavar="CHOICE",
        help="which series of a folder to use: text in its description, such as ufssfp; its DICOM "
        "number, as in dicom:4; or its place in the list that is shown when several fit "
        "(default: the free-breathing time series, or else the best still image of the chest)",
    )


def series_argument(text: str) -> Series:
    try:
        return parse_series(text)
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def whole_numbers(text: str) -> list[int]:
    words = re.findall(r"[^,;\s]+", text)
    if not words or not all(re.fullmatch(r"-?\d+", word) for word in words):
        raise argparse.ArgumentTypeError("give whole numbers, such as 3 or 3,5,4")
    return [int(word) for word in words]


def run(arguments: argparse.Namespace) -> None:
    source, output = arguments.input, arguments.output
    check_image_name(output)
    work = "may be a label map" if holds_labels(output, if_unreadable=True) else ""
    check_replaceable(output, [source], work, overwrite=arguments.overwrite)
    with naming_older_files([output]):
        exam = read_exam(source, frames=arguments.frame, series=arguments.series)
        write_volume(exam.stack, output)
    if read_record(output):
        record_path(output).unlink()
    grid = exam.stack.grid
    sizes = " x ".join(str(size) for size in grid.shape[::-1])
    spacing = " x ".join(f"{step:.3g}" for step in grid.spacing[::-1])
    for line in filter(None, (exam.describe_frames(), *exam.notes)):
        print(line)
    print(f"Wrote {output}: {sizes} voxels of {spacing} mm")
