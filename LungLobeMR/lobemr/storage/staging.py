"""Writing files whole or not at all."""

import hashlib
import os
import secrets
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lobemr.errors import InputError

_SCRATCH = ".partial-"
# On Windows a virus scanner, or anyone reading a file, holds it for a moment.
_PAUSES_SECONDS = (0.02, 0.05, 0.1, 0.3, 0.5)


@contextmanager
def staged_files(paths: Iterable[Path]) -> Iterator[dict[Path, Path]]:
    """Yield a scratch file for each path. They replace the paths only if the block succeeds.

    They are put in place in the order given. A path whose scratch file was not written stays as
    it is.
    """
    staged = {path: name_scratch_file(path) for path in paths}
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
            replace_file(scratch, path)
    finally:
        for scratch in staged.values():
            scratch.unlink(missing_ok=True)


@contextmanager
def staged_file(path: Path) -> Iterator[Path]:
    """Yield a scratch file that replaces `path` only if the block succeeds."""
    with staged_files([path]) as staged:
        yield staged[path]


def name_scratch_file(path: Path) -> Path:
    """Name a new file beside `path`: briefly, for Windows, and with the ending that writers use."""
    return path.with_name(_SCRATCH + secrets.token_hex(4) + ending_of(path))


def ending_of(path: Path) -> str:
    """Return the last suffix, or both of `.nii.gz` and `.seg.nrrd`, in the name's own case."""
    both = "".join(path.suffixes[-2:])
    return both if both.lower() in (".nii.gz", ".seg.nrrd") else path.suffix


def check_not_open(path: Path) -> None:
    """Refuse a file that cannot be replaced, as one that Excel has open on Windows."""
    with suppress(FileNotFoundError):
        replace_file(path, path)


def replace_file(source: Path, target: Path) -> None:
    """Rename a file or folder, waiting a moment for whoever has it open."""
    for pause in _PAUSES_SECONDS:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(pause)
    raise InputError(
        f"{target.name} cannot be replaced. If another program has it open, close it there."
    )


def remove_scratch_files(folder: Path) -> None:
    """Remove what a killed run left in `folder`. Call it only while holding the folder's lock."""
    for scratch in folder.glob(f"{_SCRATCH}*"):
        if scratch.is_dir():
            shutil.rmtree(scratch)
        else:
            scratch.unlink()


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
