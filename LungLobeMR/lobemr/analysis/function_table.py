"""The fast step: from maps and lobes to defects, and their numbers by lobe and by slice."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

import numpy as np

from lobemr.analysis.counting import CountedMap, median, owners_on, percent
from lobemr.anatomy.anatomy import Anatomy
from lobemr.anatomy.structures import LUNGS
from lobemr.errors import InputError
from lobemr.functional.defects import DEFAULT_RULE, DefectRule
from lobemr.functional.distribution import distribution_index
from lobemr.functional.exam_maps import FunctionMaps
from lobemr.functional.levelling import common_level
from lobemr.functional.repeatability import second_scan_range
from lobemr.functional.slice_quality import (
    FAILED,
    LEAST_MEASURED,
    LIMITED,
    NO_LUNG,
    SliceQuality,
    grade_exam,
)
from lobemr.images.volume import Volume
from lobemr.results.flags import Flag, describe_coverage, flag_codes
from lobemr.results.lobe_table import ABSENT
from lobemr.tables.csv_writing import Cell

# By their number in the map of defects.
_CLASSES = ("neither_percent", "ventilation_only_percent", "perfusion_only_percent", "both_percent")
_PERCENTS = {"ventilation": "vdp", "perfusion": "qdp"}
_MEDIANS = {
    "ventilation_delay_ms": "ventilation_delay",
    "blood_arrival_ms": "blood_arrival",
    "blood_flow_ml_min_100ml": "blood_flow",
    "loop_correlation": "loop_correlation",
}
_NUMBERS = (
    *("volume_ml", "ventilation", "perfusion", "vdp_percent", "qdp_percent"),
    *("vdp_scatter", "qdp_scatter", *_CLASSES, "ventilation_ddi", "perfusion_ddi", *_MEDIANS),
    *("vessels_percent", "ventilation_covered_percent", "perfusion_covered_percent"),
    *("ventilation_threshold", "perfusion_threshold", "method", "rule"),
)
FUNCTION_COLUMNS = ("lobe", *_NUMBERS, "covered", "flags", "edited", "quality", "notes")
SLICE_COLUMNS = ("slice", *(field.name for field in fields(SliceQuality)[1:]), *_NUMBERS)
# PREFUL's limit for a flow-volume loop that is in step with the healthy lung's.
_LEAST_LOOP_CORRELATION = 0.9
# Less of a region than this may lie beyond the maps without a word.
_UNMAPPED_PERCENT = 1
_NEARLY_ALL = 85
# How much a slice that is not levelled differs from scan to scan, as a share.
_UNLEVELLED_ERROR = {"ventilation": 0.6, "perfusion": 0.0}
# Maps as measured keep more of the motion through the slice, and repeat less well.
_AS_MEASURED_WIDER = 1.3


@dataclass(frozen=True, eq=False)
class FunctionSummary:
    # On the maps' grid: 1 ventilation only, 2 perfusion only, 3 both. 0 is no defect that is known.
    defects: Volume
    # For each lobe, "left", "right" and "lung", with the keys FUNCTION_COLUMNS.
    rows: list[dict[str, Cell]]
    # For each acquired slice, with the keys SLICE_COLUMNS.
    slice_rows: list[dict[str, Cell]]
    rule: DefectRule
    # On the maps' grid, the lung that is not counted: 1 large vessel, 2 as dark as the noise.
    excluded: Volume
    # On the maps' grid: 1 for a ventilation defect, 0 for none, and NaN where it was not judged.
    ventilation_verdicts: Volume


def summarize_function(
    maps: FunctionMaps,
    labels: Volume,
    anatomy: Anatomy,
    rule: DefectRule = DEFAULT_RULE,
    *,
    flags: Sequence[Flag] = (),
    edited: bool | None = None,
) -> FunctionSummary:
    """Find the defects within `labels`, and count them. `flags` and `edited` are the labels'."""
    check_rule(rule)
    maps = maps.for_rule(rule)
    voxels = owners_on(labels, maps.grid)
    if not voxels.any():
        raise InputError("The segmentation is empty, or does not lie on the maps.")
    lung = _Lung(maps, voxels, rule)
    owners = voxels[lung.mask]
    settings: dict[str, Cell] = {"method": maps.method, "rule": f"{rule.name}: {rule.in_words()}"}
    about: dict[str, Cell] = {"flags": flag_codes(flags), "covered": describe_coverage(flags)}
    about["edited"] = edited

    rows = []
    for key, members, absence in _regions(anatomy):
        inside = np.isin(owners, members)
        row: dict[str, Cell] = {"notes": absence}
        if not absence:
            row = lung.numbers(inside)
            row |= lung.verdict_on(inside, row, whole=key == "lung")
        rows.append(dict.fromkeys(FUNCTION_COLUMNS) | {"lobe": key} | row | settings | about)
    slice_rows = []
    for number, quality in enumerate(maps.slices):
        row = asdict(quality) | lung.numbers(lung.slices == number) | settings
        slice_rows.append(dict.fromkeys(SLICE_COLUMNS) | {"slice": row.pop("number")} | row)
    defects = np.zeros(maps.grid.shape, np.uint8)
    defects[lung.mask] = (lung.ventilation.verdicts == 1) + 2 * (lung.perfusion.verdicts == 1)
    verdicts = lung.ventilation.on_grid(lung.ventilation.verdicts, np.nan)
    excluded = Volume(lung.excluded, maps.grid)
    return FunctionSummary(Volume(defects, maps.grid), rows, slice_rows, rule, excluded, verdicts)


