"""`--situs` and `--absent`, for every command that makes or reads lobes."""

import argparse

from lobemr.anatomy.anatomy import SITUS_CHOICES, Declared


def add_anatomy_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--situs",
        type=lambda word: word.lower().replace("usual", "solitus"),
        choices=SITUS_CHOICES,
        default="auto",
        help="which lung has three lobes: right (solitus) or left (inversus); default: auto",
    )
    parser.add_argument(
        "--absent",
        action="append",
        default=[],
        metavar="RML,...",
        help="what was removed: any of LUL, LML, LLL, RUL, RML, RLL, or the left or right lung",
    )


def read_declared(arguments: argparse.Namespace) -> Declared:
    return Declared.parse(arguments.situs, arguments.absent)
