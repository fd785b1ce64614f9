"""Telling lungs from what the network makes of a head, an abdomen or noise."""

import numpy as np
from scipy import ndimage

from lobemr.errors import InputError

NO_LUNGS = (
    "No lungs were found. The image should be an MR of the chest that shows both lungs;"
    " this looks like another part of the body, or like noise."
)

_LEAST_AREA_CM2 = 15
_LONE_LUNG_CM2, _LONE_LUNG_CERTAINTY = 35, 0.96
# The less it looks like lung, the surer the network must be: (shares, least certainties).
# Air beside a head has no chest wall around it, so much of its outline is the image's edge.
_BY_OPEN_SHARE = (0.1, 0.3), (0.9, 0.955)
# Bowel gas has no pleura, and fades out in a wide halo of pixels that might be lung.
_BY_HALO_SHARE = (0.3, 0.45), (0.9, 0.94)
_HALO_CHANCE = 0.1
# Lungs may be cut off above and below. What is that open, and at the sides too, is air.
_MOST_OPEN_SHARE, _MOST_OPEN_AT_THE_SIDES = 0.35, 0.04


def check_certainty(
    chances: np.ndarray, sides: np.ndarray, inside: np.ndarray, pixel_mm: float
) -> float:
    """Return the mean chance over `sides`, in slices of which the image reaches `inside`.

    `chances` are those of the left and the right lung. Where a lung is removed or airless the
    network wavers on that side, so one lung that is beyond doubt is enough.
    """
    areas_cm2 = pixel_mm**2 / 100 * np.array([(sides == n).sum(axis=(1, 2)) for n in (1, 2)])
    if areas_cm2.sum(axis=0).max() >= _LEAST_AREA_CM2:
        if certainty := _certainty(chances.sum(axis=0), sides > 0, inside):
            return certainty
        for index in np.flatnonzero(areas_cm2.max(axis=1) >= _LONE_LUNG_CM2):
            certainty = _certainty(chances[index], sides == index + 1, inside)
            if certainty > _LONE_LUNG_CERTAINTY:
                return certainty
    raise InputError(NO_LUNGS)


def _certainty(chances: np.ndarray, lung: np.ndarray, inside: np.ndarray) -> float:
    """The mean of `chances` over `lung`, or 0 if that does not look like lung."""
    certainty = float(chances[lung].mean())
    open_share, at_the_sides = (_open_share(lung, inside, reach) for reach in ((5, 5), (1, 5)))
    is_air = open_share > _MOST_OPEN_SHARE and at_the_sides > _MOST_OPEN_AT_THE_SIDES
    halo_share = np.sum((chances > _HALO_CHANCE) & ~lung) / lung.sum()
    least = max(np.interp(open_share, *_BY_OPEN_SHARE), np.interp(halo_share, *_BY_HALO_SHARE))
    return 0.0 if is_air or certainty < least else certainty


def _open_share(lung: np.ndarray, inside: np.ndarray, reach: tuple[int, int]) -> float:
    outline = lung & ~ndimage.minimum_filter(lung, (1, 3, 3), mode="constant")
    edge = ~ndimage.minimum_filter(inside, reach, mode="constant")
    return float((outline & edge).sum() / outline.sum())
