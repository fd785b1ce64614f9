import csv
import json
import shutil

import numpy as np
import pytest
from scipy.special import softmax

import lobemr
from lobemr import phantom
from lobemr.anatomy.structures import LUNG_LABEL_OF_LOBE
from lobemr.cli.main import main
from lobemr.errors import InputError
from lobemr.evaluation.metrics import dice
from lobemr.images.image_files import write_volume
from lobemr.images.orientation import coronal_grid
from lobemr.segmentation.lobes import FrameSettings
from lobemr.segmentation.models import SHIPPED_MODELS, load_models
from lobemr.storage.locking import locked
from lobemr.training.data import add_replay, check_data
from lobemr.training.recipes import read_recipe
from lobemr.training.reporter import Reporter
from lobemr.training.running import check_recipe, run_recipe
from lobemr.training.site.replay_task import _AlteredLobes
from lobemr.training.site.verdict import word_verdict
from lobemr.training.starting import FORMERLY_SHIPPED

torch = pytest.importorskip("torch", reason="needs the train extra")

from safetensors.torch import load_file  # noqa: E402
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator  # noqa: E402

from lobemr.training import loop  # noqa: E402
from lobemr.training.checkpoints import continued_config  # noqa: E402
from lobemr.training.hardware import Hardware, best_hardware  # noqa: E402
from lobemr.training.loop import training_batches  # noqa: E402
from lobemr.training.methods import method_of  # noqa: E402
from lobemr.training.trainer import Trainer  # noqa: E402
from lobemr.training.unet import CompactUNet  # noqa: E402

TINY = {"steps": 6, "validate_every": 3, "validation_samples": 2}
TINY_MD_GRU = TINY | {"widths": [3], "matrix": 16}
WINDOW_2D = {"window": [1, 32, 32], "inference_window": [1, 32, 32], "spacing_mm": 11}
TINY_UNET = {"widths": [6, 8, 8], "steps": 60, "validate_every": 30, "validation_samples": 8}
TINY_UNET |= WINDOW_2D | {"batch_size": 4, "learning_rate": 0.02}


def train(name, data, output, **changes):
    return run_recipe(recipe_of(name, data, output, **changes), Reporter())


def recipe_of(name, data, output, **changes):
    small = name not in ("lung", "lobes")
    return read_recipe(name, {"data": data, "output": output, **changes}, small=small)


def description(model):
    return json.loads((model / "model.json").read_text())


def sides(lobes):
    return np.take(LUNG_LABEL_OF_LOBE, lobes.voxels)


def test_the_shipped_lobe_recipe_learns_and_names_its_data(tmp_path):
    for name, breath in (("a", -1), ("b", 1)):
        lobes = phantom.chest(grid=coronal_grid((36, 54, 54), (6, 6, 6)), breath=breath).lobes
        write_volume(lobes, tmp_path / "data" / "shapes" / name / "lobes.nii.gz")
    # The test row has no file, so training fails if it ever reads one.
    (tmp_path / "data/shapes/manifest.csv").write_text("id,use\na,train\nb,validate\nc,test\n")
    settings = {"widths": [4, 8], "steps": 40, "batch_size": 1, "validation_samples": 3}
    (model,) = train("lobes", tmp_path / "data", tmp_path / "run", learning_rate=0.03, **settings)
    assert description(model)["training"]["validation_dice"] > 0.5
    assert description(model)["training_data"][0]["subjects"] == ["a"]
    assert not description(model)["settings"], "without CTs it has seen no real vessels"
    shipped, mixed = load_models().hashes, load_models([model]).hashes
    assert mixed["lung"] == shipped["lung"] and mixed["lobes"] != shipped["lobes"]


def test_all_three_networks_train_on_a_set_from_synth(training_set, tmp_path):
    brief = {"widths": [4, 8], "batch_size": 1, "steps": 2, "validation_samples": 1}
    recipe = recipe_of("totalsegmentator", training_set, tmp_path, **brief)
    trained = run_recipe(recipe, Reporter())
    models = load_models([recipe.model])
    assert [models.lung.folder, models.chest.folder, models.lobes.folder] == trained
    assert all(len(description(model)["training_data"][0]["subjects"]) == 1 for model in trained)
    assert models.lobes.settings(FrameSettings) == load_models().lobes.settings(FrameSettings)
    # Each CT keeps its own vessels, within its own lungs.
    cache = tmp_path / "lobes" / "cache"
    for moved in (cache / "moved").iterdir():
        (vessels,), sides = np.load(moved), np.load(cache / "lobes" / moved.name)[0]
        assert vessels.any() and not vessels[sides == 0].any()


