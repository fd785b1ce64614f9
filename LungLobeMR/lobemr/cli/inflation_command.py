"""`lobemr inflation`."""

import argparse
import sys
from functools import partial
from pathlib import Path

from lobemr.analysis.exhalation import INFLATION_COLUMNS
from lobemr.analysis.inflation import measure_inflation
from lobemr.analysis.saving import check_folder
from lobemr.cli.anatomy_options import add_anatomy_arguments
from lobemr.cli.quantify_command import print_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for name in ("inspiration", "expiration"):
        parser.add_argument(name, type=Path, metavar=name.upper(), help="an image or DICOM folder")
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="DIR", help="the folder to write into"
    )
    parser.add_argument(
        "--lobes", type=Path, metavar="FILE", help="corrected lobes of the inspiration image"
    )
    add_anatomy_arguments(parser)
    parser.add_argument(
        "--overwrite", action="store_true", help="replace a reader's work in DIR, and keep a copy"
    )


def run(arguments: argparse.Namespace) -> None:
    images, lobes = (arguments.inspiration, arguments.expiration), arguments.lobes
    inputs, say = filter(None, (*images, lobes)), partial(print, file=sys.stderr)
    check_folder(arguments.output, inputs, lobes_given=bool(lobes), overwrite=arguments.overwrite)
    result = measure_inflation(*images, lobes=lobes, situs=arguments.situs, absent=arguments.absent)
    page = result.save(arguments.output, overwrite=arguments.overwrite, say=say)
    print_table(result.measured_maps[0], dict.fromkeys(INFLATION_COLUMNS, ".0f"))
    for flag in result.flags:
        say(f"Flag {flag.code}: {flag.message}")
    print(f"Wrote {page}, with the PDF, maps.csv and maps/ventilation.nii.gz beside it")
