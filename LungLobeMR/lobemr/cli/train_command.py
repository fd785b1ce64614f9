"""`lobemr train`, which is also what train.py runs."""

import argparse
import os
import tomllib
from pathlib import Path
from typing import Any

from lobemr.errors import InputError
from lobemr.training.recipes import read_recipe, shipped_recipes
from lobemr.training.reporter import Reporter
from lobemr.training.requirements import check_installed

_DEFAULT_CONFIG = Path("train.toml")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("config", nargs="?", metavar="CONFIG", help="a TOML file or a recipe (default: train.toml)")
    add("--data", type=Path, help="a training set of CTs, or a folder or CSV list of MR exams")
    add("--mr", type=Path, help="unlabelled MR, for a recipe that starts from CT")
    add("--labels", type=Path, metavar="DIR", help="the MR's segmentations, if in another folder")
    add("-o", "--output", type=Path, metavar="DIR", help="the run's folder; a second run resumes")
    add("--small", action="store_true", help="use the recipe's trial size")
    add(
        "--set",
        action="append",
        default=[],
        metavar="[STAGE.]NAME=VALUE",
        help="change a setting, as in steps=2000; may be repeated",
    )
    add("--check", action="store_true", help="check the config and the data, and do not train")
    parser.epilog = "Recipes: " + ", ".join(recipe.name for recipe in shipped_recipes()) + "."


def run(arguments: argparse.Namespace) -> None:
    report = Reporter(quiet=os.environ.get("RANK", "0") != "0")
    if not arguments.config and not _DEFAULT_CONFIG.is_file():
        raise InputError(_explanation())
    config = arguments.config or _DEFAULT_CONFIG
    recipe = read_recipe(config, _changes(arguments), small=arguments.small)
    try:
        from lobemr.training.running import check_recipe, run_recipe
    except ModuleNotFoundError:
        check_installed()
        raise
    if arguments.check:
        check_recipe(recipe, report)
        report.say("The config and the data are fit for training.")
        return
    run_recipe(recipe, report)


def _changes(arguments: argparse.Namespace) -> dict[str, Any]:
    folders = {name: getattr(arguments, name) for name in ("data", "mr", "labels", "output")}
    changes = {name: folder for name, folder in folders.items() if folder}
    for assignment in arguments.set:
        key, equals, text = assignment.partition("=")
        stage, _, name = key.strip().rpartition(".")
        if not equals or name == "stages":
            raise InputError(f"--set takes NAME=VALUE, as in steps=2000, and got {assignment!r}.")
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            # A shell takes the quotes off a path or a name.
            value = text
        table = changes.setdefault("stages", {}).setdefault(stage, {}) if stage else changes
        table[name] = value
    return changes


def _explanation() -> str:
    recipes = "".join(f"\n  {recipe.name:15} {recipe.summary}" for recipe in shipped_recipes())
    return (
        f"No config was given, and there is no {_DEFAULT_CONFIG} in the working folder.\n"
        "Give a recipe's name with --data FOLDER --output FOLDER, or write a train.toml:\n\n"
        "  recipe = 'fine-tune'\n  data = 'my exams'\n  output = 'my run'\n\n"
        f"Recipes:{recipes}"
    )