@pytest.mark.parametrize(
    ("task", "shape", "classes"), [("lung", (2, 3, 96, 160), 3), ("lobes", (1, 4, 24, 96, 96), 5)]
)
def test_a_shipped_models_weights_and_onnx_are_one_network(task, shape, classes):
    widths = description(SHIPPED_MODELS / task)["training"]["widths"]
    network = CompactUNet(len(shape) - 2, shape[1], classes, widths).eval()
    network.load_state_dict(load_file(SHIPPED_MODELS / task / "weights.safetensors"))
    inputs = np.random.default_rng(0).random(shape, dtype=np.float32)
    with torch.no_grad():
        expected = network(torch.from_numpy(inputs)).numpy()
    np.testing.assert_allclose(getattr(load_models(), task).scores(inputs), expected, atol=5e-3)


@pytest.fixture(scope="module")
def unet(labelled_mr, tmp_path_factory):
    return train("astley-2d", labelled_mr, tmp_path_factory.mktemp("unet"), **TINY_UNET)[0]


def test_astleys_unet_learns_and_then_finds_each_lung_on_its_side(unet):
    chest = phantom.chest(slices=4, pixels=64, seed=9)
    found = lobemr.segment(chest.image, models=unet.parent, lung_only=True).labels.voxels
    assert all(dice(found == side, sides(chest.lobes) == side) > 0.75 for side in (1, 2))


def test_tensorboard_has_every_step_and_the_best_validation_is_kept(unet):
    log = EventAccumulator(str(unet.parent / "tensorboard")).Reload()
    assert [event.step for event in log.Scalars("loss")] == list(range(1, 61))
    untrained, *later = (event.value for event in log.Scalars("validation_dice"))
    assert description(unet)["training"]["validation_dice"] == pytest.approx(max(later))
    assert max(later) > untrained + 0.3


def test_a_model_names_no_exam_and_the_split_stays_with_the_run(unet):
    assert "Smith" not in (unet / "model.json").read_text()
    rows = list(csv.DictReader((unet.parent / "split.csv").read_text().splitlines()))
    assert sorted(row["use"] for row in rows) == ["train", "train", "validate"]


def test_a_run_is_not_continued_with_other_settings_or_data(unet, labelled_mr, tmp_path):
    with pytest.raises(InputError, match=r"other settings \(seed = 0\)"):
        train("astley-2d", labelled_mr, unet.parent, seed=1, **TINY_UNET)
    fewer = shutil.copytree(labelled_mr, tmp_path / "fewer", ignore=shutil.ignore_patterns("b"))
    with pytest.raises(InputError, match="differs in its data"):
        train("astley-2d", fewer, unet.parent, **TINY_UNET)


def test_a_model_without_its_run_is_never_replaced(unet, labelled_mr, tmp_path):
    shutil.copytree(unet, tmp_path / "model")
    with pytest.raises(InputError, match="holds a model"):
        train("astley-2d", labelled_mr, tmp_path, **TINY_UNET)


def test_two_runs_cannot_share_a_folder(labelled_mr, tmp_path):
    with locked(tmp_path), pytest.raises(InputError, match="in use"):
        train("astley-2d", labelled_mr, tmp_path, **TINY_UNET)


def test_the_3d_unet_trains_and_runs(labelled_mr, tmp_path, chests):
    window = {"window": [8, 16, 16], "inference_window": [8, 16, 24], "spacing_mm": 16}
    settings = TINY_UNET | window | {"widths": [4, 8], "steps": 40, "batch_size": 2}
    (model,) = train("astley-3d", labelled_mr, tmp_path, **settings)
    found = lobemr.segment(chests[0].image, models=model, lung_only=True).labels.voxels
    assert dice(found, chests[0].lobes.voxels) > 0.6


@pytest.fixture(scope="module")
def chain(training_set, labelled_mr, tmp_path_factory):
    """The segmentations beside the exams serve as their lung outlines, and no more."""
    settings = {"widths": [8], "matrix": 16, "steps": 50, "batch_size": 2, "learning_rate": 5}
    settings |= {"validation_samples": 4, "short_run": False}
    output = tmp_path_factory.mktemp("chain")
    return train("pusterla", training_set, output, mr=labelled_mr, **settings)


