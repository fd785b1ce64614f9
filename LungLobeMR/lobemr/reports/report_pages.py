"""What goes on each page of a report, and in which order."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from lobemr.anatomy.anatomy import Anatomy
from lobemr.anatomy.structures import LUNG_OF, LUNGS, WHOLE_LUNG, Structure
from lobemr.functional.exam_maps import FunctionMaps
from lobemr.images.volume import Volume
from lobemr.reports.drawings import LobeLabel, draw_curve, draw_lobe_diagram
from lobemr.reports.report_model import Block, Picture, Pictures, Slices, Table, Text
from lobemr.reports.sentences import MEASURES, Findings, Row, format_change
from lobemr.results.lobe_table import ABSENT
from lobemr.results.map_figures import (
    BLUES,
    KEY,
    MARGIN_MM,
    REDS,
    Palette,
    draw_map_tiles,
    to_colours,
)
from lobemr.results.overlays import draw_lobe_tiles
from lobemr.results.result import Result

# By map, the values that its colours span.
Ranges = Mapping[str, tuple[float, float]]
DASH = "\N{EN DASH}"
# By map: its bit in the map of defects, its unit and its colours.
_MAPS = {"ventilation": (1, "ml/ml", BLUES), "perfusion": (2, "% of the lung's signal", REDS)}
# From no defect to a lobe that is all defect.
_SHADES: dict[str, Palette] = {
    "vdp": ((255, 255, 255), (110, 165, 220), (10, 30, 100)),
    "qdp": ((255, 255, 255), (240, 135, 100), (105, 10, 25)),
}
# By column: the heading, and the decimals shown. A column with no number is left out.
_LOBE_COLUMNS = {
    "ventilation": ("Ventilation (ml/ml)", 2),
    "perfusion": ("Perfusion amplitude (%)", 1),
    "volume_ml": ("Volume (ml)", 0),
    "consolidation_ml": ("Consolidation (ml)", 0),
    "share_percent": ("Share (%)", 1),
    "confidence": ("Confidence", 2),
}
# The tables of another map. No decimals stand for those that suit its values.
_STATISTICS = {
    **{"mean": ("Mean", 0), "median": ("Median", 0), "sd": ("SD", 0)},
    **{"defect_percent": ("Defect (%)", 1), "covered_percent": ("Covered (%)", 1)},
    **{"xenon_vdp_percent": ("Xenon VDP, 60% rule", 1), "bin1_percent": ("Lowest bin (%)", 1)},
    "moved_mm": ("Moved (mm)", 1),
}
_AGREEMENT = {
    "proton_vdp_percent": ("Where both measured: proton VDP (%)", 1),
    "paired_xenon_vdp_percent": ("Xenon VDP (%)", 1),
    **{"agreement_percent": ("Agreement (%)", 1), "defect_dice": ("Dice of the defects", 2)},
}
_INFLATION = {
    **{"inspiration_ml": ("Inspiration (ml)", 1), "expiration_ml": ("Expiration (ml)", 1)},
    **{"change_ml": ("Change (ml)", 1), "change_percent": ("Change (%)", 1)},
}
_SLICE_COLUMNS = {
    "frames_used": ("Frames used", 0),
    "breaths_per_minute": ("Breaths /min", 0),
    "pulse_bpm": ("Pulse /min", 0),
    "travel_mm": ("Excursion (mm)", 0),
    "misfit_mm": ("Misfit (mm)", 1),
    "lung_snr": ("Lung SNR", 0),
    "vdp_percent": ("VDP (%)", 0),
    "qdp_percent": ("QDP (%)", 0),
}


def draw_lobes(result: Result, margin_mm: float = MARGIN_MM, planes: Sequence[int] = ()) -> Slices:
    key = {part.abbreviation: part.colour for part in result.structures}
    title = "Lobes" if result.anatomy.has_lobes else "Lung mask"
    return Slices(title, draw_lobe_tiles(result, margin_mm, planes), key)


def draw_function_maps(
    result: Result, maps: FunctionMaps, defects: Volume, excluded: Volume, ranges: Ranges
) -> list[Slices]:
    """Draw the ventilation and the perfusion on the mean of the registered frames."""
    result, planes, drawn = replace(result, image=maps.mean), maps.slice_of_plane, []
    for name, (bit, unit, palette) in _MAPS.items():
        own = defects.with_voxels(defects.voxels & bit)
        # Shown in colour, lung that is as dark as the noise would pass for a defect.
        values = Volume(np.where(excluded.voxels == 2, np.nan, maps.arrays[name]), maps.grid)
        tiles, limits = draw_map_tiles(result, values, own, palette, ranges.get(name), planes)
        drawn.append(Slices(f"{name.capitalize()} ({unit})", tiles, limits and (palette, limits)))
    return drawn


def draw_other_map(result: Result, measured: Any, ranges: Ranges) -> Slices:
    """Draw a `MeasuredMap`, which was made elsewhere."""
    lobes, limits = measured.lobes or result, ranges.get(measured.title)
    tiles, limits = draw_map_tiles(lobes, measured.values, measured.defects, REDS, limits)
    unit = next((f" ({row['unit']})" for row in measured.rows if row.get("unit")), "")
    return Slices(measured.title + unit, tiles, limits and (REDS, limits))


def draw_defect_diagrams(findings: Findings) -> Pictures:
    """Draw the lobes twice, shaded by their VDP and by their QDP."""

    def label(part: Structure, measure: str) -> LobeLabel:
        if (value := findings.value(part, f"{measure}_percent")) is None:
            return LobeLabel("absent" if findings.anatomy.is_absent(part) else "no value")
        shade = to_colours(np.array(value), _SHADES[measure], (0, 100))
        star = "*" * findings.is_above_limit(part, measure)
        return LobeLabel(f"{value:.0f}%{star}", tuple(shade.tolist()))

    pictures = []
    for name, measure in MEASURES.items():
        labels = {part: label(part, measure) for part in findings.anatomy.expected}
        caption = f"{name.capitalize()} defects ({measure.upper()})"
        in_words = ", ".join(f"{part.name} {each.text}" for part, each in labels.items())
        pictures.append(Picture(draw_lobe_diagram(findings.anatomy, labels), in_words, caption))
    return Pictures(pictures, 50)


def tabulate_lobes(findings: Findings) -> Table:
    """Give each region's numbers, with any limits and changes beside them."""
    regions, columns = findings.regions, defaultdict(list)
    for region in regions:
        for measure in MEASURES.values():
            name, step = measure.upper(), findings.change(region, f"{measure}_change")
            value, spread = (
                findings.value(region, f"{measure}_{k}") for k in ("percent", "scatter")
            )
            cell, high = format_number(value, 1, spread), findings.is_above_limit(region, measure)
            columns[f"{name} (%)"].append(Text(f"* {cell.text}", "alert") if high else cell)
            columns[f"{name} limit"].append(format_number(findings.limit(region, measure), 1))
            spread = findings.change(region, f"{measure}_change_scatter")
            text = DASH if step is None else format_change(step, spread)
            real = findings.has_changed(region, measure)
            columns[f"{name} change"].append(Text(text, "strong" if real else "plain"))
        for key, (heading, decimals) in _LOBE_COLUMNS.items():
            columns[heading].append(format_number(findings.value(region, key), decimals))
    return _tabulate(findings.anatomy, regions, columns)


