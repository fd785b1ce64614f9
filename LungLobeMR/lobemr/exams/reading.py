"""Reading an exam from whatever the user points at."""

from collections.abc import Sequence
from pathlib import Path

from lobemr.exams.assembly import Frames, assemble_exam
from lobemr.exams.exam import Exam
from lobemr.images.files import read_series


def read_exam(
    path: Path, *, frames: Frames = None, series: int | Sequence[int] | None = None
) -> Exam:
    """The stack in a DICOM folder or file, or in a NIfTI, NRRD or MetaImage file."""
    return assemble_exam([read_series(Path(path))], frames)
