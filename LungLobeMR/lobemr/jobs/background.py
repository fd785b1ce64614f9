"""Calling functions in child processes, which can be watched and cancelled, and may die."""

import logging
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, TypeVar

from lobemr.errors import InputError
from lobemr.jobs import child
from lobemr.storage.locking import locked

Item = TypeVar("Item")
# Called with the fraction done and the name of the step.
ProgressCallback = Callable[[float, str], None]


class BackgroundJob:
    """A call of `function(*arguments, progress)` in a child process. Always `close` it.

    The function is pickled by name, and must not need `slicer`. `doing` begins a sentence, as in
    "Segmenting". The child ends with this process at the latest.
    """

    def __init__(
        self,
        doing: str,
        function: Callable[..., Any],
        *arguments: Any,
        variables: Mapping[str, str] | None = None,
    ) -> None:
        self._doing, self._held, self._last_log = doing, ExitStack(), ""
        scratch = tempfile.TemporaryDirectory(prefix="lobemr-", ignore_cleanup_errors=True)
        self.folder = Path(self._held.enter_context(scratch))
        self._held.enter_context(locked(self.folder))
        self.call(function, *arguments)
        with (self.folder / child.LOG).open("wb") as log:
            # In Slicer this is PythonSlicer, a launcher whose own child does the work.
            self._launcher = subprocess.Popen(
                [sys.executable, "-X", "utf8", "-m", child.__name__],
                # `-m` finds lobemr through the working folder.
                cwd=Path(__file__).resolve().parents[2],
                env={**(variables or {}), **os.environ, child.FOLDER_VARIABLE: str(self.folder)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )

    def call(self, function: Callable[..., Any], *arguments: Any) -> None:
        """Give the same child a further call, once the last one has its result."""
        (self.folder / child.ANSWER).unlink(missing_ok=True)
        child.send(self.folder / child.REQUEST, (Path.cwd(), sys.path), (function, arguments))

    @property
    def alive(self) -> bool:
        return self._launcher.poll() is None

    @property
    def running(self) -> bool:
        return self.alive and not (self.folder / child.ANSWER).exists()

    @property
    def pid(self) -> int | None:
        """The child's own process ID, once it has started."""
        return next(map(int, self._reports(child.PID)), None)

    @property
    def progress(self) -> tuple[float, str]:
        fraction, _, step = ["0 Starting", *self._reports(child.PROGRESS)][-1].partition(" ")
        return float(fraction), step

    @property
    def log(self) -> str:
        """What the function has printed so far."""
        own = (child.PID, child.PROGRESS)
        return "\n".join(line for line in self._lines() if not line.startswith(own))

    def result(self) -> Any:
        """Wait for the function's return value. Raises InputError for any failure."""
        while self.running:
            time.sleep(child.POLL_SECONDS)
        if not self.folder.exists():
            raise InputError(f"{self._doing} was cancelled.")
        if not (self.folder / child.ANSWER).exists():
            raise InputError(
                f"{self._doing} stopped unexpectedly, with status {self._launcher.returncode}. "
                "If memory is short, close other programs and try again."
            )
        answer = pickle.loads((self.folder / child.ANSWER).read_bytes())
        if isinstance(answer, child.Bug):
            logging.error("%s failed:\n%s", self._doing, answer.frames)
            raise InputError(f"{self._doing} stopped unexpectedly ({answer.text}).")
        if isinstance(answer, InputError):
            raise answer
        return answer

    def close(self) -> None:
        """End the child, which cancels a call that still runs, and remove its files."""
        if self.alive:
            # Windows refuses while the child reads it, but then its PID is out.
            with suppress(OSError):
                (self.folder / child.REQUEST).unlink()
            # Killing only PythonSlicer would leave the real Python running.
            if pid := self.pid:
                with suppress(OSError, subprocess.TimeoutExpired):
                    os.kill(pid, signal.SIGTERM)
                    self._launcher.wait(2)
            self._launcher.kill()
            self._launcher.wait()
        self._lines()
        self._held.close()

    def _reports(self, kind: str) -> list[str]:
        return [line.removeprefix(kind).strip() for line in self._lines() if line.startswith(kind)]

    def _lines(self) -> list[str]:
        """Return the log's whole lines, as the child may be halfway through one."""
        with suppress(FileNotFoundError):
            self._last_log = (self.folder / child.LOG).read_text("utf-8", errors="replace")
        return self._last_log.split("\n")[:-1]


def map_in_background(
    doing: str, function: Callable[[Item, ProgressCallback], Any], items: Iterable[Item], jobs: int
) -> Iterator[tuple[Item, Any]]:
    """Yield each item with the function's result as it finishes, or with the InputError it met.

    At most `jobs` children work at once. In the standard pools, one death fails all items without
    saying which was to blame, and workers outlive a parent that is killed.
    """
    # Else each child's numpy spins on every core, and the work takes several times as long.
    one_thread = dict.fromkeys(("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    busy: dict[BackgroundJob, Item] = {}
    waiting = list(items)[::-1]
    try:
        while busy or waiting:
            while waiting and len(busy) < jobs:
                item = waiting.pop()
                busy[BackgroundJob(doing, function, item, variables=one_thread)] = item
            time.sleep(child.POLL_SECONDS)
            for job in [job for job in busy if not job.running]:
                item = busy[job]
                try:
                    answer = job.result()
                except InputError as error:
                    answer = error
                if waiting and job.alive:
                    busy[job] = waiting.pop()
                    job.call(function, busy[job])
                else:
                    job.close()
                    del busy[job]
                yield item, answer
    finally:
        for job in busy:
            job.close()


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
