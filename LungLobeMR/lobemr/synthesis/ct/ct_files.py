"""Reading a CT and its lobes, and refusing what is neither."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from lobemr.anatomy.structures import LOBES
from lobemr.datasets.first_headers import image_header
from lobemr.errors import InputError
from lobemr.exams.reading import read_exam
from lobemr.images.image_files import read_volume
from lobemr.images.orientation import reorient
from lobemr.images.volume import Volume
from lobemr.labels.label_files import read_labels
from lobemr.labels.segment_files import read_segments
from lobemr.synthesis.labelling.checks import check_ct, check_lobes
from lobemr.synthesis.labelling.numbering import WHOLE_LUNGS, lobes_by_number
from lobemr.synthesis.pusterla.preparation import clip_hu

Series = int | Sequence[int] | None


def read_ct(path: Path, series: Series, say: Callable[[str], None]) -> tuple[Volume, str]:
    """The CT, and its DICOM patient ID if it has one."""
    exam = read_exam(path, series=series)
    header = (image_header(exam.sources[0].path) if exam.sources else None) or {}
    if (modality := header.get("Modality")) not in (None, "", "CT", "OT"):
        raise InputError(f"This DICOM series is {modality}, not CT. Give a chest CT.")
    check_ct(exam.stack)
    for note in exam.notes:
        say(note)
    return exam.stack, str(header.get("PatientID") or "")


def read_lobes(path: Path, ct: Volume) -> Volume:
    """From a Slicer segmentation by its segments' names, or from a label map by its numbers."""
    if path.suffix.lower() == ".nrrd" and read_segments(path)[1]:
        lobes, structures = read_labels(path)
        if structures != LOBES:
            raise InputError(WHOLE_LUNGS)
    else:
        lobes = lobes_by_number(read_volume(path))
    check_lobes(lobes, ct)
    return lobes


def digest_of(ct: Volume) -> str:
    """The same for one CT in any file format and axis order."""
    values = clip_hu(reorient(ct).voxels[::4, ::4, ::4])
    return hashlib.sha256(np.rint(values).astype("<i2").tobytes()).hexdigest()[:16]
