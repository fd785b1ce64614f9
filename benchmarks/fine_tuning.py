"""What fine-tuning gains on a made-up site, and what it loses elsewhere.

python benchmarks/fine_tuning.py DATA_FOLDER WORK_FOLDER [--exams N] [--set NAME=VALUE ...]

The site has the stacks of DATA_FOLDER/chests in another contrast, and draws its outlines further
in and its fissures lower than their labels are. The run's own words on the outcome are printed too.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from cases import Case, labelled_cases, lobe_cases
from scipy import ndimage

from lobemr.cli.main import main as lobemr
from lobemr.evaluation.metrics import dice
from lobemr.images.image_files import write_volume
from lobemr.images.masks import nearest_labels
from lobemr.segmentation.models import Models, load_models
from lobemr.segmentation.pipeline import segment_volume

INWARD_MM, LOWER_MM, HELD_OUT = 4, 8, 5


def at_the_site(case: Case, rng: np.random.Generator) -> Case:
    spacing, voxels = case.image.grid.spacing, case.image.voxels
    bands = 1 + 0.25 * np.cos(np.arange(voxels.shape[2]) * spacing[2] / 25)
    image = np.sqrt(np.clip(voxels / np.percentile(voxels, 99), 0, None)) * bands
    image = np.abs(image + rng.normal(0, 0.03, image.shape)).astype(np.float32)
    lobes = np.zeros_like(case.lobes.voxels)
    for side in (1, 2):
        lung = case.lungs.voxels == side
        depth = np.stack([ndimage.distance_transform_edt(each, spacing[1:]) for each in lung])
        continued = nearest_labels(case.lobes.voxels * lung, spacing)
        lowered = ndimage.shift(continued, (0, LOWER_MM / spacing[1], 0), order=0, mode="nearest")
        lobes[depth > INWARD_MM] = lowered[depth > INWARD_MM]
    return replace(case, image=case.image.with_voxels(image), lobes=case.lobes.with_voxels(lobes))


def lobe_dice(cases: list[Case], models: Models, *, outline: bool = False) -> float:
    scores = []
    for case in cases:
        mask = case.lungs if outline else None
        found = segment_volume(case.image, lung_mask=mask, situs="usual", models=models).labels
        scores += [dice(case.lobes.voxels == n, found.voxels == n) for n in range(1, 6)]
    return float(np.mean(scores))


def lung_dice(cases: list[Case], models: Models) -> float:
    found = (segment_volume(case.image, lung_only=True, models=models).labels for case in cases)
    pairs = zip(cases, found, strict=True)
    return float(np.mean([dice(case.lungs.voxels, lungs.voxels) for case, lungs in pairs]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--exams", type=int, default=5, choices=range(2, 11))
    parser.add_argument("--set", nargs="+", default=[], help="settings of the recipe fine-tune")
    parser.add_argument("--no-shipped", action="store_true", help="score only the new model")
    arguments = parser.parse_args()
    exams, run = arguments.work / "exams", arguments.work / "run"
    chests, rng = lobe_cases(arguments.data, "chests/*"), np.random.default_rng(0)
    site = [at_the_site(case, rng) for case in chests]
    for case in site[: arguments.exams]:
        write_volume(case.image, exams / case.name / "image.nii.gz")
        write_volume(case.lobes, exams / case.name / "lobes.nii.gz")
    began = time.process_time()
    settings = [f"--set={each}" for each in arguments.set]
    if lobemr(["train", "fine-tune", "--data", str(exams), "-o", str(run), *settings]):
        raise SystemExit(1)
    print(f"Training took {time.process_time() - began:.0f} CPU seconds.")

    pseudo, real = (labelled_cases(arguments.data, each) for each in ("pseudo/*", "mr/uva2d-*"))
    print("| Models | The site | The same chests, unchanged | `pseudo` | Real MR, lung |")
    for name, folders in [("Shipped", []), ("Fine-tuned", [run])][arguments.no_shipped :]:
        models = load_models(folders, threads=1)
        figures = (
            lobe_dice(site[-HELD_OUT:], models),
            lobe_dice(chests[-HELD_OUT:], models),
            lobe_dice(pseudo, models, outline=True),
            lung_dice(real, models),
        )
        print(f"| {name} | {' | '.join(f'{figure:.3f}' for figure in figures)} |", flush=True)


if __name__ == "__main__":
    main()