def test_the_chain_teaches_networks_2_and_3_with_network_1s_labels(chain, chests):
    first, second, _ = chain
    records = [json.loads(path.read_text()) for path in first.parents[1].glob("labels/*/*.json")]
    assert [record["model_hashes"]["lobes"] for record in records] == 3 * [
        load_models([first]).lobes.sha256
    ]
    assert description(second)["training"]["model_labelled"]
    image, lobes = chests[0].image, chests[0].lobes
    for model in chain:
        found = lobemr.segment(image, lung_mask=lobes, models=model).labels
        np.testing.assert_array_equal(sides(found), sides(lobes))
        assert np.mean(found.voxels[lobes.voxels > 0] == lobes.voxels[lobes.voxels > 0]) > 0.5


def test_network_3_needs_no_lung_model_and_a_whole_chain_asks_which_to_use(chain):
    models = load_models([chain[2]])
    assert models.lung is models.lobes
    with pytest.raises(InputError, match=r"Choose one of.*network-2"):
        load_models([chain[0].parents[1]])


def test_a_short_run_of_md_gru_fits_a_handful_of_slices(training_set, tmp_path):
    settings = {"widths": [8], "matrix": 16, "steps": 60, "learning_rate": 0.03}
    (config,) = recipe_of("network-1", training_set, tmp_path, **settings).stages.values()
    data = check_data(config, tmp_path, print)()
    trainer = Trainer(config, data, Hardware(torch.device("cpu")))
    batch = next(training_batches(data.training, config, 0))
    untrained = trainer.dice(*batch)
    for _ in range(config.steps):
        trainer.learn(*batch)
    assert trainer.dice(*batch) > untrained + 0.35


@pytest.mark.parametrize("short_run", [True, False])
def test_only_a_short_run_of_md_gru_learns_without_noise_on_its_weights(short_run, tmp_path):
    recipe = recipe_of("network-1", tmp_path, tmp_path, short_run=short_run)
    network = method_of(recipe.stages["network-1"]).network(2, 1, 6, [4])
    picture = torch.randn(1, 1, 8, 8, generator=torch.Generator().manual_seed(0))
    assert torch.equal(network.train()(picture), network.eval()(picture)) == short_run


def test_score_gives_a_row_for_each_thickness_and_blur(chain, training_set, unet, tmp_path, capsys):
    words = ["score", str(training_set), "--use", "validate", "--sigma", "1", "--model"]
    assert main([*words, str(chain[0]), "-o", str(tmp_path / "s1.csv")]) == 0
    rows = list(csv.DictReader((tmp_path / "s1.csv").read_text().splitlines()))
    assert [row["thickness_mm"] for row in rows] == ["12", "18", "24"]
    assert all(0.3 < float(row["all_mean"]) < 1 for row in rows)
    assert main([*words, str(unet)]) == 1
    assert "whole lungs only" in capsys.readouterr().err


def test_an_interrupted_run_resumes_to_the_same_model(labelled_mr, tmp_path, monkeypatch):
    """MD-GRU is the hard case, as its DropConnect draws random numbers."""
    config = tmp_path / "train.toml"
    config.write_text("task = 'network-2'\nbatch_size = 1\nlearning_rate = 1\n[small]")
    (whole,) = train(config, labelled_mr, tmp_path / "whole", **TINY_MD_GRU)
    learn = Trainer.learn

    def learn_or_die(trainer, *batch):
        if trainer.step == 2:
            raise KeyboardInterrupt
        return learn(trainer, *batch)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "_CHECKPOINT_SECONDS", -1)
        patch.setattr(Trainer, "learn", learn_or_die)
        train(config, labelled_mr, tmp_path / "cut", **TINY_MD_GRU)
    assert torch.load(tmp_path / "cut" / "checkpoint.pt")["step"] == 2
    (resumed,) = train(config, labelled_mr, tmp_path / "cut", **TINY_MD_GRU)
    assert description(resumed) == description(whole)
    ends = [torch.load(model.parent / "checkpoint.pt")["network"] for model in (whole, resumed)]
    torch.testing.assert_close(*ends, atol=0, rtol=0)


