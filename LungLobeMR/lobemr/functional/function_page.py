"""The clinician's page of a free-breathing exam, which prints on one A4 sheet."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from lobemr.analysis.function_table import FunctionSummary
from lobemr.anatomy.structures import LUNG_OF, LUNGS, WHOLE_LUNG
from lobemr.functional.exam_maps import FunctionMaps
from lobemr.results.map_figures import BLUES, KEY, REDS, draw_map
from lobemr.results.page import (
    MapNumbers,
    describe_exam,
    describe_origin,
    format_number,
    list_flags,
    numbers_section,
)
from lobemr.results.result import Result
from lobemr.tables.csv_writing import Cell
from lobemr.tables.pages import Html, element, table, write_page
from lobemr.version import VERSION

Row = Mapping[str, Cell]
# By key: the heading, and the decimals shown.
_LOBE_COLUMNS = {
    "volume_ml": ("Volume (ml)", 0),
    "ventilation": ("Ventilation (ml/ml)", 2),
    "vdp_percent": ("VDP (%)", 1),
    "perfusion": ("Perfusion (%)", 1),
    "qdp_percent": ("QDP (%)", 1),
}
_SLICE_LINES = {
    "frames_used": ("Frames used", 0),
    "breaths_per_minute": ("Breaths a minute", 0),
    "pulse_bpm": ("Pulse a minute", 0),
    "travel_mm": ("Breathing travel (mm)", 0),
    "misfit_mm": ("Registration misfit (mm)", 1),
    "lung_snr": ("Lung signal to noise", 0),
    "vdp_percent": ("VDP (%)", 0),
    "qdp_percent": ("QDP (%)", 0),
}
_SLICES_ACROSS = 24
_DASH = "\N{EN DASH}"
_NAMES = {part.key: part.name for part in (*LUNG_OF, *LUNGS, WHOLE_LUNG)}
# In print the text takes the room it needs, and the pictures share what is left of the sheet.
_STYLE = """
@page { size: A4; margin: 10mm; }
body { max-width: 58em; }
.sheet p { margin: 0.25em 0; }
.sheet img { display: block; width: 100%; max-height: 34em; object-fit: contain;
  margin: 0.2em 0 0.5em; }
.sheet table { width: 100%; margin: 0.4em 0; }
.sheet th + th, .sheet td + td { text-align: right; padding: 0.2em 0 0.2em 0.5em; }
.sheet td:first-child { white-space: nowrap; }
@media print {
  body { font-size: 8pt; line-height: 1.25; max-width: none; margin: 0; padding: 0; }
  h1 { height: 7mm; margin: 0; }
  .sheet { height: 268mm; display: flex; flex-direction: column; }
  .sheet figure { flex: 1 1 0; min-height: 30mm; display: flex; flex-direction: column; }
  .sheet img { flex: 1 1 0; min-height: 0; max-height: none; }
  .sheet th, .sheet td, .sheet .warning { padding-block: 0.05em !important; }
  .sheet + section { break-before: page; }
}
"""


def write_function_page(
    path: Path,
    result: Result,
    maps: FunctionMaps,
    summary: FunctionSummary,
    *,
    case: str = "",
    date: str = "",
    reader: str = "",
    numbers: Sequence[MapNumbers] = (),
) -> None:
    """Write the page. `numbers`, of maps made elsewhere, follow on further sheets."""
    result = replace(result, image=maps.mean)
    defects = summary.defects
    slices = summary.slice_rows
    sheet = [
        describe_exam(case=case, date=date, reader=reader or result.reader),
        *list_flags(result),
        *(
            draw_map(
                result,
                values,
                defects.with_voxels(defects.voxels & bit),
                title=title,
                unit=unit,
                palette=palette,
            )
            for title, values, bit, unit, palette in [
                ("Ventilation", maps.ventilation, 1, "ml/ml", BLUES),
                ("Perfusion", maps.perfusion, 2, "% of the lung signal", REDS),
            ]
        ),
        _tabulate_lobes(result, summary.rows),
        element(
            "p",
            element("b", "Rule: "),
            f"{summary.rule.describe()} VDP and QDP are the shares with a ventilation and a "
            f"perfusion defect. {KEY} A dash was not measured. Method: {maps.method}.",
        ),
        *(
            _tabulate_slices(slices[n : n + _SLICES_ACROSS])
            for n in range(0, len(slices), _SLICES_ACROSS)
        ),
        element("p", _gather_remarks(summary)),
        element(
            "p",
            "Reviewed. " * result.reviewed + describe_origin(result),
            f" Made with lobemr {VERSION}. Research software, not for diagnosis.",
            class_="note",
        ),
    ]
    parts = [element("style", Html(_STYLE)), element("div", *sheet, class_="sheet")]
    parts += [numbers_section(result, MapNumbers(*each)) for each in numbers]
    write_page(path, "Ventilation and perfusion by lobe", parts)


def _tabulate_lobes(result: Result, rows: Iterable[Row]) -> Html:
    absent = {part.key for part in (*LUNG_OF, *LUNGS) if result.anatomy.is_absent(part)}
    lines: list[list[Cell]] = []
    for row in rows:
        key = str(row["lobe"])
        cells = [
            _NAMES[key],
            *(format_number(row[k], n, _DASH) for k, (_, n) in _LOBE_COLUMNS.items()),
        ]
        if result.anatomy.parts == "lung" and key != "lung":
            continue
        if key in absent:
            cells[1:] = ["absent"] + [""] * (len(_LOBE_COLUMNS) - 1)
        is_total = key in ("left", "right", "lung")
        lines.append([element("b", cell) if is_total else cell for cell in cells])
    return table(["", *(heading for heading, _ in _LOBE_COLUMNS.values())], lines)


def _tabulate_slices(slices: Sequence[Row]) -> Html:
    lines = [
        [heading, *(format_number(row[key], decimals, _DASH) for row in slices)]
        for key, (heading, decimals) in _SLICE_LINES.items()
    ]
    return table(["Slice", *(str(row["slice"]) for row in slices)], lines)


def _gather_remarks(summary: FunctionSummary) -> str:
    """Say what the whole lung's row lacks, and each remark on slices once."""
    slices: dict[Cell, list[str]] = defaultdict(list)
    for row in summary.slice_rows:
        if row["notes"]:
            slices[row["notes"]].append(str(row["slice"]))
    remarks = (f"Slice {', '.join(numbers)}: {remark}" for remark, numbers in slices.items())
    return " ".join([str(summary.rows[-1]["notes"]), *(f"{r.rstrip('.')}." for r in remarks)])
