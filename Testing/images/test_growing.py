import numpy as np
import pytest
from scipy import ndimage

from lobemr.images.masks import grow_in_slices


@pytest.mark.parametrize("pixels", [0, 1, 2, 7])
def test_growing_in_slices_is_a_maximum_filter(pixels):
    mask = np.random.default_rng(0).random((3, 40, 50)) > 0.995
    given, width = mask.copy(), 2 * pixels + 1
    expected = ndimage.maximum_filter(mask, (1, width, width))
    np.testing.assert_array_equal(grow_in_slices(mask, pixels), expected)
    np.testing.assert_array_equal(mask, given)
