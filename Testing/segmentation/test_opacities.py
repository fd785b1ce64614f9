"""A reader's decisions on what the chest model called consolidation or effusion."""

from dataclasses import replace

import numpy as np
import pytest
from contourpy import contour_generator
from scipy import ndimage

from lobemr import segment
from lobemr.anatomy.anatomy import Anatomy
from lobemr.errors import InputError
from lobemr.evaluation.metrics import dice
from lobemr.fissures.added import find_enclosed_lung
from lobemr.fissures.history import History
from lobemr.images.image_files import read_volume, write_volume
from lobemr.results.lobe_table import lobe_rows
from lobemr.results.result import Result
from painted_chests import codes, filled


@pytest.fixture(scope="module")
def fluid(lungs):
    rows = np.nonzero(lungs.voxels == 2)[1]
    return (lungs.voxels == 2) & (np.indices(lungs.grid.shape)[1] > np.percentile(rows, 65))


@pytest.fixture(scope="module")
def effusion(chest, fluid, models):
    return segment(filled(chest, fluid), models=models)


@pytest.fixture(scope="module")
def consolidation(chest, models):
    return segment(filled(chest, chest.lobes.voxels == 4), models=models)


def consolidated(result):
    return {row["lobe"]: row["consolidation_ml"] for row in lobe_rows(result, "")}


def test_consolidation_is_measured_in_its_lobe(chest, consolidation):
    (one,) = consolidation.listed_opacities
    assert one.describe() == f"Consolidation, RML, {one.ml:.0f} ml"
    true_ml = np.count_nonzero(chest.lobes.voxels == 4) * chest.lobes.grid.voxel_ml
    expected = {"LU": 0, "LL": 0, "RU": 0, "RM": pytest.approx(true_ml, rel=0.3), "RL": 0}
    assert consolidated(consolidation) == expected


def test_none_found_is_zero_and_none_looked_for_is_empty(chest, models):
    assert set(consolidated(segment(chest.image, models=models)).values()) == {0}
    assert set(consolidated(Result(chest.lobes)).values()) == {None}


def test_an_effusion_called_consolidation_joins_its_lobes_and_can_leave_again(
    chest, fluid, effusion
):
    (one,) = effusion.listed_opacities
    assert (one.kind, one.side.key) == ("effusion", "right")
    joined = replace(effusion, reviewed=True).with_opacity(one.number, "consolidation")
    assert np.mean(joined.labels.voxels[fluid] == chest.lobes.voxels[fluid]) > 0.7
    assert sum(consolidated(joined).values()) == pytest.approx(one.ml, abs=0.1)
    assert {"solid-lobe", "fluid"} & set(codes(joined)) == {"solid-lobe"}
    assert joined.edited and not joined.reviewed
    back = joined.with_opacity(one.number, "effusion")
    assert np.array_equal(back.labels.voxels, effusion.labels.voxels)
    assert back.flags == effusion.flags


def test_a_dismissed_opacity_loses_its_flag_and_keeps_other_edits(consolidation, tmp_path):
    voxels = consolidation.labels.voxels.copy()
    voxels[voxels == 2] = 1
    edited = replace(consolidation, labels=consolidation.labels.with_voxels(voxels))
    dismissed = edited.with_opacity(1, "dismissed")
    assert set(consolidated(dismissed).values()) == {0}
    assert not dismissed.draw_opacities("consolidation", "effusion").voxels.any()
    stored = Result.from_record(dismissed.labels, Anatomy(), dismissed.to_record())
    assert "solid-lobe" not in codes(dismissed) + codes(stored)
    write_volume(dismissed.opacities, tmp_path / "opacities.nii.gz")
    stored = replace(stored, opacities=read_volume(tmp_path / "opacities.nii.gz"))
    assert np.array_equal(stored.with_opacity(1, "consolidation").labels.voxels, voxels)
    with pytest.raises(InputError, match="listed opacity"):
        stored.with_opacity(2, "effusion")


def test_an_effusion_joins_only_lobes_that_the_patient_has(effusion, chest, fluid, models):
    voxels = np.where(effusion.labels.voxels == 4, 3, effusion.labels.voxels)
    operated = replace(
        effusion,
        labels=effusion.labels.with_voxels(voxels),
        anatomy=Anatomy(absent=frozenset({"RM"})),
    )
    assert set(np.unique(operated.with_opacity(1, "consolidation").labels.voxels)) == {
        0,
        1,
        2,
        3,
        5,
    }
    lungs = segment(filled(chest, fluid), lung_only=True, models=models)
    assert np.mean(lungs.with_opacity(1, "consolidation").labels.voxels[fluid] == 2) > 0.8


def test_a_loop_on_one_slice_adds_the_whole_effusion_and_its_flag_goes(effusion):
    region = effusion.draw_opacities("effusion").voxels > 0
    number = int(region.sum(axis=(1, 2)).argmax())
    around = ndimage.binary_dilation(region[number]).T.astype(float)
    rim = max(contour_generator(z=around).lines(0.75), key=len)
    path = effusion.labels.grid.to_ras(np.c_[np.full(len(rim), number), rim])
    left_out = effusion.left_out_lobes()
    added = find_enclosed_lung(effusion.labels, path, np.array([0, 1, 0]), left_out=left_out)
    labels = History.starting_from(effusion.labels).with_lung_added(added).labels
    assert np.array_equal(labels.voxels[region], left_out.voxels[region])
    assert dice(added.voxels > 0, region) > 0.95
    assert "fluid" not in codes(replace(effusion, labels=labels))


def test_an_effusion_in_a_given_mask_is_flagged_until_it_is_erased(chest, lungs, fluid, models):
    result = segment(filled(chest, fluid), lung_mask=lungs, models=models)
    assert np.array_equal(result.labels.voxels > 0, lungs.voxels > 0)
    assert any("and is counted as lung" in flag.message for flag in result.flags)
    erased = replace(result, labels=result.labels.with_voxels(result.labels.voxels * ~fluid))
    assert "fluid" not in codes(erased)
