"""Checks on the image, before any network sees it."""

import numpy as np
from scipy import ndimage

from lobemr.errors import InputError
from lobemr.images.volume import Volume
from lobemr.segmentation.not_lungs import NO_LUNGS

_FIELD_OF_VIEW_RANGE_MM = (80, 2500)
# A lung with more of its voxels at zero is as black as the air, and not cut off.
_MOST_BLANK_SHARE = 0.4


def check_image(image: Volume) -> Volume:
    """The image (in coronal order) as float32, with padding and non-numbers made black."""
    shape, extent = image.grid.shape, image.grid.spacing * image.grid.shape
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
    voxels = _without_padding(voxels)
    if _is_noise(voxels):
        raise InputError(NO_LUNGS)
    return image.with_voxels(voxels)


def find_unmeasured(voxels: np.ndarray, lung: np.ndarray) -> np.ndarray:
    """Find the voxels of `lung` that lie in a blank region at the edge of their slice.

    Scanners, resamplers and figures fill what they have no data for with zero or the lowest value.
    """
    unmeasured, lowest = np.zeros_like(lung), voxels.min()
    for picture, inside, found in zip(voxels, lung, unmeasured, strict=True):
        blank = (picture == lowest) | (picture == 0)
        if (blank & inside).any():
            parts, _ = ndimage.label(blank)
            at_edge = np.union1d(parts[[0, -1]], parts[:, [0, -1]])
            found[:] = inside & blank & np.isin(parts, at_edge)
    if np.count_nonzero(unmeasured) > _MOST_BLANK_SHARE * np.count_nonzero(lung):
        unmeasured[:] = False
    return unmeasured


def _without_padding(voxels: np.ndarray) -> np.ndarray:
    """Scanners and resamplers fill what they did not measure with one large negative value."""
    if (lowest := voxels.min()) >= 0:
        return voxels
    black, brightest = voxels.min(where=voxels > lowest, initial=np.inf), voxels.max()
    is_padded = black < brightest and black - lowest > 0.1 * (brightest - black)
    return np.maximum(voxels, black) if is_padded else voxels


def _is_noise(voxels: np.ndarray) -> bool:
    """In any picture of a body, a voxel says much about the next one along its row."""
    rows = voxels.reshape(-1, voxels.shape[2])
    rows = rows[:: 1 + len(rows) // 997].astype(float)
    rows -= rows.mean()
    return bool((rows[:, 1:] * rows[:, :-1]).sum() < 0.05 * (rows**2).sum())
