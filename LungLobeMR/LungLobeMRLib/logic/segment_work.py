"""What the worker does for a click on "Segment lobes". Plain Python, with no `slicer`."""

from collections.abc import Callable
from typing import Any

from lobemr.exams.assembly import Frames, assemble_exam
from lobemr.images.series import TimeSeries
from lobemr.results.result import Result
from lobemr.segmentation.segment import segment


def segment_series(
    series: list[TimeSeries],
    frames: Frames,
    options: dict[str, Any],
    progress: Callable[[float, str], None],
) -> Result:
    progress(0, "Stacking the slices")
    exam = assemble_exam(series, frames)
    # Frees the frames that were not chosen.
    series.clear()
    return segment(exam, progress=progress, **options)
