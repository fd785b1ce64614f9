"""The subjects of a data folder, and the anatomy prepared from each once."""

import hashlib
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm import tqdm

from lobemr.errors import InputError
from lobemr.images.image_files import read_volume
from lobemr.storage.staging import staged_file
from lobemr.synthesis.pusterla.manifest import LOBES
from lobemr.synthesis.pusterla.training_set import TrainingSet
from lobemr.tables.csv_reading import read_csv


@dataclass(frozen=True)
class Subject:
    name: str
    file: Path
    collection: str
    licence: str


def subjects_of(folder: Path, use: str, file_name: str) -> list[Subject]:
    """The rows of `folder`'s manifest whose `use` is "train" or "validate"."""
    rows = read_csv(folder / "manifest.csv", required=("id", "use"))
    subjects = [
        Subject(row["id"], folder / row["id"] / file_name, row["collection"], row["licence"])
        for row in rows
        if row["use"].lower() == use
    ]
    if shared := {subject.name for subject in subjects} & {
        row["id"] for row in rows if row["use"].lower() != use
    }:
        raise InputError(
            f"{folder / 'manifest.csv'} gives two uses to: {', '.join(sorted(shared))}."
        )
    if not subjects:
        raise InputError(f"{folder / 'manifest.csv'} has no row whose use is {use!r}.")
    if absent := [subject.name for subject in subjects if not subject.file.is_file()]:
        raise InputError(f"In {folder}, {file_name} is missing for: {', '.join(absent)}.")
    return subjects


def subjects_in_set(cts: TrainingSet) -> list[Subject]:
    """Name a set's CTs after their lobes' content. Only one of a stated collection keeps its id."""
    subjects = []
    for member in cts.subjects:
        file = cts.folder / member.name / LOBES
        digest = hashlib.sha256(read_volume(file).voxels.tobytes()).hexdigest()[:12]
        name = f"{member.name if member.collection else 'ct'}-{digest}"
        subjects.append(Subject(name, file, member.collection or "The site's CT", member.licence))
    return subjects


class Prepared:
    """An array for each subject, made once from its index and kept in the folder `cache`."""

    def __init__(
        self,
        subjects: list[Subject],
        cache: Path,
        prepare: Callable[[int, np.random.Generator], np.ndarray],
    ) -> None:
        self._paths = [cache / f"{subject.name}.npy" for subject in subjects]
        for index, path in enumerate(tqdm(self._paths, "Preparing", leave=False, disable=None)):
            if not path.exists():
                rng = np.random.default_rng(zlib.crc32(path.stem.encode()))
                with staged_file(path) as scratch:
                    np.save(scratch, prepare(index, rng))

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: int) -> np.ndarray:
        # Mapped anew each time: a thousand subjects would otherwise run out of open files.
        return np.asarray(np.load(self._paths[index], mmap_mode="r"))
