"""From stored pixel values to what they stand for, and in which unit."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from pydicom.dataset import Dataset

from lobemr.exams.dicom.tags import Tags, read_number

_NO_UNIT = ("", "1", "us", "normalized", "no units", "[arb'u]")
# A unit is free text in the header, so it is repeated only if it is made of these.
_UNIT_WORDS = re.compile(
    r"(?:(?:[kcmunp]?(?:sec|s|Hz|mol|m|l|L|g|M|T|Pa|rad)|min|h|ppm|deg|HU|%)(?![A-Za-z])"
    r"|\d{1,4}(?!\d)|[-/.^*(){}\[\] ])+"
)
_UNIT_SPELLINGS = {"[hnsf'U]": "HU", "MS": "ms", "MSEC": "ms", "HZ": "Hz", "milliradials": "mrad"}


class _Range(NamedTuple):
    """One item of a Real World Value Mapping: a line or a table over some stored values."""

    first: float
    last: float
    slope: float
    intercept: float
    table: tuple[float, ...]

    def apply(self, stored: np.ndarray) -> np.ndarray:
        if self.table:
            return np.take(self.table, (stored - self.first).astype(int), mode="clip")
        return stored * self.slope + self.intercept


@dataclass(frozen=True)
class ValueScale:
    """A Real World Value Mapping if there are `ranges`, else the rescale slope and intercept."""

    slope: float = 1
    intercept: float = 0
    ranges: tuple[_Range, ...] = ()
    unit: str = ""
    # What Philips has multiplied the scanner's own values by, to give these; 0 if not stated.
    stretch: float = 0

    @property
    def changes_values(self) -> bool:
        return bool(self.ranges) or (self.slope, self.intercept) != (1, 0)

    def apply(self, stored: np.ndarray, *, as_map: bool) -> np.ndarray:
        """Scale values to float32. In a map, a stored value that no range covers becomes NaN."""
        values = stored.astype(np.float32)
        if not self.ranges:
            return values * np.float32(self.slope) + np.float32(self.intercept)
        result = self.ranges[0].apply(values).astype(np.float32)
        # The ranges' ends are whole numbers, and say nothing of floating-point pixels.
        if stored.dtype.kind != "f":
            if as_map:
                result[:] = np.nan
            for part in reversed(self.ranges):
                inside = (values >= part.first) & (values <= part.last)
                result[inside] = part.apply(values[inside])
        return result


def read_scale(tags: Tags, *, as_map: bool) -> ValueScale:
    """Choose an image's scale: one with a unit, else for a map the scanner's own values."""
    slope, intercept = (
        read_number(tags, "RescaleSlope") or 1,
        read_number(tags, "RescaleIntercept") or 0,
    )
    mappings: dict[str, list[_Range]] = {}
    for item in tags.get("RealWorldValueMappingSequence") or ():
        if part := _read_range(item):
            code = (item.get("MeasurementUnitsCodeSequence") or [Dataset()])[0]
            unit = str(code.get("CodeValue") or code.get("LongCodeValue") or "")
            mappings.setdefault(unit, []).append(part)
    for unit, ranges in mappings.items():
        if unit == "us" or unit.lower() not in _NO_UNIT:  # "US" is DICOM's "unspecified".
            return ValueScale(ranges=tuple(ranges), unit=_name_unit(unit))
    if (unit := str(tags.get("RescaleType") or "")).lower() not in _NO_UNIT:
        return ValueScale(slope, intercept, unit=_name_unit(unit))
    # Philips stretches each series over the stored range. This undoes that.
    stretch = read_number(tags, "PhilipsScaleSlope") or 0
    if as_map and stretch:
        return ValueScale(1 / stretch, intercept / (slope * stretch))
    if as_map and mappings:
        return ValueScale(ranges=tuple(next(iter(mappings.values()))))
    return ValueScale(slope, intercept, stretch=slope * stretch)


def _read_range(item: Dataset) -> _Range | None:
    first, last = (item.get(f"RealWorldValue{end}ValueMapped") for end in ("First", "Last"))
    table = item.get("RealWorldValueLUTData")
    if not isinstance(first, int) or not isinstance(last, int):
        first, last, table = -np.inf, np.inf, None
    elif first > last:  # A negative number in a file that does not say which are signed.
        first -= 1 << 16
    slope, intercept = item.get("RealWorldValueSlope"), item.get("RealWorldValueIntercept") or 0
    if table is not None:
        return _Range(first, last, 1, 0, tuple(np.ravel(table)))
    # Philips writes the largest float where it has no slope.
    return _Range(first, last, slope, intercept, ()) if slope and abs(slope) < 1e38 else None


def _name_unit(text: str) -> str:
    text = _UNIT_SPELLINGS.get(text, text)
    return text if len(text) <= 24 and _UNIT_WORDS.fullmatch(text) else ""
