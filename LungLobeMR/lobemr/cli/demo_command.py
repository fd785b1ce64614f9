"""`lobemr demo`: segment a generated exam, to show that everything works."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from lobemr.exams.reading import read_exam
from lobemr.images.image_files import write_volume
from lobemr.phantom import write_exam
from lobemr.results.label_exports import check_destination
from lobemr.results.lobe_table import volumes_as_text, write_lobe_table
from lobemr.results.overlays import overlay
from lobemr.segmentation.models import load_models
from lobemr.segmentation.segment import segment
from lobemr.storage.staging import staged_file

_SLICES, _FRAMES, _PIXELS = 8, 20, 160


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path("lobemr-demo"),
        metavar="DIR",
        help="the folder to write into (default: lobemr-demo)",
    )


def run(arguments: argparse.Namespace) -> None:
    folder = arguments.output
    labels = folder / "demo-lobes.nii.gz"
    check_destination(labels, [], overwrite=False)
    models = load_models()
    print(f"Generating a free-breathing exam: {_SLICES} DICOM series of {_FRAMES} frames")
    with TemporaryDirectory() as scratch:
        truth = write_exam(Path(scratch), slices=_SLICES, frames=_FRAMES, pixels=_PIXELS).truth
        exam = read_exam(scratch)
    print(exam.describe_frames())
    result = segment(exam, models=models)

    write_volume(exam.stack, folder / "demo-image.nii.gz")
    result.save(labels)
    write_lobe_table(result, folder / "demo-volumes.csv", "demo")
    with staged_file(folder / "demo-lobes.png") as picture:
        overlay(exam.stack, result.labels, result.structures).save(picture)

    print(volumes_as_text(result))
    found, true = result.labels.voxels > 0, truth.lobes.voxels > 0
    dice = 2 * np.sum(found & true) / (found.sum() + true.sum())
    print(f"Lung Dice against the generated truth: {dice:.3f}. This is a drawing, not real MR.")
    print(f"Wrote {folder / 'demo-lobes.png'}, with the table, image and labels beside it")
