"""Reading an exam from whatever the user points at."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from lobemr.errors import InputError
from lobemr.exams.assembly import Frames, assemble_exam, stack_films
from lobemr.exams.dicom.walking import (
    exam_root,
    is_dicom,
    is_empty_dicom,
    list_files,
    sort_for_reading,
)
from lobemr.exams.exam import Exam
from lobemr.exams.film import split_into_films
from lobemr.exams.series_option import Series
from lobemr.exams.slice_files import find_slice_files
from lobemr.images.image_files import IMAGE_ENDINGS, is_image_file, open_series


def read_exam(
    path: Path | str,
    *,
    frames: Frames = None,
    series: Series = None,
    files: Sequence[Path] = (),
    containing: Path | None = None,
) -> Exam:
    """Read an exam from DICOM, from an image file, or from a folder of one NIfTI for each slice.

    `frames` overrules the choice of a mid-breath frame: one number from 0 for all slices, or one
    for each. Of a visit's series, the free-breathing time series is taken, or else the best still
    image of the chest; where two tie, the InputError lists them. `series` overrules that: see
    `series_option.Series`. `files` keeps to those of a DICOM folder's files, such as one visit's,
    and `containing` takes the exam that has this one among its files.
    """
    return _read(Path(path), frames, series, files, containing, as_map=False)


def read_map(path: Path, series: Series = None) -> Exam:
    """Read a map of measurements in its real unit, neither interpolated nor inverted.

    Among several series of a DICOM folder, none is preferred. `series` is for folders alone.
    """
    exam = _read(path, 0, series if exam_root(path).is_dir() else None, (), None, as_map=True)
    if exam.is_time_series:
        raise InputError(
            "It is a time series, not a map. Pick a frame with 'lobemr stack --frame'."
        )
    return exam


@contextmanager
def _hiding_file_names() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        # The error's own text has the file's name, which may have the patient's.
        raise InputError(
            f"A file or folder of the exam cannot be read: {error.strerror}. "
            "Check its permissions, or copy the exam again."
        ) from None


@_hiding_file_names()
def _read(
    path: Path,
    frames: Frames,
    series: Series,
    files: Sequence[Path],
    containing: Path | None,
    *,
    as_map: bool,
) -> Exam:
    """Read a file or folder. No message names a DICOM `path`, which may name the patient."""
    if is_image_file(path) or not path.exists():
        return assemble_exam([open_series(path)], frames)
    # Importing pydicom takes longer than reading most other images.
    from lobemr.exams.dicom.dicom_exam import read_dicom

    path, endings = exam_root(path), ", ".join(IMAGE_ENDINGS)
    if not path.is_dir():
        if is_empty_dicom(path):
            raise InputError("The file is empty or truncated. Copy or export it again.")
        if not is_dicom(path):
            raise InputError(
                f"The file is not an image. Give DICOM, or a file ending in {endings}."
            )
        return read_dicom(
            [path], frames, series, as_map=as_map, containing=None if as_map else path
        )
    files = sort_for_reading(files) if files else list_files(path)
    empty = {file for file in files if is_empty_dicom(file)}
    if images := [file for file in files if is_dicom(file) and file not in empty]:
        exam = read_dicom(images, frames, series, as_map=as_map, containing=containing)
        return _note_empty_files(exam, empty, images)
    if slices := find_slice_files(path, series if isinstance(series, str) else ""):
        films = [film for file in slices for film in split_into_films(open_series(file))]
        # dcm2niix turns each picture over, and with it the normal.
        exam = stack_films(films, frames, as_map=as_map, front_first=True)
        others = sum(map(is_image_file, path.iterdir())) - len(slices)
        note = f"Used: {len(slices)} NIfTI files of one slice each. Images left out: {others}."
        return replace(exam, notes=(*exam.notes, note)) if others else exam
    if not any(path.iterdir()):
        raise InputError("The folder is empty. Give the folder that holds the exam.")
    raise InputError(
        "The folder holds no DICOM, and no NIfTI files that are the slices of just one exam. "
        f"Unpack any archive in it, or give one file ending in {endings}."
    )


def _note_empty_files(exam: Exam, empty: set[Path], images: list[Path]) -> Exam:
    """Add a note on empty files. They may be strays, and so are no reason to refuse the exam."""
    # Many files are named by their UID, and so end in a number of their own.
    endings = {file.suffix.lower().rstrip(".0123456789") for file in images}
    count = sum(file.suffix.lower().rstrip(".0123456789") in endings for file in empty)
    note = (
        f"Empty files that are named like the DICOM files were left out: {count}. "
        "If the copy was interrupted, copy the exam again."
    )
    return replace(exam, notes=(*exam.notes, note), incomplete=note) if count else exam
