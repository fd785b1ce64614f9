"""A progress bar, a Cancel button and a message, for one background job at a time."""

from collections.abc import Callable
from contextlib import closing
from typing import Any, Protocol

import qt
import slicer
from slicer.i18n import tr as _

from LungLobeMRLib.panel.controls import Message, button, delay, describe, row


class Watched(Protocol):
    @property
    def running(self) -> bool: ...
    @property
    def progress(self) -> tuple[float, str]: ...
    def close(self) -> None: ...
    def result(self) -> Any: ...


class JobProgress:
    """Watches one job. `changed` is called whenever it starts, moves on or ends."""

    def __init__(self, form: qt.QFormLayout, name: str, changed: Callable[[], None]) -> None:
        self.job: Watched | None = None
        self._shown: tuple[float, str] | None = None
        self._changed, self._next_look = changed, delay(100, self._poll)
        self._bar = describe(
            qt.QProgressBar(), f"{name}Progress", _("Slicer can be used meanwhile.")
        )
        cancel = button(_("Cancel"), f"{name}Cancel", _("Stop this step."), self.cancel)
        self._row = row(self._bar, cancel)
        self._row.visible = False
        self.message = Message(f"{name}Message")
        form.addRow(self._row)
        form.addRow(self.message.label)

    def start(self, begin: Callable[[], Watched | None], done: Callable[[Any], None]) -> None:
        """Watch the job that `begin` starts, if any. What either function raises is shown."""
        with self.message.reporting():
            # Installing keeps the window alive, so an earlier job is ended only afterwards.
            if job := begin():
                self.cancel()
                self.job, self._done, self._shown = job, done, None
                self._row.visible = True
                self._show_progress(job)

    def cancel(self) -> None:
        if job := self._take_job():
            job.close()
            self.message.say(_("Cancelled."))

    def _poll(self) -> None:
        if self.job and self.job.running:
            self._show_progress(self.job)
        elif job := self._take_job():
            with self.message.reporting(), closing(job), slicer.util.WaitCursor():
                self._done(job.result())

    def _show_progress(self, job: Watched) -> None:
        # Without a graphics card each repaint costs the job CPU time, so the bar is not animated.
        if (now := job.progress) != self._shown:
            self._shown = fraction, step = now
            self._bar.value = round(100 * fraction)
            self.message.say(step)
            self._changed()
        self._next_look.start()

    def _take_job(self) -> Watched | None:
        job, self.job = self.job, None
        if job:
            self._row.visible = False
            self._changed()
        return job
