"""The HTML page of one exam, and the section that a batch's page repeats."""

import io
from pathlib import Path

from lobemr.anatomy.structures import Structure
from lobemr.results.lobe_table import rows_for_readers
from lobemr.results.overlays import overlay_of
from lobemr.results.result import Result
from lobemr.tables.pages import Html, element, picture, table, write_page
from lobemr.version import VERSION

DISCLAIMER = element(
    "p",
    "Confidence is the overlap with the true lobe (Dice, 0 to 1) that the models expect. "
    f"Made with lobemr {VERSION}. Research software, not for diagnosis.",
    class_="note",
)


def write_exam_page(result: Result, path: Path, case: str = "") -> None:
    """`case` heads the page. It is empty by default, as Slicer's node names may name a patient."""
    write_page(path, "Lung lobes", [exam_section(result, case), DISCLAIMER])


def exam_section(result: Result, case: str) -> Html:
    parts = [element("h2", case)] if case else []
    if result.reviewed:
        parts.append(element("p", "Marked as reviewed by the reader.", class_="good"))
    parts += [
        element("p", element("b", flag.code), f": {flag.message}", class_="warning")
        for flag in result.flags
    ]
    if sheet := overlay_of(result):
        jpeg = io.BytesIO()
        sheet.save(jpeg, "JPEG", quality=80, subsampling=0)
        parts.append(picture(jpeg.getvalue(), "The segmentation on its image", "image/jpeg"))
    rows = [
        row | {"Structure": _legend(structure)}
        for row, structure in zip(rows_for_readers(result), result.structures, strict=True)
    ]
    parts.append(table(list(rows[0]), [list(row.values()) for row in rows]))
    return element("section", *parts, element("p", _provenance(result), class_="note"))


def _legend(structure: Structure) -> Html:
    swatch = element("span", class_="swatch", style=f"background: rgb{structure.colour}")
    return element("span", swatch, structure.name)


def _provenance(result: Result) -> str:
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
