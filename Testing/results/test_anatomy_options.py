import csv
import json

import numpy as np
import pytest

from fissure_drawing import stack, true_strokes, worst_dice
from lobemr.cli.main import main
from lobemr.images.image_files import write_volume
from lobemr.results.stored_results import read_result

LOBES = stack().lobes


def run(*words):
    return main([str(word) for word in words])


@pytest.fixture
def split(tmp_path):
    """Split the phantom along the true fissures; mirrored, its right side is the left."""

    def split(fissures, *options, mirror=False):
        lung = np.uint8(LOBES.voxels > 0)[..., :: -1 if mirror else 1]
        write_volume(LOBES.with_voxels(lung), tmp_path / "lung.nii")
        for option, key in fissures.items():
            lines = [s.points for s in true_strokes(LOBES) if s.fissure.key == key]
            lines = [line * [1 if mirror else -1, -1, 1] for line in lines]
            curves = [[{"position": at} for at in line.tolist()] for line in lines]
            markups = [{"type": "Curve", "controlPoints": curve} for curve in curves]
            (file := tmp_path / f"{key}.mrk.json").write_text(json.dumps({"markups": markups}))
            options += (f"--{option}", file)
        failed = run("split", tmp_path / "lung.nii", "-o", tmp_path / "lobes.nii", *options)
        return None if failed else read_result(tmp_path / "lobes.nii")

    return split


def test_split_gives_three_left_lobes_in_situs_inversus(split):
    fissures = {"left-oblique": "right-oblique", "right-oblique": "left-oblique"}
    result = split(fissures | {"horizontal": "horizontal"}, "--situs", "inversus", mirror=True)
    as_usual = np.uint8([0, 3, 5, 1, 0, 2, 4])[result.labels.voxels[..., ::-1]]
    assert result.anatomy.situs == "inversus"
    assert worst_dice(as_usual, LOBES.voxels) > 0.95


def test_split_needs_no_fissure_of_an_absent_lobe_and_takes_none(split, capsys):
    obliques = {key: key for key in ("left-oblique", "right-oblique")}
    assert split(obliques | {"horizontal": "horizontal"}, "--absent", "RM") is None
    assert "no fissure for --horizontal" in capsys.readouterr().err
    result = split(obliques, "--absent", "RM")
    assert result.anatomy.absent == {"RM"}
    assert set(np.unique(result.labels.voxels)) == {0, 1, 2, 3, 5}
    assert "Right middle lobe   absent" in capsys.readouterr().out


def test_quantify_reports_a_declared_lobe_as_absent(phantom, tmp_path, capsys):
    lobes, image, table = (tmp_path / name for name in ("l.nii", "i.nii", "t.csv"))
    write_volume(phantom.image, image)
    write_volume(phantom.lobes, lobes)
    assert run("quantify", lobes, image, "-o", table, "--absent", "RM") == 1
    assert "holds a right middle lobe" in capsys.readouterr().err
    write_volume(
        phantom.lobes.with_voxels(np.uint8([0, 1, 2, 3, 3, 5])[phantom.lobes.voxels]), lobes
    )
    assert run("quantify", lobes, image, "-o", table, "--absent", "RM", "--defects") == 0
    row = list(csv.DictReader(table.read_text("utf-8-sig").splitlines()))[3]
    assert (row["lobe"], row["notes"], row["flags"]) == ("RM", "Absent.", "")
    assert row["volume_ml"] == row["defect_percent"] == ""


@pytest.mark.parametrize(
    ("options", "keys"),
    [(("--situs", "Inversus"), "LU LM LL RU RL"), (("--absent", "rm"), "LU LL RU RL")],
)
def test_segment_gives_the_declared_lobes_and_its_record_keeps_them(
    phantom, tmp_path, options, keys
):
    write_volume(phantom.image, tmp_path / "image.nii")
    assert run("segment", tmp_path / "image.nii", "-o", tmp_path / "a.seg.nrrd", *options) == 0
    volumes = read_result(tmp_path / "a.seg.nrrd").volumes
    assert [entry.structure.key for entry in volumes if entry.ml > 0] == keys.split()
    assert len(volumes) == len(keys.split())
