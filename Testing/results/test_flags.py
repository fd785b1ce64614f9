import csv
from dataclasses import replace

import numpy as np
import pytest

from lobemr.anatomy.anatomy import Anatomy, Declared
from lobemr.anatomy.structures import LOBES, LUNG_LABEL_OF_LOBE, LUNGS
from lobemr.exams.reading import read_exam
from lobemr.images.grid import Grid
from lobemr.images.orientation import reorient
from lobemr.images.volume import Volume
from lobemr.phantom import chest, write_exam
from lobemr.results.flags import Flag, find_exam_flags, find_flags, flag_codes
from lobemr.results.lobe_table import lobe_rows, volumes_as_text, write_lobe_table


def codes(labels, structures=LOBES, **facts):
    return flag_codes(find_flags(labels, Anatomy.of(structures), **facts)).split()


def messages(labels):
    return " ".join(flag.message for flag in find_flags(labels, Anatomy()))


def relabelled(labels, table):
    return labels.with_voxels(np.array(table, np.uint8)[labels.voxels])


@pytest.mark.parametrize("slices", [6, 8, 11])
def test_an_ordinary_stack_has_no_flag(slices):
    lobes = chest(slices=slices, pixels=64).lobes
    assert codes(lobes, lung_certainty=0.98) == []
    assert codes(relabelled(lobes, LUNG_LABEL_OF_LOBE), LUNGS) == []


@pytest.mark.parametrize(
    ("box", "edge"),
    [
        (np.s_[:, 26:, :], "top)"),
        (np.s_[:, :34, :], "(bottom)"),
        (np.s_[:, :, 20:], "(patient's right)"),
        (np.s_[:5, :, :], "(back)"),
    ],
)
def test_a_lung_cut_off_is_flagged_with_the_edge_in_any_axis_order(phantom, box, edge):
    cut = phantom.lobes.cropped(box)
    assert edge in messages(cut)
    assert edge in messages(reorient(cut, np.eye(3)))


def test_a_missing_lobe_is_named(phantom):
    assert "right middle lobe is missing" in messages(relabelled(phantom.lobes, [0, 1, 2, 3, 3, 5]))


def test_a_lobe_in_two_places_is_fragmented(phantom):
    voxels = phantom.lobes.voxels.copy()
    voxels[:, :24][voxels[:, :24] == 1] = 4
    assert "right middle lobe is in pieces" in messages(phantom.lobes.with_voxels(voxels))


def test_a_middle_lobe_as_large_as_a_lower_one_is_odd(phantom):
    assert codes(relabelled(phantom.lobes, [0, 1, 2, 3, 5, 4])) == ["odd-shares"]


@pytest.mark.parametrize(("label", "key", "side"), [(2, "LL", "left"), (5, "RL", "right")])
def test_a_lung_as_small_as_after_a_lobectomy_is_flagged_until_that_is_declared(
    phantom, label, key, side
):
    voxels = phantom.lobes.voxels.copy()
    at = np.argwhere(voxels == label)
    voxels[tuple(at[at[:, 1] > np.percentile(at[:, 1], 25)].T)] = 0
    shrunk = phantom.lobes.with_voxels(voxels)
    assert f"The {side} lung is only" in messages(shrunk)
    assert "small-lung" not in codes(shrunk, findings=[Flag("fluid", "")])
    declared = Declared.parse(None, key).apply_to(Anatomy())
    assert "small-lung" not in flag_codes(find_flags(shrunk, declared))


def test_a_lone_slice_is_too_few_but_not_cut_off(phantom):
    found = codes(phantom.lobes.cropped(np.s_[3:4, :, :]))
    assert "few-slices" in found
    assert not {"cut-off", "odd-shares", "orientation"} & set(found)


def test_two_pieces_of_lung_in_a_lone_slice_are_no_empty_slice(phantom):
    sagittal = phantom.lobes.cropped(np.s_[:, :, 22:23])
    pieces = sagittal.with_voxels(
        (sagittal.voxels > 0) * np.uint8(np.arange(8) != 3)[:, None, None]
    )
    assert "empty-slice" not in codes(pieces, Anatomy(parts="lung"))


def test_a_chest_upside_down_contradicts_its_header(phantom):
    upside_down = Grid(phantom.lobes.grid.shape, np.diag([1, 1, -1, 1]) @ phantom.lobes.grid.affine)
    assert "head-foot" in messages(Volume(phantom.lobes.voxels, upside_down))