def summary_as_text(summary: FunctionSummary) -> str:
    """The main numbers in aligned columns, the rule, and what was not measured, for a terminal."""
    shown = {"volume_ml": ".0f", "ventilation": ".3f", "perfusion": ".1f"}
    shown |= {"vdp_percent": ".1f", "qdp_percent": ".1f"}
    lines = ["lobe " + "".join(f"{key:>13}" for key in shown)]
    for row in summary.rows:
        cells = ("-" if row[key] is None else format(row[key], form) for key, form in shown.items())
        lines.append(f"{row['lobe']:<5}" + "".join(f"{cell:>13}" for cell in cells))
    return "\n".join([*lines, summary.rule.describe(), str(summary.rows[-1]["notes"])]).strip()


def check_rule(rule: DefectRule) -> None:
    """Refuse a rule that suits other maps, but not ventilation and perfusion together."""
    if rule.direction != "below":
        raise InputError("A defect of ventilation or perfusion lies below its threshold.")
    if len(rule.limits) == 1:
        raise InputError(
            "The rule 'absolute' needs two thresholds: ventilation in ml/ml, then perfusion in "
            "percent, as in --threshold 0.05 2."
        )


def _regions(anatomy: Anatomy) -> list[tuple[str, list[int], str]]:
    """Each row's key, its labels, and why it has no numbers."""
    regions = []
    for part in (*(anatomy.expected if anatomy.has_lobes else ()), *LUNGS):
        members = anatomy.lobes_of(part) if anatomy.has_lobes and part in LUNGS else [part]
        absence = ABSENT if anatomy.is_absent(part) else ""
        if anatomy.parts == "lung":
            absence = "The mask does not tell left from right."
        regions.append((part.key, [member.label for member in members], absence))
    return [*regions, ("lung", [part.label for part in anatomy.structures], "")]


