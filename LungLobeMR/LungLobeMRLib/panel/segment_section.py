"""The two buttons, and the run's progress."""

from collections.abc import Callable

import qt
from slicer.i18n import tr as _

from LungLobeMRLib.bridge.siblings import siblings_of
from LungLobeMRLib.logic.installing import ONNXRUNTIME, ensure_installed
from LungLobeMRLib.logic.segment_run import Run, frames_from_text
from LungLobeMRLib.panel import dialogs
from LungLobeMRLib.panel.advanced import chosen_models
from LungLobeMRLib.panel.controls import Message, button, row
from LungLobeMRLib.parameters import LungLobeMRParameterNode


class SegmentButtons:
    def __init__(self, layout: qt.QLayout, settings: Callable[[], LungLobeMRParameterNode]) -> None:
        self._settings = settings
        self.run: Run | None = None
        self.lobes = button(
            _("Segment lobes"),
            "segmentLobes",
            _("Find the lungs and their five lobes. The result is always a new segmentation."),
            lambda: self._start(lung_only=False),
        )
        self.lobes.styleSheet = "QPushButton { font-weight: bold; padding: 8px }"
        self.lungs = button(
            _("Segment lungs"),
            "segmentLungs",
            _("Find only the left and the right lung."),
            lambda: self._start(lung_only=True),
        )
        self.lungs.styleSheet = "QPushButton { padding: 8px }"
        self.progress = qt.QProgressBar()
        self.progress.toolTip = _("Slicer can be used meanwhile.")
        self.cancel_button = button(_("Cancel"), "cancel", _("Stop segmenting."), self.cancel)
        self._progress_row = row(self.progress, self.cancel_button)
        self.message = Message("runMessage")
        buttons = row(self.lobes, self.lungs)
        buttons.layout().setStretch(0, 2)
        buttons.layout().setStretch(1, 1)
        for widget in (buttons, self._progress_row, self.message.label):
            layout.addWidget(widget)
        self._timer = qt.QTimer()
        self._timer.interval = 100
        self._timer.timeout.connect(self._poll)

    def update(self) -> None:
        ready = self._settings().inputVolume is not None and self.run is None
        self.lobes.enabled = self.lungs.enabled = ready
        self._progress_row.visible = self.run is not None

    def cancel(self) -> None:
        if run := self._take_run():
            run.cancel()
            self.message.say(_("Cancelled."))

    def _start(self, *, lung_only: bool) -> None:
        settings = self._settings()
        with self.message.reporting():
            frames = frames_from_text(settings.frames)
            siblings = siblings_of(settings.inputVolume)
            ask = siblings.ambiguous or (settings.alwaysAskForSlices and siblings.candidates[1:])
            if (parts := dialogs.ask_for_slices(siblings) if ask else siblings.likely) is None:
                return
            ensure_installed(ONNXRUNTIME, _("Segmenting needs"), dialogs.confirm)
            self.run = Run(
                parts,
                settings.lungSegmentation,
                lung_only=lung_only,
                frames=frames,
                model_folders=chosen_models(settings),
            )
            self._timer.start()
            self.update()
            self._poll()

    def _poll(self) -> None:
        if self.run and self.run.job.running and not self.run.orphaned:
            fraction, step = self.run.job.progress
            self.progress.value, self.progress.format = round(100 * fraction), f"{step}…"
        elif run := self._take_run():
            with self.message.reporting():
                self._settings().result = run.finish()

    def _take_run(self) -> Run | None:
        run, self.run = self.run, None
        self._timer.stop()
        self.update()
        return run
