import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from lobemr.errors import InputError
from lobemr.exams.assembly import assemble_exam
from lobemr.images.grid import Grid
from lobemr.images.orientation import coronal_grid
from lobemr.images.series import TimeSeries

SLOPE = np.array([1.0, 2.0, -3.0])


def positions(grid):
    return grid.to_ras(np.moveaxis(np.indices(grid.shape), 0, -1))


def ramp_slices(depths, shift=0.0, angles=(0, 0, 0)):
    """Slices of an image whose value tells its position, each `shift` mm above the last."""
    slices = []
    for number, depth in enumerate(depths):
        affine = coronal_grid((1, 20, 24), (8, 3, 2)).affine.copy()
        affine[:3, 3] += [0, -depth, shift * number]
        affine[:3] = Rotation.from_euler("xyz", angles, degrees=True).as_matrix() @ affine[:3]
        grid = Grid((1, 20, 24), affine)
        slices.append(TimeSeries((positions(grid) @ SLOPE)[None], grid))
    return slices


@given(
    gaps=st.lists(st.floats(8, 24), min_size=2, max_size=7),
    shift=st.sampled_from([0, 1.3, -2]),
    angles=st.tuples(*[st.integers(-180, 180)] * 3),
)
def test_oblique_sheared_and_uneven_stacks_land_in_the_right_place(gaps, shift, angles):
    slices = ramp_slices(np.cumsum([0, *gaps]), shift, angles)
    stack = assemble_exam(slices[::-1]).stack
    assert np.allclose(stack.grid.directions.T @ stack.grid.directions, np.eye(3))
    centres = stack.grid.to_indices([one.grid.to_ras([0, 10, 12]) for one in slices])
    assert ((centres > -0.01) & (centres < np.array(stack.grid.shape) - 0.99)).all()
    inside = slice(round(centres[0, 0]), round(centres[-1, 0]) + 1), slice(7, -7)
    error = (stack.voxels - positions(stack.grid) @ SLOPE)[inside]
    assert np.abs(error).max() < 0.3 * np.linalg.norm(SLOPE)  # 0.3 mm


def test_a_missing_slice_is_interpolated_and_the_others_are_kept():
    slices = ramp_slices([0, 10, 30, 40])
    exam = assemble_exam(slices)
    assert exam.stack.grid.spacing[0] == pytest.approx(10)
    assert np.allclose(exam.stack.voxels[[0, 1, 3, 4]], [one.frames[0, 0] for one in slices])
    assert "10.0 to 20.0 mm apart" in exam.notes[0]


@pytest.mark.parametrize("depths", [[0, 12, 24, 42, 54], [0, 15, 27, 44, 60, 71], [0, 20, 45, 65]])
def test_an_uneven_stack_covers_its_slices_and_half_a_gap_beyond(depths):
    grid = assemble_exam(ramp_slices(depths)).stack.grid
    covered = depths[-1] + np.median(np.diff(depths))
    assert grid.shape[0] * grid.spacing[0] == pytest.approx(covered, abs=grid.spacing[0] * 1.05)


def test_rounded_positions_count_as_even():
    exam = assemble_exam(ramp_slices([0, 3.3, 6.7, 10]))
    assert (exam.stack.grid.shape[0], exam.notes) == (4, ())


@pytest.mark.parametrize(
    ("slices", "cause"),
    [
        (ramp_slices([0, 10, 10]), "same slice"),
        (ramp_slices([0]) + ramp_slices([10], angles=(5, 0, 0)), "not parallel"),
        ([], "no slices"),
    ],
)
def test_slices_that_make_no_stack_are_refused(slices, cause):
    with pytest.raises(InputError, match=cause):
        assemble_exam(slices)
