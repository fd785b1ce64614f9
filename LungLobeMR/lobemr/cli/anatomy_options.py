"""`--situs` and `--absent`, for every command that makes or reads lobes."""

import argparse

from lobemr.anatomy.anatomy import SITUS_CHOICES, Declared


def add_anatomy_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--situs",
        type=str.lower,
        choices=SITUS_CHOICES,
        default="auto",
        help="which lung has three lobes: the right (usual) or the left (inversus); default: auto",
    )
    parser.add_argument(
        "--absent",
        action="append",
        default=[],
        metavar="RM,...",
        help="what was removed: any of LU, LM, LL, RU, RM, RL, or a lung as left or right",
    )


def read_declared(arguments: argparse.Namespace) -> Declared:
    return Declared.parse(arguments.situs, arguments.absent)
