"""One writer at a time in a folder. The system frees a lock however its process ends."""

import errno
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lobemr.errors import InputError

LOCK = ".lock"


@contextmanager
def locked(folder: Path, wait_seconds: float = 0) -> Iterator[None]:
    """Hold the folder's lock. Raises InputError if another holds it for over `wait_seconds`."""
    folder.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + wait_seconds
    with (folder / LOCK).open("ab") as file:
        # None is a network drive that has no locks, where work must go on without one.
        while try_lock(file.fileno()) is False:
            if time.monotonic() >= deadline:
                raise InputError(
                    f"Another run is writing to {folder}, so the folder is in use. "
                    "Wait for it or stop it, or choose another output."
                )
            time.sleep(0.05)
        yield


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
