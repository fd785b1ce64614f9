"""Starting, watching and ending the worker."""

import logging
import os
import pickle
import signal
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from lobemr.errors import InputError
from lobemr.jobs.starting_child import start_module
from LungLobeMRLib.logic import worker


class Job:
    """One call of `function(*arguments, progress)` in a child process. Always `close` it.

    The function is pickled by name, and must not need `slicer`. `doing` begins a sentence.
    """

    def __init__(self, doing: str, function: Callable[..., Any], *arguments: Any) -> None:
        self._doing = doing
        self._scratch = tempfile.TemporaryDirectory(prefix="lobemr-", ignore_cleanup_errors=True)
        self.folder = Path(self._scratch.name)
        with (self.folder / worker.REQUEST).open("wb") as file:
            pickle.dump((function, arguments), file, pickle.HIGHEST_PROTOCOL)
        variables = {worker.FOLDER_VARIABLE: str(self.folder)}
        self._launcher = start_module(worker.__name__, [], variables, self.folder / worker.LOG)

    @property
    def running(self) -> bool:
        return self._launcher.poll() is None

    @property
    def pid(self) -> int | None:
        """The worker's own, once it has started."""
        return next((int(text) for text in self._reports(worker.PID)), None)

    @property
    def progress(self) -> tuple[float, str]:
        fraction, _, step = ["0 Starting", *self._reports(worker.PROGRESS)][-1].partition(" ")
        return float(fraction), step

    def result(self) -> Any:
        """Waits for the worker. Raises the InputError it met, or one that says how it failed."""
        status = self._launcher.wait()
        if not (self.folder / worker.ANSWER).exists():
            lines = [s for s in self._lines() if not s.startswith((worker.PID, worker.PROGRESS))]
            logging.error("The LungLobeMR worker failed:\n%s", "\n".join(lines))
            causes = [line for line in lines if "Error" in line.partition(":")[0]]
            cause = causes[-1] if causes else f"status {status}"
            raise InputError(
                f"{self._doing} stopped unexpectedly ({cause}). If memory is short, close other "
                "programs and try again. The application log has the details."
            )
        answer = pickle.loads((self.folder / worker.ANSWER).read_bytes())
        if isinstance(answer, InputError):
            raise answer
        return answer

    def close(self) -> None:
        """End the worker if it still runs, and remove its files."""
        if self.running:
            # Windows refuses while the worker reads it, but then its PID is out.
            with suppress(OSError):
                (self.folder / worker.REQUEST).unlink()
            # PythonSlicer only launches Python, which would live on if the launcher were killed.
            if pid := self.pid:
                with suppress(OSError, subprocess.TimeoutExpired):
                    os.kill(pid, signal.SIGTERM)
                    self._launcher.wait(2)
            self._launcher.kill()
            self._launcher.wait()
        self._scratch.cleanup()

    def _reports(self, kind: str) -> list[str]:
        return [line.removeprefix(kind).strip() for line in self._lines() if line.startswith(kind)]

    def _lines(self) -> list[str]:
        """Whole lines only, as the worker may be halfway through one."""
        text = (self.folder / worker.LOG).read_text("utf-8", errors="replace")
        return text.split("\n")[:-1]
