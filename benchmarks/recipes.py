"""Every recipe, trained to the end at a size for two cores, beside SFCM and the shipped models.

python benchmarks/recipes.py TRAINING_SET DATA_FOLDER WORK_FOLDER [--only RECIPE...]

The runs stay in WORK_FOLDER. With other shipped models, only the recipes that start from them
are trained again. Exits 1 if a network is not well above its untrained self.
"""

import argparse
import sys
import time
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import torch
from cases import Case, labelled_cases

from lobemr.anatomy.structures import LOBES, LUNG_LABEL_OF_LOBE
from lobemr.errors import InputError
from lobemr.evaluation.metrics import dice
from lobemr.images.image_files import read_volume, write_volume
from lobemr.segmentation.model_folder import IMAGE_ALONE
from lobemr.segmentation.models import load_models
from lobemr.segmentation.pipeline import segment_volume
from lobemr.synthesis.pusterla.manifest import IMAGE, read_manifest
from lobemr.synthesis.pusterla.manifest import LOBES as LOBES_FILE
from lobemr.synthesis.pusterla.preparation import PreparedCt
from lobemr.synthesis.pusterla.pseudo_mr import PseudoMr
from lobemr.synthesis.random_contrast import RandomContrast
from lobemr.tables.csv_writing import write_csv
from lobemr.training.config import CT, TrainingConfig
from lobemr.training.data import check_data
from lobemr.training.hardware import Hardware
from lobemr.training.recipes import MODEL, Recipe, RecipeInfo, read_recipe, shipped_recipes
from lobemr.training.reporter import Reporter
from lobemr.training.running import run_recipe
from lobemr.training.starting import starting_model
from lobemr.training.trainer import Trainer

# The shipped models' recipes have no [small] table.
SMALL = {
    "lung": {"widths": [12, 16, 24, 32], "steps": 900, "batch_size": 4, "learning_rate": 0.01},
    "lobes": {"widths": [6, 12, 16], "steps": 800, "batch_size": 1, "validation_samples": 6},
}
# The first two are stages of pusterla and fine-tune, and chest takes no training set.
LEFT_OUT = ("network-1", "fine-tune-lung", "chest")
CONTRAST_SEED, THICKNESS_MM, STEP_MM = 0, 12, 14
# Of the untrained network's error. A gain in Dice would not do: the atlas props up a lobe network.
MOST_ERROR_LEFT = 0.7
COLUMNS = (
    *("Recipe", "Parameters", "Steps", "Dice of", "Untrained", "Trained", "SFCM", "Shipped"),
    *("Real MR: trained", "SFCM", "Shipped"),
)


def make_exams(training_set: Path, folder: Path) -> None:
    """A stand-in for a site's MR: each CT as unmasked pseudo-MR, all in one contrast."""
    rows = []
    for member in read_manifest(training_set):
        ct, lobes = (read_volume(training_set / member.name / n) for n in (IMAGE, LOBES_FILE))
        prepared = PreparedCt(ct, lobes)
        lobes = PseudoMr(prepared).lobes(THICKNESS_MM, STEP_MM)
        lungs = lobes.with_voxels(np.array(LUNG_LABEL_OF_LOBE, np.uint8)[lobes.voxels])
        image = RandomContrast(prepared).image(lobes, THICKNESS_MM, CONTRAST_SEED)
        for name, volume in (("image", image), ("lung", lungs), ("lobes", lobes)):
            write_volume(volume, folder / member.use / member.name / f"{name}.nii.gz")
        files = {
            name: f"{member.use}/{member.name}/{name}.nii.gz" for name in ("image", "lung", "lobes")
        }
        rows.append({**files, "subject": member.subject, "use": member.use})
    for name, labels in (("unlabelled", []), ("outlined", ["lung"]), ("labelled", ["lobes"])):
        write_csv(folder / f"{name}.csv", ["image", *labels, "subject", "use"], rows)


