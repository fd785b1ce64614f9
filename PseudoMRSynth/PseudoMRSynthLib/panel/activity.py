"""A progress bar, a Cancel button and a message, for one run at a time."""

from collections.abc import Callable
from typing import Any, Protocol

import qt
import slicer
from slicer.i18n import tr as _

from LungLobeMRLib.panel.controls import Message, button, described, row


class Watched(Protocol):
    @property
    def running(self) -> bool: ...
    @property
    def progress(self) -> tuple[float, str]: ...
    def cancel(self) -> None: ...
    def finish(self) -> Any: ...


class Activity:
    """`changed` is called whenever a run starts, moves on or ends."""

    def __init__(self, form: qt.QFormLayout, name: str, changed: Callable[[], None]) -> None:
        self.run: Watched | None = None
        self._changed = changed
        self._bar = described(
            qt.QProgressBar(), f"{name}Progress", _("Slicer can be used meanwhile.")
        )
        self._cancel = button(_("Cancel"), f"{name}Cancel", _("Stop this step."), self.cancel)
        self._row = row(self._bar, self._cancel)
        self._row.visible = False
        self.message = Message(f"{name}Message")
        form.addRow(self._row)
        form.addRow(self.message.label)
        self._timer = qt.QTimer()
        self._timer.interval = 200
        self._timer.timeout.connect(self._poll)

    def start(self, begin: Callable[[], Watched], done: Callable[[Any], None]) -> None:
        """What either function raises is shown as the message."""
        with self.message.reporting(), slicer.util.WaitCursor():
            # Installing keeps the window alive, so an earlier run is ended only afterwards.
            run = begin()
            self.cancel()
            self.run, self._done = run, done
            self._row.visible = True
            self._timer.start()
            self._show_progress(run)

    def cancel(self) -> None:
        if run := self._take_run():
            run.cancel()
            self.message.say(_("Cancelled."))

    def _poll(self) -> None:
        if self.run and self.run.running:
            self._show_progress(self.run)
        elif run := self._take_run():
            with self.message.reporting():
                self._done(run.finish())

    def _show_progress(self, run: Watched) -> None:
        fraction, step = run.progress
        # With no range, the bar only shows that something is going on.
        self._bar.maximum = 100 if fraction else 0
        self._bar.value = round(100 * fraction)
        if self.message.label.text != step:
            self.message.say(step)
        self._changed()

    def _take_run(self) -> Watched | None:
        if run := self.run:
            self.run = None
            self._timer.stop()
            self._row.visible = False
            self._changed()
        return run
