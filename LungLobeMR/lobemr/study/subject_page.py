"""One subject's page: the maps of each visit side by side, and each lobe over time."""

from collections.abc import Iterator, Sequence
from datetime import date
from typing import Any

import numpy as np

from lobemr.anatomy.structures import LUNG_OF, LUNGS
from lobemr.datasets.batch_folder import LABELS, find_result
from lobemr.errors import InputError
from lobemr.images.image_files import read_volume
from lobemr.images.volume import Volume
from lobemr.jobs.background import ProgressCallback
from lobemr.results.map_figures import BLUES, KEY, REDS, choose_range, draw_map
from lobemr.results.overlays import draw_overlay, embed_sheet
from lobemr.results.result import Result
from lobemr.storage.json_format import Record
from lobemr.study.case_numbers import hash_labels, read_lobes, rule_of
from lobemr.study.changes import SCATTER_NOTE, compare_visits, pair_visits
from lobemr.study.entries import Entry
from lobemr.tables.figures import embed_figure, new_figure
from lobemr.tables.pages import Html, element, table
from lobemr.version import VERSION

# By column: the heading of a plot.
MEASURES = {"vdp_percent": "VDP (%)", "qdp_percent": "QDP (%)", "volume_ml": "Volume (ml)"}
COLOURS = {part.key: tuple(c / 290 for c in part.colour) for part in (*LUNG_OF, *LUNGS)}
_MAPS = {
    "ventilation": (1, "ml/ml", BLUES),
    "perfusion": (2, "%", REDS),
}
# By column of changes.csv: the heading, and the decimals shown.
_CHANGES = {"vdp_change": ("VDP (points)", 1), "qdp_change": ("QDP (points)", 1)}
_CHANGES["volume_change_ml"] = ("Volume (ml)", 0)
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
.visits figcaption i { width: 25% !important; }
table { width: 100%; }
td:nth-child(2) { white-space: nowrap; }
th:nth-child(n+3), td:nth-child(n+3) { text-align: right; white-space: nowrap;
  font-variant-numeric: tabular-nums; }
@media print {
  body { font-size: 8pt; line-height: 1.25; max-width: none; margin: 0; padding: 0; }
  h1, h2, p, table { margin: 0.3em 0; }
  table { font-size: 7pt; }
  th, td { padding: 0.05em 0.4em 0.05em 0; }
  .visits img { max-height: 42mm; }
  .plots img { max-height: 55mm; }
}
"""


def draw_subject(visits: Sequence[Entry], _progress: ProgressCallback) -> list[Html]:
    """Return the parts of the page for one subject's visits, which are in order."""
    counted = [entry for entry in visits if entry.counts]
    across = min(len(counted), 4) or 1
    grid = f"grid-template-columns: repeat({across}, minmax(0, 1fr))"
    parts = [element("style", Html(_STYLE))]
    parts += [
        element("p", f"{_name_visit(entry)} is left out: {reason}", class_="warning")
        for entry in visits
        if not entry.counts and (reason := entry.excluded or entry.failure)
    ]
    parts.append(element("div", *_draw_visits(counted), class_="visits", style=grid))
    if counted:
        parts.append(element("div", _plot_lobes(counted), class_="plots"))
    parts += _describe_changes(visits)
    notes = []
    if rules := {rule_of(e.outcome).describe() for e in counted if e.outcome.get("has_maps")}:
        notes = ["VDP and QDP are the shares with a ventilation and a perfusion defect."]
        notes += [*sorted(rules), KEY, SCATTER_NOTE]
    lobes = list_lobes([entry.lobe_numbers() for entry in counted])
    notes += [f"{lobe.key}: {lobe.name.lower()}." for lobe in LUNG_OF if lobe.key in lobes]
    notes.append(f"Made with lobemr {VERSION}. Research software, not for diagnosis.")
    return [*parts, element("p", " ".join(notes), class_="note")]


def _name_visit(entry: Entry) -> str:
    return f"Visit {entry.case.visit}" + f", {entry.case.date}" * bool(entry.case.date)


