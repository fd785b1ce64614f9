"""What the child process does for the panels. Plain Python, with no `slicer`."""

import hashlib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from lobemr.analysis.analysis import Analysis
from lobemr.analysis.facts import is_same_image
from lobemr.analysis.request import Request
from lobemr.analysis.steps import analyse, digest_source
from lobemr.errors import InputError
from lobemr.exams.assembly import assemble_exam, with_frames
from lobemr.exams.exam import Exam
from lobemr.exams.reading import read_exam
from lobemr.functional.exam_maps import registered_film
from lobemr.images.series import TimeSeries
from lobemr.jobs.background import ProgressCallback
from lobemr.study import review


class ExamSource(Protocol):
    def read(self) -> Exam: ...


@dataclass(frozen=True)
class ExamOnDisk:
    """An exam whose frames stay in their files. `choice` holds keywords of `read_exam`."""

    path: str = field(repr=False)
    choice: dict[str, Any] = field(repr=False)
    # Those that were shown on opening it, and a digest of them.
    frames: list[int] | None = None
    digest: str = ""
    # As it was opened, if that is still known. It saves reading every header again.
    exam: Exam | None = field(default=None, repr=False)

    def read(self) -> Exam:
        exam = self.exam or read_exam(self.path, frames=self.frames, **self.choice)
        if self.digest and hash_frames(exam) != self.digest:
            raise InputError("The exam's files have changed since it was opened. Open it again.")
        return exam


@dataclass(frozen=True)
class ExamInMemory:
    series: list[TimeSeries]

    def read(self) -> Exam:
        return assemble_exam(self.series, None)


@dataclass(frozen=True)
class ExamOfCase:
    opened: review.OpenCase

    def read(self) -> Exam:
        return review.read_case_exam(self.opened)


def hash_frames(exam: Exam) -> str:
    """Hash the frames that are in the stack, as their files hold them now."""
    digest = hashlib.sha256()
    for film, frame in zip(exam.films, exam.frames, strict=True):
        digest.update(film.read_frames([frame]).tobytes())
    return digest.hexdigest()


def open_files(
    path: Path, choice: dict[str, Any], progress: ProgressCallback = lambda *_: None
) -> ExamOnDisk:
    progress(0, "Reading the exam")
    exam = read_exam(path, **choice)
    return ExamOnDisk(str(path.absolute()), choice, list(exam.frames), hash_frames(exam), exam)


def analyse_exam(
    source: ExamSource | None,
    request: Request,
    previous: Analysis | None,
    progress: ProgressCallback,
) -> tuple[Analysis, set[str]]:
    """Analyse an exam. Return the UIDs of all its DICOM images too."""
    progress(0, "Reading the exam")
    exam, digest = source and (_read_again(source, previous) if previous else source.read()), ""
    # With this digest, a batch takes the exam's folder over.
    if isinstance(source, ExamOnDisk) and source.digest:
        asked = replace(request, series=source.choice.get("series"))
        digest = digest_source(Path(source.path), asked)
    analysis = analyse(exam, request, previous, progress, source=digest)
    # The numbers are cached, so the window does not wait for them.
    assert analysis.numbers
    films = exam.films if exam else ()
    return analysis, {image.sop_instance_uid for film in films for image in film.sources}


def register_frames(
    source: ExamSource, analysis: Analysis, progress: ProgressCallback
) -> TimeSeries:
    """Return the registered frames in 256 greys, which take a quarter of the memory."""
    progress(0, "Preparing the cine")
    assert analysis.computed_maps
    cine = registered_film(_read_again(source, analysis), analysis.computed_maps)
    white = np.nanpercentile(cine.frames[0], 99) or 1
    greys = [
        np.nan_to_num(frame * (255 / white)).clip(0, 255).astype(np.uint8) for frame in cine.frames
    ]
    return replace(cine, frames=np.stack(greys))


def _read_again(source: ExamSource, analysis: Analysis) -> Exam:
    """Read the very exam that was analysed, at the frames of its lobes."""
    exam = source.read()
    if frames := analysis.segmentation.frames:
        exam = with_frames(exam, frames)
    if not is_same_image(exam.stack, analysis.image):
        raise InputError("The lobes were made on other images than these. Click Segment lobes.")
    return exam


def make_sample_study(folder: Path, progress: ProgressCallback) -> Path:
    """Generate and run the study of three children, or what is missing of it. Return its folder."""
    from lobemr.datasets.batch_folder import is_batch_output
    from lobemr.phantom.children import write_children
    from lobemr.study.batch import run_batch

    exams, study = folder / "exams", folder / "study"
    if not (exams.is_dir() and is_batch_output(study)):
        write_children(exams, progress=lambda fraction, step: progress(0.3 * fraction, step))
    run_batch(
        exams, study, progress=lambda n, of: progress(0.3 + 0.6 * n / of, "Running the exams")
    )
    return study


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
