import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from lobemr.errors import InputError
from lobemr.images.grid import Grid
from lobemr.images.itk import grid_of, to_itk
from lobemr.images.masks import bounding_box, centre_and_spread, large_parts
from lobemr.images.orientation import CORONAL, coronal_grid, reorient
from lobemr.images.resample import resample, respace
from lobemr.images.volume import Volume
from lobemr.storage.staging import staged_file


@st.composite
def numbered_volumes(draw):
    """Every voxel has its own value, on a grid in any pose."""
    shape = draw(st.tuples(*[st.integers(1, 4)] * 3))
    angles = draw(st.tuples(*[st.integers(-180, 180)] * 3))
    spacing = draw(st.tuples(*[st.sampled_from([-3.0, 0.7, 1.5, 12.0])] * 3))
    affine = np.eye(4)
    affine[:3, :3] = Rotation.from_euler("xyz", angles, degrees=True).as_matrix() * spacing
    affine[:3, 3] = (10, -20, 30)
    return Volume(np.arange(np.prod(shape), dtype=np.int16).reshape(shape), Grid(shape, affine))


def places_by_value(volume):
    indices = np.array(list(itertools.product(*map(range, volume.grid.shape))))
    return volume.grid.to_ras(indices)[np.argsort(volume.voxels.ravel())]


@given(numbered_volumes())
def test_reorienting_moves_no_voxel_in_the_patient(volume):
    np.testing.assert_allclose(
        places_by_value(reorient(volume)), places_by_value(volume), atol=1e-9
    )


@given(numbered_volumes())
def test_a_reoriented_volume_comes_back_voxel_for_voxel(volume):
    back = resample(reorient(volume), volume.grid, linear=False)
    np.testing.assert_array_equal(back.voxels, volume.voxels)


@given(numbered_volumes())
def test_simpleitk_puts_each_voxel_in_the_same_place(volume):
    image = to_itk(volume)
    last = [size - 1 for size in volume.grid.shape]
    lps = image.TransformIndexToPhysicalPoint(last[::-1])
    np.testing.assert_allclose(np.multiply(lps, (-1, -1, 1)), volume.grid.to_ras(last), atol=1e-6)
    assert grid_of(image).matches(volume.grid)


def test_coronal_order_runs_to_the_back_the_feet_and_the_patients_left():
    grid = coronal_grid((3, 3, 3), (1, 2, 3))
    np.testing.assert_array_equal(grid.to_ras([2, 2, 2]), [-3, -1, -2])
    np.testing.assert_array_equal(grid.directions, CORONAL)


def test_the_outer_slices_of_a_stack_keep_their_whole_thickness():
    stack = Volume(np.array([1, 3], np.uint8).reshape(2, 1, 1), coronal_grid((2, 1, 1), (10, 1, 1)))
    fine = coronal_grid((6, 1, 1), (5, 1, 1))
    assert resample(stack, fine, linear=False).voxels.ravel().tolist() == [0, 1, 1, 3, 3, 0]
    linear = resample(stack, fine, linear=True, outside=-1).voxels
    assert linear.ravel().tolist() == [-1, 1, 1.5, 2.5, 3, -1]


def test_respacing_keeps_a_ramp_in_its_place():
    grid = coronal_grid((1, 1, 24), (1, 1, 1))
    ramp = Volume(grid.to_ras(np.argwhere(np.ones(grid.shape)))[:, 0].reshape(grid.shape), grid)
    coarse = respace(ramp, np.array([1, 1, 2.0]), linear=True)
    assert coarse.voxels[0, 0, 3] == pytest.approx(coarse.grid.to_ras([0, 0, 3])[0])


def test_a_grid_with_no_spacing_is_refused():
    with pytest.raises(InputError, match="spacing"):
        Grid((2, 2, 2), np.diag([1.0, 0, 1, 1]))


def test_a_blocks_spread_does_not_depend_on_how_thickly_it_is_sliced():
    thin = centre_and_spread(np.ones((12, 1, 1)), np.array([1, 1, 1]))[1]
    thick = centre_and_spread(np.ones((2, 1, 1)), np.array([6, 1, 1]))[1]
    np.testing.assert_allclose(thin, thick)


def test_small_islands_are_dropped():
    mask = np.array([[[1, 1, 1, 1, 0, 1, 0, 1, 1]]], bool)
    assert large_parts(mask, 0.5).ravel().tolist() == [1, 1, 1, 1, 0, 0, 0, 1, 1]
    assert bounding_box(large_parts(mask), margin=1)[2] == slice(0, 5)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("old")
    with pytest.raises(ZeroDivisionError), staged_file(path) as scratch:
        scratch.write_text("half")
        scratch.write_text(str(1 / 0))
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("table.csv", "old")]


@pytest.mark.parametrize(
    ("shape", "spacing", "axis", "thick"),
    [
        ((8, 64, 64), (12, 2, 2), 0, True),
        ((64, 8, 64), (2, 12, 2), 1, True),
        ((64, 64, 1), (2, 2, 1), 2, True),
        ((64, 64, 64), (1, 1.1, 1.1), 0, False),
        ((64, 64, 64), (1, 2.5, 1), 1, False),
    ],
)
def test_the_slice_axis_is_the_lone_or_clearly_widest_one(shape, spacing, axis, thick):
    grid = coronal_grid(shape, spacing)
    assert (grid.slice_axis, grid.has_thick_slices) == (axis, thick)
