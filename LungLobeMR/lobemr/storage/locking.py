"""One writer at a time in a folder. The system frees a lock however its process ends."""

import errno
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from lobemr.errors import InputError

LOCK = ".lock"


@contextmanager
def locked(folder: Path, wait_seconds: float = 0) -> Iterator[None]:
    """Hold the folder's lock. Raises InputError if another holds it for over `wait_seconds`.

    The lock file goes afterwards, and so does a folder that was made only to hold it.
    """
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    deadline = time.monotonic() + wait_seconds
    while not (file := _take(folder / LOCK)):
        if time.monotonic() >= deadline:
            raise InputError(
                f"Another run is writing to {folder}, so the folder is in use. "
                "Wait for it or stop it, or choose another output."
            )
        time.sleep(0.05)
    try:
        yield
    finally:
        # Windows removes no file that anyone has open. Elsewhere it must go while still locked.
        if sys.platform == "win32":
            file.close()
        with file, suppress(OSError):
            (folder / LOCK).unlink()
            for path in made:
                path.rmdir()


def _take(path: Path) -> BinaryIO | None:
    """Return the lock file, open and locked, or None if another has it."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("ab")
    except (FileExistsError, NotADirectoryError):
        raise InputError(f"{path.parent} is a file, or lies in one. Give a folder.") from None
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS):
            raise
        raise InputError(
            f"{path.parent} is read-only. Ask for the right to write there, or work on a copy."
        ) from None
    # Work goes on where a network drive has no locks. The last holder may have removed the file.
    with suppress(FileNotFoundError):
        if try_lock(file.fileno()) is not False and os.path.samestat(
            os.fstat(file.fileno()), path.stat()
        ):
            return file
    file.close()
    return None


def check_locks(folder: Path, say: Callable[[str], None]) -> None:
    """Say so if the drive of a folder that is `locked` has no file locks."""
    with (folder / LOCK).open("ab") as file:
        if try_lock(file.fileno()) is None:
            say(
                "This drive has no file locks, so nothing keeps two runs or readers from saving "
                "one case at the same moment. Work on it one at a time, or use another drive."
            )


def try_lock(descriptor: int) -> bool | None:
    """Lock an open file. Return False if another has it locked, and None if nobody can."""
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return False if error.errno in (errno.EACCES, errno.EAGAIN) else None
    return True
