"""When the lobe step trusts the image, and what it says of its own doubt."""

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from lobemr import phantom
from lobemr.anatomy.lobe_frame import INPUT_SHAPE
from lobemr.anatomy.structures import LUNG_LABEL_OF_LOBE
from lobemr.evaluation.metrics import dice
from lobemr.images.grid import Grid
from lobemr.images.orientation import coronal_grid
from lobemr.segmentation import lobes
from lobemr.segmentation.lobes import divide_into_lobes
from lobemr.segmentation.pipeline import segment_volume


def mottled(lungs, seed):
    """Blotchy noise in the lungs, and no vessels."""
    noise = np.random.default_rng(seed).normal(0, 150, lungs.grid.shape)
    blotches = ndimage.gaussian_filter(noise, (0, 3, 0.8))
    return lungs.with_voxels(np.where(lungs.voxels > 0, 100 + blotches, 800))


def test_noise_hardly_moves_a_fissure(lungs, models):
    first, second = (
        segment_volume(mottled(lungs, seed), lung_mask=lungs, models=models).labels
        for seed in (0, 1)
    )
    assert np.mean((first.voxels == second.voxels)[lungs.voxels > 0]) > 0.97


def test_faint_vessels_count_and_the_atlas_votes_only_where_none_are_clear(monkeypatch, models):
    inputs = np.zeros((4, *INPUT_SHAPE), np.float32)
    inputs[0, 4:20, 10:86, 52:88] = inputs[1, 4:20, 10:86, 8:44] = inputs[2] = 1
    noise = np.random.default_rng(0).normal(0, 0.3, INPUT_SHAPE) * (inputs[0] + inputs[1])

    def chances(vessels, atlas):
        monkeypatch.setattr(lobes, "atlas_chances", lambda: atlas)
        inputs[3] = vessels
        return lobes.predict_chances(inputs, models.lobes)

    clear = 2.0 * (noise > 0.6)
    np.testing.assert_array_equal(chances(clear, 0), chances(clear, 1))
    np.testing.assert_allclose(chances(noise, 1) - chances(noise, 0), 0.3, atol=1e-5)
    assert np.abs(chances(noise, 0) - chances(0, 0)).max() > 0.05


def test_vessels_raise_both_accuracy_and_confidence(chest, lungs, models):
    def scores(image):
        result = segment_volume(image, lung_mask=lungs, models=models)
        overlaps = [dice(result.labels.voxels == n, chest.lobes.voxels == n) for n in range(1, 6)]
        return np.array([np.mean(overlaps), np.mean(list(result.confidence.values()))])

    assert (scores(chest.image) > scores(mottled(lungs, 0))).all()


def test_confidence_is_the_dice_that_the_chances_lead_one_to_expect():
    sides = np.array([[[1, 1, 1, 1, 0]]])
    upper = np.array([1.0, 0.8, 0.4, 0.0, 0.5])
    scores = np.zeros((5, 1, 1, 5))
    scores[:2, 0, 0] = np.log(np.array([upper, 1 - upper]) + 1e-12)
    division = divide_into_lobes(sides, scores, [np.eye(n) for n in sides.shape])
    assert division.labels.ravel().tolist() == [1, 1, 2, 2, 0]
    assert division.doubt.ravel().tolist() == [0, 20, 40, 0, 0]
    expected = {"LU": 2 * 1.8 / 4.2, "LL": 2 * 1.6 / 3.8, "RU": 0, "RM": 0, "RL": 0}
    assert division.confidence == pytest.approx(expected)


def test_doubt_lies_on_the_wrong_voxels(chest, lungs, models):
    result = segment_volume(chest.image, lung_mask=lungs, models=models)
    wrong = result.labels.voxels != chest.lobes.voxels
    doubt = result.doubt.voxels
    assert doubt[wrong].mean() > 4 * doubt[~wrong & (lungs.voxels > 0)].mean()


@pytest.mark.parametrize("degrees", [90, 50, -50])
def test_a_lone_slice_far_from_coronal_gets_lobes_in_their_usual_places(models, degrees):
    upright = coronal_grid((1, 112, 112), (8, 3.5, 3.5))
    turn = np.eye(4)
    turn[:3, :3] = Rotation.from_euler("x", degrees, degrees=True).as_matrix()
    chest = phantom.chest(grid=Grid(upright.shape, turn @ upright.affine))
    lungs = chest.lobes.with_voxels(np.array(LUNG_LABEL_OF_LOBE, np.uint8)[chest.lobes.voxels])
    found = segment_volume(chest.image, lung_mask=lungs, models=models).labels.voxels
    assert np.mean((found == chest.lobes.voxels)[lungs.voxels > 0]) > 0.7
