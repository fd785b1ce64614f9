"""Mirrored, operated and sick chests, painted on the generated one."""

import numpy as np
import pytest
from scipy import ndimage

from lobemr import phantom, segment
from lobemr.anatomy.anatomy import Anatomy
from lobemr.evaluation.metrics import dice
from painted_chests import codes, filled


@pytest.fixture(scope="module")
def healthy(chest, models):
    return segment(chest.image, models=models)


def mirror_image(image):
    return image.with_voxels(image.voxels[..., ::-1])


def test_a_healthy_chest_has_the_usual_lobes_and_no_findings(healthy):
    assert (healthy.anatomy, healthy.findings) == (Anatomy(), ())


def test_a_mirrored_chest_gets_the_lobes_of_its_mirror_image(chest, models, healthy):
    result = segment(mirror_image(chest.image), models=models)
    assert result.anatomy == Anatomy("inversus")
    expected = np.array([0, 3, 5, 1, 6, 2])[healthy.labels.voxels[..., ::-1]]
    assert min(dice(result.labels.voxels == n, expected == n) for n in (1, 2, 3, 5, 6)) > 0.95
    assert result.confidence["LM"] == pytest.approx(healthy.confidence["RM"], abs=0.02)


def test_a_declared_situs_overrules_the_image_and_is_flagged(chest, models):
    result = segment(chest.image, situs="inversus", models=models)
    assert set(np.unique(result.labels.voxels)) == {0, 1, 2, 3, 5, 6}
    assert "situs-contradicted" in codes(result)


def test_one_slice_cannot_tell_the_situs(models):
    image = phantom.chest(slices=1).image
    assert "situs-unknown" in codes(segment(image, models=models))
    assert "situs-unknown" not in codes(segment(image, situs="usual", models=models))


@pytest.mark.parametrize(("key", "label"), [("RM", 4), ("RU", 3), ("LL", 2)])
def test_the_other_lobes_of_its_lung_fill_a_resection(chest, models, healthy, key, label):
    result = segment(chest.image, absent=key, models=models)
    before, after = healthy.labels.voxels, result.labels.voxels
    assert label not in after
    assert set(result.confidence) == set(healthy.confidence) - {key}
    np.testing.assert_array_equal(after[before != label], before[before != label])
    sides = (Anatomy().sides(each.labels).voxels for each in (healthy, result))
    np.testing.assert_array_equal(*sides)


def test_a_lung_that_is_declared_absent_but_holds_air_is_flagged(chest, models):
    result = segment(chest.image, absent=["left"], models=models)
    assert set(np.unique(result.labels.voxels)) == {0, 3, 4, 5}
    assert "absent-contradicted" in codes(result)


def test_the_lung_does_not_spill_into_a_blank_corner(chest, models, healthy):
    base = np.flatnonzero(chest.lobes.voxels.any(axis=(0, 2)))[-12]
    blank = np.zeros(chest.image.grid.shape, bool)
    blank[:, base:, 80:] = True
    result = segment(chest.image.with_voxels(chest.image.voxels * ~blank), models=models)
    assert not result.labels.voxels[blank].any()
    assert dice(result.labels.voxels > 0, (healthy.labels.voxels > 0) & ~blank) > 0.97
    assert "no-data" in codes(result)


def test_a_lung_that_is_as_black_as_the_air_is_kept(chest, models):
    voxels = chest.image.voxels * (chest.lobes.voxels == 0)
    cut = chest.image.with_voxels(voxels).cropped((slice(None), slice(70), slice(None)))
    found = segment(cut, lung_only=True, models=models).labels.voxels
    assert dice(found > 0, chest.lobes.voxels[:, :70] > 0) > 0.85


@pytest.mark.parametrize(("gone", "kept"), [((1, 2), (3, 4, 5)), ((3, 4, 5), (1, 2))])
@pytest.mark.parametrize("slices", [1, 10])
def test_a_chest_with_one_lung_gets_that_lung(models, gone, kept, slices):
    chest = phantom.chest(slices=slices)
    result = segment(filled(chest, np.isin(chest.lobes.voxels, gone)), models=models)
    assert dice(result.labels.voxels > 0, np.isin(chest.lobes.voxels, kept)) > 0.9
    assert "missing-lung" in codes(result)


@pytest.mark.parametrize(("gone", "kept", "side"), [((1, 2), (3, 4, 5), 2), ((3, 4, 5), (1, 2), 1)])
def test_a_lone_lung_with_no_cavity_beside_it_keeps_its_side(chest, models, gone, kept, side):
    lung = np.isin(chest.lobes.voxels, gone)
    outside = ndimage.distance_transform_edt(
        ndimage.binary_dilation(lung), return_distances=False, return_indices=True
    )
    voxels = np.where(
        np.isin(chest.lobes.voxels, kept), chest.image.voxels, chest.image.voxels[*outside]
    )
    found = segment(chest.image.with_voxels(voxels), models=models, lung_only=True).labels.voxels
    assert dice(found == side, np.isin(chest.lobes.voxels, kept)) > 0.9


@pytest.mark.parametrize("label", [1, 2, 3, 4, 5])
def test_a_solid_lobe_is_that_lobe(chest, models, label):
    lobe = chest.lobes.voxels == label
    result = segment(filled(chest, lobe), models=models)
    assert dice(result.labels.voxels == label, lobe) > 0.7
    assert {"solid-lobe", "fluid"} & set(codes(result)) == {"solid-lobe"}


def test_a_solid_middle_lobe_in_a_mirrored_chest_is_the_left_middle_lobe(chest, models):
    lobe = chest.lobes.voxels == 4
    result = segment(mirror_image(filled(chest, lobe)), models=models)
    assert dice(result.labels.voxels == 6, lobe[..., ::-1]) > 0.7


def test_a_given_outline_is_kept_beside_a_solid_lobe(chest, lungs, models):
    lobe = chest.lobes.voxels == 3
    mask = lungs.with_voxels(lungs.voxels * ~lobe)
    result = segment(filled(chest, lobe), lung_mask=mask, models=models)
    np.testing.assert_array_equal(result.labels.voxels > 0, mask.voxels > 0)
    assert dice(result.labels.voxels == 4, chest.lobes.voxels == 4) > 0.7


def test_fluid_is_not_lung(chest, lungs, models):
    rows = np.nonzero(lungs.voxels == 2)[1]
    fluid = (lungs.voxels == 2) & (np.indices(lungs.grid.shape)[1] > np.percentile(rows, 65))
    result = segment(filled(chest, fluid), models=models)
    assert np.mean(result.labels.voxels[fluid] > 0) < 0.1
    assert "fluid" in codes(result)
    assert "orientation" not in codes(result)
