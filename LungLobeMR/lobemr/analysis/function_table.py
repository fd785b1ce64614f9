"""The fast step: from maps and lobes to defects, and their numbers by lobe and by slice."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields

import numpy as np

from lobemr.anatomy.anatomy import Anatomy
from lobemr.anatomy.structures import LUNGS
from lobemr.errors import InputError
from lobemr.functional.defects import DEFAULT_RULE, DefectRule
from lobemr.functional.distribution import distribution_index
from lobemr.functional.exam_maps import FunctionMaps
from lobemr.functional.slice_maps import NO_LUNG, SliceQuality
from lobemr.images.resample import resample
from lobemr.images.volume import Volume
from lobemr.results.flags import Flag, describe_coverage, flag_codes
from lobemr.results.lobe_table import ABSENT
from lobemr.tables.csv_writing import Cell

# By their number in the map of defects.
_CLASSES = ("neither_percent", "ventilation_only_percent", "perfusion_only_percent", "both_percent")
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
FUNCTION_COLUMNS = ("lobe", *_NUMBERS, "covered", "flags", "edited", "notes")
SLICE_COLUMNS = ("slice", *(field.name for field in fields(SliceQuality)[1:]), *_NUMBERS)
# PREFUL's limit for a flow-volume loop that is in step with the healthy lung's.
_LEAST_LOOP_CORRELATION = 0.9
# Less of a region than this may lie beyond the maps without a word.
_UNMAPPED_PERCENT = 1


@dataclass(frozen=True, eq=False)
class FunctionSummary:
    # On the maps' grid: 1 ventilation only, 2 perfusion only, 3 both. 0 is no defect that is known.
    defects: Volume
    # For each lobe, "left", "right" and "lung", with the keys FUNCTION_COLUMNS.
    rows: list[dict[str, Cell]]
    # For each acquired slice, with the keys SLICE_COLUMNS.
    slice_rows: list[dict[str, Cell]]
    rule: DefectRule
    # Whether the labels take in lung that was not mapped, and could be.
    outgrown: bool = False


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
    voxels = resample(labels, maps.grid, linear=False).voxels
    if not voxels.any():
        raise InputError("The segmentation is empty, or does not lie on the maps.")
    lung = _Lung(maps, voxels > 0, rule)
    owners = voxels[lung.mask]
    settings: dict[str, Cell] = {"method": maps.method, "rule": f"{rule.name}: {rule.in_words()}"}
    about: dict[str, Cell] = {"flags": flag_codes(flags), "covered": describe_coverage(flags)}
    about["edited"] = edited

    rows = []
    for key, members, absence in _regions(anatomy):
        inside = np.isin(owners, members)
        row: dict[str, Cell] = {"notes": absence}
        if not absence:
            slices = lung.slices[inside]
            if key == "lung" and len(slices):
                # A ruined slice shows no lung to segment, and must be named all the same.
                slices = np.arange(slices.min(), slices.max() + 1)
            notes = _notes(maps, slices)
            if percent := lung.unmapped_percent(inside):
                notes += (
                    f" {percent:.0f}% lies beyond the outline that was mapped, and is not counted."
                    " The next batch maps it, as does 'lobemr function --lobes'."
                )
            row = lung.numbers(inside) | {"notes": notes.strip()}
        rows.append(dict.fromkeys(FUNCTION_COLUMNS) | {"lobe": key} | row | settings | about)
    slice_rows = []
    for number, quality in enumerate(maps.slices):
        row = asdict(quality) | lung.numbers(lung.slices == number) | settings
        slice_rows.append(dict.fromkeys(SLICE_COLUMNS) | {"slice": row.pop("number")} | row)
    defects = np.zeros(maps.grid.shape, np.uint8)
    defects[lung.mask] = (lung.ventilation.verdicts == 1) + 2 * (lung.perfusion.verdicts == 1)
    outgrown = any(lung.unmapped_percent(owners == label) for label in np.unique(owners))
    return FunctionSummary(Volume(defects, maps.grid), rows, slice_rows, rule, outgrown)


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


def _notes(maps: FunctionMaps, slices: np.ndarray) -> str:
    """What is missing in these slices, and why."""
    if not len(slices):
        return "Not in the segmentation."
    missing: dict[str, list[str]] = {}
    for quality in (maps.slices[number] for number in np.unique(slices)):
        reasons = {"ventilation": quality.no_ventilation, "perfusion": quality.no_perfusion}
        if quality.no_ventilation == quality.no_perfusion:
            reasons = {"maps": quality.no_ventilation}
        if quality.too_dark and not quality.no_perfusion:
            reasons["QDP"] = "only the vessels show a pulse"
        for what, reason in reasons.items():
            reason = "it had no lung when the maps were made" if reason == NO_LUNG else reason
            if reason:
                missing.setdefault(f"No {what} in {{}}: {reason}.", []).append(str(quality.number))
    return " ".join(
        text.format(f"slice{'s' * (len(numbers) > 1)} {', '.join(numbers)}")
        for text, numbers in missing.items()
    )


class _Lung:
    """The lung's voxels in a row, each with its values and verdicts."""

    def __init__(self, maps: FunctionMaps, mask: np.ndarray, rule: DefectRule) -> None:
        self.mask, self._maps = mask, maps
        self.slices = np.array(maps.slice_of_plane)[mask.nonzero()[maps.slice_axis]]
        self._vessels = maps.arrays["vessels"][mask] > 0
        self._values = {name: maps.arrays[name][mask] for name in _MEDIANS.values()}
        counted = mask.copy()
        dark = np.array([quality.too_dark for quality in maps.slices])[self.slices]
        counted[mask] = ~self._vessels & ~dark
        self.ventilation = _Defects(maps, "ventilation", mask, counted, rule)
        self.perfusion = _Defects(maps, "perfusion", mask, counted, rule)

    def unmapped_percent(self, inside: np.ndarray) -> float:
        """The share that has no values only because it was no lung when the maps were made."""
        failed = [not {q.no_ventilation, q.no_perfusion} & {"", NO_LUNG} for q in self._maps.slices]
        empty = np.isnan(self.ventilation.values) & np.isnan(self.perfusion.values)
        percent = _percent((empty & ~np.array(failed)[self.slices])[inside]) or 0
        return percent if percent >= _UNMAPPED_PERCENT else 0

    def numbers(self, inside: np.ndarray) -> dict[str, Cell]:
        row: dict[str, Cell] = {"volume_ml": int(inside.sum()) * self._maps.grid.voxel_ml}
        if not inside.any():
            return row
        tissue = inside & ~self._vessels
        for defects, share in ((self.ventilation, "vdp"), (self.perfusion, "qdp")):
            name = defects.name
            first, second = (_percent(half[inside]) for half in defects.halves)
            clustered = defects.index[inside & (defects.index > 0)]
            percent = _percent(defects.verdicts[inside])
            row |= {
                name: _median(defects.values[tissue]),
                f"{share}_percent": percent,
                f"{name}_covered_percent": _percent(np.isfinite(defects.values[inside])),
                f"{name}_threshold": _median(defects.thresholds[inside]),
            }
            if percent is not None:
                row[f"{name}_ddi"] = float(clustered.mean()) if len(clustered) else 0.0
            if first is not None and second is not None:
                row[f"{share}_scatter"] = abs(first - second) / 2
        classes = (self.ventilation.verdicts + 2 * self.perfusion.verdicts)[inside]
        classes = classes[np.isfinite(classes)]
        row |= {key: _percent(classes == number) for number, key in enumerate(_CLASSES)}
        row |= {key: _median(self._values[name][tissue]) for key, name in _MEDIANS.items()}
        pulsing = inside & np.isfinite(self.perfusion.values)
        return row | {"vessels_percent": _percent(self._vessels[pulsing])}


