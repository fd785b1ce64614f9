"""A whole recipe: everything is checked first, then each stage is trained in turn."""

from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

from lobemr.errors import InputError
from lobemr.jobs.background import ProgressCallback
from lobemr.segmentation.models import load_models
from lobemr.storage.locking import locked
from lobemr.storage.overwriting import check_writable
from lobemr.storage.staging import remove_scratch_files
from lobemr.synthesis.labelling.torch_support import check_torch_reads_numpy
from lobemr.training.config import MR
from lobemr.training.data import TrainingData, add_replay, check_data
from lobemr.training.recipes import MODEL, Recipe
from lobemr.training.reporter import Reporter
from lobemr.training.requirements import check_installed
from lobemr.training.site.cohort import Cohort
from lobemr.training.site.verdict import judge_models
from lobemr.training.starting import starting_model

_Prepare = Callable[[], TrainingData]
_LEAST_USEFUL_DICE = 0.5
HOW_TO_USE = "To use it:"


def check_recipe(recipe: Recipe, report: Reporter) -> dict[str, _Prepare]:
    """Check everything and write nothing. Return each stage's function to prepare its data."""
    check_writable(recipe.output / "checkpoint")
    to_come = {config.output / MODEL for config in recipe.stages.values()}
    preparers = {}
    for name, config in recipe.stages.items():
        if recipe.output.resolve() == config.data.resolve():
            raise InputError("The output folder is the data folder. Choose another.")
        if config.start_from not in to_come - {config.output / MODEL}:
            starting_model(config)
        if config.labels_from and config.labels_from not in to_come:
            load_models([config.labels_from])
        report.say(f"Checking the data of {name}")
        preparers[name] = check_data(config, recipe.output, report.say)
    check_installed()
    check_torch_reads_numpy()
    from lobemr.training.checkpoints import continued_config
    from lobemr.training.methods import check_exporter

    check_exporter()
    for config in recipe.stages.values():
        continued_config(config)
    return preparers


def run_recipe(recipe: Recipe, report: Reporter) -> list[Path]:
    """Run or resume it, and return each stage's model folder."""
    preparers = check_recipe(recipe, report)
    # torch loads slowly, so only once the checks are passed.
    import torch

    from lobemr.training.checkpoints import continued_config
    from lobemr.training.hardware import best_hardware
    from lobemr.training.loop import train

    cohorts, weak = [], []
    with (
        best_hardware(report.say) as hardware,
        locked(recipe.output) if hardware.leads else nullcontext(),
    ):
        report.say(f"Training on {hardware}.")
        for done, (name, config) in enumerate(recipe.stages.items()):
            report.begin_stage(name, done, len(recipe.stages))
            if hardware.leads:
                remove_scratch_files(config.output)
            # The first process fills the cache, and the others then find it there.
            config = continued_config(config)
            data = add_replay(config, preparers[name]()) if hardware.leads else None
            hardware.wait_for_all()
            data = data or add_replay(config, preparers[name]())
            cohorts += [data.cohort] if data.cohort else []
            try:
                if train(config, data, hardware, report) < _LEAST_USEFUL_DICE:
                    weak.append(name)
            except (torch.cuda.OutOfMemoryError, MemoryError) as error:
                raise InputError(
                    f"{name} ran out of memory. Lower batch_size, or the size of its input."
                ) from error
        if hardware.leads:
            _conclude(recipe, cohorts, weak, report)
    return [config.output / MODEL for config in recipe.stages.values()]


def _conclude(recipe: Recipe, cohorts: list[Cohort], weak: list[str], report: Reporter) -> None:
    """Say where the models are. The last line, which a panel repeats, says how good they are."""
    configs = list(recipe.stages.values())
    for name, config in recipe.stages.items():
        report.say(f"The best {name} model is in {config.output / MODEL}")
    use = f'{HOW_TO_USE} lobemr segment EXAM -o LOBES --model "{recipe.model}"'
    if not all(c.start_from and c.kind.data == MR and not c.labels_from for c in configs):
        report.say(use)
        if weak:
            report.say(
                f"Little was learnt in {', '.join(weak)}. It needs more steps, or other data."
            )
        return
    # Of stages that train one network in turn, the first is the start and the last the end.
    starts = {
        c.kind.finds_lobes: start.folder for c in configs[::-1] if (start := starting_model(c))
    }
    verdict = judge_models([*starts.values()], [recipe.model], cohorts, recipe.output, report.say)
    if verdict.better:
        report.say(use)
    report.say(verdict.text)


def train_recipe(recipe: Recipe, progress: ProgressCallback) -> Path:
    """Run a recipe as a BackgroundJob, and return the folder to segment with."""
    run_recipe(recipe, Reporter(progress))
    return recipe.model
