"""An evaluation's tables in words and rounded, for readers. The CSV files keep every digit."""

import math
from collections.abc import Mapping
from typing import Any

from lobemr.anatomy.anatomy import SITUS_NAMES
from lobemr.evaluation.lobe_masks import STRUCTURES
from lobemr.tables.csv_writing import Cell

_NAMES = {each.key: each.abbreviation for each in STRUCTURES}
_TITLES = _NAMES | {
    "xor": "Relative error",
    "XOR": "Relative error",
    "hd_mm": "Hausdorff (mm)",
    "hd95_mm": "95% Hausdorff (mm)",
    "avg_hd_mm": "Average HD (mm)",
    "assd_mm": "Mean surface distance (mm)",
    "slice_hd_median_mm": "HD by slice, median (mm)",
    "slice_hd_q3_mm": "HD by slice, third quartile (mm)",
    "structure": "Lobe",
    "shapiro_p": "Shapiro–Wilk p",
    **{"n": "n", "p": "p", "sd": "SD"},
}


def title_of(column: str) -> str:
    words = column.replace("_ml", " (ml)").replace("_percent", " (%)").replace("_", " ")
    return _TITLES.get(column, words[:1].upper() + words[1:])


def for_screen(column: str, value: Cell) -> Cell:
    """Put a cell into words, or round it to whole numbers or three digits."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float) and math.isfinite(value):
        return round(value) if abs(value) >= 100 else float(f"{value:.3g}")
    if column == "metric":
        return title_of(str(value))
    words: dict[str, Mapping[Any, str]] = {"structure": _NAMES, "situs": SITUS_NAMES}
    return words.get(column, {}).get(str(value), value)
