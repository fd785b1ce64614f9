"""The papers' networks, trained at their sizes for a CPU, beside ours, SFCM and the atlas.

python benchmarks/papers.py DATA_FOLDER WORK_FOLDER [--only STEP...]

They learn from people who are made up around the `train` lobe maps. Data and runs stay in
WORK_FOLDER, and an interrupted run resumes. Exits 1 if a network has not learnt its task.
"""

import argparse
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from accuracy import by_atlas, slice_distances
from cases import Case, labelled_cases, lobe_cases
from made_up import made_up_ct, made_up_mr

from lobemr.errors import InputError
from lobemr.evaluation.metrics import dice
from lobemr.images.image_files import read_volume, write_volume
from lobemr.images.volume import Volume
from lobemr.segmentation.lungs import find_lungs
from lobemr.segmentation.models import Models, Network, load_models
from lobemr.segmentation.pipeline import segment_volume
from lobemr.synthesis.bodies import bodies_from_ct
from lobemr.synthesis.ct.set_folder import SetFolder
from lobemr.synthesis.ct_vessels import lobes_and_blood
from lobemr.synthesis.lobe_samples import SPACING
from lobemr.synthesis.pusterla.manifest import IMAGE, LOBES, Member
from lobemr.tables.csv_writing import write_csv
from lobemr.training.recipes import MODEL, read_recipe
from lobemr.training.reporter import Reporter
from lobemr.training.running import run_recipe
from lobemr.training.subjects import subjects_of

RECIPES = ("pusterla-cpu", "astley-2d-cpu", "astley-3d-cpu")
# The lungs then fill the few pixels that a CPU can afford.
LUNG_AREA_CM2 = 200
PEOPLE = {"train": 200, "validate": 16}
LEAST_DICE = 0.75


def make_data(data: Path, work: Path) -> None:
    """A training set of CTs, and a site's MR in many contrasts, of the same made-up people."""
    rng, models = np.random.default_rng(0), load_models()
    diseased = read_recipe("lobes", {"data": data, "output": work}).stages["lobes"].unsure
    training_set, rows = SetFolder(work / "set", LUNG_AREA_CM2), []
    for use, count in PEOPLE.items():
        listed = subjects_of(data / "ct", use, IMAGE)
        cts = [read_volume(ct.file) for ct in listed if ct.name not in diseased]
        donors = [lobes_and_blood(ct, models.lobes, SPACING) for ct in cts]
        bodies = np.concatenate([bodies_from_ct(ct, [], 4, rng) for ct in cts])
        for shape in subjects_of(data / "shapes", use, LOBES)[:count]:
            prepared = made_up_ct(shape.file, donors, LUNG_AREA_CM2, rng)
            write_volume(prepared.ct, work / "set" / shape.name / IMAGE)
            write_volume(prepared.lobes, work / "set" / shape.name / LOBES)
            training_set.enter(Member(shape.name, shape.name, use), {})
            image = made_up_mr(shape.file, bodies[rng.integers(len(bodies))], rng)
            with suppress(InputError):
                rows.append({**_write_exam(shape.name, image, models.lung, work), "use": use})
    write_csv(work / "exams.csv", ["image", "lung", "subject", "use"], rows)


def _write_exam(name: str, image: Volume, network: Network, work: Path) -> dict[str, str]:
    """With a model-labelled outline, which lies inside the pleura as those drawn on MR do."""
    files = {part: f"exams/{name}/{part}.nii.gz" for part in ("image", "lung")}
    write_volume(image.with_voxels(find_lungs(image, network)[0]), work / files["lung"])
    write_volume(image, work / files["image"])
    return {**files, "subject": name}


def train(name: str, work: Path) -> None:
    exams, began = work / "exams.csv", time.process_time()
    folders = {"data": work / "set", "mr": exams} if name == RECIPES[0] else {"data": exams}
    run_recipe(read_recipe(name, {**folders, "output": work / name}), Reporter())
    print(f"{name} took {(time.process_time() - began) / 60:.0f} CPU minutes.")


