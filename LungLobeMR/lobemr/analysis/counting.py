"""The one counter of a map by region, for our maps and for anyone else's."""

from collections.abc import Sequence

import numpy as np

from lobemr.functional.defects import DefectRule
from lobemr.images.grid import Grid
from lobemr.images.resample import resample
from lobemr.images.volume import Volume
from lobemr.tables.csv_writing import Cell

STATISTICS = ("mean", "median", "sd", "q1", "q3", "iqr")
# Beside an exam's maps, this file marks the lung that their numbers leave out.
EXCLUDED_FILE = "excluded.nii.gz"


class CountedMap:
    """A map's voxels inside the lung, in a row, each with its label, value and verdict.

    `owners` are the labels on the map's grid. A voxel counts unless it is `excluded`, as a vessel
    is, or has no finite value. A verdict is 1 for a defect, 0 for none, and NaN if not judged.
    """

    def __init__(
        self,
        values: Volume,
        owners: np.ndarray,
        rule: DefectRule | None = None,
        excluded: np.ndarray | None = None,
        *,
        perfusion: bool = False,
    ) -> None:
        self.grid, self.lung = values.grid, owners > 0
        self.owners = owners[self.lung]
        counted = self.lung & np.isfinite(values.voxels)
        self.has_value = counted[self.lung]
        if excluded is not None:
            counted &= excluded == 0
        self.values = np.where(counted[self.lung], values.voxels[self.lung].astype(float), np.nan)
        self.thresholds = self.verdicts = np.full(len(self.values), np.nan)
        if rule:
            self.thresholds = self.thresholds.copy()
            limits = rule.thresholds(values, counted, perfusion=perfusion)
            self.thresholds[counted[self.lung]] = limits
            self.verdicts = rule.judge(self.values, self.thresholds)

    def within(self, labels: Sequence[int]) -> np.ndarray:
        """Tell which of the lung's voxels have one of these labels."""
        return np.isin(self.owners, labels)

    def numbers(self, inside: np.ndarray) -> dict[str, Cell]:
        """Give STATISTICS, `voxels`, `defect_percent` and `defect_threshold` of some voxels."""
        samples = self.values[inside]
        samples = samples[np.isfinite(samples)]
        row: dict[str, Cell] = {**dict.fromkeys(STATISTICS), "voxels": samples.size}
        if samples.size:
            q1, q2, q3 = np.percentile(samples, [25, 50, 75]).tolist()
            statistics = (float(samples.mean()), q2, float(samples.std()), q1, q3, q3 - q1)
            row.update(zip(STATISTICS, statistics, strict=True))
        row["defect_percent"] = percent(self.verdicts[inside])
        return row | {"defect_threshold": median(self.thresholds[inside])}

    def on_grid(self, row: np.ndarray, outside: float = 0) -> Volume:
        """Put one number for each of the lung's voxels back in its place."""
        voxels = np.full(self.grid.shape, outside, row.dtype)
        voxels[self.lung] = row
        return Volume(voxels, self.grid)


def owners_on(labels: Volume, grid: Grid) -> np.ndarray:
    """Find the label at the centre of each voxel of a map, so that no value is interpolated."""
    # With this nudge, a centre on the border of two labels goes the same way in any axis order.
    affine = labels.grid.affine.copy()
    affine[:3, 3] += (0.001, 0.002, 0.004)
    nudged = Volume(labels.voxels, Grid(labels.grid.shape, affine))
    return resample(nudged, grid, linear=False).voxels


def median(values: np.ndarray) -> float | None:
    """Take the median of the finite values; None if there are none."""
    values = values[np.isfinite(values)]
    return float(np.median(values)) if len(values) else None


def percent(verdicts: np.ndarray) -> float | None:
    """Give the percentage of ones among the finite verdicts; None if there are none."""
    verdicts = verdicts[np.isfinite(verdicts)]
    return 100 * float(verdicts.mean()) if len(verdicts) else None
