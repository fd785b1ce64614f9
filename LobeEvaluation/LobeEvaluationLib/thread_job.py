"""Work on a thread, so that the window stays alive. The work must not touch MRML or Qt."""

import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from typing import Any

import qt

Progress = Callable[[float, str], None]


class Job:
    """`on_progress` and `on_done` are called on the main thread; neither is after `cancel`."""

    def __init__(
        self,
        work: Callable[[Progress], Any],
        on_progress: Progress,
        on_done: Callable[[Future[Any]], None],
    ) -> None:
        self._on_progress, self._on_done = on_progress, on_done
        self._cancelled = threading.Event()
        self._progress = (0.0, "")
        pool = ThreadPoolExecutor(1)
        self.future = pool.submit(work, self._report)
        pool.shutdown(wait=False)
        self._timer = qt.QTimer()
        self._timer.timeout.connect(self._poll)
        self._timer.start(1)

    def cancel(self) -> None:
        """The thread ends after the case it is on."""
        self._cancelled.set()

    def _report(self, fraction: float, text: str) -> None:
        if self._cancelled.is_set():
            raise CancelledError
        self._progress = fraction, text

    def _poll(self) -> None:
        # Slicer's idle event loop holds Python's lock; the thread runs while this waits.
        if done := bool(wait([self.future], timeout=0.02).done):
            self._timer.stop()
        if self._cancelled.is_set():
            return
        if done:
            self._on_done(self.future)
        else:
            self._on_progress(*self._progress)
