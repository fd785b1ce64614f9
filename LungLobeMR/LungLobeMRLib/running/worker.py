"""The child process: plain Python, with no `slicer`. `job.py` starts it and reads its folder.

The pickles pass between two processes of one user, in a private folder, and are never kept.
"""

import os
import pickle
from pathlib import Path

from lobemr.errors import InputError
from lobemr.files import written_whole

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
        series, frames, options = pickle.load(file)
    # The images should not outlive a crash of Slicer.
    (folder / REQUEST).unlink()

    from lobemr.exams.assembly import assemble_exam
    from lobemr.results.segmenting import segment

    answer: object
    try:
        report(0, "Stacking the slices")
        exam = assemble_exam(series, frames)
        del series
        answer = segment(exam, progress=report, **options)
    except InputError as error:
        answer = error
    with written_whole(folder / ANSWER) as scratch, scratch.open("wb") as file:
        pickle.dump(answer, file, pickle.HIGHEST_PROTOCOL)


if __name__ == "__main__":
    main(Path(os.environ[FOLDER_VARIABLE]))
