"""Two lungs from a method that only says what is lung."""

import numpy as np

from lobemr.anatomy.sides import label_sides
from lobemr.errors import InputError
from lobemr.images.masks import large_parts, profiles
from lobemr.images.volume import Volume

_STRAY_SHARE = 0.15
_LEAST_AREA_CM2 = 15
_NO_LUNGS = (
    "The chosen model found no pair of lungs. Check that this is a chest MR of the kind that it "
    "was made for, or use the shipped models."
)


def sides_from_chances(chances: Volume) -> tuple[np.ndarray, float]:
    """Side labels, which go by position alone, and the mean chance of what was kept."""
    lung = large_parts(chances.voxels > 0.5, _STRAY_SHARE)
    spacing = chances.grid.spacing
    largest_section = max(
        profile.max() * spacing.prod() / step
        for profile, step in zip(profiles(lung), spacing, strict=True)
    )
    if largest_section < 100 * _LEAST_AREA_CM2:
        raise InputError(_NO_LUNGS)
    try:
        sides = label_sides(chances.with_voxels(lung)).voxels
    except InputError as error:
        raise InputError(_NO_LUNGS) from error
    return sides, float(chances.voxels[lung].mean())
