"""Reading a CT and its lobes, and refusing what is neither."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import numpy as np

from lobemr.anatomy.anatomy import Declared
from lobemr.datasets.cases import Case
from lobemr.errors import InputError
from lobemr.exams.dicom.identity import identify
from lobemr.exams.reading import read_exam
from lobemr.images.orientation import reorient
from lobemr.images.volume import Volume
from lobemr.labels.label_maps import read_labels
from lobemr.synthesis.labelling.checks import check_ct, check_lobes, require_lobes
from lobemr.synthesis.pusterla.preparation import clip_hu


def read_ct(scan: Case, say: Callable[[str], None]) -> Volume:
    exam = read_exam(scan.path, series=scan.series, files=scan.files)
    identity = identify(exam.sources[0].path) if exam.sources else None
    if identity and identity.modality not in ("", "CT", "OT"):
        raise InputError(f"This DICOM series is {identity.modality}, not CT. Give a chest CT.")
    check_ct(exam.stack)
    for note in exam.notes:
        say(note)
    return exam.stack


def read_lobes(path: Path, ct: Volume, declared: Declared) -> Volume:
    lobes = require_lobes(read_labels(path, declared=declared))
    check_lobes(lobes, ct)
    return lobes


def digest_of(ct: Volume) -> str:
    """Hash a CT's voxels, alike in any file format and axis order."""
    values = clip_hu(reorient(ct).voxels[::4, ::4, ::4])
    return hashlib.sha256(np.rint(values).astype("<i2").tobytes()).hexdigest()[:16]
