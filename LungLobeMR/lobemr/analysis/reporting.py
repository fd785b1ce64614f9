"""From an analysis to its report, and to that report's files."""

import gc
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from lobemr.analysis.analysis import Analysis
from lobemr.analysis.context import Context
from lobemr.analysis.exhalation import TRAPPING
from lobemr.analysis.other_maps import MeasuredMap
from lobemr.anatomy.structures import LUNG_OF, LUNGS, WHOLE_LUNG
from lobemr.functional.defects import DEFAULT_RULE
from lobemr.functional.slice_quality import FAILED, GOOD
from lobemr.reports import report_pages as pages
from lobemr.reports import sentences
from lobemr.reports.html_report import to_html, write_html
from lobemr.reports.report_model import Block, Pictures, Report, Text
from lobemr.reports.sentences import MEASURES, Findings
from lobemr.results.flags import describe_coverage
from lobemr.results.label_exports import check_dicom_export
from lobemr.results.map_figures import KEY

PAGE, PDF = "report.html", "report.pdf"
_NO_CONTEXT = Context()


def write_reports(analysis: Analysis, context: Context, folder: Path, *, dicom: bool) -> None:
    """Write the report, and if asked the DICOM objects, into an empty scratch folder."""
    # A fresh Slicer lacks reportlab, and it and highdicom are slow to import.
    from lobemr.reports.pdf_report import write_pdf

    lobes, maps = analysis.segmentation, analysis.maps
    if dicom := dicom and analysis.is_segmented:
        check_dicom_export(lobes.sources)
    report = make_report(analysis, context)
    write_html(report, folder / PAGE)
    write_pdf(report, folder / PDF)
    if dicom:
        values = {name: maps.within(name, lobes.labels) for name in MEASURES} if maps else {}
        pdf = (folder / PDF).read_bytes()
        with ExitStack() as stack:
            # highdicom loads the standard's tables, which the collector would search over and over.
            stack.callback(gc.enable if gc.isenabled() else gc.disable)
            gc.disable()
            from lobemr.reports.dicom_report import write_dicom

            write_dicom(folder, report, pdf, lobes, values, _gather_findings(analysis, context))