def test_fine_tuning_never_ends_below_the_model_it_starts_from(labelled_mr, tmp_path, capsys):
    ruinous = {"steps": 2, "learning_rate": 1, "validation_samples": 4, "batch_size": 1}
    (model,) = train("fine-tune-lung", labelled_mr, tmp_path, replay=0, **ruinous)
    shipped, tuned = description(SHIPPED_MODELS / "lung"), description(model)
    assert tuned["training"]["step"] == 0
    assert tuned["training"]["started_from"] == shipped["hashes"]["model.onnx"]
    assert tuned["training_data"][:-1] == shipped["training_data"]
    printed = capsys.readouterr().out
    assert printed.splitlines()[-1].startswith("The new model is no better. Keep the one")
    assert "To use it" not in printed
    (row,) = csv.DictReader((tmp_path / "comparison.csv").read_text().splitlines())
    assert float(row["dice_after"]) == pytest.approx(float(row["dice_before"]), abs=1e-3)


def test_the_verdict_says_by_how_much_and_on_what():
    verdict = word_verdict([[0.8, 0.9], [0.8, 0.8]], 2, "lobes", tested=True)
    assert verdict.better and "25% less error" in verdict.text and "in 1 of 2" in verdict.text
    verdict = word_verdict([[0.9, 0.8]], 1, "lung", tested=False)
    assert not verdict.better and "is worse" in verdict.text and "flatters" in verdict.text


def test_replay_mixes_in_made_up_pictures_with_the_starting_models_answers(labelled_mr, tmp_path):
    (config,) = recipe_of("fine-tune-lung", labelled_mr, tmp_path).stages.values()
    site = check_data(config, tmp_path, print)()
    task, network = add_replay(config, site).training, load_models().lung
    errors = []
    for seed in range(8):
        picture, targets = task.sample(np.random.default_rng(seed))
        answer = softmax(network.scores(picture[None])[0], axis=0) * targets.sum(axis=0)
        errors.append(np.abs(answer - targets).max())
    assert min(errors) < 1e-3 and max(errors) > 0.5


def test_replay_also_shows_the_sites_outlines_around_other_lungs(labelled_mr, tmp_path):
    config = recipe_of("fine-tune", labelled_mr, tmp_path).stages["lobes"]
    data = check_data(config, tmp_path, print)()
    altered = _AlteredLobes(config, "train", data.cohort.of_use("train"))
    own, other = (task.sample(np.random.default_rng(0))[0] for task in (data.training, altered))
    lung = (own[0] + own[1] > 0.9) & (other[0] + other[1] > 0.9)
    assert lung.sum() > 0.7 * np.count_nonzero(own[0] + own[1] > 0.9)
    assert np.corrcoef(own[3][lung], other[3][lung])[0, 1] < 0.3


def test_a_run_from_before_a_new_setting_ends_as_it_began(labelled_mr, tmp_path):
    for name, new, old in (
        ("fine-tune-lung", "replay", {}),
        ("network-1", "short_run", {"learning_rate": 2.0}),
        ("astley-2d", "short_run", {"learning_rate": 0.002}),
        ("lobes", "real_vessels", {"unsure": {}}),
    ):
        (config,) = recipe_of(name, labelled_mr, tmp_path).stages.values()
        settings = {key: value for key, value in config.settings.items() if key != new} | old
        torch.save({"step": 1, "settings": json.dumps(settings)}, tmp_path / "checkpoint.pt")
        assert continued_config(config).settings == settings | {new: 0}


