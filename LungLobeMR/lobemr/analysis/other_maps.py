"""Maps that were made elsewhere: aligning them once, and measuring them after every edit."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from lobemr.analysis.counting import CountedMap, owners_on
from lobemr.analysis.exhalation import INFLATION_COLUMNS, add_changes, map_exhaled
from lobemr.analysis.function_table import FunctionSummary
from lobemr.analysis.gas_scans import APPLIED, GAS_COLUMNS, XENON_RULE, GasCounts, prepare_gas
from lobemr.analysis.quantify import (
    columns,
    count_by_lobe,
    holds_classes,
    read_excluded,
    regions_of,
    without_empty_slices,
)
from lobemr.errors import InputError
from lobemr.exams.dicom.identity import identify
from lobemr.exams.exam import Exam
from lobemr.exams.reading import read_exam, read_map
from lobemr.exams.series_option import Series
from lobemr.functional.defects import DEFAULT_RULE, DefectRule
from lobemr.images.image_files import is_image_file
from lobemr.images.volume import Volume
from lobemr.registration import placing
from lobemr.registration.alignment import Alignment
from lobemr.registration.outline_fit import LungShape, rate_fit
from lobemr.results.flags import flag_codes
from lobemr.results.result import Result
from lobemr.segmentation.segment import segment
from lobemr.storage.json_format import Record

# Every key that a row can have.
MAP_COLUMNS = (*columns(DEFAULT_RULE), "alignment", "moved_mm", *GAS_COLUMNS, *INFLATION_COLUMNS)
_GAS_NAME = re.compile(r"(xe(non)?|gas|helium)[ _-]?(129)?[ _-]?(vent[a-z]*)?[ _-]?(map)?", re.I)
_SHIFTS = ("-shift-right", "-shift-front", "-shift-head")
_HOW = {
    "header": "It is measured where its header puts it.",
    "fits": "It fits the lobes as it lies.",
    "outline": "The lobes were aligned to its outline.",
    "anatomy": "The lobes were aligned to the image that was taken with it.",
}
# A map's own rule; None for no defects; or "exam" for that of the exam.
MapRule = DefectRule | Literal["exam"] | None


@dataclass(frozen=True)
class MapSource:
    values: Path | Volume = field(repr=False)
    # The image that was taken with the map.
    anatomy: Path | Volume | None = field(default=None, repr=False)
    # Whether it is no map, but an image of the same lungs after breathing out.
    expiration: bool = False
    register: bool = True
    # Whether it is a ventilation scan with hyperpolarised gas. None judges by its look and name.
    gas: bool | None = None
    rule: MapRule = "exam"
    # Which map, where a DICOM folder holds several.
    series: Series = None


@dataclass(frozen=True, eq=False)
class OtherMap:
    # Stored in the exam's folder, each with its key after the map's name. The map itself has "".
    volumes: Mapping[str, Volume] = field(default_factory=dict)
    unit: str = ""
    notes: str = ""
    # Why it cannot be measured.
    problem: str = ""
    kind: Literal["map", "gas", "expiration"] = "map"
    rule: MapRule = "exam"
    # Of the `alignment`, whose shifts are among the volumes.
    method: str = "header"
    matrix: list[list[float]] = field(default_factory=lambda: np.eye(4).tolist())
    # Such as "series 12 perfusion"; empty unless it was read from DICOM.
    series_name: str = ""

    @property
    def values(self) -> Volume | None:
        return self.volumes.get("")

    @property
    def alignment(self) -> Alignment:
        shifts = tuple(self.volumes[key] for key in _SHIFTS if key in self.volumes)
        return Alignment(self.method, np.array(self.matrix), shifts)

    def to_record(self) -> Record:
        rule = self.rule.to_record() if isinstance(self.rule, DefectRule) else self.rule
        return {key: value for key, value in vars(self).items() if key != "volumes"} | {
            "rule": rule
        }

    @classmethod
    def from_record(cls, record: Record, volumes: Mapping[str, Volume]) -> "OtherMap":
        other = cls(volumes, **record)
        stored = record.get("rule")
        return (
            replace(other, rule=DefectRule.from_record(stored))
            if isinstance(stored, dict)
            else other
        )


class MeasuredMap(NamedTuple):
    """A map's rows, with what to draw. `rule` says in words what a defect is.

    `values` and `defects` lie where the map does. So do `lobes`, whose image is the one to draw
    under them.
    """

    title: str
    rows: Sequence[Record]
    values: Volume | None = None
    defects: Volume | None = None
    rule: str = ""
    lobes: Result | None = None


def read_other_map(source: MapSource, segmentation: Result, name: str = "") -> OtherMap:
    """Read a map, and align it to the lungs of `segmentation`. Its fissures play no part.

    Raises InputError if the map cannot be read or made to fit.
    """
    if not segmentation.labels.voxels.any():
        raise InputError("The segmentation is empty. Segment the lungs first.")
    _check_same_patient(source, segmentation)
    given = source.values
    if isinstance(given, Volume):
        exam = Exam(given, (), ())
    else:
        exam = read_exam(given) if source.expiration else read_map(given, source.series)
    other = OtherMap({"": exam.stack}, exam.unit, " ".join(exam.notes), rule=source.rule)
    other = replace(other, series_name=exam.series_name)
    if isinstance(given, Path) and (excluded := read_excluded(given, exam.stack)):
        # One of an exam's own maps, which counts as in its function table.
        other = replace(other, volumes={"": exam.stack, "-excluded": excluded})
        source = replace(source, gas=False)
    said_gas = bool(_GAS_NAME.fullmatch(name)) or source.rule == XENON_RULE
    if source.expiration:
        other, alignment = _align_expiration(other, segmentation)
    else:
        other, alignment = _align(other, source, segmentation, said_gas)
    volumes = {**other.volumes, **dict(zip(_SHIFTS, alignment.shifts, strict=False))}
    return replace(
        other, volumes=volumes, method=alignment.method, matrix=alignment.matrix.tolist()
    )


def _align(
    other: OtherMap, source: MapSource, lobes: Result, said_gas: bool
) -> tuple[OtherMap, Alignment]:
    values, volumes, labels = other.volumes[""], dict(other.volumes), lobes.labels
    lung = LungShape(labels)
    signal, is_mask, alignment = placing.Signal(values, lung), holds_classes(values), Alignment()
    is_mask &= not values.voxels.all()
    said_gas &= bool(np.isfinite(values.voxels).all())
    gas = signal.is_lung_sized and (said_gas or (signal.has_noise_floor and not other.unit))
    gas = (gas if source.gas is None else source.gas) and not is_mask
    if source.register and source.anatomy is not None:
        anatomy = segment(source.anatomy, lung_only=True)
        volumes["-anatomy"] = anatomy.image or values
        alignment = placing.align_by_anatomy(anatomy.labels, lung)
        if gas and rate_fit(signal.outline, there := LungShape(anatomy.labels)).outside > 0.2:
            # The two were not taken in one breath-hold after all.
            alignment = placing.align_by_outline(signal, there).then(alignment)
    elif source.register:
        if placing.fits_as_masked(values, labels, sparse=is_mask or "-excluded" in volumes):
            alignment = Alignment("fits")
        else:
            alignment = placing.align_alone(
                values, signal, lung, gas=is_mask or (gas and bool(source.gas or said_gas))
            )
            gas = gas and alignment.method != "header"
    if gas:
        inside = owners_on(alignment.move(labels, values.grid), values.grid) > 0
        if inside.any():
            volumes["-corrected"], volumes["-excluded"] = prepare_gas(
                values, lung, alignment, inside
            )
    return replace(
        other, volumes=volumes, kind="gas" if "-corrected" in volumes else "map"
    ), alignment


def _align_expiration(other: OtherMap, lobes: Result) -> tuple[OtherMap, Alignment]:
    """Turn an expiration image into a map of ventilation that was taken with that image."""
    if lobes.image is None:
        raise InputError("The image of the lobes is needed beside the expiration image.")
    image, found = other.volumes[""], segment(other.volumes[""], lung_only=True)
    lung = LungShape(lobes.labels)
    alignment = placing.align_by_anatomy(found.labels, lung, (image, lobes.image))
    exhaled, note = map_exhaled(image, lobes.image, lobes.labels, alignment)
    notes = [other.notes, note, *(f"In expiration: {flag.message}" for flag in found.flags)]
    volumes, said = {"": exhaled, "-anatomy": image}, " ".join(filter(None, notes))
    return OtherMap(volumes, "ml/ml", said, kind="expiration", rule=None), alignment


def _check_same_patient(source: MapSource, segmentation: Result) -> None:
    paths = [source.values, source.anatomy, *(file for file, _ in segmentation.source_frames[:1])]
    dicom = (p for p in paths if isinstance(p, Path) and p.exists() and not is_image_file(p))
    if len({found.patient_id for path in dicom if (found := identify(path))} - {""}) > 1:
        raise InputError("Its DICOM patient ID is not the exam's. Give a scan of the same person.")


def measure_other_map(
    name: str,
    other: OtherMap,
    lobes: Result,
    exam_rule: DefectRule,
    summary: FunctionSummary | None,
) -> MeasuredMap:
    """Measure a map within the lobes. One that cannot be measured has one row, with the reason."""
    # Thresholds in the units of ventilation and perfusion mean nothing in another map.
    rule = (None if exam_rule.limits else exam_rule) if other.rule == "exam" else other.rule
    try:
        return measure_map(name, other, lobes, rule, summary)
    except InputError as error:
        return MeasuredMap(name, [{"map": name, "notes": f"Not measured: {error}"}])


def measure_map(
    name: str,
    other: OtherMap,
    lobes: Result,
    rule: DefectRule | None,
    summary: FunctionSummary | None = None,
) -> MeasuredMap:
    """Move the lobes to an aligned map and count it, or raise InputError."""
    if (values := other.values) is None or not lobes.labels.voxels.any():
        raise InputError(other.problem or "The segmentation is empty.")
    alignment, excluded = other.alignment, other.volumes.get("-excluded")
    moved, is_gas = alignment.move(lobes.labels, values.grid), other.kind == "gas"
    # The statistics are those of the map as it was given.
    rows, counted = count_by_lobe(
        moved, lobes.anatomy, name, values, rule, None if is_gas else excluded
    )
    gas, judged = None, counted
    if is_gas and excluded:
        corrected = without_empty_slices(other.volumes["-corrected"])
        gas = GasCounts(corrected, moved, excluded)
        if summary:
            gas.pair_with(summary.ventilation_verdicts, alignment)
        if rule and not rule.limits:
            judged = CountedMap(corrected, owners_on(moved, values.grid), rule, excluded.voxels)
    some = slice(None, None, len(counted.owners) // 20_000 + 1)
    at = np.unravel_index(np.flatnonzero(counted.lung)[some], counted.grid.shape)
    points = counted.grid.to_ras(np.column_stack(at))
    sizes = np.bincount(lobes.labels.voxels.ravel(), minlength=256) * lobes.labels.grid.voxel_ml
    for row, members in zip(rows, regions_of(lobes.anatomy).values(), strict=True):
        row |= {"flags": flag_codes(lobes.flags), "unit": other.unit, "alignment": alignment.method}
        if members:
            row["notes"] = f"{other.notes} {row['notes']}".strip()
            row["volume_ml"] = float(sizes[members].sum())
            inside = np.isin(counted.owners[some], members)
            row["moved_mm"] = alignment.moved_mm(points[inside]) if inside.any() else None
        if members and gas:
            numbers = judged.numbers(judged.within(members))
            row |= gas.numbers(members) | {k: numbers[k] for k in numbers if "defect" in k and rule}
            row["notes"] = f"{APPLIED} {row['notes']}".strip()
    if other.kind == "expiration":
        add_changes(rows, list(regions_of(lobes.anatomy).values()), counted)
    shown, said = (judged, rule) if rule or not gas else (gas.counted, XENON_RULE)
    defects = shown.on_grid((shown.verdicts == 1).view(np.uint8)) if said else None
    # On the scan itself, whatever lies outside the lobes shows.
    image = other.volumes.get("-anatomy") or (None if alignment.moves else lobes.image)
    overlay = replace(lobes, labels=moved, image=values if gas else image or values)
    words = f"{_HOW[alignment.method]} {said.describe() if said else ''}".strip()
    if other.kind == "expiration":
        words = "Ventilation is the share of its volume in inspiration that the lung has lost."
    return MeasuredMap(name, rows, values, defects, words, overlay)
