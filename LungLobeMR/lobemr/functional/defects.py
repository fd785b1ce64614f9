"""Which voxels of a ventilation or perfusion map count as defect."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from lobemr.errors import InputError
from lobemr.images.grid import Grid
from lobemr.images.volume import Volume

DIRECTIONS = ("below", "above")
REFERENCES = ("lung", "slice")
_PERCENT_ABOVE = 125.0


def _reference_level(samples: np.ndarray, share: float) -> float:
    """Estimate the level of unaffected lung by iterating the median from the 90th percentile down.

    The plain median sinks into the defect once that is large, and the defect then vanishes.
    """
    sign, cut = (1, 3 / 4) if share < 1 else (-1, 4 / 3)
    ordered = np.sort(sign * samples)
    level = float(ordered[int(0.9 * (len(ordered) - 1))])
    while True:
        kept = ordered[np.searchsorted(ordered, cut * level) :]
        if not len(kept) or (median := float(kept[(len(kept) - 1) // 2])) >= level:
            return sign * level
        level = median


class _Kind(NamedTuple):
    percent_below: float
    reference: str
    words: str
    level: Callable[[np.ndarray, float], Any]


_KINDS = {
    "reference": _Kind(60, "lung", "own reference level", _reference_level),
    "median": _Kind(75, "lung", "median", lambda samples, _: np.median(samples)),
    "basel": _Kind(75, "slice", "median", lambda samples, _: np.median(samples)),
    "preful": _Kind(40, "lung", "90th percentile", lambda samples, _: np.percentile(samples, 90)),
    "xenon": _Kind(60, "lung", "mean", lambda samples, _: samples.mean()),
}
RULE_NAMES = (*_KINDS, "absolute")


def rule_name(text: str) -> str:
    """Turn a typed or stored name into one of RULE_NAMES. "reference" was once "healthy"."""
    name = str(text).lower()
    return "reference" if name == "healthy" else name


@dataclass(frozen=True, init=False)
class DefectRule:
    """A defect is strictly `direction` `threshold_percent` of a level, which `name` chooses.

    The level is that of the whole "lung", or of the lung in each "slice": the `reference`.
    The rule "absolute" has `limits` in place of a percentage: one for any map, or one for
    ventilation and one for perfusion.
    """

    name: str
    threshold_percent: float | None
    direction: str
    reference: str
    limits: tuple[float, ...]

    def __init__(
        self,
        name: str = "reference",
        threshold_percent: float | None = None,
        direction: str = "below",
        reference: str | None = None,
        limits: Sequence[float] = (),
    ) -> None:
        name = rule_name(name)
        if name not in RULE_NAMES:
            raise InputError(
                f"A rule starts with its name, one of {', '.join(RULE_NAMES)}; not with '{name}'."
            )
        if direction not in DIRECTIONS:
            raise InputError(f"A defect is 'below' or 'above', not '{direction}'.")
        if reference not in (None, *REFERENCES):
            raise InputError(f"The median is the 'lung' or 'slice' one, not '{reference}'.")
        if name == "absolute":
            if len(limits) not in (1, 2) or not all(map(math.isfinite, limits)):
                raise InputError("The rule 'absolute' needs --threshold, in the map's own unit.")
            threshold_percent, reference = None, "lung"
        else:
            kind = _KINDS[name]
            if threshold_percent is None:
                below = direction == "below"
                threshold_percent = kind.percent_below if below else _PERCENT_ABOVE
            _check_percentage(threshold_percent, name, direction)
            reference, limits = reference or kind.reference, ()
        vars(self).update(
            threshold_percent=threshold_percent,
            direction=direction,
            reference=reference,
            name=name,
            limits=tuple(limits),
        )

    @classmethod
    def named(
        cls,
        name: str,
        thresholds: Sequence[float] = (),
        direction: str = "below",
        reference: str | None = None,
    ) -> "DefectRule":
        """Make a rule from what a user types: limits for "absolute", or else a percentage."""
        if name == "absolute":
            return cls(name, None, direction, None, thresholds)
        if len(thresholds) > 1:
            raise InputError(f"The rule '{name}' takes one threshold, a percentage.")
        return cls(name, thresholds[0] if thresholds else None, direction, reference)

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "DefectRule":
        # Version 0.1.0 knew only the median, and stored no name.
        return cls(**{"name": "median", **record}) if record else cls()

    def to_record(self) -> dict[str, Any]:
        return asdict(self)

    def thresholds(
        self, values: Volume, lung: np.ndarray, *, perfusion: bool = False
    ) -> np.ndarray:
        """For each voxel of `values.voxels[lung]`, the value beyond which it is a defect.

        NaN where the level is not positive, as a percentage of it then marks nothing useful.
        """
        samples = values.voxels[lung].astype(float)
        if self.threshold_percent is None:
            return np.full_like(samples, self.limits[-1 if perfusion else 0])
        share = self.threshold_percent / 100
        groups = np.nonzero(lung)[values.grid.slice_axis] * (self.reference == "slice")
        levels = np.empty_like(samples)
        for group in np.unique(groups):
            levels[groups == group] = _KINDS[self.name].level(samples[groups == group], share)
        return np.where(levels > 0, levels * self.threshold_percent / 100, np.nan)

    def judge(self, samples: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
        """1 for a defect, 0 for none, and NaN where there is no threshold."""
        defect = samples < thresholds if self.direction == "below" else samples > thresholds
        return np.where(np.isfinite(thresholds), defect, np.nan)

    def apply(self, values: Volume, lung: np.ndarray) -> np.ndarray:
        """Judge each voxel of `values.voxels[lung]`."""
        return self.judge(values.voxels[lung].astype(float), self.thresholds(values, lung))

    def in_words(self) -> str:
        """Word the rule, as in "below 75% of the lung's median"."""
        if self.threshold_percent is None:
            units = (" ml/ml of ventilation", "% of perfusion") if self.limits[1:] else ("",)
            limits = [f"{limit:g}{unit}" for limit, unit in zip(self.limits, units, strict=True)]
            return f"{self.direction} {' or '.join(limits)}"
        whose = (
            "patient" if (self.name, self.reference) == ("reference", "lung") else self.reference
        )
        level = f"the {whose}'s {_KINDS[self.name].words}"
        return f"{self.direction} {self.threshold_percent:g}% of {level}"

    def describe(self) -> str:
        return f"A defect is a value {self.in_words()}."

    def median_in_words(self, grid: Grid) -> str:
        """What the level is taken over; empty for the rule "absolute", which has none."""
        if self.reference == "lung":
            return "" if self.limits else "whole lung"
        normal = np.abs(grid.directions[:, grid.slice_axis])
        return f"each {('sagittal', 'coronal', 'axial')[int(normal.argmax())]} slice"


def _check_percentage(percent: float, name: str, direction: str) -> None:
    if not 2 <= percent <= 10_000:
        raise InputError(
            f"The defect threshold is a percentage of the rule's level, from 2 to 10000, "
            f"such as 75; {percent:g} is not."
        )
    if name == "reference" and (percent < 100) != (direction == "below"):
        raise InputError(
            f"With the rule 'reference', a defect {direction} needs a threshold {direction} 100."
        )


DEFAULT_RULE = DefectRule()
