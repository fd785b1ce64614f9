"""Reading an exam from whatever the user points at."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lobemr.errors import InputError
from lobemr.exams.assembly import Frames, assemble_exam
from lobemr.exams.dicom.walking import exam_root, is_dicom, is_stump, list_files, sort_for_reading
from lobemr.exams.exam import Exam
from lobemr.images.image_files import IMAGE_ENDINGS, is_image_file, open_series

_Series = int | Sequence[int] | None


def read_exam(
    path: Path | str, *, frames: Frames = None, series: _Series = None, files: Sequence[Path] = ()
) -> Exam:
    """Read an exam from a DICOM folder or file, or from a NIfTI, NRRD or MetaImage file.

    `frames` overrules the choice of a mid-breath frame: one number from 0 for all slices, or one
    for each. Where DICOM holds several exams, the InputError lists them and `series` takes a
    number from that list, or several to join. `files` keeps to those of a DICOM folder's files,
    such as one visit's.
    """
    return _read(Path(path), frames, series, files, as_map=False)


def read_map(path: Path, series: int | None = None) -> Exam:
    """Read a map of measurements in its real unit, neither interpolated nor inverted.

    Among several series of a DICOM folder, none is preferred. `series` is for folders alone.
    """
    exam = _read(path, 0, series if exam_root(path).is_dir() else None, (), as_map=True)
    if exam.is_time_series:
        raise InputError(
            "It is a time series, not a map. Pick a frame with 'lobemr stack --frame'."
        )
    return exam


def _read(
    path: Path, frames: Frames, series: _Series, files: Sequence[Path], *, as_map: bool
) -> Exam:
    if is_image_file(path) or not path.exists():
        return assemble_exam([open_series(path)], frames)
    try:
        return _read_dicom(exam_root(path), frames, series, files, as_map=as_map)
    except OSError as error:
        # The error's own text has the file's name, which may have the patient's.
        raise InputError(
            f"A file or folder of the exam cannot be read: {error.strerror}. "
            "Check its permissions, or copy the exam again."
        ) from None


def _read_dicom(
    path: Path, frames: Frames, series: _Series, files: Sequence[Path], *, as_map: bool
) -> Exam:
    """Read a DICOM file or folder. No message names `path`, which may name the patient."""
    # Importing pydicom takes longer than reading most other images.
    from lobemr.exams.dicom.dicom_exam import read_dicom

    endings = ", ".join(IMAGE_ENDINGS)
    if not path.is_dir():
        if is_stump(path):
            raise InputError("The file is empty or truncated. Copy or export it again.")
        if not is_dicom(path):
            raise InputError(
                f"The file is not an image. Give DICOM, or a file ending in {endings}."
            )
        return read_dicom([path], frames, series, as_map=as_map)
    files = sort_for_reading(files) if files else list_files(path)
    stumps = {file for file in files if is_stump(file)}
    if images := [file for file in files if is_dicom(file) and file not in stumps]:
        return _note_stumps(read_dicom(images, frames, series, as_map=as_map), stumps, images)
    if not any(path.iterdir()):
        raise InputError("The folder is empty. Give the folder that holds the exam.")
    raise InputError(
        "The folder holds no DICOM. Unpack any archive in it, "
        f"or give one file ending in {endings}."
    )


def _note_stumps(exam: Exam, stumps: set[Path], images: list[Path]) -> Exam:
    """Add a note on empty files. They may be strays, and so are no reason to refuse the exam."""
    # Many files are named by their UID, and so end in a number of their own.
    endings = {file.suffix.lower().rstrip(".0123456789") for file in images}
    count = sum(file.suffix.lower().rstrip(".0123456789") in endings for file in stumps)
    note = (
        f"Empty files that are named like the DICOM files were left out: {count}. "
        "If the copy was interrupted, copy the exam again."
    )
    return replace(exam, notes=(*exam.notes, note)) if count else exam
