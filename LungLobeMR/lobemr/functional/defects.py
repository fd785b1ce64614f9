"""Which voxels of a ventilation or perfusion map count as defect."""

from dataclasses import dataclass

import numpy as np

from lobemr.errors import InputError
from lobemr.images.grid import Grid
from lobemr.images.volume import Volume

# In percent of the median, by direction.
DEFAULT_THRESHOLDS = {"below": 75.0, "above": 125.0}
DIRECTIONS = tuple(DEFAULT_THRESHOLDS)
REFERENCES = ("lung", "slice")


@dataclass(frozen=True, init=False)
class DefectRule:
    """A defect is strictly `direction` `threshold_percent` of the median over `reference`:
    the whole "lung", or the lung in each "slice" of the map.

    The threshold is by default 75 for "below" and 125 for "above".
    """

    threshold_percent: float
    direction: str
    reference: str

    def __init__(
        self,
        threshold_percent: float | None = None,
        direction: str = "below",
        reference: str = "lung",
    ) -> None:
        if direction not in DIRECTIONS:
            raise InputError(f"A defect is 'below' or 'above', not '{direction}'.")
        if threshold_percent is None:
            threshold_percent = DEFAULT_THRESHOLDS[direction]
        vars(self).update(
            threshold_percent=threshold_percent, direction=direction, reference=reference
        )
        if not 2 <= self.threshold_percent <= 10_000:
            raise InputError(
                "The defect threshold is a percentage of the median, from 2 to 10000, "
                f"such as 75; {self.threshold_percent:g} is not."
            )
        if self.reference not in REFERENCES:
            raise InputError(f"The median is the 'lung' or 'slice' one, not '{self.reference}'.")

    def apply(self, values: Volume, lung: np.ndarray) -> np.ndarray:
        """For each voxel of `values.voxels[lung]`: 1 if defect, else 0.

        NaN where the median is not positive, as a percentage of it then marks nothing useful.
        """
        samples = values.voxels[lung].astype(float)
        medians = np.full_like(samples, np.median(samples))
        if self.reference == "slice":
            slices = np.nonzero(lung)[values.grid.slice_axis]
            for index in np.unique(slices):
                medians[slices == index] = np.median(samples[slices == index])
        limits = medians * self.threshold_percent / 100
        defect = samples < limits if self.direction == "below" else samples > limits
        return np.where(medians > 0, defect, np.nan)

    def median_in_words(self, grid: Grid) -> str:
        if self.reference == "lung":
            return "whole lung"
        normal = np.abs(grid.directions[:, grid.slice_axis])
        return f"each {('sagittal', 'coronal', 'axial')[int(normal.argmax())]} slice"