class _Defects:
    """One map at the voxels of `lung`. A verdict is 1, 0, or NaN outside `counted`."""

    def __init__(
        self, maps: FunctionMaps, name: str, lung: np.ndarray, counted: np.ndarray, rule: DefectRule
    ) -> None:
        def judge(volume: Volume) -> tuple[np.ndarray, np.ndarray]:
            known = counted & np.isfinite(volume.voxels)
            thresholds = np.full(lung.sum(), np.nan)
            thresholds[known[lung]] = rule.thresholds(volume, known, perfusion=name == "perfusion")
            verdicts = rule.judge(volume.voxels[lung], thresholds)
            if rule.name == "preful" and name == "ventilation":
                loops = maps.arrays["loop_correlation"][lung]
                verdicts[(loops < _LEAST_LOOP_CORRELATION) & (verdicts == 0)] = 1
            return thresholds, verdicts

        self.name, self.values = name, maps.arrays[name][lung]
        self.thresholds, self.verdicts = judge(maps.volume(name))
        self.halves = [judge(maps.volume(f"{name}_{half}"))[1] for half in ("first", "second")]
        verdicts = np.full(lung.shape, np.nan, np.float32)
        verdicts[lung] = self.verdicts
        self.index = _distribution(verdicts, maps)[lung]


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


def _median(values: np.ndarray) -> float | None:
    values = values[np.isfinite(values)]
    return float(np.median(values)) if len(values) else None


def _percent(verdicts: np.ndarray) -> float | None:
    verdicts = verdicts[np.isfinite(verdicts)]
    return 100 * float(verdicts.mean()) if len(verdicts) else None