def _draw_visits(visits: Sequence[Entry]) -> Iterator[Html]:
    stored = [_read_visit(entry) for entry in visits]
    limits = {}
    for name in _MAPS:
        if values := [maps[name].voxels.ravel() for _, maps in stored if maps]:
            pooled = np.concatenate(values)
            limits[name] = choose_range(pooled[np.isfinite(pooled)])
    for entry, (result, maps) in zip(visits, stored, strict=True):
        state = f"Reviewed by {entry.reader or 'a reader'}" if entry.reviewed else "Not reviewed"
        state += ", edited" * entry.edited + ", from an earlier run" * entry.earlier_run
        parts = [element("h2", _name_visit(entry)), element("p", f"{state}.", class_="note")]
        if entry.flags:
            parts.append(element("p", f"Flags: {entry.flags}", class_="warning"))
        if result is None:
            parts.append(element("p", "Its files have changed. Run the batch again for pictures."))
        elif maps:
            defects = maps["defects"]
            parts += [
                draw_map(
                    result,
                    maps[name],
                    defects.with_voxels(defects.voxels & bit),
                    title=name.capitalize(),
                    unit=unit,
                    palette=palette,
                    limits=limits[name],
                )
                for name, (bit, unit, palette) in _MAPS.items()
            ]
        elif sheet := draw_overlay(result):
            parts.append(embed_sheet(sheet, "The lobes on their image"))
        yield element("div", *parts)


def _read_visit(entry: Entry) -> tuple[Result | None, dict[str, Volume]]:
    """Read a visit's lobes and maps, unless they are no longer those that were measured."""
    folder = entry.folder
    if entry.outcome["labels"] != hash_labels(folder):
        return None, {}
    names = (*_MAPS, "defects") if entry.outcome.get("has_maps") else ()
    try:
        result = read_lobes(find_result(folder) or folder / LABELS)
        return result, {name: read_volume(folder / f"{name}.nii.gz") for name in names}
    except InputError:
        return None, {}


def _plot_lobes(visits: Sequence[Entry]) -> Html:
    numbers = [entry.lobe_numbers() for entry in visits]
    lobes = list_lobes(numbers)
    measures = [key for key in MEASURES if any(get_series(numbers, lobe, key)[0] for lobe in lobes)]
    dates = [entry.case.date for entry in visits]
    dated = all(dates) and len(set(dates)) == len(dates)
    places = np.array(
        [date.fromisoformat(d).toordinal() for d in dates] if dated else range(len(dates))
    )
    names = dates if dated else [entry.case.visit for entry in visits]
    figure, row = new_figure(10, max(len(measures), 1), share_y=False)
    for axes, key in zip(row, measures, strict=False):
        for lobe in lobes:
            _plot_lobe(axes, places, numbers, lobe, key)
        axes.set_title(MEASURES[key])
        axes.set_ylim(bottom=0, top=max(axes.get_ylim()[1], 10))
        axes.margins(x=0.15)
        slant = {"rotation": 40, "ha": "right"} if len(visits) > 2 else {}
        axes.set_xticks(places, names, parse_math=False, size=9, **slant)
    row[-1].legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return embed_figure(figure, "Each lobe from visit to visit")


def _plot_lobe(
    axes: Any, places: np.ndarray, numbers: Sequence[dict[str, Record]], lobe: str, key: str
) -> None:
    known, values = get_series(numbers, lobe, key)
    scatter_key = key.replace("_percent", "_scatter") if key.endswith("percent") else ""
    scatters = [numbers[index][lobe].get(scatter_key) or 0 for index in known]
    style = {"color": COLOURS[lobe], "marker": _MARKERS[lobe], "markersize": 5, "clip_on": False}
    axes.errorbar(places[known], values, scatters, label=lobe, **style)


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
        (f"{before.case.visit} → {after.case.visit}", compare_visits(before, after))
        for before, after in pair_visits(visits)
    ]
    if not pairs:
        return []
    lobes = list(dict.fromkeys(row["lobe"] for _, rows in pairs for row in rows))
    lines, warnings = [], []
    for step, rows in pairs:
        by_lobe = {row["lobe"]: row for row in rows}
        for key, (heading, decimals) in _CHANGES.items():
            if any(row[key] is not None for row in rows):
                cells = (_format_change(by_lobe.get(lobe, {}), key, decimals) for lobe in lobes)
                lines.append([step, heading, *cells])
        about: dict[str, list[str]] = {}
        for row in filter(lambda row: row["notes"], rows):
            about.setdefault(row["notes"], []).append(row["lobe"])
        for note, which in about.items():
            where = "" if len(which) == len(rows) else f", {' '.join(which)}"
            warnings.append(element("p", element("b", f"{step}{where}: "), note, class_="warning"))
    heading = element("h2", "Changes since the visit before")
    return [heading, *warnings, table(["Visits", "", *lobes], lines)]


def _format_change(row: Record, key: str, decimals: int) -> str:
    if row.get(key) is None:
        return "\N{EN DASH}"
    change = f"{round(row[key], decimals) + 0:+.{decimals}f}".replace("-", "\N{MINUS SIGN}")
    scatter = row.get(f"{key}_scatter")
    text = change if scatter is None else f"{change} ± {max(scatter, 0.1):.1f}"
    # Brackets go with the warning above the table.
    return text if row["comparable"] else f"({text})"
