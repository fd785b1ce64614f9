import numpy as np
import pytest
from scipy import ndimage

from lobemr import phantom
from lobemr.evaluation.metrics import dice
from lobemr.images.orientation import coronal_grid
from lobemr.phantom.stack import chest_ct
from lobemr.segmentation.models import load_models
from lobemr.synthesis import ct_vessels
from lobemr.synthesis.ct_vessels import lobes_and_blood, moved_vessels
from lobemr.synthesis.vessels import vessel_density

SPACING = np.full(3, 4.0)


def lobes_at(**changes):
    return phantom.chest(grid=coronal_grid((56, 80, 80), SPACING), **changes).lobes.voxels


def test_a_ct_gives_five_lobes_with_blood_only_inside_them(monkeypatch):
    monkeypatch.setattr(ct_vessels, "_FINE_MM", 3)
    ct = chest_ct(voxel_mm=4)
    lobes, blood = lobes_and_blood(ct.image, load_models().lobes, SPACING)
    found, true = (np.bincount(at.ravel())[1:] for at in (lobes, ct.lobes.voxels))
    np.testing.assert_allclose(found / found.sum(), true / true.sum(), atol=0.08)
    assert blood.max() > 100 and blood[lobes == 0].sum() < 0.01 * blood.sum()


def test_a_misplaced_fissure_moves_into_the_gap_between_the_vessels():
    rows = np.arange(60)[:, None] + np.zeros((12, 60, 40), int)
    left = np.arange(40) >= 20
    true = np.where(left, 1, 3) + (rows >= 30)
    misplaced = (np.where(left, 1, 3) + (rows >= 34)).astype(np.uint8)
    blood = (np.abs(rows - 29.5) > 5).astype(np.float32)
    assert dice(misplaced == 2, true == 2) < 0.93
    assert dice(ct_vessels._between_vessels(misplaced, blood) == 2, true == 2) > 0.98


def test_moved_vessels_keep_to_their_own_lobe():
    donor, lobes = lobes_at(), lobes_at(size=0.85, breath=1)
    moved = moved_vessels(lobes, [np.stack([donor, 40 * donor])], np.random.default_rng(0))
    assert not moved[lobes == 0].any()
    for label in range(1, 6):
        assert np.mean(moved[lobes == label] == 40 * label) > 0.8


def test_moved_vessels_still_thin_out_toward_the_fissures():
    rng, donor, lobes = np.random.default_rng(0), lobes_at(), lobes_at(size=0.85, breath=1)
    blood = (255 * vessel_density(donor, SPACING, rng)).astype(np.uint8)
    moved = moved_vessels(lobes, [np.stack([donor, blood])], rng)
    interior = ndimage.binary_erosion(lobes > 0, iterations=3)
    fissures = ndimage.morphological_gradient(lobes, 2) > 0
    assert moved[interior & fissures].mean() < 0.6 * moved[interior & ~fissures].mean()
    assert moved[lobes > 0].mean() == pytest.approx(blood[donor > 0].mean(), rel=0.3)
