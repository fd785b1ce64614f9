import json
import subprocess
import sys

import numpy as np
import pytest

import lobemr
from lobemr import phantom
from lobemr.cli.main import main
from lobemr.errors import InputError
from lobemr.evaluation.metrics import dice
from lobemr.images.image_files import write_volume
from lobemr.images.orientation import AXIAL, reorient
from lobemr.segmentation.astley.sfcm import bilateral, memberships_of, spatial_fuzzy_c_means
from lobemr.segmentation.astley.windows import (
    WindowSettings,
    otsu_threshold,
    slid,
    window_starts,
    z_scored,
)
from lobemr.segmentation.models import load_models


def noisy_halves():
    halves = np.repeat([0.2, 0.8], 16) * np.ones((1, 32, 1))
    return halves, np.random.default_rng(0).normal(halves, 0.05).astype(np.float32)


def test_the_bilateral_filter_removes_noise_and_keeps_the_edge():
    clean, noisy = noisy_halves()
    errors = bilateral(noisy) - clean
    assert errors.std() < 0.02 and np.abs(errors[..., 15:17]).mean() < 0.03


def test_memberships_follow_the_formulas():
    picture, centres = np.random.default_rng(0).random((1, 7, 7)), np.array([0.1, 0.5, 0.8])
    distances = np.abs(picture[0] - centres[:, None, None])
    u = distances**-2 / (distances**-2).sum(axis=0)
    weighted = u[:, 3, 3] * u[:, 1:6, 1:6].sum(axis=(1, 2))
    np.testing.assert_allclose(
        memberships_of(picture, centres)[:, 0, 3, 3], weighted / weighted.sum()
    )


def test_neighbours_overrule_a_noisy_pixel():
    clean, noisy = noisy_halves()
    noisy[0, 8, 8] = 0.6
    centres, memberships = spatial_fuzzy_c_means(noisy, 2)
    np.testing.assert_allclose(centres, [0.2, 0.8], atol=0.01)
    np.testing.assert_array_equal(memberships.argmax(axis=0), clean > 0.5)


@pytest.mark.parametrize("name", ["sfcm", "SFCM-2", "sfcm-5"])
def test_sfcm_finds_each_lung_in_any_axis_order(chest, lungs, name):
    found = lobemr.segment(reorient(chest.image, AXIAL), models=name, lung_only=True)
    labels = reorient(found.labels).voxels
    assert all(dice(labels == side, lungs.voxels == side) > 0.85 for side in (1, 2))


def test_sfcm_is_chosen_by_name_and_its_lungs_are_divided(chest, models, tmp_path):
    write_volume(chest.image, tmp_path / "mr.nii.gz")
    words = [str(tmp_path / "mr.nii.gz"), "-o", str(tmp_path / "lobes.nii.gz"), "--model", "sfcm-4"]
    assert main(["segment", *words]) == 0
    hashes = json.loads((tmp_path / "lobes.json").read_text())["model_hashes"]
    assert hashes == models.hashes | {"lung": load_models(["sfcm-4"]).lung.sha256}
    assert hashes["lung"] != load_models(["sfcm"]).lung.sha256


def test_sfcm_refuses_noise_and_a_senseless_number_of_clusters():
    image = phantom.chest(slices=2, pixels=64).image
    noise = image.with_voxels(np.random.default_rng(0).rayleigh(size=image.grid.shape))
    with pytest.raises(InputError, match="No lungs"):
        lobemr.segment(noise, models="sfcm")
    with pytest.raises(InputError, match="2 to 8 clusters"):
        load_models(["sfcm-1"])


def test_the_z_score_is_that_of_the_body_whatever_the_air_around_it():
    body = np.random.default_rng(0).normal(100, 5, (12, 12, 12))
    assert 0 < otsu_threshold(np.pad(body, 4)) < body.min()
    near, far = (z_scored(np.pad(body, margin)).max() for margin in (4, 12))
    assert near == pytest.approx(far)


@pytest.mark.parametrize("shape", [(1, 5, 40), (13, 8, 21)])
def test_windows_cover_the_volume_and_their_borders_are_dropped(shape):
    settings = WindowSettings(1, (6, 8, 8), (2, 0, 3), (1, 0, 2))
    voxels = np.random.default_rng(0).random(shape, np.float32)

    def spoil_border(window):
        assert window.shape == (6, 8, 8)
        return np.pad(window[1:-1, :, 2:-2], [(1, 1), (0, 0), (2, 2)], constant_values=np.nan)

    np.testing.assert_array_equal(slid(voxels, -1, settings, spoil_border), voxels)


def test_a_chest_takes_the_published_windows():
    settings = WindowSettings(1, [128] * 3, [10] * 3, [1, 0, 0])
    shape, _ = settings.lattice((60, 128, 96), np.full(3, 3.9))
    assert len(window_starts(shape, settings)) == 2 * 5 * 4


def test_segmenting_never_imports_torch():
    script = (
        "import sys, lobemr.phantom; lobemr.segment(lobemr.phantom.chest(slices=2).image);"
        "sys.exit('torch' in sys.modules)"
    )
    assert (
        subprocess.run([sys.executable, "-c", script], cwd=lobemr.__path__[0] + "/..").returncode
        == 0
    )
