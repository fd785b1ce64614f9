"""What is painted for the chest model, and that its targets agree with its pictures."""

import numpy as np
import pytest

from lobemr import phantom
from lobemr.images.orientation import coronal_grid
from lobemr.segmentation.chest_frame import FLUID, LOWER, MIDDLE, MIRRORED, PATCH, UPPER, USUAL
from lobemr.synthesis.bodies import body_from_lobes
from lobemr.synthesis.chest_samples import ChestSample, continued_lobes
from lobemr.synthesis.diseases import SickLungs

KIND_OF_LOBE = np.array([0, UPPER, LOWER, UPPER, MIDDLE, LOWER])


def lobes_at(points):
    _, down, left = points
    return np.where(left > 0, 1 + (down > 0), 3 + (down > -25) + (down > 25))


def box_lungs(seed):
    points = np.mgrid[-80:80:8, -100:100:4, -124:128:8].reshape(3, -1).astype(np.float32)
    ragged, rng = np.zeros(points.shape[1]), np.random.default_rng(seed)
    return points, SickLungs(points, points[2] > 0, lobes_at, ragged, rng)


@pytest.mark.parametrize("seed", range(8))
def test_a_collapsed_lobe_is_smaller_and_lies_toward_the_mediastinum(seed):
    points, lungs = box_lungs(seed)
    lungs.collapse_lobe()
    solid = lungs.classes != USUAL
    (kind,) = set(lungs.classes[solid])
    whole = (KIND_OF_LOBE[lobes_at(points)] == kind) & (
        (points[2] > 0) == (points[2, solid][0] > 0)
    )
    assert (solid & whole).sum() > 0.3 * solid.sum()
    assert len(set(points[2, solid] > 0)) == 1
    assert solid.sum() < 0.95 * whole.sum()
    assert np.abs(points[2, solid]).mean() < np.abs(points[2, whole]).mean()


@pytest.mark.parametrize("seed", range(4))
def test_an_effusion_lies_behind_or_below_on_its_own_side(seed):
    points, lungs = box_lungs(seed)
    lungs.add_effusion(True, points)
    back, down, left = points[:, lungs.classes == FLUID]
    assert left.min() > 0
    assert back.mean() + down.mean() > 15


def test_airless_targets_are_bright_and_mirrored_targets_have_the_smaller_lung_on_the_right():
    lobes = phantom.chest(grid=coronal_grid((44, 64, 64), (5, 5, 5))).lobes
    body, continued = body_from_lobes(lobes, np.random.default_rng(0)), continued_lobes(lobes)
    brighter, left_share = [], {USUAL: [], MIRRORED: []}
    for seed in range(30):
        sample = ChestSample(body, continued, np.random.default_rng(seed))
        np.testing.assert_allclose(sample.shares.sum(axis=0), 1)
        air, airless = (part.sum(axis=0) == 1 for part in np.split(sample.shares[1:], [PATCH - 1]))
        if airless.sum() > 100 and (air & (sample.sides > 0)).any():
            brighter.append(np.median(sample.image[airless]) > np.median(sample.image[air]))
        right, left = (half.sum() for half in np.split(sample.shares[1:], 2, axis=-1))
        left_share[MIRRORED if sample.shares[MIRRORED].any() else USUAL].append(
            left / (left + right)
        )
    assert np.mean(brighter) > 0.85
    assert np.mean(left_share[USUAL]) < np.mean(left_share[MIRRORED])