def _tabulate(
    anatomy: Anatomy, regions: Sequence[Structure], columns: Mapping[str, Sequence[Text]]
) -> Table:
    """Make a table with a row for each region, of the columns that hold any number."""
    columns = {name: cells for name, cells in columns.items() if {*cells} != {Text(DASH)}}
    rows = []
    for number, region in enumerate(regions):
        cells = [cells[number] for cells in columns.values()]
        if anatomy.is_absent(region):
            cells = [Text("" if n else "absent") for n in range(len(cells))]
        rows.append([Text(region.name, "plain" if region in LUNG_OF else "strong"), *cells])
    return Table(["", *columns], rows)


def list_slice_details(maps: FunctionMaps, rows: Sequence[Row]) -> Iterator[Block]:
    """Give the physicist each slice's numbers and curves."""
    yield Text("Details by slice", "heading")
    header = ["Slice", "Quality", *(heading for heading, _ in _SLICE_COLUMNS.values())]
    lines = [
        [Text(str(row["slice"])), Text(row["quality"] or "no lung")]
        + [format_number(row[key], decimals) for key, (_, decimals) in _SLICE_COLUMNS.items()]
        for row in rows
    ]
    yield Table(header, lines)
    if not (signals := {n: each for n, each in enumerate(maps.signals, 1) if each}):
        return
    # One scale for all slices, so that a shallow breath looks shallow.
    reach = {
        name: max(float(np.abs(getattr(s, name)[s.used]).max()) for s in signals.values()) or 1
        for name in ("breathing", "cardiac")
    }
    header = ["Slice", "Seconds", f"Breathing, inspiration up (±{reach['breathing']:.0f} mm)"]
    header.append(f"Cardiac signal (±{reach['cardiac']:.0f}%)")
    yield Table(
        header,
        [
            [
                Text(str(number)),
                format_number(float(np.ptp(each.times)), 0),
                *(
                    Picture(
                        draw_curve(each.times, getattr(each, name), each.used, reach[name]),
                        f"The {name} signal of slice {number}",
                    )
                    for name in reach
                ),
            ]
            for number, each in signals.items()
        ],
    )
    yield Text(
        "Frames that are shaded red were left out. Excursion is the diaphragm's, and misfit is "
        "the motion that registration left.",
        "note",
    )


