"""The rule for a file that exists already.

It goes only once its successor is whole, and an input never does. What lobemr wrote and nobody
changed is replaced. Anything else may be someone's work: an image or label map is refused unless
the user asks to overwrite it, and a table or page is kept under another name.
"""

import hashlib
import itertools
import os
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lobemr.errors import InputError
from lobemr.storage.json_format import JsonFormat
from lobemr.storage.staging import (
    check_not_open,
    ending_of,
    name_scratch_file,
    sha256_of,
    staged_files,
)

# In each folder written to: the hash of each table as it was written.
_LEDGER = ".lobemr-tables"
_FORMAT = JsonFormat("lobemr tables", 1)


def check_writable(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse a path that is a folder or one of `inputs`, or where no file can be made."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file to write.")
    if path.exists() and any(other.exists() and path.samefile(other) for other in inputs):
        raise InputError(f"{path.name} is an input of this run. Write to another file.")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    # Not `tempfile`, which on Windows tries name after name where it may not write.
    trial = name_scratch_file(folder / path.name)
    try:
        trial.touch()
        trial.unlink()
    except OSError as error:
        raise InputError(
            f"Cannot write in {folder} ({error.strerror}). Choose another place."
        ) from error
    check_not_open(path)


def check_replaceable(path: Path, inputs: Iterable[Path], work: str, *, overwrite: bool) -> None:
    """Refuse to replace an image or label map that may be someone's work, unless `overwrite`.

    `work` says why it may be, as in "was edited", and is empty if it cannot be.
    """
    check_writable(path, inputs)
    if work and not overwrite and path.exists():
        raise InputError(
            f"{path.name} exists and {work}, so it was left as it is and nothing was written. "
            "Write to another place, or replace it with --overwrite."
        )


@contextmanager
def staged_tables(
    paths: Iterable[Path], say: Callable[[str], None] = lambda _: None, ours: Collection[str] = ()
) -> Iterator[dict[Path, Path]]:
    """Like `staged_files`, but keep each older file that someone may have changed.

    `say` is told its new name. `ours` holds the hashes of further files that lobemr wrote.
    """
    paths = list(paths)
    with naming_older_files(paths), staged_files(paths) as staged:
        yield staged
        hashes = {path: sha256_of(scratch) for path, scratch in staged.items() if scratch.exists()}
        older = [path for path in hashes if path.exists() and path.stat().st_size]
        for path in older:
            check_not_open(path)
        for path in older:
            if sha256_of(path) not in (*ours, hashes[path], hash_as_written(path)):
                kept = set_aside(path).name
                say(f"The earlier {path.name} may hold someone's changes, and is now {kept}.")
    for path, sha256 in hashes.items():
        # Runs side by side may clash here, which costs no more than a needless copy next time.
        with suppress(OSError, InputError):
            _FORMAT.write(path.parent / _LEDGER, {"written": _ledger(path) | {_key(path): sha256}})


@contextmanager
def naming_older_files(paths: Iterable[Path]) -> Iterator[None]:
    """If the block fails, its message says which of `paths` are from an earlier run."""
    older = ", ".join(path.name for path in paths if path.exists())
    try:
        yield
    except (InputError, OSError) as error:
        if older:
            raise InputError(f"{error}\nNot from this run, and left as it is: {older}") from error
        raise


def set_aside(path: Path) -> Path:
    """Rename `a.csv` to `a-kept-1.csv`, or to the next such name that is free."""
    ending = ending_of(path)
    stem = path.name.removesuffix(ending)
    names = (path.with_name(f"{stem}-kept-{number}{ending}") for number in itertools.count(1))
    return path.rename(next(name for name in names if not name.exists()))


def hash_as_written(path: Path) -> str:
    """Return the hash that `staged_tables` last wrote this file with; empty if it never did."""
    return _ledger(path).get(_key(path), "")


def _ledger(path: Path) -> dict[str, str]:
    return (_FORMAT.read(path.parent / _LEDGER) or {}).get("written", {})


def _key(path: Path) -> str:
    """Hash the file's name, which may be a patient's and would outlast the file."""
    return hashlib.sha256(os.fsencode(path.name)).hexdigest()