class Column(NamedTuple):
    heading: str
    cases: list[Case]
    lobes: bool = True
    outline_given: bool = False


Method = Callable[[Column, Case], Volume]


def segment_with(models: Models, column: Column, case: Case) -> Volume:
    mask = case.lungs if column.outline_given else None
    return segment_volume(
        case.image, lung_mask=mask, lung_only=not column.lobes, situs="usual", models=models
    ).labels


def score(method: Method, column: Column) -> tuple[float, float, float]:
    """Mean Dice, the median Hausdorff distance by slice, and CPU seconds. A refusal scores 0."""
    overlaps, distances, seconds = [], [], []
    for case in column.cases:
        began = time.process_time()
        try:
            found = method(column, case)
        except InputError:
            found = case.lungs.with_voxels(np.zeros_like(case.lungs.voxels))
        seconds.append(time.process_time() - began)
        truth = case.lobes if column.lobes else case.lungs
        labels = np.unique(truth.voxels)[1:]
        overlaps.append(np.mean([dice(truth.voxels == n, found.voxels == n) for n in labels]))
        distances += [*slice_distances(truth, found)]
    return np.mean(overlaps), np.median(distances), np.median(seconds)


def print_table(data: Path, work: Path) -> bool:
    """Print each method on the data that it can take. Return whether every one has learnt."""
    chests = lobe_cases(data, "chests/*")
    columns = [
        Column("pseudo, outline given", labelled_cases(data, "pseudo/*"), outline_given=True),
        Column("chests, outline given", chests, outline_given=True),
        Column("chests", chests),
        Column("chests, lungs", chests, lobes=False),
        Column("uva3d, lungs", labelled_cases(data, "mr/uva3d-*"), lobes=False),
        Column("uva2d, lungs", labelled_cases(data, "mr/uva2d-*"), lobes=False),
    ]

    def using(*folders: Path | str) -> Method:
        return partial(segment_with, load_models(folders, threads=1))

    rows = {
        "Ours": (using(), range(6)),
        "Atlas": (lambda _, case: by_atlas(case.lobes), [0, 1]),
        "SFCM": (using("sfcm"), [3, 4, 5]),
    }
    for name, run, filled in (
        ("Network-1", "pusterla-cpu/network-1", [0, 1]),
        ("Network-2", "pusterla-cpu/network-2", [1]),
        ("Network-3", "pusterla-cpu/network-3", [2, 3, 4, 5]),
        ("Astley 2D", "astley-2d-cpu", [3, 4, 5]),
        ("Astley 3D", "astley-3d-cpu", [3, 4]),
    ):
        if (work / run / MODEL).exists():
            rows[name] = using(work / run / MODEL), filled
    print(f"| Method | {' | '.join(column.heading for column in columns)} | Seconds on chests |")
    learnt = True
    for name, (method, filled) in rows.items():
        scores = {index: score(method, columns[index]) for index in filled}
        cells = [
            "{:.3f}; {:.1f}".format(*scores[index]) if index in scores else ""
            for index in range(len(columns))
        ]
        seconds = next(scores[index][2] for index in (2, 1, 3) if index in scores)
        print(f"| {name} | {' | '.join(cells)} | {seconds:.2f} |", flush=True)
        learnt &= min(overlap for overlap, _, _ in scores.values()) > LEAST_DICE
    return learnt


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--only", nargs="+", choices=("data", *RECIPES, "table"))
    arguments = parser.parse_args()
    steps, work = arguments.only or (*RECIPES, "table"), arguments.work
    if not (work / "exams.csv").exists():
        make_data(arguments.data, work)
    for name in RECIPES:
        if name in steps:
            train(name, work)
    return int("table" in steps and not print_table(arguments.data, work))


if __name__ == "__main__":
    sys.exit(main())
