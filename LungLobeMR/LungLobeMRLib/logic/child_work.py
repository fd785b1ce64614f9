"""What the child process does for the panels. Plain Python, with no `slicer`."""

from typing import Any

from lobemr.exams.assembly import Frames, assemble_exam
from lobemr.images.series import TimeSeries
from lobemr.jobs.background import ProgressCallback
from lobemr.results.result import Result
from lobemr.segmentation.segment import segment


def segment_series(
    series: list[TimeSeries],
    frames: Frames,
    options: dict[str, Any],
    progress: ProgressCallback,
) -> Result:
    progress(0, "Stacking the slices")
    exam = assemble_exam(series, frames)
    # Frees the frames that were not chosen.
    series.clear()
    return segment(exam, progress=progress, **options)


def evaluate_study(
    study: Any, options: dict[str, Any], progress: ProgressCallback
) -> tuple[Any, Any]:
    """Return the evaluation and the tables of a Study, or of the one that `study()` finds."""
    # SciPy's statistics would slow every start of a segmentation.
    from lobemr.evaluation.evaluating import evaluate
    from lobemr.evaluation.report import tables_of

    evaluation = evaluate(study() if callable(study) else study, progress=progress, **options)
    progress(1.0, "Statistics")
    return evaluation, tables_of(evaluation)