def trained(info: RecipeInfo, training_set: Path, work: Path) -> Recipe:
    exams = work / "exams" / ("unlabelled.csv" if info.name == "self-training" else "labelled.csv")
    changes = {"data": training_set if info.data == CT else exams, **SMALL.get(info.name, {})}
    if info.needs_mr:
        changes["mr"] = work / "exams" / "outlined.csv"

    def recipe_in(name: str) -> Recipe:
        return read_recipe(info.name, {**changes, "output": work / name}, small=info.has_small)

    recipe = recipe_in(info.name)
    if any(config.start_from for config in recipe.stages.values()):
        recipe = recipe_in("-".join([info.name, *(h[:6] for h in load_models().hashes.values())]))
    if not (recipe.output / "seconds.txt").exists():
        began = time.process_time()
        run_recipe(recipe, Reporter())
        for config in recipe.stages.values():
            export_untrained(config, recipe.output)
        (recipe.output / "seconds.txt").write_text(f"{time.process_time() - began:.0f}")
    return recipe


def export_untrained(config: TrainingConfig, run: Path) -> None:
    data = check_data(config, run, lambda text: None)()
    if start := starting_model(config):
        config = replace(config, widths=start.widths)
    trainer = Trainer(config, data, Hardware(torch.device("cpu")))
    trainer.export(config.output / "untrained" / MODEL, 0)
    count = sum(parameter.numel() for parameter in trainer.network.parameters())
    (config.output / "untrained" / "parameters.txt").write_text(f"{count:,}")


@cache
def cases_in(folder: Path, pattern: str) -> list[Case]:
    return labelled_cases(folder, pattern)


@cache
def mean_dice(model: Path | None, measure: str, folder: Path, pattern: str) -> float:
    """Of whole exams, as `lobemr segment` gives them. A refusal counts as 0."""
    models, scores = load_models([model] if model else []), []
    for case in cases_in(folder, pattern):
        outline = case.lungs if measure == "lobes, outline given" else None
        try:
            found = segment_volume(
                case.image, lung_mask=outline, lung_only=measure == "lung", models=models
            ).labels.voxels
        except InputError:
            found = np.zeros(case.image.grid.shape)
        by_lobe = [dice(case.lobes.voxels == lobe.label, found == lobe.label) for lobe in LOBES]
        scores.append(dice(case.lungs.voxels, found) if measure == "lung" else np.mean(by_lobe))
    return float(np.mean(scores))


def row_of(name: str, config: TrainingConfig, work: Path, data: Path) -> tuple[list[str], bool]:
    """The table's cells, and whether the network has learnt."""
    measure = "lobes, outline given" if config.kind.finds_lobes else "lung"
    if config.kind.preprocessing == IMAGE_ALONE:
        measure = "lobes"
    untrained, best = config.output / "untrained" / MODEL, config.output / MODEL
    validation, real = (work / "exams", "validate/*"), (data, "mr/uva3d-*")
    figures = []
    for cases, models in ((validation, [untrained, best]), (real, [best])):
        for model in (*models, Path("sfcm"), None):
            idle = model == Path("sfcm") and measure == "lobes, outline given"
            figures.append(None if idle else mean_dice(model, measure, *cases))
    size = (untrained.parent / "parameters.txt").read_text()
    cells = ["–" if figure is None else f"{figure:.3f}" for figure in figures]
    learnt = 1 - figures[1] < MOST_ERROR_LEFT * (1 - figures[0])
    return [name, size, str(config.steps), measure, *cells], learnt


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("training_set", "data", "work"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--only", nargs="+", metavar="RECIPE")
    arguments = parser.parse_args()
    work = arguments.work
    if not (work / "exams" / "labelled.csv").exists():
        make_exams(arguments.training_set, work / "exams")
    table, times, all_learnt = [COLUMNS, ["---"] * len(COLUMNS)], [], True
    for info in shipped_recipes():
        if info.name not in (arguments.only or {info.name} - {*LEFT_OUT}):
            continue
        recipe = trained(info, arguments.training_set, work)
        times.append(f"{info.name} {(recipe.output / 'seconds.txt').read_text()}")
        for stage, config in recipe.stages.items():
            name = f"`{info.name}`" + f", {stage}" * (len(recipe.stages) > 1)
            cells, learnt = row_of(name, config, work, arguments.data)
            table.append(cells)
            all_learnt &= learnt
    print("\n".join(f"| {' | '.join(cells)} |" for cells in table))
    print(f"CPU seconds: {', '.join(times)}")
    return int(not all_learnt)


if __name__ == "__main__":
    sys.exit(main())
