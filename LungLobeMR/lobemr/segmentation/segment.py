"""From an exam to a result, in one call."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import SimpleITK as sitk

from lobemr.exams.assembly import Frames, assemble_exam
from lobemr.exams.exam import Exam
from lobemr.exams.reading import read_exam
from lobemr.exams.series_option import Series
from lobemr.images.formats.itk_files import series_of
from lobemr.images.series import TimeSeries
from lobemr.images.volume import Volume
from lobemr.labels.label_maps import read_lung_mask
from lobemr.results.flags import find_exam_flags
from lobemr.results.result import Result
from lobemr.segmentation.models import FuzzyClusters, Models, load_models
from lobemr.segmentation.pipeline import segment_volume

FileName = str | PathLike[str]
_NOT_PLACED = "Give a path, a SimpleITK image or a Volume: a bare array has no left and right."


def segment(
    exam: FileName | sitk.Image | Volume | Exam,
    *,
    lung_mask: FileName | sitk.Image | Volume | None = None,
    lung_only: bool = False,
    situs: str | None = "auto",
    absent: str | Iterable[str] = (),
    frames: Frames = None,
    series: Series = None,
    models: Models | FileName | Sequence[FileName] = (),
    progress: Callable[[float, str], None] | None = None,
) -> Result:
    """Segment the lobes, or with `lung_only` the two lungs. Nothing is written.

    exam: an image file, a DICOM folder or file, or an image in memory.
    lung_mask: a lung mask to keep voxel for voxel, in place of the network's.
    situs: "solitus" or "inversus" overrules what the image shows. Sides always follow the header.
    absent: lobes or a lung that were removed, as in "RML" or ["left"].
    frames: of a time series, one for all slices or one for each, from 0. Default: mid-breath.
    series: text in its description, "dicom:4", or its place in the list that a refusal shows.
    models: model folders that replace the shipped ones, or what `load_models` gave.
    progress: called with the fraction done and the name of the step.

    Raises InputError, which names the cause and the way out, for input it cannot use.
    """
    inputs = tuple(Path(given) for given in (exam, lung_mask) if isinstance(given, str | PathLike))
    if not isinstance(models, Models):
        models = load_models(models)
    if isinstance(lung_mask, str | PathLike):
        lung_mask = read_lung_mask(Path(lung_mask))
    elif isinstance(lung_mask, sitk.Image):
        lung_mask = series_of(lung_mask).frame(0)
    elif not isinstance(lung_mask, Volume | None):
        raise TypeError(f"lung_mask: {_NOT_PLACED}")
    if progress and isinstance(exam, str | PathLike):
        progress(0.0, "Reading the exam")
    exam = as_exam(exam, frames, series)
    found = segment_volume(
        exam.stack,
        lung_mask=lung_mask,
        lung_only=lung_only,
        situs=situs,
        absent=absent,
        models=models,
        progress=progress,
    )
    notes = exam.notes
    if lung_mask is None and isinstance(models.lung, FuzzyClusters):
        notes += (f"The lungs were found by spatial fuzzy c-means ({models.lung}).",)
    return replace(
        found,
        frames=exam.frames if exam.is_time_series else None,
        sources=exam.sources,
        notes=notes,
        inputs=inputs,
        findings=(*found.findings, *find_exam_flags(exam)),
    )


def as_exam(exam: FileName | sitk.Image | Volume | Exam, frames: Frames, series: Series) -> Exam:
    if isinstance(exam, str | PathLike):
        return read_exam(Path(exam), frames=frames, series=series)
    if isinstance(exam, Exam):
        return exam
    if isinstance(exam, Volume):
        return assemble_exam([TimeSeries(exam.voxels[None], exam.grid)], frames)
    if isinstance(exam, sitk.Image):
        return assemble_exam([series_of(exam)], frames)
    raise TypeError(_NOT_PLACED)
