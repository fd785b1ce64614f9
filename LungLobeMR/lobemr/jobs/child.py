"""The child process of a BackgroundJob: it answers each request that appears in the job's folder.

The pickles pass between two processes of one user, in a private folder, and are never kept.
"""

import os
import pickle
import shutil
import signal
import sys
import threading
import time
import traceback
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from lobemr.errors import InputError, user_message
from lobemr.storage.locking import LOCK, try_lock
from lobemr.storage.staging import staged_file

FOLDER_VARIABLE = "LOBEMR_JOB"
REQUEST, ANSWER, LOG = "request.pickle", "answer.pickle", "log.txt"
PID, PROGRESS = "pid:", "progress:"
POLL_SECONDS = 0.01


class Bug(NamedTuple):
    """An unexpected error. Only `frames` may be logged, as `text` can quote a patient's folder."""

    text: str
    frames: str


def send(path: Path, *contents: object) -> None:
    with staged_file(path) as scratch, scratch.open("wb") as file:
        for content in contents:
            pickle.dump(content, file, pickle.HIGHEST_PROTOCOL)


def serve(folder: Path) -> None:
    # Cancelling removes the request and then kills the PID it finds in the log. As the PID goes
    # out first, a child too young to be killed finds no request, and ends with the folder.
    print(PID, os.getpid(), flush=True)
    # Ctrl-C is the parent's to handle.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, args=[folder], daemon=True).start()
    while True:
        if (folder / REQUEST).exists():
            send(folder / ANSWER, _answer(folder / REQUEST))
        time.sleep(POLL_SECONDS)


def _answer(request: Path) -> object:
    try:
        try:
            with request.open("rb") as file:
                working_folder, import_path = pickle.load(file)
                os.chdir(working_folder)
                sys.path += [entry for entry in import_path if entry not in sys.path]
                function, arguments = pickle.load(file)
        finally:
            request.unlink(missing_ok=True)
        return function(*arguments, _report)
    except Exception as error:
        if message := user_message(error):
            # As it is where it can be, since a panel acts on the kind of InputError.
            is_own = isinstance(error, InputError) and message == str(error)
            return error if is_own else InputError(message)
        kind = type(error).__name__
        return Bug(f"{kind}: {error}", "".join(traceback.format_tb(error.__traceback__)) + kind)
    finally:
        sys.stdout.flush()


def _report(fraction: float, step: str) -> None:
    print(PROGRESS, fraction, " ".join(step.split()), flush=True)


def _end_with_parent(folder: Path) -> None:
    """End this process once the parent's lock is free, and leave no image behind."""
    with suppress(FileNotFoundError), (folder / LOCK).open("rb+") as file:
        while not try_lock(file.fileno()) and folder.exists():
            time.sleep(0.2)
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(130)


if __name__ == "__main__":
    # By its own name, so that the parent can unpickle a Bug.
    from lobemr.jobs import child

    child.serve(Path(os.environ[FOLDER_VARIABLE]))
