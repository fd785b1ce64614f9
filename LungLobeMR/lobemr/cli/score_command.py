"""`lobemr score`."""

import argparse
import sys
from pathlib import Path

import numpy as np

from lobemr.anatomy.structures import LOBES
from lobemr.datasets.subject_split import USES
from lobemr.errors import InputError
from lobemr.segmentation.models import SHIPPED_MODELS, load_models
from lobemr.storage.overwriting import check_writable, staged_tables
from lobemr.synthesis.pusterla.manifest import MANIFEST
from lobemr.synthesis.pusterla.training_set import TrainingSet
from lobemr.synthesis.pusterla.variants import SIGMAS, THICKNESSES_MM, variants_of
from lobemr.tables.csv_writing import write_csv
from lobemr.training.scoring import COLUMNS, dice_by_variant, summary_row


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("set", type=Path, metavar="SET", help="a training set that 'lobemr synth' made")
    add("-o", "--output", type=Path, metavar="CSV", help="also write the table, with SDs")
    add("--model", type=Path, metavar="DIR", help="a lobe model (default: the shipped one)")
    add("--use", choices=USES, default="test", help="which CTs to score (default: test)")
    add(
        "--thickness", type=float, nargs="+", default=THICKNESSES_MM, metavar="MM", help="of slices"
    )
    add("--sigma", type=float, nargs="+", default=SIGMAS, help="the blur's SD, in pixels")


def run(arguments: argparse.Namespace) -> None:
    variants = variants_of(arguments.thickness, arguments.sigma)
    cts = TrainingSet(arguments.set, arguments.use, variants)
    if arguments.output:
        check_writable(arguments.output, [arguments.set / MANIFEST])
    models = load_models([arguments.model] if arguments.model else [])
    if arguments.model and models.lobes.folder == SHIPPED_MODELS / "lobes" != arguments.model:
        raise InputError(f"{arguments.model} finds whole lungs only. Give a lobe model.")
    scores = []
    for number, member in enumerate(cts.subjects, 1):
        print(f"CT {number}/{len(cts.subjects)}", file=sys.stderr, flush=True)
        scores.append(dice_by_variant(cts, member, models))
    rows = list(map(summary_row, variants, np.swapaxes(scores, 0, 1)))
    if arguments.output:
        with staged_tables([arguments.output], print) as staged:
            write_csv(staged[arguments.output], COLUMNS, rows)
    keys = [*(lobe.key for lobe in LOBES), "all"]
    print(f"Mean Dice on pseudo-MR, lung mask given. CTs ({arguments.use}): {len(cts.subjects)}.")
    print("  mm  sigma" + "".join(f"{key:>7}" for key in keys))
    for variant, row in zip(variants, rows, strict=True):
        figures = "".join(f"{row[f'{key}_mean']:7.3f}" for key in keys)
        print(f"{variant.thickness_mm:4g}{variant.sigma:7g}{figures}")