@pytest.mark.parametrize(
    ("version", "labelled_by", "passes"),
    [(0, "6a259a-6da989", {}), (1, "b5ef6c-fd39e5", {"passes": [2, 2]})],
)
def test_a_run_begun_from_the_models_of_an_older_version_resumes(
    chests, tmp_path, monkeypatch, version, labelled_by, passes
):
    for number, chest in enumerate(chests[:2]):
        write_volume(chest.image, tmp_path / "mr" / f"e{number}.nii.gz")
    brief = {"steps": 2, "validate_every": 2, "replay": 0, "validation_samples": 1, "batch_size": 1}
    run, learn = tmp_path / "run", Trainer.learn

    def learn_or_die(trainer, *batch):
        if trainer.step and (run / "lobes" / "checkpoint.pt").exists():
            raise KeyboardInterrupt
        return learn(trainer, *batch)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "_CHECKPOINT_SECONDS", -1)
        patch.setattr(Trainer, "learn", learn_or_die)
        train("self-training", tmp_path / "mr", run, **brief)

    def stamp(stage, start):
        path = run / stage / "checkpoint.pt"
        torch.save(torch.load(path) | {"start_from": start}, path)

    stamp("lung", "another model")
    with pytest.raises(InputError, match="differs in its start_from"):
        train("self-training", tmp_path / "mr", run, **brief)

    for stage in ("lung", "lobes"):
        stamp(stage, FORMERLY_SHIPPED[version][SHIPPED_MODELS / stage][0])
    (labels,) = (run / "labels").iterdir()
    labels = labels.rename(labels.with_name(labelled_by))
    _, lobes = train("self-training", tmp_path / "mr", run, **brief)
    assert list(labels.parent.iterdir()) == [labels]
    assert description(lobes)["training"]["started_from"].startswith(labelled_by[-6:])
    settings = {"atlas_shares": [0, 0], "hides_faint_vessels": False, **passes}
    assert description(lobes)["settings"] == settings


def test_self_training_gives_a_pair_of_models_that_load_as_one(chests, tmp_path):
    for number, chest in enumerate(chests[:2]):
        write_volume(chest.image, tmp_path / "mr" / f"e{number}.nii.gz")
    (tmp_path / "mr" / "broken.nii.gz").write_bytes(b"not an image")
    brief = {"steps": 1, "replay": 0, "validation_samples": 1, "batch_size": 1}
    lung, lobes = train("self-training", tmp_path / "mr", tmp_path / "run", **brief)
    models = load_models([tmp_path / "run"])
    assert (models.lung.folder, models.lobes.folder) == (lung, lobes)
    assert description(lung)["training"]["step"] == 1
    assert models.lobes.settings(FrameSettings) == FrameSettings([0, 0], [2, 2], False)
    found = lobemr.segment(chests[2].image, models=models).labels
    assert dice(found.voxels, chests[2].lobes.voxels) > 0.8


@pytest.fixture
def unet_parts(labelled_mr, tmp_path):
    recipe = recipe_of("astley-2d", labelled_mr, tmp_path, **TINY_UNET | {"steps": 5})
    return recipe.stages["astley"], check_recipe(recipe, Reporter())["astley"]()


def test_drawing_ahead_changes_no_sample_and_each_process_has_its_own(unet_parts):
    config, data = unet_parts
    plain, ahead, second = (
        torch.cat([inputs for inputs, _ in training_batches(data.training, config, 1, **options)])
        for options in ({}, {"threads": 2}, {"rank": 1})
    )
    assert len(plain) == 16 and torch.equal(plain, ahead) and not torch.equal(plain, second)


@pytest.mark.parametrize("precision", [torch.bfloat16, torch.float16])
def test_mixed_precision_learns(unet_parts, precision):
    config, data = unet_parts
    trainer = Trainer(config, data, Hardware(torch.device("cpu"), precision))
    batch = next(training_batches(data.training, config, 0))
    losses = [trainer.learn(*batch) for _ in range(10)]
    assert losses[-1] < 0.8 * losses[0]


def test_a_loss_that_is_not_a_number_stops_the_run(labelled_mr, tmp_path, monkeypatch):
    monkeypatch.setattr(Trainer, "learn", lambda *_: float("nan"))
    with pytest.raises(InputError, match="Lower learning_rate"):
        train("astley-2d", labelled_mr, tmp_path, **TINY_UNET)


@pytest.mark.parametrize(
    ("owner", "name", "cause"),
    [(torch, "from_numpy", "does not work with numpy"), (torch.onnx, "export", "cannot write")],
)
def test_check_finds_a_torch_that_would_fail_later(
    labelled_mr, tmp_path, monkeypatch, capsys, owner, name, cause
):
    def fail(*_, **__):
        raise RuntimeError("Not available")

    monkeypatch.setattr(owner, name, fail)
    words = ["train", "astley-2d", "--data", str(labelled_mr), "-o", str(tmp_path), "--check"]
    assert main(words) == 1
    assert cause in capsys.readouterr().err


def test_a_gpu_that_torch_has_no_code_for_gives_way_to_the_cpu(monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available\nFor debugging...")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", fail)
    said = []
    with best_hardware(said.append) as hardware:
        assert hardware.device.type == "cpu"
    assert "no kernel image is available), so the CPU is used" in said[0]
