"""`lobemr split`: lobes from a lung mask and fissures drawn in Slicer."""

import argparse
import sys
from pathlib import Path

from lobemr.anatomy.anatomy import Anatomy
from lobemr.anatomy.sides import label_sides
from lobemr.cli.anatomy_options import add_anatomy_arguments, read_declared
from lobemr.errors import InputError
from lobemr.fissures.dividing import divide_lungs
from lobemr.fissures.kinds import FISSURES, fissures_of
from lobemr.fissures.markups import read_strokes
from lobemr.labels.label_maps import read_lung_mask
from lobemr.labels.sidecar import describe_work
from lobemr.results.label_exports import check_destination
from lobemr.results.lobe_table import volumes_as_text
from lobemr.results.result import Result
from lobemr.segmentation.masks_given import check_mask
from lobemr.storage.overwriting import naming_older_files


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("lung", type=Path, metavar="LUNG", help="a mask of the whole lung")
    for key, fissure in FISSURES.items():
        parser.add_argument(
            f"--{key}",
            dest=key,
            type=Path,
            action="append",
            default=[],
            metavar="FILE",
            help=f"points or curves on the {fissure.name}, as .mrk.json; repeat for more files",
        )
    add_anatomy_arguments(parser)
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="LOBES", help="the label map to write"
    )
    parser.add_argument(
        "--overwrite", action="store_true", help="replace LOBES even if it may have been edited"
    )


def run(arguments: argparse.Namespace) -> None:
    anatomy = read_declared(arguments).apply_to(Anatomy())
    fissures = fissures_of(anatomy)
    for key in FISSURES.keys() - fissures.keys():
        if getattr(arguments, key):
            raise InputError(f"{anatomy.describe()} There is thus no fissure for --{key}.")
    files = [(path, fissures[key]) for key in fissures for path in getattr(arguments, key)]
    inputs = (arguments.lung, *(path for path, _ in files))
    # Splitting again with better strokes is the usual way to work.
    overwrite = arguments.overwrite or describe_work(arguments.output) == "was drawn"
    check_destination(arguments.output, inputs, overwrite=overwrite)
    with naming_older_files([arguments.output]):
        strokes = [stroke for path, fissure in files for stroke in read_strokes(path, fissure)]
        lung = check_mask(read_lung_mask(arguments.lung))
        lobes, notes = divide_lungs(label_sides(lung, anatomy.lungs), strokes, anatomy)
        result = Result(
            lobes, anatomy, notes=tuple(notes), inputs=inputs, lung_mask_given=True, drawn=True
        )
        result.save(arguments.output, overwrite=overwrite)
    for note in notes:
        print(f"lobemr split: {note}", file=sys.stderr)
    print(volumes_as_text(result))