def test_what_the_network_knows_is_flagged_gravest_first(phantom):
    found = codes(phantom.lobes, lung_certainty=0.7, plane_overruled=True)
    assert found == ["orientation", "low-certainty"]


def test_the_table_keeps_a_row_for_an_empty_lobe_and_carries_the_flags(result, tmp_path):
    edited = replace(result, labels=relabelled(result.labels, [0, 1, 2, 3, 0, 5]), edited=True)
    write_lobe_table(edited, tmp_path / "t.csv", "case1")
    rows = list(csv.DictReader((tmp_path / "t.csv").read_text("utf-8-sig").splitlines()))
    assert [row["lobe"] for row in rows] == ["LU", "LL", "RU", "RM", "RL"]
    assert float(rows[3]["volume_ml"]) == 0
    left_upper = (result.labels.voxels == 1).sum() * result.labels.grid.spacing.prod() / 1000
    assert float(rows[0]["volume_ml"]) == pytest.approx(left_upper, abs=0.01)
    assert sum(float(row["share_percent"]) for row in rows) == pytest.approx(100, abs=0.03)
    assert all("missing-lobe" in row["flags"] and "Edited." in row["notes"] for row in rows)


def test_a_blank_slice_within_the_lungs_is_flagged():
    lobes = chest(pixels=64).lobes
    lobes.voxels[3] = 0
    assert "empty-slice" in codes(lobes)


def mirrored(lobes):
    return relabelled(lobes.with_voxels(lobes.voxels[..., ::-1]), [0, 3, 5, 1, 6, 2])


def test_situs_inversus_is_flagged_as_that_alone(phantom):
    assert codes(mirrored(phantom.lobes), Anatomy("inversus")) == ["situs-inversus"]


def test_an_empty_lung_is_one_flag_and_none_once_declared(phantom):
    right = relabelled(phantom.lobes, [0, 0, 0, 3, 4, 5])
    assert messages(right) == "The left lung is absent or airless."
    assert codes(right, Anatomy(absent=frozenset({"left"}))) == []


def test_an_absent_lobe_is_absent_in_every_table_and_raises_no_flag(result, tmp_path):
    labels = relabelled(result.labels, [0, 1, 1, 3, 4, 5])
    result = replace(result, labels=labels, anatomy=Anatomy(absent=frozenset({"LL"})))
    row = lobe_rows(result, "")[1]
    assert (row["lobe"], row["volume_ml"], row["notes"], row["flags"]) == (
        "LL",
        None,
        "Absent.",
        "",
    )
    assert volumes_as_text(result).splitlines()[1].split()[-1] == "absent"


def test_the_table_names_the_left_middle_lobe_and_the_situs(result):
    rows = lobe_rows(
        replace(result, labels=mirrored(result.labels), anatomy=Anatomy("inversus")), ""
    )
    assert [row["lobe"] for row in rows] == ["LU", "LM", "LL", "RU", "RL"]
    assert (rows[1]["volume_ml"], rows[1]["situs"]) == (round(result.volumes[3].ml, 2), "inversus")


def test_the_table_says_when_the_lung_was_covered_in_part(result):
    front = replace(result, labels=result.labels.cropped(np.s_[:5, :, :]))
    assert [lobe_rows(each, "")[0]["covered"] for each in (result, front)] == ["whole", "in part"]
    assert "covered in part" in lobe_rows(front, "")[0]["notes"]


@pytest.mark.parametrize(
    ("scale", "flagged"), [(0.1, True), (0.4, False), (1.2, False), (1.7, True)]
)
def test_lungs_of_an_impossible_size_are_flagged_with_the_spacing(phantom, scale, flagged):
    grid = Grid(phantom.lobes.grid.shape, np.diag([scale] * 3 + [1]) @ phantom.lobes.grid.affine)
    said = messages(Volume(phantom.lobes.voxels, grid))
    assert (f"{grid.spacing.max():.3g} mm" in said) == flagged


@pytest.mark.parametrize(("skipped", "flagged"), [((), False), ((3,), True), ((0, 7), False)])
def test_a_gap_between_acquired_slices_is_flagged(tmp_path, skipped, flagged):
    write_exam(tmp_path, frames=1, pixels=16)
    sources = read_exam(tmp_path).sources
    for index in skipped:
        sources[index].path.unlink()
    assert flag_codes(find_exam_flags(read_exam(tmp_path))) == "wide-gap" * flagged
