import dataclasses
import json
from importlib import resources

import numpy as np
import pytest

from lobemr import phantom
from lobemr.cli.main import main
from lobemr.errors import InputError
from lobemr.images.files import write_volume
from lobemr.images.orientation import coronal_grid
from lobemr.segmentation.models import SHIPPED_MODELS, load_models
from lobemr.training.config import read_config

torch = pytest.importorskip("torch", reason="needs the train extra")

from safetensors.torch import load_file  # noqa: E402

from lobemr.training import loop  # noqa: E402
from lobemr.training.unet import CompactUNet  # noqa: E402

SETTINGS = """
task = "lobes"
data = "data"
output = "run"
widths = [4, 8]
steps = 24
batch_size = 1
learning_rate = 0.03
validate_every = 12
validation_samples = 3
"""


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    folder = tmp_path_factory.mktemp("training")
    for name, breath in (("a", -1), ("b", 1)):
        lobes = phantom.chest(grid=coronal_grid((36, 54, 54), (6, 6, 6)), breath=breath).lobes
        write_volume(lobes, folder / "data" / "shapes" / name / "lobes.nii.gz")
    # The test row has no file, so training fails if it ever reads one.
    (folder / "data/shapes/manifest.csv").write_text("id,use\na,train\nb,validate\nc,test\n")
    (folder / "train.toml").write_text(SETTINGS)
    return read_config(folder / "train.toml")


@pytest.fixture(scope="module")
def model(config):
    return loop.train(config)


def test_training_learns_and_names_its_data(model):
    description = json.loads((model / "model.json").read_text())
    assert description["training"]["validation_dice"] > 0.5
    assert description["training_data"][0]["subjects"] == ["a"]


def test_a_trained_model_replaces_the_shipped_one_of_its_task(model):
    shipped, mixed = load_models().hashes, load_models([model]).hashes
    assert mixed["lung"] == shipped["lung"]
    assert mixed["lobes"] != shipped["lobes"]


def test_a_killed_run_resumes_to_the_same_model(config, model, tmp_path, monkeypatch):
    config = dataclasses.replace(config, output=tmp_path)
    save = loop.Trainer.save

    def save_and_die(trainer, path):
        save(trainer, path)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "_CHECKPOINT_EVERY", 7)
        patch.setattr(loop.Trainer, "save", save_and_die)
        loop.train(config)
    resumed = loop.train(config)
    assert (resumed / "model.onnx").read_bytes() == (model / "model.onnx").read_bytes()


def test_a_run_is_not_continued_with_other_settings(config, model):
    with pytest.raises(InputError, match="other settings"):
        loop.train(dataclasses.replace(config, learning_rate=0.5))


@pytest.mark.parametrize(
    ("task", "shape", "classes"), [("lung", (2, 1, 96, 160), 3), ("lobes", (1, 4, 24, 96, 96), 5)]
)
def test_a_shipped_models_weights_and_onnx_are_one_network(task, shape, classes):
    recipe = read_config(resources.files("lobemr") / "recipes" / f"{task}.toml", "data", "run")
    network = CompactUNet(len(shape) - 2, shape[1], classes, recipe.widths).eval()
    network.load_state_dict(load_file(SHIPPED_MODELS / task / "weights.safetensors"))
    inputs = np.random.default_rng(0).random(shape, dtype=np.float32)
    with torch.no_grad():
        expected = network(torch.from_numpy(inputs)).numpy()
    np.testing.assert_allclose(getattr(load_models(), task).scores(inputs), expected, atol=5e-3)


@pytest.mark.parametrize("task", ["lung", "lobes"])
def test_a_shipped_model_was_trained_by_its_recipe(task):
    recipe = read_config(resources.files("lobemr") / "recipes" / f"{task}.toml", "data", "run")
    settings = dataclasses.asdict(recipe)
    del settings["data"], settings["output"]
    stated = json.loads((SHIPPED_MODELS / task / "model.json").read_text())["training"]
    assert settings.items() <= stated.items()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("steps = 24", "setps = 24", "unknown settings: setps"),
        ("steps = 24", "", "must also set: steps"),
        ("steps = 24", "steps = -1", "steps must be"),
        ('"lobes"', '"liver"', "task is 'liver'"),
        ('"lobes"', "lobes", "not valid TOML"),
        ('"data"', '"nowhere"', "manifest.csv"),
    ],
)
def test_a_bad_config_is_refused_with_its_cause(tmp_path, capsys, old, new, cause):
    (tmp_path / "train.toml").write_text(SETTINGS.replace(old, new))
    assert main(["train", str(tmp_path / "train.toml")]) == 1
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "run").exists()
