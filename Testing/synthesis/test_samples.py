import numpy as np
import pytest
from scipy import ndimage

from lobemr import phantom
from lobemr.anatomy.structures import LUNG_LABEL_OF_LOBE
from lobemr.evaluation.metrics import dice
from lobemr.images.image_files import read_volume
from lobemr.images.orientation import coronal_grid, reorient
from lobemr.images.resample import respace
from lobemr.phantom.stack import chest_ct
from lobemr.synthesis import tissues
from lobemr.synthesis.bodies import bodies_from_ct, body_from_lobes
from lobemr.synthesis.ct_lungs import label_ct
from lobemr.synthesis.lesions import lesion_share, lookalike_share
from lobemr.synthesis.lobe_samples import LobeSample, lobe_anatomy
from lobemr.synthesis.lung_samples import lung_sample
from lobemr.synthesis.vessels import vessel_density

SEEDS = range(25)


@pytest.fixture(scope="module")
def lobes():
    return phantom.chest(grid=coronal_grid((56, 80, 80), (4, 4, 4))).lobes


@pytest.fixture(scope="module")
def body(lobes):
    return body_from_lobes(lobes, np.random.default_rng(0))


def test_vessels_thin_out_toward_the_fissures(lobes):
    blood = vessel_density(lobes.voxels, lobes.grid.spacing, np.random.default_rng(0))
    interior = ndimage.binary_erosion(lobes.voxels > 0, iterations=3)
    fissures = ndimage.morphological_gradient(lobes.voxels, 2) > 0
    assert blood[interior & fissures].mean() < 0.6 * blood[interior & ~fissures].mean()


def test_an_invented_body_keeps_each_lungs_volume_and_side(lobes, body):
    sides = np.array(LUNG_LABEL_OF_LOBE)[lobes.voxels]
    left, right = ((body >= first) & (body < first + 32) for first in (tissues.LEFT, tissues.RIGHT))
    for label, drawn in ((1, left), (2, right)):
        assert drawn.sum() * 2.5**3 == pytest.approx((sides == label).sum() * 4**3, rel=0.03)
    assert np.nonzero(left)[2].mean() > np.nonzero(right)[2].mean()


def test_the_left_lung_is_on_the_pictures_right_even_in_mirrored_samples(body):
    shares = [lung_sample(body, 128, np.random.default_rng(seed))[1] for seed in SEEDS]
    columns = [
        [ndimage.center_of_mass(lung)[1] for lung in share[1:]]
        for share in shares
        if share[1:].sum(axis=(1, 2)).min() > 50
    ]
    assert len(columns) > 10
    assert all(left > right for left, right in columns)


def test_a_seed_fixes_the_sample(body):
    first, again, other = (lung_sample(body, 64, np.random.default_rng(n))[0] for n in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_lesions_stay_inside_the_lung(lobes):
    lung = (lobes.voxels[28] > 0).astype(np.float32)
    shares = np.array([lesion_share(lung, 4, np.random.default_rng(seed)) for seed in SEEDS])
    assert shares[:, lung == 0].max() == 0
    assert shares.max(axis=(1, 2)).min() > 0


def test_lookalikes_stay_outside_the_lung(lobes):
    lung = (lobes.voxels[28] > 0).astype(np.float32)
    shares = np.array([lookalike_share(lung, 4, np.random.default_rng(seed)) for seed in SEEDS])
    assert shares[:, lung == 1].max() == 0
    assert shares.max(axis=(1, 2)).min() > 0


def test_a_lobe_samples_lobes_lie_in_the_lung_of_their_side(lobes):
    anatomy = lobe_anatomy(lobes, 1, np.random.default_rng(0))
    for seed in SEEDS:
        stack = LobeSample(anatomy, np.random.default_rng(seed))
        truth = stack.lobes_at([np.arange(size) for size in stack.sides.shape])
        agreeing = np.array(LUNG_LABEL_OF_LOBE)[truth] == stack.sides
        assert agreeing[stack.sides > 0].mean() > 0.95
        assert np.isfinite(stack.image).all()


def test_ct_labelling_agrees_with_another_models(shared_data):
    ct, lobes = (
        respace(reorient(read_volume(path)), np.full(3, 2.5), linear=linear)
        for path, linear in (
            (shared_data / "ct/lidc-0001/image.nii.gz", True),
            (shared_data / "ct/lidc-0001/lobes.nii.gz", False),
        )
    )
    labels, other = label_ct(ct), np.array(LUNG_LABEL_OF_LOBE)[lobes.voxels]
    assert min(dice(labels.sides == side, other == side) for side in (1, 2)) > 0.95
    assert 15 < labels.airways.sum() * ct.grid.voxel_ml < 110


def test_some_bodies_from_a_ct_have_a_heart_of_blood_between_the_lungs():
    bodies = bodies_from_ct(chest_ct(voxel_mm=5).image, [], 4, np.random.default_rng(1))
    plain, *_, glaring = sorted(bodies, key=lambda body: np.count_nonzero(body == tissues.BLOOD))
    heart = (glaring == tissues.BLOOD) & (plain != tissues.BLOOD)
    left, right = ((plain >= at) & (plain < at + 32) for at in (tissues.LEFT, tissues.RIGHT))
    assert heart.sum() * 2.5**3 > 100_000 and not heart[left | right].any()
    assert np.nonzero(right)[2].mean() < np.nonzero(heart)[2].mean() < np.nonzero(left)[2].mean()


def test_a_neighbouring_slice_is_another_picture_or_else_the_same(body):
    samples = [lung_sample(body, 64, np.random.default_rng(seed))[0] for seed in SEEDS]
    same = [np.array_equal(here, before) for here, before, _ in samples]
    assert 3 < sum(same) < len(same) / 2


def test_some_samples_show_a_body_and_no_lung(body):
    samples = [lung_sample(body, 64, np.random.default_rng(seed)) for seed in range(60)]
    lungless = [pictures for pictures, shares in samples if shares[0].any() > shares[1:].any()]
    assert 4 < len(lungless) < 25 and all(np.isfinite(each).all() for each in lungless)
