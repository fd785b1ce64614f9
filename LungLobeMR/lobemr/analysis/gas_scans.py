"""What is particular to hyperpolarised gas: the coil's bias, airways, the rim, and binning."""

import itertools

import numpy as np
from scipy import ndimage

from lobemr.analysis.counting import CountedMap, owners_on, percent
from lobemr.functional.defects import DefectRule
from lobemr.images.volume import Volume
from lobemr.registration.alignment import Alignment, in_view, sample
from lobemr.registration.outline_fit import LungShape
from lobemr.tables.csv_writing import Cell

XENON_RULE = DefectRule("xenon")
# Of mean-anchored linear binning, as shares of the lung's mean.
BIN_EDGES = (0.33, 0.66, 1.0, 1.33, 1.66)
_BINS = tuple(f"bin{number}_percent" for number in range(1, 7))
_AGREEMENT = ("proton_vdp_percent", "paired_xenon_vdp_percent", "agreement_percent", "defect_dice")
GAS_COLUMNS = ("xenon_vdp_percent", *_BINS, "set_aside_percent", *_AGREEMENT)
APPLIED = (
    "Defects are judged after bias correction and a median filter, without the main airways and "
    "the lung's rim."
)
_RIM_MM, _AIRWAY_MM = 3.0, 18.0


def prepare_gas(
    values: Volume, lung: LungShape, alignment: Alignment, inside: np.ndarray
) -> tuple[Volume, Volume]:
    """Give the scan without speckle or the coil's bias, and what is set aside: 1 rim, 2 airways.

    `inside` marks the lung on the scan's grid.
    """
    grid, voxels = values.grid, values.voxels.astype(np.float32)
    voxels[np.isinf(voxels)] = np.nan
    points = grid.to_ras(np.argwhere(inside))
    placed = alignment.to_exam(points)
    rim = sample(lung.distance, placed) > -_RIM_MM
    # A thick slice is also part chest wall where the lung ends within it.
    for step in np.outer((-0.5, 0.5), grid.affine[:3, grid.slice_axis]):
        rim |= sample(lung.distance, alignment.to_exam(points + step)) > 0
    bright = voxels > np.nanmean(voxels[inside])
    # Airways are bright, and too narrow to hold a box that fits into ventilated lung.
    box = np.maximum(np.rint(_AIRWAY_MM / grid.spacing), 1).astype(int)
    narrow = voxels > 2 * ndimage.grey_opening(np.nan_to_num(voxels), box)
    central = lung.near_main_airways(placed) & (placed[:, 2] < lung.ends[1, 2])
    airways = (bright & narrow)[inside] & central
    aside = np.zeros(grid.shape, np.uint8)
    aside[inside] = np.where(airways, 2, rim)
    fitted = inside & (aside == 0) & (voxels > 0)
    smooth = ndimage.median_filter(voxels, np.where(np.arange(3) == grid.slice_axis, 1, 3))
    smooth = np.where(np.isfinite(voxels + smooth), smooth, voxels)
    if fitted.sum() < 200:
        return values.with_voxels(smooth), values.with_voxels(aside)
    return values.with_voxels(smooth / _bias(values, fitted)), values.with_voxels(aside)


def _bias(values: Volume, fitted: np.ndarray) -> np.ndarray:
    """Fit a quadratic field to the logarithm of the ventilated lung alone.

    A more flexible field, or one that saw the defects, would take a large defect for the coil's.
    """
    at = np.argwhere(fitted)
    low, span = at.min(0), np.maximum(np.ptp(at, axis=0), 1)
    axes = np.ix_(
        *(
            np.clip((np.arange(n) - a) / b, 0, 1) * 2 - 1
            for n, a, b in zip(fitted.shape, low, span, strict=True)
        )
    )
    terms = [a * b for a, b in itertools.combinations_with_replacement((np.ones(1), *axes), 2)]
    some = tuple(at[:: len(at) // 20_000 + 1].T)
    design = np.column_stack([np.broadcast_to(term, fitted.shape)[some] for term in terms])
    logs = np.log(values.voxels[some].astype(float))
    weights = np.eye(len(terms))[0] * np.percentile(logs, 80)
    ridge = np.diag([0, *[0.01] * 3, *[0.05] * 6])
    for _ in range(20):
        trust = np.clip(1 - (np.minimum(logs - design @ weights, 0) / np.log(0.6)) ** 2, 0, 1) ** 2
        trusted = design.T * trust / trust.sum()
        weights = np.linalg.solve(trusted @ design + ridge, trusted @ logs)
    field = sum(
        np.float32(weight) * term.astype(np.float32)
        for weight, term in zip(weights, terms, strict=True)
    )
    return np.exp(np.clip(field - np.mean(design @ weights, dtype=np.float32), -0.7, 0.7))


class GasCounts:
    """A gas scan by the 60% rule and by linear binning, and beside the exam's own defects."""

    def __init__(self, corrected: Volume, lobes: Volume, aside: Volume) -> None:
        self.counted = CountedMap(
            corrected, owners_on(lobes, corrected.grid), XENON_RULE, aside.voxels
        )
        # The rule's threshold is 60% of the mean.
        shares = 0.6 * self.counted.values / self.counted.thresholds
        self._bins = np.where(np.isfinite(shares), np.digitize(shares, BIN_EDGES), np.nan)
        self._proton = np.full(len(shares), np.nan)

    def pair_with(self, verdicts: Volume, alignment: Alignment) -> None:
        """Look up the exam's own verdict on ventilation at each voxel of the gas scan."""
        points = alignment.to_exam(self.counted.grid.to_ras(np.argwhere(self.counted.lung)))
        self._proton = np.where(in_view(verdicts.grid, points), sample(verdicts, points, 0), np.nan)

    def numbers(self, labels: list[int]) -> dict[str, Cell]:
        inside = self.counted.within(labels)
        gas, bins, proton = (
            row[inside] for row in (self.counted.verdicts, self._bins, self._proton)
        )
        row: dict[str, Cell] = {"xenon_vdp_percent": percent(gas)}
        row |= {key: percent(bins[np.isfinite(bins)] == n) for n, key in enumerate(_BINS)}
        row["set_aside_percent"] = percent(np.isnan(gas[self.counted.has_value[inside]]))
        both = np.isfinite(gas + proton)
        gas, proton = gas[both], proton[both]
        dice = float(2 * (gas @ proton) / total) if (total := (gas + proton).sum()) else None
        agreement = (percent(proton), percent(gas), percent(gas == proton), dice)
        return row | dict(zip(_AGREEMENT, agreement, strict=True))
