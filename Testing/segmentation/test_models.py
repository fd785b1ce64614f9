import csv
import json
import shutil

import pytest

from lobemr.errors import InputError
from lobemr.segmentation.lobes import FrameSettings
from lobemr.segmentation.lungs import SliceSettings
from lobemr.segmentation.models import SHIPPED_MODELS, load_models


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SHIPPED_MODELS / "lobes", tmp_path / "Müller 肺, 1")


def rewrite(folder, **changes):
    description = json.loads((folder / "model.json").read_text())
    (folder / "model.json").write_text(json.dumps(description | changes))


def test_a_copied_model_loads_from_any_path(folder, models):
    assert load_models([folder]).hashes == models.hashes


def test_a_changed_network_is_refused(folder):
    (folder / "model.onnx").write_bytes((folder / "model.onnx").read_bytes()[:-9])
    with pytest.raises(InputError, match="does not match its hash"):
        load_models([folder])


def test_a_model_from_a_later_version_is_refused(folder):
    rewrite(folder, format_version=99)
    with pytest.raises(InputError, match="newer"):
        load_models([folder])


@pytest.mark.parametrize(
    ("trained", "run"),
    [
        ({}, FrameSettings((0.3, 0.3), (2, 1), hides_faint_vessels=True)),
        ({"real_vessels": True}, FrameSettings((0.3, 0), (2, 2), False)),
        ({"learnt_from_mr": True}, FrameSettings((0, 0), (1, 1), False)),
        ({"real_vessels": True, "learnt_from_mr": True}, FrameSettings((0, 0), (2, 2), False)),
    ],
)
def test_a_lobe_model_of_format_1_is_run_as_it_was(folder, trained, run):
    rewrite(folder, format_version=1, settings=trained)
    assert load_models([folder]).lobes.settings(FrameSettings) == run


@pytest.mark.parametrize("settings", [{"passes": [3, 1]}, {"atlas_shares": 0.3}, {"other": 1}, []])
def test_damaged_settings_are_refused(folder, settings):
    rewrite(folder, settings=settings)
    with pytest.raises(InputError, match="damaged"):
        load_models([folder]).lobes.settings(FrameSettings)


def test_a_lung_model_of_format_1_ends_its_mask_at_one_chance(tmp_path):
    folder = shutil.copytree(SHIPPED_MODELS / "lung", tmp_path / "lung")
    rewrite(folder, format_version=1, settings={})
    assert load_models([folder]).lung.settings(SliceSettings).edge_chances == (0.55, 0.55)


def test_a_folder_that_is_no_model_is_refused(tmp_path):
    with pytest.raises(InputError, match="not a model"):
        load_models([tmp_path])


def test_two_models_for_one_task_are_refused(folder):
    with pytest.raises(InputError, match="Two lobes models"):
        load_models([folder, SHIPPED_MODELS / "lobes"])


def test_the_shipped_models_fit_in_15_mb():
    assert sum(path.stat().st_size for path in SHIPPED_MODELS.glob("*/*")) < 15e6


@pytest.mark.parametrize("task", ["lung", "chest", "lobes"])
def test_the_shipped_models_learnt_from_train_rows_only(shared_data, task):
    use = {}
    for kind in ("ct", "shapes"):
        with (shared_data / kind / "manifest.csv").open(encoding="utf-8") as manifest:
            use |= {row["id"]: row["use"] for row in csv.DictReader(manifest)}
    sources = json.loads((SHIPPED_MODELS / task / "model.json").read_text())["training_data"]
    assert {use[name] for source in sources for name in source["subjects"]} == {"train"}
