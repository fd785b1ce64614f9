"""The shipped models on the generated chest. This checks the path; benchmarks measure accuracy."""

import json
import shutil

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from lobemr import phantom
from lobemr.anatomy.anatomy import Anatomy
from lobemr.errors import InputError
from lobemr.evaluation.metrics import dice
from lobemr.images.grid import Grid
from lobemr.images.orientation import CORONAL, coronal_grid, reorient
from lobemr.images.volume import Volume
from lobemr.segmentation.models import load_models
from lobemr.segmentation.pipeline import segment_volume


def sides(lobes):
    return Anatomy().sides(lobes).voxels


def worst_lung_dice(found, truth):
    return min(dice(sides(found) == side, sides(truth) == side) for side in (1, 2))


def mean_lobe_dice(found, truth):
    return np.mean([dice(found.voxels == lobe, truth.voxels == lobe) for lobe in range(1, 6)])


def tilted(grid, axis, degrees):
    turn = np.eye(4)
    turn[:3, :3] = Rotation.from_euler(axis, degrees, degrees=True).as_matrix()
    return Grid(grid.shape, turn @ grid.affine)


@pytest.fixture(scope="module")
def lobes(chest, models):
    return segment_volume(chest.image, models=models).labels


def test_a_stack_gets_five_lobes_on_its_own_grid(chest, lobes):
    assert lobes.grid is chest.image.grid
    assert worst_lung_dice(lobes, chest.lobes) > 0.93
    assert mean_lobe_dice(lobes, chest.lobes) > 0.8


def test_lungs_alone_are_the_outline_of_the_lobes(chest, models, lobes):
    result = segment_volume(chest.image, lung_only=True, models=models)
    np.testing.assert_array_equal(result.labels.voxels, sides(lobes))
    assert list(result.model_hashes) == ["lung", "chest"]


@pytest.mark.parametrize(
    "directions", [CORONAL[:, [2, 0, 1]] * [-1, 1, 1], CORONAL * -1, CORONAL[:, [1, 0, 2]]]
)
def test_axis_order_changes_no_voxel(chest, models, lobes, directions):
    found = segment_volume(reorient(chest.image, directions), models=models).labels
    np.testing.assert_array_equal(reorient(found).voxels, lobes.voxels)


@pytest.mark.parametrize(("gain", "offset"), [(1e-6, 0), (4e5, 0), (1, -1000)])
def test_intensity_scale_does_not_matter(chest, models, lobes, gain, offset):
    image = chest.image.with_voxels(chest.image.voxels.astype(float) * gain + offset)
    assert mean_lobe_dice(segment_volume(image, models=models).labels, lobes) > 0.999


def test_a_small_child_is_segmented_like_an_adult(models, lobes):
    child = segment_volume(phantom.chest(size=0.6).image, models=models).labels
    assert mean_lobe_dice(child, lobes) > 0.95


def test_the_left_lung_is_on_the_headers_left_even_when_the_heart_is_not(chest, models, lobes):
    mirrored = chest.image.with_voxels(chest.image.voxels[..., ::-1])
    found = sides(segment_volume(mirrored, models=models).labels)
    assert dice(found == 1, sides(lobes)[..., ::-1] == 2) > 0.97


@pytest.mark.parametrize(
    "grid",
    [
        coronal_grid((1, 128, 128), (15, 3, 3)),
        coronal_grid((48, 80, 80), (4.5, 4.5, 4.5)),
        tilted(coronal_grid((10, 112, 112), (18, 3.5, 3.5)), "y", 30),
        tilted(coronal_grid((64, 80, 80), (4.5, 4.5, 4.5)), "z", 35),
        tilted(coronal_grid((20, 96, 112), (14, 3.5, 3.5)), "x", 90),
        tilted(coronal_grid((36, 96, 80), (9, 3.5, 3.5)), "z", 90),
    ],
    ids=["lone slice", "3D", "turned stack", "oblique 3D", "axial stack", "sagittal stack"],
)
def test_both_lungs_are_found_in_any_geometry(models, grid):
    chest = phantom.chest(grid=grid)
    assert worst_lung_dice(segment_volume(chest.image, models=models).labels, chest.lobes) > 0.9


@pytest.mark.parametrize("rows_step", [1, -1])
def test_a_coronal_picture_with_an_axial_header_keeps_its_sides(models, rows_step):
    chest = phantom.chest(slices=1)
    as_2d_file = Grid.from_ijk_to_ras(chest.image.grid.shape, np.diag([-3.1, -3.1, 1, 1]))
    result = segment_volume(Volume(chest.image.voxels[:, ::rows_step], as_2d_file), models=models)
    found = chest.lobes.with_voxels(result.labels.voxels[:, ::rows_step])
    assert result.plane_overruled
    assert worst_lung_dice(found, chest.lobes) > 0.9
    assert np.nonzero(found.voxels == 3)[1].mean() < np.nonzero(found.voxels == 5)[1].mean()


@pytest.mark.parametrize("degrees", [0, 25])
def test_a_given_outline_is_kept_voxel_for_voxel(models, degrees):
    chest = phantom.chest(grid=tilted(coronal_grid((10, 112, 112), (18, 3.5, 3.5)), "y", degrees))
    mask = chest.lobes.voxels > 0
    mask[0, 3, 3] = True
    result = segment_volume(chest.image, lung_mask=chest.lobes.with_voxels(mask), models=models)
    np.testing.assert_array_equal(result.labels.voxels > 0, mask)
    assert mean_lobe_dice(result.labels, chest.lobes) > 0.8


