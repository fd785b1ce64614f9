import numpy as np
import pytest

from lobemr.anatomy.orientation_check import contradicted_axes, lies_on_its_back
from lobemr.anatomy.sides import label_sides
from lobemr.errors import InputError
from lobemr.images.orientation import CORONAL, coronal_grid, reorient
from lobemr.images.volume import Volume


def test_sides_come_from_position_however_the_mask_numbers_them(lungs):
    for numbering in ([0, 1, 2], [0, 2, 1], [0, 255, 255]):
        mask = lungs.with_voxels(np.array(numbering, np.uint8)[lungs.voxels])
        np.testing.assert_array_equal(label_sides(mask).voxels, lungs.voxels)


def test_sides_follow_the_header_in_any_axis_order(lungs):
    turned = reorient(lungs, CORONAL[:, [2, 0, 1]] * [-1, 1, -1])
    np.testing.assert_array_equal(
        label_sides(turned.with_voxels(turned.voxels > 0)).voxels, turned.voxels
    )


def test_touching_lungs_are_parted_where_they_are_narrowest():
    mask = np.zeros((3, 40, 60), bool)
    mask[:, 5:35, 4:32] = mask[:, 5:35, 38:56] = True
    mask[:, 8:11, 32:38] = True
    sides = label_sides(Volume(mask, coronal_grid(mask.shape, (12, 3, 3)))).voxels
    np.testing.assert_array_equal(sides > 0, mask)
    assert set(sides[..., :32].ravel()) == {0, 2}
    assert set(sides[..., 38:].ravel()) == {0, 1}


@pytest.mark.parametrize("side", [1, 2])
def test_a_lone_lung_keeps_its_side(lungs, side):
    one = lungs.voxels == side
    np.testing.assert_array_equal(label_sides(lungs.with_voxels(one)).voxels, one * side)


@pytest.mark.parametrize("columns", [slice(None, 64), slice(64, None)])
def test_one_lung_in_half_a_chest_is_refused_rather_than_guessed(lungs, columns):
    with pytest.raises(InputError, match="left cannot be told from right"):
        label_sides(lungs.cropped((slice(None), slice(None), columns)))


def test_coronal_slices_under_an_axial_header_are_noticed(lungs):
    voxels = lungs.voxels.swapaxes(0, 1)
    assert lies_on_its_back(
        Volume(voxels, coronal_grid(voxels.shape, lungs.grid.spacing[[1, 0, 2]]))
    )
    assert not lies_on_its_back(lungs)


def test_one_blob_in_the_middle_is_refused():
    mask = np.pad(np.ones((3, 10, 10), bool), 5)
    with pytest.raises(InputError, match="left cannot be told from right"):
        label_sides(Volume(mask, coronal_grid(mask.shape, (3, 3, 3))))


def test_an_upright_chest_contradicts_nothing(lungs):
    assert contradicted_axes(lungs) == ()


@pytest.mark.parametrize(("axis", "name"), [(0, "front-back"), (1, "head-foot"), (2, "left-right")])
def test_a_mirrored_chest_contradicts_that_axis(lungs, axis, name):
    assert contradicted_axes(label_sides(lungs.with_voxels(np.flip(lungs.voxels, axis)))) == (name,)
