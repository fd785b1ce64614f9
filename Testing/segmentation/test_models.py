import csv
import json
import shutil

import pytest

from lobemr.errors import InputError
from lobemr.segmentation.models import SHIPPED_MODELS, load_models


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SHIPPED_MODELS / "lobes", tmp_path / "Müller 肺, 1")


def test_a_copied_model_loads_from_any_path(folder, models):
    assert load_models([folder]).hashes == models.hashes


def test_a_changed_network_is_refused(folder):
    (folder / "model.onnx").write_bytes((folder / "model.onnx").read_bytes()[:-9])
    with pytest.raises(InputError, match="does not match its hash"):
        load_models([folder])


def test_a_model_from_a_later_version_is_refused(folder):
    description = json.loads((folder / "model.json").read_text())
    (folder / "model.json").write_text(json.dumps({**description, "format_version": 99}))
    with pytest.raises(InputError, match="newer"):
        load_models([folder])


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
