import numpy as np
import pytest

from lobemr.images.grid import Grid
from lobemr.images.resample import resample
from lobemr.images.volume import Volume
from lobemr.phantom import chest
from LungLobeMRLib.logic.slice_match import SliceMatch

NOW = chest(pixels=48).lobes
TILT = np.array([[1, 0, 0, 0], [0, 0.99, -0.141, 0], [0, 0.141, 0.99, 0], [0, 0, 0, 1]])


@pytest.mark.parametrize("turn", [np.eye(4), TILT])
@pytest.mark.parametrize("backwards", [False, True])
def test_the_same_lungs_elsewhere_in_the_scanner_come_to_lie_on_the_present_ones(turn, backwards):
    affine = (turn + 37 * np.eye(4, k=3) - 20 * np.eye(4, k=2) * [0, 0, 0, 1]) @ NOW.grid.affine
    then = Volume(NOW.voxels, Grid(NOW.grid.shape, affine))
    if backwards:
        flip = np.diag([-1.0, 1, 1, 1])
        then = Volume(
            then.voxels[::-1].transpose(1, 2, 0),
            Grid((48, 48, 8), (affine @ flip)[:, [1, 2, 0, 3]]),
        )
    placed = SliceMatch(NOW, 0, then).place(then)
    np.testing.assert_array_equal(resample(placed, NOW.grid, linear=False).voxels, NOW.voxels)


def test_a_slice_that_the_last_visit_lacks_stays_empty():
    then = NOW.cropped(np.s_[1:-1, :, :])
    match = SliceMatch(NOW, 0, then)
    assert match.planes.tolist() == [-1, *range(6), -1]
    assert np.isnan(match.place(then.with_voxels(then.voxels / 2)).voxels[[0, -1]]).all()
