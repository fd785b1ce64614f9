"""`--situs` and `--absent`, for every command that makes or reads lobes."""

import argparse

from lobemr.anatomy.anatomy import SITUS_CHOICES, Declared


def add_anatomy_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--situs",
        type=lambda word: word.lower().replace("usual", "solitus"),
        choices=SITUS_CHOICES,
        default="auto",
        help="whether the right lung (solitus) or the left (inversus) has 3 lobes (default: auto)",
    )
    parser.add_argument(
        "--absent",
        action="append",
        default=[],
        metavar="RML,...",
        help="resected lobes (LUL, LML, LLL, RUL, RML, RLL), or a resected lung (left, right)",
    )


def read_declared(arguments: argparse.Namespace) -> Declared:
    return Declared.parse(arguments.situs, arguments.absent)
