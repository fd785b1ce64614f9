"""`lobemr demo`: take a synthetic exam from DICOM to the report, to show that everything works."""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from lobemr.analysis.function_table import summary_as_text
from lobemr.analysis.measure import measure_function
from lobemr.analysis.saving import check_folder
from lobemr.evaluation.metrics import dice
from lobemr.images.image_files import write_volume
from lobemr.phantom import write_exam
from lobemr.phantom.children import write_children
from lobemr.results.label_exports import check_destination
from lobemr.results.lobe_table import write_lobe_table
from lobemr.results.overlays import draw_overlay
from lobemr.storage.overwriting import staged_tables

_SLICES, _FRAMES, _PIXELS = 8, 80, 128


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path("lobemr-demo"),
        metavar="DIR",
        help="the folder to write into (default: lobemr-demo)",
    )
    parser.add_argument(
        "--study",
        action="store_true",
        help="only write a synthetic study for 'batch' to DIR/exams: 3 children, 2 visits each",
    )


def run(arguments: argparse.Namespace) -> None:
    folder = arguments.output
    if arguments.study:
        write_children(folder / "exams")
        print(f'Now run: lobemr batch "{folder / "exams"}" -o "{folder / "results"}"')
        return
    check_folder(folder, [], overwrite=False)
    check_destination(folder / "demo-lobes.nii.gz", [], overwrite=False)
    print(f"Making a synthetic free-breathing exam: {_SLICES} DICOM series of {_FRAMES} frames")
    with TemporaryDirectory() as scratch:
        known = write_exam(Path(scratch), slices=_SLICES, frames=_FRAMES, pixels=_PIXELS)
        result = measure_function(scratch)
    page = result.save(folder, say=_warn)

    lobes, stack = result.segmentation, result.image
    lobes.save(folder / "demo-lobes.nii.gz")
    paths = [folder / f"demo-{name}" for name in ("image.nii.gz", "volumes.csv", "lobes.png")]
    with staged_tables(paths, _warn) as staged:
        image, table, picture = staged.values()
        write_volume(stack, image)
        write_lobe_table(lobes, table, "demo")
        if sheet := draw_overlay(lobes):
            sheet.save(picture)

    print(summary_as_text(result.summary))
    lung = known.truth.lobes.voxels > 0
    vdp, qdp = (100 * np.mean(known.defects.voxels[lung] > level) for level in (0, 1))
    print(f"The ground truth has a VDP of {vdp:.1f}% and a QDP of {qdp:.1f}%.")
    overlap = dice(lobes.labels.voxels > 0, lung)
    print(f"Lung Dice against the ground truth: {overlap:.3f}. The exam is synthetic, not real MR.")
    print(f"Wrote {page}, with the maps, lobes and tables beside it")


def _warn(message: str) -> None:
    print(message, file=sys.stderr)
