import json

import numpy as np
import pytest

from fissure_drawing import line_on, sides_in, stack, true_strokes, worst_dice
from lobemr.cli.main import main
from lobemr.fissures.kinds import FISSURES, HORIZONTAL
from lobemr.images.image_files import read_volume, write_volume

LOBES = stack().lobes
LINES = {
    key: [stroke.points for stroke in true_strokes(LOBES) if stroke.fissure == fissure]
    for key, fissure in FISSURES.items()
}


def markups(lines, kind="Curve", system="LPS", scale=1, **fields):
    signs = np.array([1, 1, 1] if system == "RAS" else [-1, -1, 1]) * scale
    fields |= {"coordinateSystem": system} if system else {}
    points = [[{"position": at} for at in (line * signs).tolist()] for line in lines]
    return json.dumps({"markups": [{"type": kind, "controlPoints": p, **fields} for p in points]})


@pytest.fixture
def split(tmp_path):
    def run(texts=None, mask=None, output="lobes.nii.gz"):
        mask = (LOBES.voxels > 0).astype(np.uint8) if mask is None else mask
        write_volume(LOBES.with_voxels(mask), tmp_path / "lung.nii.gz")
        words = ["split", tmp_path / "lung.nii.gz", "-o", tmp_path / output]
        for key, text in ({k: markups(v) for k, v in LINES.items()} | (texts or {})).items():
            if text is not None:
                (tmp_path / f"{key}.mrk.json").write_text(text, encoding="utf-8")
                words += [f"--{key}", tmp_path / f"{key}.mrk.json"]
        existed = (tmp_path / output).exists()
        if main([str(word) for word in words]):
            assert (tmp_path / output).exists() == existed
            return None
        return read_volume(tmp_path / output).voxels

    return run


@pytest.mark.parametrize(
    "written",
    [
        markups,
        lambda lines: markups(lines, system="RAS"),
        lambda lines: markups(lines, system=None),
        lambda lines: markups(lines, scale=1000, coordinateUnits=["um", "UCUM", "micrometer"]),
        lambda lines: markups([np.vstack(lines)], kind="Fiducial"),
        lambda lines: markups([np.vstack(lines)]),
        lambda lines: "\ufeff" + markups([line[::-1] for line in lines]),
    ],
    ids=["curves", "RAS", "no system", "micrometres", "points", "one long curve", "backwards"],
)
def test_any_form_of_markups_rebuilds_the_lobes_inside_the_outline(split, written, capsys):
    lobes = split({key: written(lines) for key, lines in LINES.items()})
    assert worst_dice(lobes, LOBES.voxels) > 0.97
    assert np.array_equal(lobes > 0, LOBES.voxels > 0)
    assert capsys.readouterr().err == ""


def test_sides_come_from_position_not_from_the_values_of_the_mask(split):
    exchanged = np.array([0, 2, 1], np.uint8)[sides_in(LOBES).voxels]
    assert np.array_equal(split(mask=exchanged), split())


def test_points_that_were_never_placed_do_not_count(split):
    content = json.loads(markups(LINES["horizontal"]))
    unplaced = {"position": [-70, 0, -80], "positionStatus": "undefined"}
    content["markups"][0]["controlPoints"] += [unplaced, {"positionStatus": "undefined"}]
    assert np.array_equal(split({"horizontal": json.dumps(content)}), split())


def test_a_stray_point_is_left_out_and_mentioned(split, capsys):
    clean = split()
    lines = [*LINES["horizontal"], np.array([[70.0, 0, 300]])]
    assert np.array_equal(split({"horizontal": markups(lines)}), clean)
    assert "horizontal fissure that lie outside the right lung" in capsys.readouterr().err


def test_a_fissure_on_one_slice_is_used_and_mentioned(split, capsys):
    lobes = split({"horizontal": markups([line_on(LOBES, HORIZONTAL, 4)])})
    assert worst_dice(lobes, LOBES.voxels) > 0.95
    assert "horizontal fissure is drawn on one slice only" in capsys.readouterr().err


@pytest.mark.parametrize("key", FISSURES)
@pytest.mark.parametrize(
    ("spoilt", "problem"),
    [
        (lambda lines: None, "too few points"),
        (lambda lines: markups([lines[0][:2]]), "too few points"),
        (lambda lines: markups([lines[1][3] + np.eye(3)]), "one spot"),
        (lambda lines: markups([line + 500 for line in lines]), "outside"),
        (lambda lines: markups([lines[0], *(line + 500 for line in lines)]), "outside"),
        (lambda lines: markups([line * [-1, 1, 1] for line in lines]), "wrong side"),
        (lambda lines: markups([lines[0] * np.nan]), "not a usable number"),
        (lambda lines: markups(lines, kind="ROI"), "Use points or curves"),
        (lambda lines: markups(lines, system="IJK"), "LPS or RAS"),
        (lambda lines: "label,r,a,s", "not a Slicer markups file"),
    ],
)
def test_bad_points_get_a_message_that_names_the_fissure(split, key, spoilt, problem, capsys):
    assert split({key: spoilt(LINES[key])}) is None
    message = capsys.readouterr().err
    assert problem in message
    assert [f.key for f in FISSURES.values() if f.name in message] == [key]


def test_exchanged_files_of_the_right_lung_are_refused(split, capsys):
    texts = {"horizontal": LINES["right-oblique"], "right-oblique": LINES["horizontal"]}
    assert split({key: markups(lines) for key, lines in texts.items()}) is None
    assert "exchanged" in capsys.readouterr().err


def test_the_mask_is_never_overwritten(split, capsys):
    assert split(output="lung.nii.gz") is None
    assert "is an input" in capsys.readouterr().err


def test_a_split_outlives_failed_runs_and_is_not_replaced_by_segment(split, tmp_path, capsys):
    split()
    path = tmp_path / "lobes.nii.gz"
    before = path.read_bytes()
    assert main(["segment", str(tmp_path / "missing.nii.gz"), "-o", str(path)]) == 1
    assert "was drawn" in capsys.readouterr().err
    assert split({"horizontal": None}) is None
    assert "Not from this run" in capsys.readouterr().err
    assert path.read_bytes() == before


def test_a_split_that_was_edited_is_not_split_over(split, tmp_path, capsys):
    write_volume(LOBES.with_voxels(split() // 2), tmp_path / "lobes.nii.gz")
    assert split() is None
    assert "--overwrite" in capsys.readouterr().err


def test_a_background_of_nan_is_background(split):
    assert np.array_equal(split(mask=np.where(LOBES.voxels > 0, 1, np.nan)), split())


def test_an_image_is_refused_as_no_mask(split, capsys):
    assert split(mask=np.random.default_rng(0).uniform(0, 900, LOBES.grid.shape)) is None
    assert "not a mask" in capsys.readouterr().err