def make_report(analysis: Analysis, context: Context = _NO_CONTEXT) -> Report:
    """Compose the clinician's page, the physicist's, and one for each other map."""
    lobes, maps, summary = analysis.segmentation, analysis.maps, analysis.summary
    findings = _gather_findings(analysis, context)
    first: list[Block] = [Text(sentence, "lead") for sentence in summarise(analysis, context)]
    if summary:
        first.append(Text(sentences.describe_yardsticks(findings)))
    first += (Text(text, "warning") for text in _list_warnings(analysis))
    origin = Text(pages.describe_origin(lobes, analysis.facts.description), "note")
    ranges = {**analysis.colour_ranges, **context.colour_ranges}
    measured = analysis.measured_maps if analysis.is_segmented else []
    others = [[*pages.list_map_details(lobes, each)] for each in measured]
    later: list[list[Block]] = []
    if maps and summary:
        drawn = pages.draw_function_maps(lobes, maps, summary.defects, summary.excluded, ranges)
        on_lobes = pages.draw_lobes(replace(lobes, image=maps.mean), planes=maps.slice_of_plane)
        sheets = [on_lobes, *drawn]
        if lobes.anatomy.parts != "lung":
            first.append(pages.draw_defect_diagrams(findings))
        first += [Pictures([each.to_picture() for each in drawn], 100)]
        notes = [sentences.DEFINITIONS, sentences.UNCERTAINTY, summary.rule.describe(), KEY]
        if maps.is_levelled and summary.rule.name == DEFAULT_RULE.name:
            notes.append("The maps are corrected for each slice's tidal volume and for gravity.")
        first += [pages.tabulate_lobes(findings), Text(" ".join(notes), "note")]
        overlay = Pictures([on_lobes.to_picture(across=max(4, -(-len(on_lobes.tiles) // 2)))], 80)
        details = [*pages.list_slice_details(maps, summary.slice_rows), overlay]
        method = Text(f"Method of mapping: {maps.method}. {origin.text}", "note")
        later.append([*details, *pages.list_notes(summary.rows), method])
    else:
        sheets = [pages.draw_lobes(lobes, margin_mm=30)] if lobes.image else []
        volumes: list[Block] = [Pictures([each.to_picture(across=4)], 150) for each in sheets]
        volumes += [pages.tabulate_lobes(findings), origin] if analysis.is_segmented else []
        # Without maps of function, a gas scan or an expiration is what the exam was for.
        if len(others) == 1 and _describe_other_map(measured[0]):
            volumes, others = others[0], [volumes]
        first += volumes
    later += others
    title = "Lung ventilation and perfusion" if analysis.rows else "Lung lobes"
    return Report(title, _list_facts(analysis, context), [first, *later], sheets)


def summarise(analysis: Analysis, context: Context = _NO_CONTEXT) -> list[str]:
    """Give the report's two or three opening sentences, without drawing anything."""
    if not analysis.is_segmented:
        return ["No lung was segmented, so nothing was measured."]
    findings = _gather_findings(analysis, context)
    if not analysis.summary:
        said = [sentences.describe_volumes(findings)]
    elif _grade(analysis) == FAILED:
        said = ["Too little of the lung could be measured for a summary of its function."]
    else:
        said = [sentences.describe_defects(findings, name) for name in MEASURES]
    said = [analysis.segmentation.anatomy.describe(), *said, sentences.describe_change(findings)]
    return list(filter(None, [*said, *map(_describe_other_map, analysis.measured_maps)]))


def _describe_other_map(measured: MeasuredMap) -> str:
    """Sum up a gas scan or an expiration. What any other map means is not known."""
    lung = measured.rows[-1]
    if lung.get("xenon_vdp_percent") is not None:
        return f"The gas scan's VDP is {lung['xenon_vdp_percent']:.0f}% by the 60% rule."
    if lung.get("change_ml") is None:
        return ""
    if lung["change_ml"] <= 0:
        return "The lungs are no smaller in the expiration than in the inspiration."
    trapping = [row | {"notes": TRAPPING} for row in measured.rows if TRAPPING in row["notes"]]
    lobes = "".join(f" {note.text}" for note in pages.list_notes(trapping, always_named=True))
    amount = f"{lung['change_ml']:.0f} ml ({lung['change_percent']:.0f}%)"
    return f"The lungs lose {amount} from inspiration to expiration.{lobes}"


def describe_quality(analysis: Analysis) -> str:
    """Say in one line how good the maps are and how much they cover; nothing for a still image."""
    facts = _list_facts(analysis, _NO_CONTEXT)
    return " ".join(f"{key}: {facts[key]}." for key in ("Quality", "Lung measured") if key in facts)


def to_notebook_html(analysis: Analysis) -> str:
    """Give the first page's sentences, pictures and table, as a notebook's `_repr_html_`."""
    blocks = [Text(describe_quality(analysis)), *make_report(analysis).pages[0]]
    return f'<div style="max-width: 60em">{"".join(map(to_html, blocks))}</div>'


def _gather_findings(analysis: Analysis, context: Context) -> Findings:
    lobes = analysis.segmentation
    rows = {row["lobe"]: row for row in analysis.lobe_rows}
    summed = ["volume_ml", *["share_percent"] * (not analysis.summary)]
    summed += ["consolidation_ml"] * any(row["consolidation_ml"] for row in rows.values())
    for total in (*LUNGS, WHOLE_LUNG):
        parts = [rows[p.key] for p in lobes.structures if total in (WHOLE_LUNG, LUNG_OF.get(p))]
        rows.setdefault(total.key, {key: sum(row[key] or 0 for row in parts) for key in summed})
    kept = [*summed, *["confidence"] * (not analysis.summary)]
    rows = {name: {key: row.get(key) for key in kept} for name, row in rows.items()}
    if analysis.summary:
        rows = {row["lobe"]: rows.get(row["lobe"], {}) | row for row in analysis.rows}
    changes = {row["lobe"]: row for row in context.changes}
    # A part of the lung cannot be held against limits for all of it.
    is_partial = _grade(analysis) == FAILED or describe_coverage(lobes.flags) != "whole"
    limits = {} if is_partial else context.normal_limits
    return Findings(lobes.anatomy, rows, changes, limits, context.controls, is_partial)


def _grade(analysis: Analysis) -> str:
    return analysis.rows[-1]["quality"] or "" if analysis.rows else ""


def _list_facts(analysis: Analysis, context: Context) -> dict[str, str]:
    lobes, age = analysis.segmentation, analysis.facts.age_years
    state = f"reviewed by {lobes.reader}" if lobes.reader else "reviewed"
    facts = {
        "ID": context.subject or context.case,
        "Visit": context.visit if context.visit != context.date else "",
        "Date": context.date,
        "Age": "" if age is None else f"{age:g} year{'s' * (age != 1)}",
        "Quality": _grade(analysis),
        "Lung measured": _describe_share(analysis) if analysis.summary else "",
        "Lobes": (state if lobes.reviewed else "not reviewed") + ", edited" * lobes.edited,
    }
    return {name: text for name, text in facts.items() if text}


def _describe_share(analysis: Analysis) -> str:
    """Give the share of the segmented lung in which defects could be counted."""
    shares = {n: f"{analysis.rows[-1][f'{n}_covered_percent'] or 0:.0f}%" for n in MEASURES}
    text = ", ".join(f"{share} for {name}" for name, share in shares.items())
    text = text if len({*shares.values()}) > 1 else shares["perfusion"]
    whole = describe_coverage(analysis.segmentation.flags) == "whole"
    return text if whole else f"{text} of the part imaged"


def _list_warnings(analysis: Analysis) -> Iterator[str]:
    if analysis.review.excluded:
        yield f"This exam is excluded from its study: {analysis.review.excluded}"
    if analysis.no_maps:
        yield f"Ventilation and perfusion were not measured. {analysis.no_maps}"
    if analysis.summary and _grade(analysis) != GOOD:
        yield analysis.rows[-1]["notes"]
    # A lobe with no number must not pass for one with no defect. Its notes begin with the reason.
    withheld = [
        row | {"notes": row["notes"].partition(". ")[0].rstrip(".") + "."}
        for row in analysis.rows[:-3]
        if None in (row["vdp_percent"], row["qdp_percent"]) and _grade(analysis) != FAILED
    ]
    yield from (note.text for note in pages.list_notes(withheld, always_named=True))
    yield from dict.fromkeys(flag.message for flag in analysis.segmentation.flags)
