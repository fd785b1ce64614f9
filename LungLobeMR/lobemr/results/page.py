"""The HTML page of one exam, and the section that a batch's page repeats."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from lobemr.images.volume import Volume
from lobemr.results.lobe_table import rows_for_readers
from lobemr.results.map_figures import KEY, draw_map
from lobemr.results.overlays import draw_overlay, embed_sheet
from lobemr.results.result import Result
from lobemr.tables.csv_writing import Cell
from lobemr.tables.pages import Html, element, table, write_page
from lobemr.version import VERSION

DISCLAIMER = element(
    "p",
    "Confidence is the overlap with the true lobe (Dice, 0 to 1) that the models expect. "
    f"Made with lobemr {VERSION}. Research software, not for diagnosis.",
    class_="note",
)
# The columns of `quantify` that a reader is shown, with their headings.
_NUMBERS = {
    **{"lobe": "Lobe", "mean": "Mean", "median": "Median", "sd": "SD"},
    **{"defect_percent": "Defect (%)", "covered_percent": "Covered (%)", "notes": "Notes"},
}


class MapNumbers(NamedTuple):
    """A map's rows from `quantify`, with what to draw. `rule` says in words what a defect is."""

    title: str
    rows: Sequence[Mapping[str, Cell]]
    values: Volume | None = None
    defects: Volume | None = None
    rule: str = ""


def write_exam_page(
    result: Result,
    path: Path,
    case: str = "",
    *,
    date: str = "",
    reader: str = "",
    numbers: Sequence[MapNumbers] = (),
) -> None:
    """Write a still image's page. No `case` is guessed: a node or file name may be a patient's."""
    facts = describe_exam(date=date, reader=reader or result.reader)
    sections = [numbers_section(result, each) for each in numbers]
    write_page(path, "Lung lobes", [facts, exam_section(result, case), *sections, DISCLAIMER])


def exam_section(result: Result, case: str) -> Html:
    parts = [element("h2", case)] if case else []
    if result.reviewed:
        parts.append(element("p", "Marked as reviewed by the reader.", class_="good"))
    parts += list_flags(result)
    if sheet := draw_overlay(result):
        parts.append(embed_sheet(sheet, "The segmentation on its image"))
    rows = rows_for_readers(result, totals=True)
    for row, structure in zip(rows, result.anatomy.expected, strict=False):
        swatch = element("span", class_="swatch", style=f"background: rgb{structure.colour}")
        row["Structure"] = element("span", swatch, row["Structure"])
    cells = [[format_number(v, 2 if k == "Confidence" else 1) for k, v in r.items()] for r in rows]
    parts.append(table(list(rows[0]), cells))
    return element("section", *parts, element("p", describe_origin(result), class_="note"))


def describe_exam(**facts: str) -> Html:
    """One line such as "Date: 2026-03-01", of the facts that are given."""
    given = [(name.capitalize(), text) for name, text in facts.items() if text]
    spans = (element("span", f"{name}: ", element("b", text), "\u2003") for name, text in given)
    return element("p", *spans) if given else Html()


def list_flags(result: Result) -> list[Html]:
    return [
        element("p", element("b", flag.code), f": {flag.message}", class_="warning")
        for flag in result.flags
    ]


def describe_origin(result: Result) -> str:
    """Who and what made the labels, in sentences."""
    facts = [] if result.reviewed else ["Not reviewed."]
    if result.edited:
        facts.append("Edited after segmenting.")
    if result.lung_mask_given:
        facts.append("The lung outline was given.")
    if result.frames is not None:
        facts.append(f"Frames, by slice: {', '.join(map(str, result.frames))}.")
    facts += result.notes
    facts += [f"Model for {task}: {sha256[:12]}." for task, sha256 in result.model_hashes.items()]
    return " ".join(facts)


def numbers_section(result: Result, numbers: MapNumbers) -> Html:
    title, rows, values, defects, rule = numbers
    keys = [key for key in _NUMBERS if any(row.get(key) not in (None, "") for row in rows)]
    # The largest mean gets three digits.
    largest = max((abs(float(row.get("mean") or 0)) for row in rows), default=0)
    decimals = max(2 - math.floor(math.log10(largest or 1)), 0)
    cells = [
        [format_number(row.get(key), 1 if "percent" in key else decimals) for key in keys]
        for row in rows
    ]
    unit = str(rows[0].get("unit") or "") if rows else ""
    return element(
        "section",
        element("h2", title),
        draw_map(result, values, defects, unit=unit) if values else "",
        table([_NUMBERS[key] for key in keys], cells),
        element("p", rule, f" {KEY}" if values and defects else "", class_="note"),
    )


def format_number(value: Cell, decimals: int, missing: str = "") -> Cell:
    """Set a number to the right with fixed decimals, so that a column lines up."""
    if isinstance(value, str):
        return value
    text = missing if value is None or math.isnan(value) else f"{value:.{decimals}f}"
    return element("div", text, class_="number")
