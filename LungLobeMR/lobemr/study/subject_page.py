"""One subject's page: the maps of each visit side by side, and each lobe over time."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date
from typing import Any

import numpy as np

from lobemr.analysis.analysis import Analysis
from lobemr.analysis.counting import owners_on
from lobemr.analysis.folder import is_intact, read_folder
from lobemr.analysis.other_maps import MeasuredMap
from lobemr.anatomy.structures import LUNG_OF, LUNGS, WHOLE_LUNG
from lobemr.functional.repeatability import PUBLISHED_REPEATABILITY
from lobemr.jobs.background import ProgressCallback
from lobemr.reports.html_report import to_html
from lobemr.reports.report_model import DISCLAIMER, Pictures
from lobemr.reports.report_pages import DASH, Ranges, draw_function_maps, draw_lobes, draw_other_map
from lobemr.reports.sentences import UNCERTAINTY, format_change
from lobemr.results.map_figures import KEY, choose_range
from lobemr.storage.folder_change import holding
from lobemr.storage.json_format import Record
from lobemr.study.changes import list_changes
from lobemr.study.entries import Entry
from lobemr.study.exam_reports import share_colour_ranges
from lobemr.tables.figures import embed_figure, new_figure
from lobemr.tables.pages import Html, element, table

# By column: the heading of a plot.
MEASURES = {"vdp_percent": "VDP (%)", "qdp_percent": "QDP (%)", "volume_ml": "Volume (ml)"}
COLOURS = {part.key: tuple(c / 290 for c in part.colour) for part in (*LUNG_OF, *LUNGS)}
NAMES = {part.key: part.abbreviation for part in (*LUNG_OF, *LUNGS, WHOLE_LUNG)}
# By column of changes.csv: the heading, and the decimals shown.
_CHANGES = {"vdp_change": ("VDP (points)", 1), "qdp_change": ("QDP (points)", 1)}
_CHANGES |= {
    "volume_change_ml": ("Volume (ml)", 0),
    "consolidation_change_ml": ("Consolidation (ml)", 0),
}
_MARKERS = dict(zip(COLOURS, "osD^vPos", strict=True))
_STYLE = """
@page { size: A4; margin: 10mm; }
.visits { display: grid; gap: 0.4em 1em; }
.visits h2 { font-size: 1em; margin: 0.3em 0 0; }
.plots { margin-top: 0.6em; }
.visits p { margin: 0.15em 0; }
.visits img, .plots img { display: block; width: 100%; }
.visits img { max-height: 24em; object-fit: contain; object-position: left top; }
.visits figcaption { font-size: 0.85em; white-space: nowrap; }
.visits figure { flex: 1; min-width: 0; margin: 0.2em 0; }
table { width: 100%; font-size: 0.85em; }
td:nth-child(2) { white-space: nowrap; }
th:nth-child(n+3), td:nth-child(n+3) { text-align: right; white-space: nowrap;
  font-variant-numeric: tabular-nums; }
@media print {
  body { font-size: 8pt; line-height: 1.25; max-width: none; margin: 0; padding: 0; }
  h1, h2, p, table { margin: 0.3em 0; }
  table { font-size: 7pt; }
  th, td { padding: 0.05em 0.4em 0.05em 0; }
  .visits img { max-height: var(--most); }
  .plots img { max-height: 55mm; }
}
"""


def draw_subject(visits: Sequence[Entry], _progress: ProgressCallback | None) -> list[Html]:
    """Return the parts of the page for one subject's visits, which are in order."""
    counted = [entry for entry in visits if entry.counted]
    across = min(len(counted), 4) or 1
    grid = f"grid-template-columns: repeat({across}, minmax(0, 1fr))"
    grid += f"; --most: {44 if len(counted) <= across else 24}mm"
    parts = [element("style", Html(_STYLE))]
    parts += [
        element("p", f"{_name_visit(entry)} is left out: {reason}", class_="warning")
        for entry in visits
        if not entry.counted and (reason := entry.excluded or entry.failure)
    ]
    parts.append(element("div", *_draw_visits(counted), class_="visits", style=grid))
    parts += _plot_lobes(counted)
    parts += _describe_changes(visits)
    notes = []
    mapped = [e.stored for e in counted if e.stored and e.counted and e.counted.has_maps]
    if rules := {stored.request.rule.describe() for stored in mapped}:
        notes = ["VDP and QDP are the shares with a ventilation and a perfusion defect."]
        notes += [*sorted(rules), KEY, UNCERTAINTY, PUBLISHED_REPEATABILITY.in_words()]
    lobes = list_lobes([entry.counted.by_lobe for entry in counted if entry.counted])
    notes += [f"{lobe.abbreviation}: {lobe.name.lower()}." for lobe in LUNG_OF if lobe.key in lobes]
    notes.append(DISCLAIMER)
    return [*parts, element("p", " ".join(notes), class_="note")]


