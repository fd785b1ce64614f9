"""Checks on the image and the lung mask, before any network sees them."""

import numpy as np

from lobemr.errors import InputError
from lobemr.images.resample import resampled
from lobemr.images.volume import Volume
from lobemr.segmentation.sides import sides_of

_FIELD_OF_VIEW_RANGE_MM = (80, 2500)
_MOST_MASK_VALUES = 8


def checked_image(image: Volume) -> Volume:
    """The image (in coronal order) as float32, with any stray non-numbers made black."""
    shape, extent = image.grid.shape, image.grid.shape * image.grid.spacing
    if shape[2] == 1 and min(shape[:2]) > 1:
        raise InputError(
            "This is a single sagittal slice, which cannot show both lungs."
            " Give coronal slices or a 3D volume."
        )
    smallest, largest = _FIELD_OF_VIEW_RANGE_MM
    if np.sort(extent)[1] < smallest or extent.max() > largest or np.sort(shape)[1] < 16:
        raise InputError(
            f"The image's {' × '.join(map(str, shape))} voxels span"
            f" {' × '.join(f'{length:.0f}' for length in extent)} mm, which cannot be a chest."
            " Check the voxel spacing in its header."
        )
    voxels = image.voxels.astype(np.float32, order="C")
    finite = np.isfinite(voxels)
    if not finite.any():
        raise InputError("The image holds only NaN, no numbers. Export it again.")
    if not finite.all():
        voxels[~finite] = voxels[finite].min()
    if voxels.min() == voxels.max():
        raise InputError(
            "The image is constant: every voxel that is not NaN has the same value."
            " Choose the MR series."
        )
    return image.with_voxels(voxels)


def given_sides(mask: Volume, image: Volume) -> np.ndarray:
    """The user's lung mask as side labels on the image's grid."""
    values = np.unique(mask.voxels)
    if len(values) > _MOST_MASK_VALUES or not np.isfinite(values).all():
        raise InputError(
            f"The lung mask has {len(values)} different values, so it is not a mask of the lungs"
            " alone. Give a label map that is 0 outside the lungs."
        )
    if not values.any():
        raise InputError("The lung mask is empty. Choose a mask that outlines the lungs.")
    on_image = resampled(mask, image.grid, linear=False)
    if not on_image.voxels.any() or _share_in_view(mask, image) < 0.5:
        raise InputError(
            "The lung mask misses the image: they lie in different places in the patient."
            " Choose the mask that was made for this image."
        )
    return sides_of(on_image).voxels


def _share_in_view(mask: Volume, image: Volume) -> float:
    """How much of the mask lies within the image's two longest sides; slices may be few."""
    inside = np.flatnonzero(mask.voxels)
    points = np.column_stack(np.unravel_index(inside[:: 1 + len(inside) // 5000], mask.grid.shape))
    indices = image.grid.to_indices(mask.grid.to_ras(points))
    within = (indices >= -0.5) & (indices <= np.array(image.grid.shape) - 0.5)
    longest = np.argsort(image.grid.shape * image.grid.spacing)[1:]
    return float(within[:, longest].all(axis=1).mean())
