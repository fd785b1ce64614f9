"""What the child process does for the panels. Plain Python, with no `slicer`."""

import hashlib
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lobemr.errors import InputError
from lobemr.exams.assembly import Frames, assemble_exam
from lobemr.exams.exam import Exam
from lobemr.exams.film import Film
from lobemr.exams.reading import read_exam
from lobemr.images.series import TimeSeries
from lobemr.images.volume import Volume
from lobemr.jobs.background import ProgressCallback
from lobemr.results.result import Result

if TYPE_CHECKING:
    from lobemr.functional.exam_maps import FunctionMaps, Settings


@dataclass(frozen=True)
class ExamOnDisk:
    """An exam whose frames stay in their files. `choice` holds keywords of `read_exam`."""

    path: str = field(repr=False)
    choice: dict[str, Any]
    frames: list[int]
    digest: str
    # As it was opened, if that is still known. It saves reading every header again.
    exam: Exam | None = field(default=None, repr=False)

    def read(self, frames: Frames = None) -> Exam:
        exam = self.exam or read_exam(self.path, frames=self.frames, **self.choice)
        if hash_frames(exam) != self.digest:
            raise InputError("The exam's files have changed since it was opened. Open it again.")
        if frames is None or np.array_equal(frames, exam.frames):
            return exam
        return read_exam(self.path, frames=frames, **self.choice)


@dataclass(frozen=True)
class ExamInMemory:
    """Copies of the scene's frames, with their DICOM `files` if their times are needed."""

    series: list[TimeSeries]
    files: list[Path] = field(default_factory=list, repr=False)

    def read(self, frames: Frames = None) -> Exam:
        exam = assemble_exam(self.series, frames)
        return _add_times(exam, self.files) if self.files else exam


ExamSource = ExamOnDisk | ExamInMemory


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


def segment_exam(
    source: ExamSource, frames: Frames, options: dict[str, Any], progress: ProgressCallback
) -> Result:
    from lobemr.segmentation.segment import segment

    progress(0, "Stacking the slices")
    return segment(source.read(frames), progress=progress, **options)


def map_exam(
    source: ExamSource,
    frames: Frames,
    lung: Volume,
    settings: "Settings",
    progress: ProgressCallback,
) -> tuple["FunctionMaps", bytes]:
    """Compute the maps, and return them also as the content of their file."""
    from lobemr.functional.exam_maps import compute_maps
    from lobemr.functional.map_files import MAPS_FILE, save_maps

    progress(0, "Computing ventilation and perfusion")
    maps = compute_maps(source.read(frames), lung, settings, progress)
    with tempfile.TemporaryDirectory() as folder:
        save_maps(maps, Path(folder))
        return maps, Path(folder, MAPS_FILE).read_bytes()


def register_film(
    source: ExamSource, maps: "FunctionMaps", progress: ProgressCallback
) -> TimeSeries:
    """Return the registered film in 256 greys, which takes a quarter of the memory."""
    from lobemr.functional.exam_maps import registered_film

    progress(0, "Preparing the film")
    film = registered_film(source.read(maps.frames), maps)
    white = np.nanpercentile(film.frames[0], 99) or 1
    greys = [
        np.nan_to_num(frame * (255 / white)).clip(0, 255).astype(np.uint8) for frame in film.frames
    ]
    return replace(film, frames=np.stack(greys))


def make_sample_study(folder: Path, progress: ProgressCallback) -> Path:
    """Generate and run the study of three children, or what is missing of it. Return its folder."""
    from lobemr.datasets.batch_folder import MARKER
    from lobemr.phantom.children import write_children
    from lobemr.study.batch import run_batch

    exams, study = folder / "exams", folder / "study"
    if not (exams.is_dir() and (study / MARKER).exists()):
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


def _add_times(exam: Exam, files: list[Path]) -> Exam:
    """Take each film's times from its headers, as Slicer's importer may have made its own up."""
    from lobemr.exams.dicom.headers import images_in
    from lobemr.exams.dicom.runs import frame_times, runs_of

    seen: dict[Any, Any] = {}
    runs = runs_of([image for file in files for image in images_in(file, seen)])
    slices = [images for run in runs for images in run.slices]

    def find_times(film: Film) -> np.ndarray | None:
        alike = [images for images in slices if len(images) == film.frame_count]
        offsets = [abs(film.grid.to_indices(images[0].grid.affine[:3, 3])[0]) for images in alike]
        return frame_times(alike[int(np.argmin(offsets))]) if alike else None

    return replace(exam, films=tuple(replace(film, times=find_times(film)) for film in exam.films))
