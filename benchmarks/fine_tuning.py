"""What fine-tuning gains on a made-up site, and what it loses elsewhere.

python benchmarks/fine_tuning.py DATA_FOLDER WORK_FOLDER [--site NAME] [--exams N] [--set ...]

The site's people are real MR bodies, bent around lobe maps that the shipped models never learnt
from, and that no other column scores. It has a contrast of its own, and draws outlines further in
than the maps have them: `near` by 2 mm, and `far` by 4 mm, with its fissures 8 mm lower. The run's
own words on the outcome are printed too.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from cases import Case, labelled_cases, lobe_cases
from made_up import bent_mr
from rendered_cases import medmpd_in_bodies
from scipy import ndimage

from lobemr.cli.main import main as lobemr
from lobemr.evaluation.metrics import dice
from lobemr.images.image_files import write_volume
from lobemr.images.masks import nearest_labels
from lobemr.segmentation.models import Models, load_models
from lobemr.segmentation.pipeline import segment_volume
from lobemr.synthesis.pusterla.manifest import IMAGE, LOBES
from lobemr.tables.csv_writing import write_csv
from lobemr.training.subjects import subjects_of

# In mm, a site's pixels and how far in and how much lower it draws; then its bands and its noise.
SITES = {"near": (2, 2, 0, 0, 0), "far": (3, 4, 8, 0.25, 0.03)}
MOST_EXAMS, HELD_OUT = 20, 20


def at_the_site(case: Case, site: str, rng: np.random.Generator) -> Case:
    _, inward_mm, lower_mm, banding, noise = SITES[site]
    spacing, voxels = case.image.grid.spacing, case.image.voxels
    bands = 1 + banding * np.cos(np.arange(voxels.shape[2]) * spacing[2] / 25)
    image = np.sqrt(np.clip(voxels / np.percentile(voxels, 99), 0, None)) * bands
    image = np.abs(image + rng.normal(0, noise, image.shape)).astype(np.float32)
    lobes = np.zeros_like(case.lobes.voxels)
    for side in (1, 2):
        lung = case.lungs.voxels == side
        depth = np.stack([ndimage.distance_transform_edt(each, spacing[1:]) for each in lung])
        continued = nearest_labels(case.lobes.voxels * lung, spacing)
        lowered = ndimage.shift(continued, (0, lower_mm / spacing[1], 0), order=0, mode="nearest")
        lobes[depth > inward_mm] = lowered[depth > inward_mm]
    return replace(case, image=case.image.with_voxels(image), lobes=case.lobes.with_voxels(lobes))


def make_site(data: Path, site: str, folder: Path) -> None:
    """Write the exams to learn from, and then those to score on."""
    rng, bodies = np.random.default_rng(0), labelled_cases(data, "mr/uva3d-*")
    scored = {case.name for each in ("chests", "pseudo") for case in (data / each).iterdir()}
    shapes = (s for use in ("validate", "test") for s in subjects_of(data / "shapes", use, LOBES))
    maps = [shape.file for shape in shapes if shape.name not in scored]
    for index, chosen in enumerate(rng.permutation(len(maps))[: MOST_EXAMS + HELD_OUT]):
        case = at_the_site(
            bent_mr(maps[chosen], bodies[index % len(bodies)], SITES[site][0], rng), site, rng
        )
        write_volume(case.image, folder / f"{index:02}" / IMAGE)
        write_volume(case.lobes, folder / f"{index:02}" / LOBES)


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
    parser.add_argument("--site", choices=SITES, default="near")
    parser.add_argument("--exams", type=int, default=6, choices=range(2, MOST_EXAMS + 1))
    parser.add_argument("--set", nargs="+", default=[], help="settings of the recipe fine-tune")
    parser.add_argument("--no-shipped", action="store_true", help="score only the new model")
    arguments = parser.parse_args()
    exams, run = (
        arguments.work / f"{arguments.exams}.csv",
        arguments.work / f"run-{arguments.exams}",
    )
    if not (arguments.work / "site").exists():
        make_site(arguments.data, arguments.site, arguments.work / "site")
    site = lobe_cases(arguments.work, "site/*")
    rows = [
        {"image": f"site/{name}/{IMAGE}", "labels": f"site/{name}/{LOBES}", "subject": name}
        for name in (case.name for case in site[: arguments.exams])
    ]
    write_csv(exams, list(rows[0]), rows)
    began = time.process_time()
    settings = [f"--set={each}" for each in arguments.set]
    if lobemr(["train", "fine-tune", "--data", str(exams), "-o", str(run), *settings]):
        raise SystemExit(1)
    print(f"Training took {time.process_time() - began:.0f} CPU seconds.")

    pseudo, real = (labelled_cases(arguments.data, each) for each in ("pseudo/*", "mr/uva2d-*"))
    print("| Models | The site | `chests` | `pseudo` | Med-MPD as bSSFP | `uva2d`, lung |")
    rendered = list(medmpd_in_bodies(arguments.data, "bssfp"))
    for name, folders in [("Shipped", []), ("Fine-tuned", [run])][arguments.no_shipped :]:
        models = load_models(folders, threads=1)
        figures = (
            lobe_dice(site[-HELD_OUT:], models),
            lobe_dice(lobe_cases(arguments.data, "chests/*"), models),
            lobe_dice(pseudo, models, outline=True),
            lobe_dice(rendered, models),
            lung_dice(real, models),
        )
        print(f"| {name} | {' | '.join(f'{figure:.4f}' for figure in figures)} |", flush=True)


if __name__ == "__main__":
    main()
