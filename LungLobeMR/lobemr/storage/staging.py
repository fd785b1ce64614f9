"""Writing files whole or not at all."""

import hashlib
import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from lobemr.errors import InputError

_SCRATCH = ".partial-"


@contextmanager
def staged_files(paths: Iterable[Path]) -> Iterator[dict[Path, Path]]:
    """Yield a scratch file for each path. They replace the paths only if the block succeeds.

    They are put in place in the order given. A path whose scratch file was not written stays as
    it is. A scratch name ends like its path, since writers pick their format from the ending.
    """
    mark = f"{_SCRATCH}{secrets.token_hex(4)}-"
    staged = {path: path.with_name(mark + path.name) for path in paths}
    for path in staged:
        path.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield staged
        written = {path: scratch for path, scratch in staged.items() if scratch.exists()}
        for path, scratch in written.items():
            check_not_open(path)
            # A network drive may report that it is full only now.
            with scratch.open("rb+") as file:
                os.fsync(file)
        for path, scratch in written.items():
            scratch.replace(path)
    finally:
        for scratch in staged.values():
            scratch.unlink(missing_ok=True)


@contextmanager
def staged_file(path: Path) -> Iterator[Path]:
    """Yield a scratch file that replaces `path` only if the block succeeds."""
    with staged_files([path]) as staged:
        yield staged[path]


def check_not_open(path: Path) -> None:
    """Refuse a file that cannot be replaced, as one that Excel has open on Windows."""
    try:
        path.replace(path)
    except FileNotFoundError:
        return
    except PermissionError as error:
        raise InputError(
            f"{path.name} cannot be replaced. If another program has it open, close it there."
        ) from error


def remove_scratch_files(folder: Path) -> None:
    """Remove what a killed run left in `folder`. Call it only while holding the folder's lock."""
    for scratch in folder.glob(f"{_SCRATCH}*"):
        scratch.unlink()


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
