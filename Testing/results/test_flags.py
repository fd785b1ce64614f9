import csv
from dataclasses import replace

import numpy as np
import pytest

from lobemr.anatomy.anatomy import Anatomy
from lobemr.anatomy.structures import LOBES, LUNG_LABEL_OF_LOBE, LUNGS
from lobemr.images.grid import Grid
from lobemr.images.orientation import reorient
from lobemr.images.volume import Volume
from lobemr.phantom import chest
from lobemr.results.flags import find_flags, flag_codes
from lobemr.results.lobe_table import write_lobe_table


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


def test_a_lone_slice_is_too_few_but_not_cut_off(phantom):
    found = codes(phantom.lobes.cropped(np.s_[3:4, :, :]))
    assert "few-slices" in found
    assert not {"cut-off", "odd-shares", "orientation"} & set(found)


def test_a_chest_upside_down_contradicts_its_header(phantom):
    upside_down = Grid(phantom.lobes.grid.shape, np.diag([1, 1, -1, 1]) @ phantom.lobes.grid.affine)
    assert "head-foot" in messages(Volume(phantom.lobes.voxels, upside_down))


def test_what_the_network_knows_is_flagged_gravest_first(phantom):
    found = codes(phantom.lobes, lung_certainty=0.7, plane_overruled=True)
    assert found == ["orientation", "low-certainty"]


def test_the_table_keeps_a_row_for_an_empty_lobe_and_carries_the_flags(result, tmp_path):
    edited = replace(result, labels=relabelled(result.labels, [0, 1, 2, 3, 0, 5]), edited=True)
    write_lobe_table(edited, tmp_path / "t.csv", "case1")
    rows = list(csv.DictReader((tmp_path / "t.csv").read_text().splitlines()))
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
