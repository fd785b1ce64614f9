import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from ct_files import small_ct
from lobemr.evaluation.metrics import dice
from lobemr.images.grid import Grid
from lobemr.images.orientation import coronal_grid, reorient
from lobemr.images.resample import resample
from lobemr.images.volume import Volume
from lobemr.segmentation.masked_pictures import CHILD_PIXEL_MM, mask_and_normalise
from lobemr.synthesis.ct.synthesiser import RandomVariant, Synthesiser
from lobemr.synthesis.pusterla import preparation
from lobemr.synthesis.pusterla.preparation import PreparedCt, prepare
from lobemr.synthesis.pusterla.pseudo_mr import PseudoMr, median_filter_labels, weighted_mode
from lobemr.synthesis.pusterla.slice_profile import slice_weights
from lobemr.synthesis.pusterla.variants import Variant


@pytest.fixture(scope="module")
def prepared():
    return prepare(small_ct().image, small_ct().lobes)


@pytest.fixture
def few_planes(monkeypatch):
    monkeypatch.setattr(preparation, "PLANE_MM", 8.0)


@pytest.mark.parametrize("thickness", [12, 18, 24])
def test_the_slice_profile_has_its_width_at_half_maximum(thickness):
    weights = slice_weights(thickness, 0.05)
    assert np.sum(weights >= weights.max() / 2) * 0.05 == pytest.approx(thickness, abs=0.1)
    assert weights.sum() == pytest.approx(1)
    assert weights.argmax() == len(weights) // 2


def test_the_mode_goes_by_weight_and_not_by_count():
    planes = np.array([[[0, 1]], [[3, 5]], [[0, 2]]], np.uint8)
    assert weighted_mode(planes, np.array([0.2, 0.6, 0.2])).tolist() == [[3, 5]]
    assert weighted_mode(planes, np.array([0.3, 0.4, 0.3])).tolist() == [[0, 5]]


def test_the_median_by_counting_is_the_median():
    labels = np.random.default_rng(0).integers(6, size=(40, 30), dtype=np.uint8)
    expected = ndimage.median_filter(labels, 7, mode="constant")
    np.testing.assert_array_equal(median_filter_labels(labels), expected)


