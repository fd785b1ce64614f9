"""The subjects of a data folder, and the anatomy prepared from each once."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm import tqdm

from lobemr.errors import InputError
from lobemr.storage.staging import staged_file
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


def prepare_subjects(
    subjects: list[Subject],
    cache: Path,
    prepare: Callable[[Subject, np.random.Generator], np.ndarray],
) -> list[np.ndarray]:
    """Each subject's prepared array, made on first use and then mapped from `cache`."""
    arrays = []
    for subject in tqdm(subjects, desc="Preparing", unit="subject", leave=False, disable=None):
        path = cache / f"{subject.name}.npy"
        if not path.exists():
            rng = np.random.default_rng(zlib.crc32(subject.name.encode()))
            with staged_file(path) as scratch:
                np.save(scratch, prepare(subject, rng))
        arrays.append(np.asarray(np.load(path, mmap_mode="r")))
    return arrays
