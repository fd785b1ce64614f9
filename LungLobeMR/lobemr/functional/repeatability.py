"""How far a defect percentage may differ in a second scan, and between visits."""

from typing import NamedTuple

import numpy as np


class PublishedRepeatability(NamedTuple):
    """Coefficients of repeatability of VDP, in points."""

    same_day: float
    after_a_month: tuple[float, float]
    source: str

    def in_words(self) -> str:
        low, high = self.after_a_month
        return (
            f"With PREFUL in children with cystic fibrosis, VDP repeated within {self.same_day:g} "
            f"points on one day, and within {low:.0f} to {high:.0f} after a month ({self.source})."
        )


PUBLISHED_REPEATABILITY = PublishedRepeatability(
    3.4, (14.8, 16.2), "Munidasa et al. 2023, doi 10.1002/mrm.29566"
)

# The weights of the three sources below, and what is always left, in points. They were fitted to
# pairs of simulated scans.
_LEVEL, _BORDERS, _HALVES, _LEAST = 1.0, 2.8, 1.0, 1.2


def second_scan_range(
    near_threshold: np.ndarray, slices: np.ndarray, percent: float, share: float, halves: float
) -> float:
    """Estimate within how many points a second scan falls nine times in ten.

    `near_threshold` tells which of a region's voxels would change their verdict if their slice's
    level were off by its error, and `slices` which slice each is in. `percent` is the region's
    defect, `share` its part of the lung, and `halves` the difference between the series' halves.
    """
    # Each slice's level is off by itself, and all of its voxels with it.
    level = 50 * np.linalg.norm(np.bincount(slices, near_threshold)) / len(slices)
    # The borders of defects and lobes fall elsewhere, which a small region feels most.
    borders = np.sqrt(percent * (100 - percent) / share) / 50
    return float(np.linalg.norm([_LEVEL * level, _BORDERS * borders, _HALVES * halves / 2, _LEAST]))
