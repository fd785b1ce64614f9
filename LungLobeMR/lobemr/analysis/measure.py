"""From a free-breathing exam to its lobes, maps and defects, in one call."""

from collections.abc import Callable, Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import SimpleITK as sitk

from lobemr.analysis.analysis import Analysis
from lobemr.analysis.function_table import FunctionSummary
from lobemr.analysis.reporting import to_notebook_html
from lobemr.analysis.request import Request
from lobemr.analysis.saving import save_analysis
from lobemr.analysis.steps import analyse
from lobemr.anatomy.anatomy import Declared
from lobemr.exams.assembly import Frames
from lobemr.exams.exam import Exam
from lobemr.exams.series_option import Series
from lobemr.functional.defects import DEFAULT_RULE, DefectRule
from lobemr.functional.exam_maps import METHOD_NAMES, FunctionMaps, Settings
from lobemr.images.volume import Volume
from lobemr.jobs.background import ProgressCallback
from lobemr.results.result import Result
from lobemr.segmentation.models import Models
from lobemr.segmentation.segment import FileName


class FunctionResult(Analysis):
    """The analysis of a time series, which always has maps."""

    maps: FunctionMaps
    summary: FunctionSummary

    @property
    def ventilation(self) -> Volume:
        return self.maps.ventilation

    @property
    def perfusion(self) -> Volume:
        return self.maps.perfusion

    @property
    def defects(self) -> Volume:
        return self.summary.defects

    def _repr_html_(self) -> str:
        return to_notebook_html(self)

    def save(
        self,
        folder: FileName,
        *,
        overwrite: bool = False,
        dicom: bool = False,
        say: Callable[[str], None] = lambda _: None,
    ) -> Path:
        """Write the exam's folder as `lobemr function` does, and return the report's path."""
        return save_analysis(self, Path(folder), overwrite=overwrite, dicom=dicom, say=say)


def measure_function(
    exam: FileName | sitk.Image | Exam,
    *,
    lobes: FileName | Result | None = None,
    lung_mask: FileName | Volume | None = None,
    method: str = METHOD_NAMES[0],
    rule: str | DefectRule = DEFAULT_RULE,
    skip_slices: Sequence[int] = (),
    frame_seconds: float | None = None,
    pulse: float | None = None,
    situs: str | None = "auto",
    absent: str | Iterable[str] = (),
    frames: Frames = None,
    series: Series = None,
    models: Models | FileName | Sequence[FileName] = (),
    progress: ProgressCallback | None = None,
) -> FunctionResult:
    """Map ventilation and perfusion, and count their defects by lobe. Nothing is written.

    exam: a DICOM folder or a 4D image of a free-breathing time series.
    lobes: corrected lobes, in place of segmenting. The frames in their record are used.
    lung_mask: a lung mask to keep. A single slice may then lie in any plane.
    method: one of METHOD_NAMES. rule: one of RULE_NAMES, or a DefectRule.
    skip_slices: slices to leave out, counted from 1.
    frame_seconds: the time from frame to frame, in place of what the files state.
    pulse: the heart rate that was recorded during the exam, in beats a minute.
    The other arguments are those of `segment`.

    What cannot be measured is NaN in a map and None in a row, whose notes give the reason.
    Raises InputError, which names the cause and the way out, for input it cannot use.
    """
    if isinstance(models, str | PathLike):
        models = [models]
    request = Request(
        exam.frames if isinstance(exam, Exam) and frames is None else frames,
        series,
        lobes=as_path(lobes),
        lung_mask=as_path(lung_mask),
        declared=Declared.parse(situs, absent),
        models=models if isinstance(models, Models) else tuple(map(Path, models)),
        function=Settings(method, skip_slices, frame_seconds, pulse),
        needs_maps=True,
        rule=DefectRule.named(rule) if isinstance(rule, str) else rule,
    )
    return FunctionResult(**vars(analyse(as_path(exam), request, progress=progress)))


def as_path(given: Any) -> Any:
    return Path(given) if isinstance(given, str | PathLike) else given