def test_a_slice_equals_the_papers_steps_written_out(prepared):
    pseudo_mr = PseudoMr(prepared)
    stack = pseudo_mr.stack(Variant(18, 1.25), step_mm=60)
    plane, weights = pseudo_mr.planes_of(stack.lobes)[1], slice_weights(18, 2)
    slab = slice(plane - len(weights) // 2, plane + len(weights) // 2 + 1)

    bell = np.exp(-(np.arange(-2, 3) ** 2) / (2 * 1.25**2))
    kernel = np.outer(bell, bell) / bell.sum() ** 2
    blurred = [ndimage.convolve(hu + 1024.0, kernel) for hu in prepared.ct.voxels[slab]]
    votes = [np.average(prepared.lobes.voxels[slab] == n, 0, weights) for n in range(6)]
    labels = ndimage.median_filter(np.argmax(votes, axis=0), 7)
    picture = mask_and_normalise(np.average(blurred, 0, weights), labels > 0)

    np.testing.assert_array_equal(stack.lobes.voxels[1], labels)
    np.testing.assert_allclose(stack.image.voxels[1], picture, atol=1e-4)


def test_the_lung_is_log_scaled_whatever_the_gain_and_the_rest_is_zero():
    picture = np.append(np.repeat([10.0, 100, 1000], 50), 5000)[None]
    lung = picture < 5000
    result = mask_and_normalise(picture, lung)
    np.testing.assert_allclose(result[0, [0, 50, 100, 150]], [0.05, 0.525, 1, 0], atol=1e-6)
    np.testing.assert_allclose(mask_and_normalise(7 * picture, lung), result, atol=1e-6)


@pytest.mark.parametrize(("size", "area_cm2"), [(1, 120), (0.7, 120), (1, 80)])
def test_lungs_of_any_size_fill_the_pixels_of_a_childs(few_planes, size, area_cm2):
    grid = Grid(
        small_ct().image.grid.shape, np.diag([size] * 3 + [1]) @ small_ct().image.grid.affine
    )
    ct, lobes = (Volume(part.voxels, grid) for part in (small_ct().image, small_ct().lobes))
    pixels = np.count_nonzero(prepare(ct, lobes, area_cm2).lobes.voxels, axis=(1, 2))
    assert pixels[pixels > 0].mean() * CHILD_PIXEL_MM**2 / 100 == pytest.approx(area_cm2, rel=0.1)


def test_the_stack_overlays_the_ct_and_has_lung_in_every_slice(prepared):
    image, lobes = PseudoMr(prepared).stack(Variant(12, 1), step_mm=20)
    assert lobes.grid.shape[1:] == (256, 256)
    assert lobes.grid.spacing[0] == pytest.approx(20)
    assert lobes.voxels.any(axis=(1, 2)).all()
    np.testing.assert_array_equal(image.voxels > 0, lobes.voxels > 0)
    truth = resample(small_ct().lobes, lobes.grid, linear=False).voxels
    assert min(dice(truth == n, lobes.voxels == n) for n in range(1, 6)) > 0.85


def test_a_thicker_slice_reaches_a_vessel_further_away():
    grid = coronal_grid((41, 40, 40), (2, 2, 2))
    hu, lobes = np.full(grid.shape, -900, np.int16), np.zeros(grid.shape, np.uint8)
    lobes[:, 5:35, 5:35] = 1
    hu[:, 8:12, 8:32] = hu[27, 20:24, 8:32] = 50
    pseudo_mr = PseudoMr(PreparedCt(Volume(hu, grid), Volume(lobes, grid)))
    thin, thick = (pseudo_mr.stack(Variant(mm, 0)).image.voxels[20, 21, 20] for mm in (12, 24))
    assert thin == pytest.approx(0.05, abs=0.01)
    assert thick > 0.1


def test_storage_order_and_padding_change_nothing(few_planes):
    ct, lobes = small_ct().image, small_ct().lobes
    ct = ct.with_voxels(np.where(ct.voxels < -990, -1024, ct.voxels))
    padded = ct.with_voxels(np.where(ct.voxels == -1024, -3024, ct.voxels))
    first, second = prepare(ct, lobes), prepare(reorient(padded, np.eye(3)), reorient(lobes))
    np.testing.assert_array_equal(first.ct.voxels, second.ct.voxels)
    np.testing.assert_array_equal(first.lobes.voxels, second.lobes.voxels)


def test_a_tilted_ct_gives_upright_slices_in_the_right_place(few_planes, monkeypatch):
    monkeypatch.setattr(preparation, "_STRAIGHTENED_MM", 6.0)
    turn = np.eye(4)
    turn[:3, :3] = Rotation.from_euler("x", 15, degrees=True).as_matrix()
    grid = Grid(small_ct().image.grid.shape, turn @ small_ct().image.grid.affine)
    lobes = Volume(small_ct().lobes.voxels, grid)
    result = prepare(Volume(small_ct().image.voxels, grid), lobes)
    truth = resample(lobes, result.lobes.grid, linear=False).voxels
    assert dice(truth > 0, result.lobes.voxels > 0) > 0.9
    assert np.median(result.ct.voxels[truth > 0]) < -700


def test_random_contrast_is_unmasked_seeded_and_lies_under_the_same_lobes(prepared):
    synthesiser = Synthesiser(prepared, step_mm=60)
    first, other = (synthesiser.stack(RandomVariant(12, seed)) for seed in (0, 1))
    again = synthesiser.stack(RandomVariant(12, 0))
    np.testing.assert_array_equal(first.image.voxels, again.image.voxels)
    assert not np.array_equal(first.image.voxels, other.image.voxels)
    lung = synthesiser.stack(Variant(12, 1)).lobes.voxels > 0
    np.testing.assert_array_equal(first.lobes.voxels > 0, lung)
    wall = ndimage.binary_dilation(lung, np.ones((1, 9, 9))) & ~lung
    assert np.median(first.image.voxels[wall]) > 1.3 * np.median(first.image.voxels[lung])
