"""Every metric against arithmetic written out in full, and against SimpleITK and MONAI."""

import math

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation

from evaluation_cases import block_lobes, metrics_of
from lobemr.evaluation.describe import quartile
from lobemr.evaluation.metrics import dice
from lobemr.images.grid import Grid
from lobemr.images.itk import to_itk
from lobemr.images.orientation import coronal_grid
from lobemr.images.volume import Volume

SEEDS = st.integers(0, 10**6)
SPACINGS = st.tuples(*[st.floats(0.4, 20)] * 3)


def blobs(seed, grid):
    """Two ragged masks of the right upper lobe."""
    random = np.random.default_rng(seed)
    fields = (ndimage.gaussian_filter(random.normal(size=grid.shape), 1) for _ in range(2))
    masks = [field > np.quantile(field, random.uniform(0.1, 0.95)) for field in fields]
    return [Volume(mask * np.uint8(3), grid) for mask in masks]


def boundary(labels, axes):
    inside = {tuple(index) for index in np.argwhere(labels.voxels)}
    steps = [sign * np.eye(3, dtype=int)[axis] for axis in axes for sign in (1, -1)]
    return [at for at in inside if any(tuple(at + step) not in inside for step in steps)]


def both_ways(first, second, grid):
    lengths = np.linalg.norm(grid.to_ras(first)[:, None] - grid.to_ras(second)[None], axis=2)
    return lengths.min(axis=1), lengths.min(axis=0)


@given(SEEDS, SPACINGS)
def test_distances_equal_brute_force_on_anisotropic_oblique_sheared_grids(seed, spacing):
    affine = np.eye(4)
    affine[:3, :3] = Rotation.random(random_state=seed).as_matrix() @ np.diag(spacing)
    affine[:3, 0] += 0.1 * affine[:3, 1] * spacing[0] / spacing[1]
    grid = Grid((5, 9, 8), affine)
    pair = blobs(seed, grid)
    there, back = both_ways(*(boundary(each, range(3)) for each in pair), grid)
    first, second = (each.voxels > 0 for each in pair)
    expected = {
        "dice": 2 * (first & second).sum() / (first.sum() + second.sum()),
        "xor": (first ^ second).sum() / first.sum(),
        "hd_mm": max(there.max(), back.max()),
        "hd95_mm": max(np.percentile(there, 95), np.percentile(back, 95)),
        "avg_hd_mm": max(there.mean(), back.mean()),
        "assd_mm": (there.sum() + back.sum()) / (len(there) + len(back)),
        "prediction_ml": second.sum() * math.prod(spacing) / 1000,
    }
    found = metrics_of(*pair)["RU"]
    assert {name: found[name] for name in expected} == pytest.approx(expected)


@given(SEEDS, SPACINGS, st.sampled_from([(0, "coronal"), (1, "axial"), (2, "sagittal")]))
def test_hausdorff_by_slice_equals_brute_force(seed, spacing, plane):
    axis, name = plane
    grid = coronal_grid((6, 7, 8), spacing)
    pair = blobs(seed, grid)
    outlines = [boundary(each, {0, 1, 2} - {axis}) for each in pair]
    values = []
    for number in range(grid.shape[axis]):
        first, second = ([at for at in each if at[axis] == number] for each in outlines)
        if first and second:
            values.append(max(way.max() for way in both_ways(first, second, grid)))
        elif first or second:
            values.append(math.inf)
    values.sort()
    found = metrics_of(*pair, slice_plane=name)["RU"]
    middle = (values[len(values) // 2] + values[(len(values) - 1) // 2]) / 2
    assert found["slice_hd_median_mm"] == pytest.approx(middle)
    assert found["slice_hd_q3_mm"] == pytest.approx(values[math.ceil(0.75 * len(values)) - 1])


def test_a_quartile_next_to_infinity_is_a_number():
    assert quartile([1, 2, 3, 4, math.inf], 3) == 4
    assert quartile([1, 2, math.inf, math.inf], 3) == math.inf


def test_a_lone_slice_has_its_boundary_in_its_plane():
    pair = [each.cropped(np.s_[:1, :, :]) for each in (block_lobes(), block_lobes(fissure=3))]
    lobes = [each.with_voxels(each.voxels == 1) for each in pair]
    there, back = both_ways(*(boundary(each, (1, 2)) for each in lobes), pair[0].grid)
    assert metrics_of(*pair)["LU"]["avg_hd_mm"] == pytest.approx(max(there.mean(), back.mean()))


def test_dice_takes_any_arrays_of_one_shape():
    assert dice(np.array([2, 2, 0, 0]), np.array([True, False, False, False])) == 2 / 3
    with pytest.raises(ValueError, match="differ"):
        dice(np.ones(1), np.ones(4))


@given(SEEDS, SPACINGS)
def test_dice_and_hausdorff_agree_with_simpleitk(seed, spacing):
    pair = blobs(seed, coronal_grid((6, 10, 9), spacing))
    images = [sitk.ConstantPad(to_itk(each) > 0, [1] * 3, [1] * 3) for each in pair]
    overlap, hausdorff = sitk.LabelOverlapMeasuresImageFilter(), sitk.HausdorffDistanceImageFilter()
    overlap.Execute(*images)
    # Its Hausdorff is between all voxels, so the definitions coincide on the boundaries.
    hausdorff.Execute(*(sitk.BinaryContour(image, fullyConnected=False) for image in images))
    found = metrics_of(*pair)["RU"]
    assert found["dice"] == pytest.approx(overlap.GetDiceCoefficient())
    assert found["hd_mm"] == pytest.approx(hausdorff.GetHausdorffDistance(), rel=1e-5)


@pytest.mark.filterwarnings("ignore")
def test_dice_and_distances_agree_with_monai():
    monai = pytest.importorskip("monai.metrics", reason="needs the 'peers' extra")
    import torch

    for seed, spacing in enumerate([(1.0, 1.0, 1.0), (15.0, 1.6, 1.6), (0.7, 3.0, 1.9)]):
        pair = blobs(seed, coronal_grid((8, 20, 18), spacing))
        tensors = [torch.from_numpy(each.voxels > 0)[None, None] for each in pair]
        hausdorff, average = (
            monai.compute_hausdorff_distance,
            monai.compute_average_surface_distance,
        )
        options = {"include_background": True, "spacing": spacing}
        expected = {
            "dice": monai.compute_dice(*tensors),
            "hd_mm": hausdorff(*tensors, **options),
            "hd95_mm": hausdorff(*tensors, percentile=95, **options),
            "assd_mm": average(*tensors, symmetric=True, **options),
            "avg_hd_mm": max(average(*tensors, **options), average(*tensors[::-1], **options)),
        }
        found = metrics_of(*pair)["RU"]
        for name, value in expected.items():
            assert found[name] == pytest.approx(value.item(), rel=1e-5), name
