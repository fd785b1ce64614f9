"""What commit 50ecd68 stored opens whole.

That commit wrote version-1.tar.xz from three generated chests in `exams`: a result, a batch in
which case b was then edited, a run stopped after step 2 of 4, and a tiny lobe model with its
result. Scenes are tested with the MRML code.
"""

import csv
import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

import lobemr
from lobemr.cli.main import main
from lobemr.images.image_files import read_volume


def rows_in(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("version-1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def test_a_model_folder_gives_the_lobes_that_it_gave():
    result = lobemr.segment(
        "exams/a/image.nii.gz", lung_mask="exams/a/lobes.nii.gz", models="lobe-model"
    )
    record = json.loads(Path("result/own-model.json").read_text())
    before = read_volume(Path("result/own-model.nii.gz")).voxels
    assert result.model_hashes["lobes"] == record["model_hashes"]["lobes"]
    assert (result.labels.voxels == before)[before > 0].mean() > 0.99


def test_a_checkpoint_resumes(capsys):
    pytest.importorskip("torch", reason="needs the train extra")
    assert main(["train", "train.toml"]) == 0
    assert "Resuming after step 2" in capsys.readouterr().out


def test_a_record_still_vouches_for_its_result():
    command = ["quantify", "result/lobes.nii.gz", "exams/a/image.nii.gz", "-o", "numbers.csv"]
    assert main(command) == 0
    rows = {row["lobe"]: row for row in rows_in(Path("numbers.csv"))}
    for lobe in json.loads(Path("result/lobes.json").read_text())["volumes"]:
        assert float(rows[lobe["lobe"]]["volume_ml"]) == pytest.approx(lobe["volume_ml"], abs=0.1)
        assert rows[lobe["lobe"]]["edited"].lower() in ("false", "no")
    # Only a result that is known to be untouched is replaced without --overwrite.
    assert main(["segment", "exams/a/image.nii.gz", "-o", "result/lobes.nii.gz"]) == 0


def test_a_batch_folder_keeps_its_correction():
    edited = read_volume(Path("batch/cases/b/lobes.nii.gz")).voxels
    before = [row["volume_ml"] for row in rows_in(Path("batch/lobes.csv")) if row["case"] == "b"]
    assert main(["batch", "exams", "-o", "batch", "--jobs", "1"]) == 0
    rows = rows_in(Path("batch/lobes.csv"))
    assert {row["case"] for row in rows} == {"a", "b", "c"}
    assert [row["volume_ml"] for row in rows if row["case"] == "b"] == before
    assert np.array_equal(read_volume(Path("batch/cases/b/lobes.nii.gz")).voxels, edited)
    assert not list(Path("batch").glob("*-kept-*"))
