"""The child process: plain Python, with no `slicer`. `job.py` starts it and reads its folder.

The pickles pass between two processes of one user, in a private folder, and are never kept.
"""

import os
import pickle
from pathlib import Path

from lobemr.errors import InputError
from lobemr.storage.staging import staged_file

FOLDER_VARIABLE = "LUNGLOBEMR_JOB"
REQUEST, ANSWER, LOG = "request.pickle", "answer.pickle", "log.txt"
PID, PROGRESS = "pid:", "progress:"


def report(fraction: float, step: str) -> None:
    print(PROGRESS, fraction, step, flush=True)


def main(folder: Path) -> None:
    # Cancelling removes the request and then kills the PID it finds in the log. As the PID goes
    # out first, a worker too young to be killed finds no request and ends here.
    print(PID, os.getpid(), flush=True)
    with (folder / REQUEST).open("rb") as file:
        function, arguments = pickle.load(file)
    # The images should not outlive a crash of Slicer.
    (folder / REQUEST).unlink()

    answer: object
    try:
        answer = function(*arguments, report)
    except InputError as error:
        answer = error
    except OSError as error:
        # Its text has a path, which may name a patient and so must stay out of the log.
        answer = InputError(str(error))
    with staged_file(folder / ANSWER) as scratch, scratch.open("wb") as file:
        pickle.dump(answer, file, pickle.HIGHEST_PROTOCOL)


if __name__ == "__main__":
    main(Path(os.environ[FOLDER_VARIABLE]))
