import numpy as np
import pytest
from scipy import ndimage

from lobemr.anatomy.structures import LEFT_LOWER, LOBES
from lobemr.images.orientation import coronal_grid
from lobemr.phantom.lung_disease import Disease, patches, wedges
from lobemr.phantom.simulated_scan import BreathingChest, Protocol
from lobemr.phantom.stack import chest_ct
from lobemr.phantom.tissue_model import body_from_ct, generated_body


@pytest.fixture(scope="module")
def trapping():
    body = generated_body()
    return BreathingChest(body, Disease(body.lobes == LEFT_LOWER.label, kept=0))


@pytest.fixture(scope="module")
def held_breaths(trapping):
    grid = coronal_grid((42, 60, 60), (4.7, 4.7, 4.7))
    return [trapping.still(depth, grid, snr=1000) for depth in (-0.5, 1)]


@pytest.mark.parametrize("lobe", LOBES)
def test_each_lobe_keeps_its_mass_and_a_dead_one_its_volume(held_breaths, lobe):
    volumes, densities = [], []
    for held in held_breaths:
        inside = held.lobes.voxels == lobe.label
        volumes.append(inside.sum())
        densities.append(np.median(held.image.voxels[ndimage.binary_erosion(inside)]))
    growth = volumes[1] / volumes[0]
    assert growth == pytest.approx(1, abs=0.04) if lobe == LEFT_LOWER else growth > 1.2
    assert growth * densities[1] / densities[0] == pytest.approx(1, abs=0.06)


def test_a_slice_that_is_breathed_twice_as_deeply_darkens_twice_as_much(trapping):
    protocol = Protocol(slices=1, frames=60, pixels=80, pixel_mm=5, shading=0)
    falls = []
    for tidal in (0.5, 1):
        exam = trapping.scan(protocol, tidal=tidal)
        healthy = ndimage.binary_erosion(exam.truth.lobes.voxels[0] > 2, iterations=3)
        signal = np.percentile(exam.series.frames[20:, 0][:, healthy], 30, axis=1)
        falls.append(-2 * np.polyfit(exam.breath[0, 20:], signal, 1)[0] / signal.mean())
    assert falls == pytest.approx([0.1, 0.2], rel=0.2)
    assert set(exam.truth.lobes.voxels[exam.defects.voxels == 1]) == {LEFT_LOWER.label}


@pytest.mark.parametrize("draw", [patches, wedges])
def test_defects_take_their_share_of_a_ct(draw):
    ct = chest_ct(8)
    body = body_from_ct(ct.image, ct.lobes, "spgr").scaled(0.7)
    ill = draw(body, 0.3, np.random.default_rng(0))
    assert ill.sum() / np.count_nonzero(body.lobes) == pytest.approx(0.3, abs=0.01)
    assert np.median(body.signal[body.lobes > 0]) == pytest.approx(0.09, rel=0.05)
