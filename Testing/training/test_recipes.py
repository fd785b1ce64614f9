import json
from pathlib import Path

import pytest

from lobemr.cli.main import main
from lobemr.errors import InputError
from lobemr.segmentation.models import SHIPPED_MODELS
from lobemr.training.recipes import read_recipe, shipped_recipes

FOLDERS = {"data": "data", "output": "run"}
SETTINGS = """
task = "lobes"
data = "data"
output = "run"
widths = [4, 8]
steps = 24
batch_size = 1
learning_rate = 0.03
"""


@pytest.mark.parametrize("recipe", shipped_recipes(), ids=lambda recipe: recipe.name)
def test_every_shipped_recipe_is_valid_at_both_sizes(recipe):
    folders = FOLDERS | ({"mr": "exams"} if recipe.needs_mr else {})
    full = read_recipe(recipe.name, folders).stages
    assert recipe.summary.endswith(".")
    assert next(iter(full.values())).kind.data == recipe.data
    if recipe.has_small:
        small = read_recipe(recipe.name, folders, small=True).stages
        assert all(small[name].steps < full[name].steps for name in full)


@pytest.mark.parametrize("task", ["lung", "chest", "lobes"])
def test_a_shipped_model_was_trained_by_its_recipe(task):
    stated = json.loads((SHIPPED_MODELS / task / "model.json").read_text())["training"]
    last_run = {
        "lung": {"learning_rate": 0.0008, "seed": 17},
        "chest": {"learning_rate": 0.001, "seed": 4},
        "lobes": {"learning_rate": 0.003, "seed": 11, "batch_size": 4},
    }[task]
    last_run |= {key: stated[key] for key in ("steps", "validate_every", "validation_samples")}
    assert read_recipe(task, FOLDERS | last_run).stages[task].settings.items() <= stated.items()


def test_the_chain_passes_network_1_on_to_the_other_two():
    first, second, third = read_recipe("pusterla", FOLDERS | {"mr": "exams"}).stages.values()
    assert (first.data, second.data, third.data) == (Path("data"), Path("exams"), Path("exams"))
    assert second.labels_from == third.labels_from == Path("run/network-1/model")


def test_the_chain_asks_for_its_mr():
    with pytest.raises(InputError, match="--mr"):
        read_recipe("pusterla", FOLDERS)


def test_a_file_extends_a_recipe_and_the_command_has_the_last_word(tmp_path):
    (tmp_path / "train.toml").write_text(
        "recipe = 'fine-tune'\nsmall = true\ndata = 'Müller 1'\noutput = 'run'\nseed = 4\n"
        "[stages.lobes]\nsteps = 7\n",
        encoding="utf-8-sig",
    )
    lung, lobes = read_recipe(tmp_path / "train.toml", {"seed": 5}).stages.values()
    assert (lung.data, lung.output) == (tmp_path / "Müller 1", tmp_path / "run" / "lung")
    assert (lung.steps, lobes.steps, lobes.seed) == (read_small("fine-tune").steps, 7, 5)


def read_small(name):
    return next(iter(read_recipe(name, FOLDERS, small=True).stages.values()))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("steps = 24", "setps = 24", "unknown settings: setps"),
        ("steps = 24", "", "must also set: steps"),
        ("steps = 24", "steps = -1", "steps must be"),
        ("steps = 24", "steps = true", "steps must be"),
        ("0.03", "nan", "learning_rate must be"),
        ("steps = 24", "steps = 24\nmatrix = 64", "no use for: matrix"),
        ("steps = 24", "steps = 24\nstages = 3", "[stages.NAME]"),
        ("steps = 24", "steps = 24\nstart_from = 'nowhere'", "not a model"),
        ("steps = 24", "steps = 24\nstart_from = 'shipped'", "has the widths"),
        ('"lobes"', '"liver"', "task is 'liver'"),
        ('"lobes"', '"network-1"', "odd count"),
        ('"lobes"', '"astley"\nwindow = [9, 8, 8]', "multiples of 2"),
        ('"lobes"', "lobes", "not valid TOML"),
        ('"data"', r'"C:\Users\data"', "single quotes"),
        ('"data"', r'"C:\new\tests"', "single quotes"),
        ('"data"', '"nowhere"', "no folder or file"),
        ('"data"', '"."', "lobemr synth"),
        ('"run"', '"data"', "is the data folder"),
    ],
)
def test_a_bad_config_is_refused_with_its_cause(tmp_path, capsys, old, new, cause):
    (tmp_path / "train.toml").write_text(SETTINGS.replace(old, new))
    assert main(["train", str(tmp_path / "train.toml")]) == 1
    assert cause in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["train.toml"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "Recipes:"),
        (["pusterlla"], "one of: astley-2d"),
        (["lung", "--small"], "no [small]"),
        (["fine-tune", "--set", "steps"], "NAME=VALUE"),
        (["fine-tune", "--set", "liver.steps=3"], "no stage 'liver'"),
    ],
)
def test_a_bad_command_explains_itself(tmp_path, monkeypatch, capsys, words, cause):
    monkeypatch.chdir(tmp_path)
    assert main(["train", *words]) == 1
    assert cause in capsys.readouterr().err
