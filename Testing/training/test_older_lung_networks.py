"""Lung networks that see one slice, and not its neighbours, still run, teach and learn on."""

import numpy as np
import pytest

from lobemr.errors import InputError
from lobemr.evaluation.metrics import dice
from lobemr.segmentation import model_kinds
from lobemr.segmentation.lungs import SliceSettings
from lobemr.segmentation.model_folder import SLICES, WEIGHTS, write_model_folder
from lobemr.segmentation.models import SHIPPED_MODELS, Network
from lobemr.training.data import add_replay, check_data
from lobemr.training.recipes import read_recipe
from lobemr.training.starting import starting_model

torch = pytest.importorskip("torch", reason="needs the train extra")

import safetensors.torch  # noqa: E402

from lobemr.training.hardware import Hardware  # noqa: E402
from lobemr.training.loop import training_batches  # noqa: E402
from lobemr.training.methods import METHODS  # noqa: E402
from lobemr.training.trainer import Trainer  # noqa: E402

STEM, WIDTHS = "stem.0.weight", [24, 40, 64, 80, 96]


@pytest.fixture(scope="module")
def older(tmp_path_factory):
    """The shipped network without its neighbours' channels."""
    folder, method = tmp_path_factory.mktemp("older"), METHODS["compact"]
    weights = safetensors.torch.load_file(SHIPPED_MODELS / "lung" / WEIGHTS)
    weights[STEM] = weights[STEM][:, :1].contiguous()
    network = method.network(2, 1, 3, WIDTHS).eval()
    network.load_state_dict(weights)
    write_model_folder(
        folder,
        SLICES,
        network=method.as_onnx(network, (1, 128, 128)),
        weights=safetensors.torch.save(weights),
        training={"widths": WIDTHS},
    )
    return folder


def trainer_from(start, data, run):
    changes = {"data": data, "output": run, "start_from": start, "widths": WIDTHS, "batch_size": 2}
    (config,) = read_recipe("fine-tune-lung", changes, small=True).stages.values()
    data = add_replay(config, check_data(config, run, lambda text: None)())
    trainer = Trainer(config, data, Hardware(torch.device("cpu")), starting_model(config))
    return trainer, training_batches(data.training, config, 0)


def test_it_finds_the_lungs(older, chests):
    sides, _ = model_kinds.lungs_by(chests[0].image, Network(older))
    assert dice(sides > 0, chests[0].lobes.voxels > 0) > 0.9


def test_the_shipped_network_may_refuse_what_it_is_unsure_of(older, chests, monkeypatch):
    def find_lungs(image, network):
        if network.folder != older:
            raise InputError("No lungs")
        return image.voxels > 0, certainty

    monkeypatch.setattr(model_kinds, "find_lungs", find_lungs)
    certainty = 0.98
    assert model_kinds.lungs_by(chests[0].image, Network(older))[1] == certainty
    certainty = 0.93
    with pytest.raises(InputError, match="No lungs"):
        model_kinds.lungs_by(chests[0].image, Network(older))


def test_training_starts_from_its_very_answers(older, labelled_mr, tmp_path):
    trainer, batches = trainer_from(older, labelled_mr, tmp_path)
    trainer.export(tmp_path / "model", 0)
    inputs = next(batches)[0].numpy()
    before, after = Network(older), Network(tmp_path / "model")
    np.testing.assert_allclose(after.scores(inputs), before.scores(inputs), atol=1e-3)
    assert after.settings(SliceSettings) == before.settings(SliceSettings)


def test_its_checkpoint_resumes(older, labelled_mr, tmp_path):
    trainer, batches = trainer_from(older, labelled_mr, tmp_path)
    trainer.learn(*next(batches))
    state = trainer.state()
    state["network"][STEM] = kept = state["network"][STEM][:, :1].clone()
    stem = state["optimisers"][0]["state"][0]
    stem["velocity"] = stem["velocity"][:, :1]

    resumed, _ = trainer_from(older, labelled_mr, tmp_path)
    resumed.restore(state)
    assert torch.equal(resumed.network.state_dict()[STEM][:, :1], kept)
    assert np.isfinite(resumed.learn(*next(batches))) and resumed.step == 2


def test_fine_tuning_keeps_where_the_shipped_masks_end(labelled_mr, tmp_path):
    trainer, batches = trainer_from("shipped", labelled_mr, tmp_path)
    trainer.learn(*next(batches))
    trainer.export(tmp_path / "model", 0)
    edges = Network(tmp_path / "model").settings(SliceSettings)
    assert edges == Network(SHIPPED_MODELS / "lung").settings(SliceSettings) != SliceSettings()