def _name_visit(entry: Entry) -> str:
    return f"Visit {entry.case.visit}" + f", {entry.case.date}" * bool(entry.case.date)


def _draw_visits(visits: Sequence[Entry]) -> Iterator[Html]:
    analyses = [_read_visit(entry) for entry in visits]
    others = [each for analysis in analyses if analysis for each in analysis.measured_maps]
    limits, of_others = share_colour_ranges(visits), _share_ranges(others)
    for entry, analysis in zip(visits, analyses, strict=True):
        state = f"Reviewed by {entry.reader or 'a reader'}" if entry.reviewed else "Not reviewed"
        state += ", edited" * entry.edited + ", from an earlier run" * entry.earlier_run
        quality = f" Quality: {entry.quality}." * bool(entry.quality)
        parts = [
            element("h2", _name_visit(entry)),
            element("p", f"{state}.{quality}", class_="note"),
        ]
        if entry.flags:
            parts.append(element("p", f"Flags: {entry.flags}", class_="warning"))
        if analysis:
            parts += _draw_maps(analysis, limits, of_others)
        else:
            parts.append(element("p", "Its files have changed. Run the batch again for pictures."))
        yield element("div", *parts)


def _share_ranges(maps: Sequence[MeasuredMap]) -> Ranges:
    """Span each other map's values in the lungs, but for gas scans, which vary with the dose."""
    inside = defaultdict(list)
    for each in maps:
        if each.values and each.lobes and "xenon_vdp_percent" not in each.rows[-1]:
            values = each.values.voxels[owners_on(each.lobes.labels, each.values.grid) > 0]
            inside[each.title].append(values[np.isfinite(values) & (values != 0)])
    return {title: choose_range(np.concatenate(parts)) for title, parts in inside.items()}


def _draw_maps(analysis: Analysis, limits: Ranges, of_others: Ranges) -> list[Html]:
    lobes, maps, summary = analysis.segmentation, analysis.maps, analysis.summary
    if maps and summary:
        drawn = draw_function_maps(lobes, maps, summary.defects, summary.excluded, limits)
    else:
        drawn = [draw_lobes(lobes)]
    drawn += [draw_other_map(lobes, m, of_others) for m in analysis.measured_maps if m.values]
    return [to_html(Pictures([each.to_picture()], 0)) for each in drawn]


def _read_visit(entry: Entry) -> Analysis | None:
    """Read a visit's analysis, unless its lobes are no longer those that were measured."""
    with holding(entry.folder, wait_seconds=60):
        is_measured = entry.stored and is_intact(entry.folder, entry.stored)
        return read_folder(entry.folder) if is_measured else None


