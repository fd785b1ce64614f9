import numpy as np
import pytest
from scipy import ndimage

from lobemr import phantom
from lobemr.anatomy.structures import LUNG_LABEL_OF_LOBE, RIGHT_MIDDLE, RIGHT_UPPER
from lobemr.evaluation.metrics import dice
from lobemr.images.orientation import coronal_grid
from lobemr.synthesis.lobe_samples import LobeSample, lobe_anatomy, lobes_of
from lobemr.synthesis.shape_model import ShapeModel, deviation, lobe_depths


@pytest.fixture(scope="module")
def anatomies():
    """One chest, and the same with its horizontal fissure 24 mm higher."""
    lobes = phantom.chest(grid=coronal_grid((56, 80, 80), (4, 4, 4))).lobes
    raised = np.roll(lobes.voxels == RIGHT_MIDDLE.label, -6, 1) & (
        lobes.voxels == RIGHT_UPPER.label
    )
    other = lobes.with_voxels(np.where(raised, np.uint8(RIGHT_MIDDLE.label), lobes.voxels))
    return [lobe_anatomy(each, 0, np.random.default_rng(0)) for each in (lobes, other)]


@pytest.fixture(scope="module")
def depths(anatomies):
    return [lobe_depths(lobes_of(anatomy)) for anatomy in anatomies]


def sampled(anatomy, mixture):
    stack = LobeSample(anatomy, np.random.default_rng(3), mixture=mixture)
    return stack.sides, stack.lobes_at([np.arange(size) for size in stack.sides.shape])


def test_a_deviation_carries_one_middle_lobe_onto_the_other(depths):
    first, second = (each[RIGHT_MIDDLE.label - 1] for each in depths)
    places = np.indices(first.shape) + deviation(*depths)
    moved = ndimage.map_coordinates(first, places, order=1)
    assert dice(first > 0, second > 0) < 0.85 < 0.9 < dice(moved > 0, second > 0)


def test_a_sample_with_anothers_deviation_takes_its_fissure(anatomies, depths):
    sides, wanted = sampled(anatomies[1], None)
    before, after = (
        dice(
            (wanted == RIGHT_MIDDLE.label) & (sides > 0),
            (lobes == RIGHT_MIDDLE.label) & (outline > 0),
        )
        for outline, lobes in (sampled(anatomies[0], each) for each in (None, deviation(*depths)))
    )
    assert after > before + 0.04


def test_mixed_lobes_stay_in_the_lung_of_their_side(anatomies, depths):
    model = ShapeModel([deviation(each, np.mean(depths, axis=0)) for each in depths])
    for seed in range(5):
        sides, lobes = sampled(anatomies[0], model.mixture(0, np.random.default_rng(seed)))
        assert (np.array(LUNG_LABEL_OF_LOBE)[lobes] == sides)[sides > 0].mean() > 0.95


def test_a_set_of_one_shape_keeps_it(depths):
    model = ShapeModel([deviation(*depths)])
    assert not model.mixture(0, np.random.default_rng(0)).any()
