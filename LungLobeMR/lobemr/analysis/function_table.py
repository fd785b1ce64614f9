"""The fast step: from maps and lobes to defects, and their numbers by lobe and by slice."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields

import numpy as np

from lobemr.analysis.counting import CountedMap, median, owners_on, percent
from lobemr.anatomy.anatomy import Anatomy
from lobemr.anatomy.structures import LUNGS
from lobemr.errors import InputError
from lobemr.functional.defects import DEFAULT_RULE, DefectRule
from lobemr.functional.distribution import distribution_index
from lobemr.functional.exam_maps import FunctionMaps
from lobemr.functional.slice_maps import NO_LUNG, SliceQuality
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
    # On the maps' grid, the lung that is not counted: 1 large vessel, 2 as dark as the noise.
    excluded: Volume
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
            slices = lung.slices[inside]
            if key == "lung" and len(slices):
                # A ruined slice shows no lung to segment, and must be named all the same.
                slices = np.arange(slices.min(), slices.max() + 1)
            notes = _notes(maps, slices)
            if unmapped := lung.unmapped_percent(inside):
                notes += (
                    f" {unmapped:.0f}% lies beyond the outline that was mapped, and is not counted."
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
    excluded = Volume(lung.excluded, maps.grid)
    return FunctionSummary(Volume(defects, maps.grid), rows, slice_rows, rule, excluded, outgrown)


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

        self.ventilation, self.perfusion = count("ventilation"), count("perfusion")
        self._others = {key: count(name, None) for key, name in _MEDIANS.items()}
        self._judged = {"ventilation": self.ventilation, "perfusion": self.perfusion}
        self._halves = {n: (count(f"{n}_first"), count(f"{n}_second")) for n in self._judged}
        self._indices = {
            name: _distribution(counted.on_grid(counted.verdicts, np.nan).voxels, maps)[mask]
            for name, counted in self._judged.items()
        }

    def unmapped_percent(self, inside: np.ndarray) -> float:
        """Give the share that has no values only because it was no lung when it was mapped."""
        failed = [not {q.no_ventilation, q.no_perfusion} & {"", NO_LUNG} for q in self._maps.slices]
        empty = ~self.ventilation.has_value & ~self.perfusion.has_value
        share = percent((empty & ~np.array(failed)[self.slices])[inside]) or 0
        return share if share >= _UNMAPPED_PERCENT else 0

    def numbers(self, inside: np.ndarray) -> dict[str, Cell]:
        row: dict[str, Cell] = {"volume_ml": int(inside.sum()) * self._maps.grid.voxel_ml}
        if not inside.any():
            return row
        for (name, counted), share in zip(self._judged.items(), ("vdp", "qdp"), strict=True):
            numbers, index = counted.numbers(inside), self._indices[name]
            first, second = (percent(half.verdicts[inside]) for half in self._halves[name])
            clustered = index[inside & (index > 0)]
            row |= {
                name: numbers["median"],
                f"{share}_percent": numbers["defect_percent"],
                f"{name}_covered_percent": percent(counted.has_value[inside]),
                f"{name}_threshold": numbers["defect_threshold"],
            }
            if numbers["defect_percent"] is not None:
                row[f"{name}_ddi"] = float(clustered.mean()) if len(clustered) else 0.0
            if first is not None and second is not None:
                row[f"{share}_scatter"] = abs(first - second) / 2
        classes = (self.ventilation.verdicts + 2 * self.perfusion.verdicts)[inside]
        classes = classes[np.isfinite(classes)]
        row |= {key: percent(classes == number) for number, key in enumerate(_CLASSES)}
        row |= {key: median(counted.values[inside]) for key, counted in self._others.items()}
        return row | {"vessels_percent": percent(self._vessels[inside & self.perfusion.has_value])}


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