def _plot_lobes(visits: Sequence[Entry]) -> list[Html]:
    numbers = [entry.counted.by_lobe for entry in visits if entry.counted]
    lobes = list_lobes(numbers)
    measures = [key for key in MEASURES if any(get_series(numbers, lobe, key)[0] for lobe in lobes)]
    if not measures:
        return []
    dates = [entry.case.date for entry in visits]
    dated = all(dates) and len(set(dates)) == len(dates)
    places = np.array(
        [date.fromisoformat(d).toordinal() for d in dates] if dated else range(len(dates))
    )
    names = dates if dated else [entry.case.visit for entry in visits]
    figure, row = new_figure(10, len(measures), share_y=False)
    for axes, key in zip(row, measures, strict=False):
        for lobe in lobes:
            _plot_lobe(axes, places, numbers, lobe, key)
        axes.set_title(MEASURES[key])
        axes.set_ylim(bottom=0, top=max(axes.get_ylim()[1], 10))
        axes.margins(x=0.15)
        slant = {"rotation": 40, "ha": "right"} if len(visits) > 2 else {}
        axes.set_xticks(places, names, parse_math=False, size=9, **slant)
    row[-1].legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return [element("div", embed_figure(figure, "Each lobe from visit to visit"), class_="plots")]


def _plot_lobe(
    axes: Any, places: np.ndarray, numbers: Sequence[dict[str, Record]], lobe: str, key: str
) -> None:
    known, values = get_series(numbers, lobe, key)
    scatter_key = key.replace("_percent", "_scatter") if key.endswith("percent") else ""
    scatters = [numbers[index][lobe].get(scatter_key) or 0 for index in known]
    style = {"color": COLOURS[lobe], "marker": _MARKERS[lobe], "markersize": 5, "clip_on": False}
    axes.errorbar(places[known], values, scatters, label=NAMES[lobe], **style)


def list_lobes(numbers: Sequence[dict[str, Record]]) -> list[str]:
    """List the lobes that any of these exams has, or else the lungs."""
    present = {lobe for each in numbers for lobe in each}
    return [lobe.key for lobe in LUNG_OF if lobe.key in present] or [lung.key for lung in LUNGS]


def get_series(
    numbers: Sequence[dict[str, Record]], lobe: str, key: str
) -> tuple[list[int], list[float]]:
    """Return which of the exams have this number for this lobe, and the numbers."""
    known = [n for n, each in enumerate(numbers) if each.get(lobe, {}).get(key) is not None]
    return known, [numbers[index][lobe][key] for index in known]


def _describe_changes(visits: Sequence[Entry]) -> list[Html]:
    pairs = [
        (f"{rows[0]['previous_visit']} → {rows[0]['visit']}", rows)
        for rows in list_changes(visits).values()
    ]
    if not pairs:
        return []
    lobes = list(dict.fromkeys(row["lobe"] for _, rows in pairs for row in rows))
    lines, warnings = [], []
    for step, rows in pairs:
        by_lobe = {row["lobe"]: row for row in rows}
        of_maps = {
            key: (key.removesuffix("_change").replace("_", " ").capitalize(), 1)
            for key in rows[0]
            if key.endswith("_change")
        }
        for key, (heading, decimals) in (_CHANGES | of_maps | _CHANGES).items():
            values = {row.get(key) for row in rows} - {None}
            if values and (any(values) or not key.startswith("consolidation")):
                cells = (_format_change(by_lobe.get(lobe, {}), key, decimals) for lobe in lobes)
                lines.append([step, heading, *cells])
        about: dict[str, list[str]] = {}
        for row in filter(lambda row: row["notes"], rows):
            about.setdefault(row["notes"], []).append(NAMES[row["lobe"]])
        for note, which in about.items():
            where = "" if len(which) == len(rows) else f", {' '.join(which)}"
            warnings.append(element("p", element("b", f"{step}{where}: "), note, class_="warning"))
    heading = element("h2", "Changes since the visit before")
    return [heading, *warnings, table(["Visits", "", *map(NAMES.__getitem__, lobes)], lines)]


def _format_change(row: Record, key: str, decimals: int) -> str:
    if row.get(key) is None:
        return DASH
    text = format_change(row[key], row.get(f"{key}_scatter"), decimals)
    if row.get(f"{key}_real"):
        return element("b", text)
    # Brackets go with the warning above the table.
    return text if row["comparable"] else f"({text})"
