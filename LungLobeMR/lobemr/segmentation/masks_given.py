"""A lung mask from the user: whether it is one, and whether it belongs to the image."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from lobemr.anatomy.sides import has_two_lungs, label_sides
from lobemr.anatomy.structures import LUNGS
from lobemr.errors import InputError
from lobemr.images.resample import resample, same_voxels_on
from lobemr.images.volume import Volume

_MOST_VALUES = 8
_LARGEST_LUNGS_ML = 15_000
# The share of a mask that is brighter than its surroundings: little when it lies on the lungs,
# all when the image is black outside them, and about half when it lies just anywhere.
_SUSPICIOUS_SHARES = (0.2, 0.8)
_SURE_OF_LUNGS = 0.92
_LEAST_OVERLAP = 0.6

_WAY_OUT = "Choose the mask that was made for this image."


def check_mask(mask: Volume) -> Volume:
    """The mask with NaN as background."""
    if mask.voxels.dtype.kind == "f":
        mask = mask.with_voxels(np.nan_to_num(mask.voxels, nan=0))
    values = np.unique(mask.voxels)
    if len(values) > _MOST_VALUES:
        raise InputError(
            f"The lung mask has {len(values)} different values, so it is not a mask of the lungs"
            " alone. Give a label map that is 0 outside the lungs."
        )
    if not values.any():
        raise InputError("The lung mask is empty. Choose a mask that outlines the lungs.")
    if (ml := np.count_nonzero(mask.voxels) * mask.grid.voxel_ml) > _LARGEST_LUNGS_ML:
        raise InputError(
            f"The lung mask holds {ml / 1000:.0f} litres, far more than any lungs. Check that it"
            " is 0 outside the lungs, and check its voxel spacing."
        )
    return mask


def given_sides(mask: Volume, image: Volume) -> np.ndarray:
    """The mask as side labels on the image's grid."""
    mask = check_mask(mask)
    on_image = resample(mask, image.grid, linear=False)
    if not on_image.voxels.any() or _share_in_view(mask, image) < 0.5:
        raise InputError(
            "The lung mask misses the image: they lie in different places in the patient. "
            + _WAY_OUT
        )
    if same_voxels_on(mask, image.grid) is None and has_two_lungs(mask):
        # The image may show less than the mask does.
        return resample(label_sides(mask), image.grid, linear=False).voxels
    return label_sides(on_image).voxels


def check_on_the_lungs(
    sides: np.ndarray, image: Volume, find_lungs: Callable[[], tuple[np.ndarray, float]]
) -> None:
    """Refuse a mask only if the image clearly has its lungs elsewhere: ill lungs are bright too."""
    if not all((sides == side.label).any() for side in LUNGS):
        return
    low, high = _SUSPICIOUS_SHARES
    if not low < _share_brighter_than_around(sides > 0, image) < high:
        return
    try:
        found, certainty = find_lungs()
    except InputError:
        return
    shared = np.count_nonzero((found > 0) & (sides > 0))
    smaller = min(np.count_nonzero(found), np.count_nonzero(sides))
    if certainty > _SURE_OF_LUNGS and shared < _LEAST_OVERLAP * smaller:
        raise InputError(
            f"The lung mask misses the image's lungs: they overlap by {shared / smaller:.0%}. "
            + _WAY_OUT
        )


def _share_brighter_than_around(lung: np.ndarray, image: Volume) -> float:
    steps = np.maximum(4 // image.grid.spacing, 1).astype(int)
    coarse = tuple(slice(None, None, step) for step in steps)
    lung, voxels = lung[coarse], image.voxels[coarse]
    reach = np.rint(12 / (steps * image.grid.spacing)).astype(int)
    around = ndimage.maximum_filter(lung, 2 * reach + 1) & ~lung
    if not lung.any() or not around.any():
        return 0.0
    return float(np.mean(voxels[lung] > np.median(voxels[around])))


def _share_in_view(mask: Volume, image: Volume) -> float:
    """How much of the mask lies within the image's two longest sides; slices may be few."""
    inside = np.flatnonzero(mask.voxels)
    points = np.column_stack(np.unravel_index(inside[:: 1 + len(inside) // 5000], mask.grid.shape))
    indices = image.grid.to_indices(mask.grid.to_ras(points))
    within = (indices >= -0.5) & (indices <= np.array(image.grid.shape) - 0.5)
    longest = np.argsort(image.grid.shape * image.grid.spacing)[1:]
    return float(within[:, longest].all(axis=1).mean())