@pytest.mark.parametrize("columns", [slice(None), slice(60)])
def test_a_blank_slice_costs_its_neighbours_nothing(chest, models, lobes, columns):
    voxels = chest.image.voxels.copy()
    voxels[4, :, columns] = 0
    found = segment_volume(chest.image.with_voxels(voxels), models=models).labels.voxels
    assert min(dice(found[n] > 0, lobes.voxels[n] > 0) for n in (3, 5)) > 0.97


def test_a_few_nan_voxels_do_no_harm(chest, models, lobes):
    voxels = chest.image.voxels.astype(float)
    voxels[:, :4] = np.nan
    found = segment_volume(chest.image.with_voxels(voxels), models=models).labels
    assert mean_lobe_dice(found, lobes) > 0.98


@pytest.mark.parametrize(
    ("fill", "cause"),
    [
        (lambda shape: np.full(shape, 7), "constant"),
        (lambda shape: np.full(shape, np.nan), "NaN"),
        (np.random.default_rng(0).random, "No lungs"),
    ],
)
def test_an_image_of_nothing_is_refused(chest, models, fill, cause):
    with pytest.raises(InputError, match=cause):
        segment_volume(chest.image.with_voxels(fill(chest.image.grid.shape)), models=models)


def test_spacing_in_metres_is_refused(chest, models):
    image = Volume(chest.image.voxels, coronal_grid(chest.image.grid.shape, (0.02, 0.003, 0.003)))
    with pytest.raises(InputError, match="spacing"):
        segment_volume(image, models=models)


@pytest.mark.parametrize("shift", [(0, 500, 0), (230, 0, 0)])
def test_a_mask_that_misses_the_image_is_refused(chest, lungs, models, shift):
    affine = lungs.grid.affine.copy()
    affine[:3, 3] += shift
    elsewhere = Volume(lungs.voxels, Grid(lungs.grid.shape, affine))
    with pytest.raises(InputError, match="misses the image"):
        segment_volume(chest.image, lung_mask=elsewhere, models=models)


def test_an_image_given_as_the_mask_is_refused(chest, models):
    with pytest.raises(InputError, match="not a mask"):
        segment_volume(chest.image, lung_mask=chest.image, models=models)


def test_a_mask_that_lies_beside_the_lungs_is_refused(chest, lungs, models):
    lowered = lungs.with_voxels(np.roll(lungs.voxels, 30, axis=1))
    with pytest.raises(InputError, match="misses the image's lungs"):
        segment_volume(chest.image, lung_mask=lowered, models=models)


def test_an_inverted_mask_is_refused(chest, lungs, models):
    with pytest.raises(InputError, match="litres"):
        segment_volume(chest.image, lung_mask=lungs.with_voxels(lungs.voxels == 0), models=models)


def test_noise_is_refused_with_a_mask_too(lungs, models):
    noise = lungs.with_voxels(np.random.default_rng(0).random(lungs.grid.shape))
    with pytest.raises(InputError, match="noise"):
        segment_volume(noise, lung_mask=lungs, models=models)


def test_nan_is_a_masks_background(chest, lungs, models):
    mask = lungs.with_voxels(np.where(lungs.voxels > 0, 1, np.nan))
    found = segment_volume(chest.image, lung_mask=mask, lung_only=True, models=models)
    np.testing.assert_array_equal(found.labels.voxels, lungs.voxels)


def test_half_a_chest_never_gets_the_other_sides_lobes(chest, lungs, models):
    right_half = chest.image.cropped((slice(None), slice(None), slice(None, 64)))
    with pytest.raises(InputError):
        segment_volume(right_half, models=models)
    found = segment_volume(right_half, lung_mask=lungs, models=models).labels
    np.testing.assert_array_equal(sides(found), lungs.voxels[..., :64])


@pytest.mark.parametrize("padding", [-1024, -32768])
def test_negative_padding_is_black(chest, models, lobes, padding):
    voxels = chest.image.voxels.astype(np.int16)
    voxels[:, :6] = padding
    found = segment_volume(chest.image.with_voxels(voxels), models=models).labels
    assert mean_lobe_dice(found, lobes) > 0.97


def test_where_blood_is_bright_the_mask_has_the_true_volume(chest, models):
    found = segment_volume(chest.image, lung_only=True, models=models).labels.voxels
    assert np.count_nonzero(found) == pytest.approx(np.count_nonzero(chest.lobes.voxels), rel=0.04)


def test_only_where_blood_is_dark_is_the_rim_trimmed(chest, models, tmp_path):
    folder = shutil.copytree(models.lung.folder, tmp_path / "lung")
    description = json.loads((folder / "model.json").read_text())
    bright = description["settings"]["edge_chances"][1]
    description["settings"]["edge_chances"] = [bright, bright]
    (folder / "model.json").write_text(json.dumps(description))
    voxels = chest.image.voxels
    dark = chest.image.with_voxels(
        np.minimum(voxels, np.median(voxels[voxels > voxels.mean() / 2]))
    )
    shares = [
        np.divide(
            *(
                np.count_nonzero(segment_volume(image, lung_only=True, models=each).labels.voxels)
                for each in (models, load_models([folder]))
            )
        )
        for image in (chest.image, dark)
    ]
    assert shares[0] == 1 and 0.85 < shares[1] < 0.98
