"""Telling a segmentation's file from an image's."""

import re
from pathlib import Path

import numpy as np

from lobemr.errors import InputError
from lobemr.evaluation.case_names import is_role, without_ending
from lobemr.images.image_files import is_image_file, read_volume
from lobemr.results.record import read_record

_MOST_LABELS = 32


def label_files(folder: Path) -> list[Path]:
    return sorted(p for p in folder.iterdir() if not p.name.startswith(".") and is_label_file(p))


def is_label_file(path: Path) -> bool:
    if not is_image_file(path):
        return False
    if path.name.lower().endswith(".seg.nrrd") or read_record(path) is not None:
        return True
    last_word = words_of(path)[-1]
    # Scanners call series "T2 lung" too, so there the voxels decide.
    return _has_few_values(path) if last_word in ("lung", "lungs") else is_role(last_word)


def words_of(path: Path) -> list[str]:
    return re.split(r"[-_. ]+", without_ending(path.name).casefold())


def _has_few_values(path: Path) -> bool:
    try:
        return len(np.unique(read_volume(path).voxels[:, ::2, ::2])) <= _MOST_LABELS
    except InputError:
        return False
