"""One run at a time in a folder. The system frees the lock however the process ends."""

import errno
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lobemr.errors import InputError


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".lock").open("ab") as file:
        try:
            _lock(file.fileno())
        except OSError as error:
            # Any other error comes from a network drive that has no locks.
            if error.errno in (errno.EACCES, errno.EAGAIN):
                raise InputError(
                    f"Another run is training in {folder}. Stop it, or choose another output."
                ) from error
        yield


def _lock(descriptor: int) -> None:
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