def list_map_details(result: Result, measured: Any) -> Iterator[Block]:
    """Show a map that was made elsewhere: a `MeasuredMap`, with its tables and notes."""
    rows = {row.get("lobe"): row for row in measured.rows}
    if measured.values:
        yield Pictures([draw_other_map(result, measured, {}).to_picture(across=4)], 130)
    else:
        yield Text(measured.title, "heading")
    # The largest mean gets three digits.
    largest = max(abs(row.get("mean") or 0) for row in measured.rows)
    decimals = max(2 - math.floor(math.log10(largest or 1)), 0)
    regions = [part for part in (*LUNG_OF, *LUNGS, WHOLE_LUNG) if part.key in rows]
    is_inflation = any("change_ml" in row for row in measured.rows)
    for group in [_INFLATION] if is_inflation else [_STATISTICS, _AGREEMENT]:
        columns = {
            heading: [format_number(rows[r.key].get(key), digits or decimals) for r in regions]
            for key, (heading, digits) in group.items()
        }
        table = _tabulate(result.anatomy, regions, columns)
        if regions and table.header[1:]:
            yield table
    yield from list_notes(measured.rows)
    yield Text(f"{measured.rule} {KEY}" if measured.defects else measured.rule, "note")


def list_notes(rows: Sequence[Row], always_named: bool = False) -> Iterator[Text]:
    """Give each note of a table's rows once, with the lobes that it holds for unless with all."""
    rows = [row for row in rows if row.get("notes") != ABSENT]
    names = {part.key: part.abbreviation for part in (*LUNG_OF, *LUNGS, WHOLE_LUNG)}
    groups = defaultdict(list)
    for row in rows:
        for sentence in filter(None, re.split(r"(?<=\.) (?=[A-Z0-9])", row.get("notes") or "")):
            groups[sentence].append(names.get(row.get("lobe", ""), ""))
    for where, group in groupby(groups, groups.get):
        text = " ".join(group)
        yield Text(
            f"{', '.join(where)}: {text}"
            if where and (always_named or len(where) < len(rows))
            else text
        )


def describe_origin(result: Result, series: str) -> str:
    """Say who and what made the lobes, and on which series."""
    facts = [f"Used: {series}."] * bool(series)
    facts += ["The lung mask was given."] * result.lung_mask_given
    # The note on unused series changes as more arrive, and must not make a new report for a PACS.
    notes = [note for note in result.notes if not note.startswith("Used: ")]
    if result.standing_confidence and result.frames is None:
        facts.append("Confidence is the overlap with the true lobe (Dice) that the models expect.")
    if result.frames is not None:
        facts.append(f"Segmented on the frames {', '.join(map(str, result.frames))}.")
    models = (
        f"Model for {task}: {sha256[:12]}." for task, sha256 in sorted(result.model_hashes.items())
    )
    return " ".join([*facts, *notes, *models])


def format_number(value: float | None, decimals: int, spread: float | None = None) -> Text:
    if value is None or math.isnan(value):
        return Text(DASH)
    return Text(f"{value:.{decimals}f}" + ("" if spread is None else f" ± {max(spread, 0.1):.1f}"))
