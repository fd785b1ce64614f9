import numpy as np
import pytest

from lobemr.anatomy.structures import LEFT_UPPER, RIGHT_LOWER
from lobemr.images.orientation import coronal_grid, reorient
from lobemr.images.volume import Volume
from lobemr.results import overlays
from lobemr.results.overlays import draw_overlay
from lobemr.results.result import Result


def overlay(image, labels):
    return draw_overlay(Result(labels, image=image))


def test_the_patients_right_is_on_the_left_and_the_head_up_in_any_axis_order(phantom):
    image, lobes = (v.cropped(np.s_[4:5, :, :]) for v in (phantom.image, phantom.lobes))
    pixels = np.array(overlay(image, lobes))
    left_upper, right_lower = (
        np.argwhere((pixels == lobe.colour).all(axis=2)).mean(axis=0)
        for lobe in (LEFT_UPPER, RIGHT_LOWER)
    )
    assert right_lower[1] < left_upper[1]
    assert left_upper[0] < right_lower[0]
    assert np.array_equal(pixels, overlay(reorient(image, np.eye(3)), lobes))


@pytest.mark.parametrize("step", [1, -1])
def test_a_coronal_picture_with_an_axial_header_is_hung_head_up(phantom, step):
    image, lobes = (v.cropped(np.s_[4:5, :, :]) for v in (phantom.image, phantom.lobes))
    axial = coronal_grid((64, 1, 64), image.grid.spacing[[1, 0, 2]])
    flat, labels = (Volume(v.voxels.swapaxes(0, 1)[::step], axial) for v in (image, lobes))
    picture = draw_overlay(Result(labels, image=flat, plane_overruled=True))
    assert np.array_equal(picture, overlay(image, lobes))


def test_slices_are_numbered_in_the_images_own_order(phantom, monkeypatch):
    numbers = []
    monkeypatch.setattr(overlays, "_write_corners", lambda tile, sides, n: numbers.append(n))
    for step in (1, -1):
        overlay(phantom.image.cropped(np.s_[::step, :, :]), phantom.lobes)
    assert "".join(numbers) == "1234567887654321"