class _Lung:
    """The lung's voxels in a row, each with its values and verdicts."""

    def __init__(self, maps: FunctionMaps, owners: np.ndarray, rule: DefectRule) -> None:
        mask = owners > 0
        self.mask, self._maps = mask, maps
        self.slices = np.array(maps.slice_of_plane)[mask.nonzero()[maps.slice_axis]]
        self._vessels = maps.arrays["vessels"][mask] > 0
        dark = np.array([quality.too_dark for quality in maps.slices])[self.slices]
        self.excluded = np.zeros(mask.shape, np.uint8)
        self.excluded[mask] = np.where(self._vessels, 1, 2 * dark)

        def count(name: str, rule: DefectRule | None = rule) -> CountedMap:
            volume, perfusion = maps.volume(name), name.startswith("perfusion")
            counted = CountedMap(volume, owners, rule, self.excluded, perfusion=perfusion)
            if rule and rule.name == "preful" and not perfusion:
                out_of_step = maps.arrays["loop_correlation"][mask] < _LEAST_LOOP_CORRELATION
                counted.verdicts[out_of_step & (counted.verdicts == 0)] = 1
            return counted

        self._rule, self._dark = rule, dark
        self._judged = {name: count(name) for name in _PERCENTS}
        for name, counted in self._judged.items():
            if limit := _limit_from_levels(maps, name, rule, counted):
                self._judged[name] = count(name, DefectRule("absolute", limits=[limit]))
        self.ventilation, self.perfusion = self._judged.values()
        self._others = {key: count(name, None) for key, name in _MEDIANS.items()}
        self._halves = {n: (count(f"{n}_first"), count(f"{n}_second")) for n in self._judged}
        self._indices = {
            name: _distribution(counted.on_grid(counted.verdicts, np.nan).voxels, maps)[mask]
            for name, counted in self._judged.items()
        }

    def numbers(self, inside: np.ndarray) -> dict[str, Cell]:
        row: dict[str, Cell] = {"volume_ml": int(inside.sum()) * self._maps.grid.voxel_ml}
        if not inside.any():
            return row
        for name, counted in self._judged.items():
            numbers, measured = counted.numbers(inside), (counted.has_value & ~self._dark)[inside]
            row |= {
                name: numbers["median"],
                f"{name}_covered_percent": percent(measured),
                f"{name}_threshold": numbers["defect_threshold"],
            }
            defect = percent(counted.verdicts[inside])
            if defect is not None and measured.mean() >= LEAST_MEASURED:
                clustered = self._indices[name][inside & (self._indices[name] > 0)]
                row[f"{name}_ddi"] = float(clustered.mean()) if len(clustered) else 0.0
                row[f"{_PERCENTS[name]}_percent"] = defect
                row[f"{_PERCENTS[name]}_scatter"] = self._scatter(name, inside, defect)
        both = self.ventilation.has_value & self.perfusion.has_value & ~self._dark
        if both[inside].mean() >= LEAST_MEASURED:
            classes = (self.ventilation.verdicts + 2 * self.perfusion.verdicts)[inside]
            classes = classes[np.isfinite(classes)]
            row |= {key: percent(classes == number) for number, key in enumerate(_CLASSES)}
        row |= {key: median(counted.values[inside]) for key, counted in self._others.items()}
        return row | {"vessels_percent": percent(self._vessels[inside & self.perfusion.has_value])}

    def verdict_on(self, inside: np.ndarray, row: dict[str, Any], whole: bool) -> dict[str, Cell]:
        """Grade a region by the slices that it lies in, and say what is missing and why."""
        if not inside.any():
            return {"notes": "Not in the segmentation."}
        held = np.bincount(self.slices[inside], minlength=len(self._maps.slices))
        # A ruined slice shows no lung to segment, and must be named all the same.
        numbers = range(self.slices.min(), self.slices.max() + 1) if whole else held.nonzero()[0]
        slices = [self._maps.slices[n] for n in numbers]
        if not whole:
            slices = [replace(each, lung_cm2=float(held[each.number - 1])) for each in slices]
        quality, notes, _ = grade_exam(slices)
        # Slices that are too small to lower the grade are named all the same.
        gaps = [each for each in slices if each.quality and each.missing()]
        sentences = [notes or (grade_exam(gaps).notes if gaps else "")]
        if bare := [str(each.number) for each in slices if each.no_ventilation == NO_LUNG]:
            which = f"slice{'s' * (len(bare) > 1)} {', '.join(bare)}"
            sentences.append(
                f"No maps in {which}: no lung was segmented there when they were made."
            )
        failed = np.array([each.quality == FAILED for each in self._maps.slices])[self.slices]
        empty = ~self.ventilation.has_value & ~self.perfusion.has_value & ~failed
        if (unmapped := 100 * empty[inside].mean()) >= _UNMAPPED_PERCENT:
            sentences.append(f"{unmapped:.0f}% lies outside the maps, and is not counted.")
        if whole and any(row.get(f"{key}_percent", 0) > _NEARLY_ALL for key in _PERCENTS.values()):
            sentences.append("Little lung is left to serve as a reference, so check the maps.")
            quality = LIMITED
        if lacking := [key.upper() for key in _PERCENTS.values() if f"{key}_percent" not in row]:
            sentences.insert(0, f"No {' or '.join(lacking)}: under two thirds was measured.")
            quality = FAILED if len(lacking) == len(_PERCENTS) else LIMITED
        return {"quality": quality, "notes": " ".join(filter(None, sentences))}

    def _scatter(self, name: str, inside: np.ndarray, defect: float) -> float | None:
        first, second = (percent(half.verdicts[inside]) for half in self._halves[name])
        if first is None or second is None:
            return None
        if not self._maps.is_levelled:
            return abs(first - second) / 2
        counted, slices = self._judged[name], self._maps.slices
        errors = np.array([getattr(each, f"{name}_level_error") or 0 for each in slices])
        as_measured = self._rule.name != DEFAULT_RULE.name
        if as_measured and self._rule.reference == "lung":
            # These rules leave each slice at the depth to which it was breathed.
            errors = np.hypot(errors, _UNLEVELLED_ERROR[name])
        judged = inside & np.isfinite(counted.verdicts)
        values, limits = counted.values[judged], counted.thresholds[judged]
        near = np.abs(values - limits) < errors[self.slices[judged]] * limits
        halves = abs(first - second)
        points = second_scan_range(near, self.slices[judged], defect, inside.mean(), halves)
        return points * (_AS_MEASURED_WIDER if as_measured else 1)


def _limit_from_levels(
    maps: FunctionMaps, name: str, rule: DefectRule, counted: CountedMap
) -> float | None:
    """Give the threshold that the slices' levels imply, where the rule's own has gone astray.

    It sinks once nine tenths of the lung are ill, and rises if over a tenth is bright artefact.
    """
    if (rule.name, rule.reference) != (DEFAULT_RULE.name, DEFAULT_RULE.reference):
        return None
    limit = common_level(maps.slices, name) * (rule.threshold_percent or 0) / 100
    return None if 0.8 * limit < (median(counted.thresholds) or 0) < 1.25 * limit else limit


def _distribution(verdicts: np.ndarray, maps: FunctionMaps) -> np.ndarray:
    index = np.zeros(verdicts.shape, np.float32)
    planes, indices = (np.moveaxis(array, maps.slice_axis, 0) for array in (verdicts, index))
    areas = np.isfinite(planes).sum(axis=(1, 2))
    spacing = np.delete(maps.grid.spacing, maps.slice_axis)
    for plane in np.flatnonzero(areas):
        defect, judged = planes[plane] == 1, np.isfinite(planes[plane])
        indices[plane][defect] = distribution_index(
            defect, judged, spacing, areas[areas > 0].mean()
        )
    return index
