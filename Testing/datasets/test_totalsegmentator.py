import csv
import shutil

import numpy as np
import pytest

from lobemr.cli.main import main
from lobemr.datasets.finding import find_cases
from lobemr.images.grid import Grid
from lobemr.images.image_files import write_volume
from lobemr.images.orientation import coronal_grid
from lobemr.images.volume import Volume
from lobemr.phantom.stack import chest, chest_ct
from lobemr.synthesis.pusterla import preparation
from lobemr.training.recipes import read_recipe
from lobemr.training.site.cohort import check_cohort

LOBES = "upper_lobe_left lower_lobe_left upper_lobe_right middle_lobe_right lower_lobe_right"
MASKS = {
    "ct": {f"lung_{name}": [label] for label, name in enumerate(LOBES.split(), 1)},
    "mri": {"lung_left": [1, 2], "lung_right": [3, 4, 5]},
}
# The last two are an abdomen with no lung, and one with the lungs' bases.
GRID = coronal_grid((28, 48, 56), (10, 7, 7))
SCANS = {"s0001": "7.00;train", "s0002": "61.00;val", "s0003": ";test"}
SCANS |= {"s0004": "50.00;train", "s0005": "50.00;train"}


def write_dataset(root, kind):
    for number, name in enumerate(SCANS):
        scan = chest_ct(8, seed=number) if kind == "ct" else chest(seed=number, grid=GRID)
        image, lobes = scan.image, scan.lobes
        if name == "s0005":
            axis = int(np.abs(lobes.grid.affine[2, :3]).argmax())
            half = range(int(np.median(lobes.voxels.nonzero()[axis])))
            cut = [volume.voxels.take(half, axis) for volume in (image, lobes)]
            image, lobes = (Volume(each, Grid(each.shape, image.grid.affine)) for each in cut)
        write_volume(image, root / name / f"{kind}.nii.gz")
        for organ, labels in (MASKS[kind] | {"kidney_left": [0], "liver": []}).items():
            mask = np.isin(lobes.voxels, labels) & (name != "s0004")
            path = root / name / "segmentations" / f"{organ}.nii.gz"
            write_volume(lobes.with_voxels(mask.astype(np.uint8)), path)
    rows = [f"{name};{cells};f" for name, cells in (SCANS | {"s0009": "1;train"}).items()]
    (root / "meta.csv").write_text("\n".join(["image_id;age;split;gender", *rows]), "utf-8-sig")
    return root


@pytest.fixture(scope="module")
def ct(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("ct"), "ct")


@pytest.fixture(scope="module")
def mr(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("mr") / "Dataset_v200", "mri").parent


def rows_of(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_a_batch_takes_the_images_of_whole_lungs_with_their_age_and_split(mr):
    said = []
    cases = find_cases(mr, say=said.append)
    assert [(c.name, c.subject, c.path.name) for c in cases] == [
        (name, name, "mri.nii.gz") for name in ("s0001", "s0002", "s0003")
    ]
    assert cases[0].columns == {"age": "7.00", "split": "train"}
    assert said[-1].endswith("whole lungs: 2")


def test_synth_takes_the_lobes_and_the_split(ct, tmp_path, monkeypatch):
    monkeypatch.setattr(preparation, "PLANE_MM", 20.0)

    def synth(output, *words):
        assert main(["synth", *map(str, words), "-o", str(tmp_path / output)]) == 0

    def uses(output):
        return {row["id"]: row["use"] for row in rows_of(tmp_path / output / "manifest.csv")}

    synth("all", ct)
    assert uses("all") == {"s0001": "train", "s0002": "validate", "s0003": "test"}
    (tmp_path / "few.txt").write_text("s0003\n")
    synth("few", ct, "--list", tmp_path / "few.txt")
    assert uses("few") == {"s0003": "test"}
    synth("one", ct / "s0001/ct.nii.gz", "--thickness", 12, "--sigma", 1, "--step", 12)
    assert [*(tmp_path / "one").glob("*/lobes.nii.gz")]


def test_training_takes_the_lung_masks_and_the_split(mr, tmp_path):
    *_, config = read_recipe("fine-tune-lung", {"data": mr, "output": tmp_path}).stages.values()
    exams = check_cohort(config, tmp_path, lambda _: None).exams
    assert [exam.case.use for exam in exams] == ["train", "validate", "test"]
    assert set(np.unique(exams[0].read().labels)) == {0, 1, 2}


@pytest.mark.parametrize("kind", ["ct", "mr"])
def test_evaluate_takes_the_masks_and_scores_by_age_group(kind, request, tmp_path, capsys):
    dataset = request.getfixturevalue(kind)
    for masks in dataset.glob("**/s000[123]/segmentations"):
        shutil.copytree(masks, tmp_path / "ours" / masks.parent.name)
    words = ["--reference", dataset, "--prediction", tmp_path / "ours", "-o", tmp_path / "out.csv"]
    assert main(["evaluate", *map(str, words)]) == 0
    rows = rows_of(tmp_path / "out.csv")
    assert len(rows) == (18 if kind == "ct" else 3) and {row["dice"] for row in rows} == {"1"}
    groups = {row["case"]: row["group"] for row in rows}
    assert groups == {"s0001": "6–11 y", "s0002": "18–64 y", "s0003": "no group"}
    assert "Mean Dice of ours in 6–11 y (n = 1)" in capsys.readouterr().out
