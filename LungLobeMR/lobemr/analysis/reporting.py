"""From an analysis to the files of its report."""

from pathlib import Path

from lobemr.analysis.analysis import Analysis
from lobemr.analysis.context import Context
from lobemr.functional.function_page import write_function_page
from lobemr.results.page import MapNumbers, write_exam_page

PAGE = "report.html"


def write_reports(analysis: Analysis, context: Context, folder: Path, *, dicom: bool) -> None:
    """Write the report, and if asked the DICOM objects, into an empty scratch folder."""
    lobes, maps, summary = analysis.segmentation, analysis.maps, analysis.summary
    case, date, page = context.case, context.date, folder / PAGE
    numbers = [MapNumbers(*each) for each in analysis.measured_maps]
    if maps and summary:
        write_function_page(page, lobes, maps, summary, case=case, date=date, numbers=numbers)
    else:
        write_exam_page(lobes, page, case, date=date, numbers=numbers)
    if dicom and maps:
        # highdicom is slow to import.
        from lobemr.functional.parametric_maps import write_parametric_map

        for name in ("ventilation", "perfusion"):
            values = maps.within(name, lobes.labels)
            write_parametric_map(folder / f"{name}.dcm", name, values, lobes.source_frames)
