"""The two buttons, and the run's progress."""

from collections.abc import Callable

import qt
import slicer
from slicer.i18n import tr as _

from LungLobeMRLib.bridge.exam_slices import find_siblings
from LungLobeMRLib.logic.installing import REQUIREMENTS, ensure_installed
from LungLobeMRLib.logic.parameters import LungLobeMRParameterNode
from LungLobeMRLib.logic.scene_job import SceneJob
from LungLobeMRLib.logic.segmenting import parse_frames, start_segmenting
from LungLobeMRLib.panel import dialogs
from LungLobeMRLib.panel.advanced import chosen_models
from LungLobeMRLib.panel.controls import button, row
from LungLobeMRLib.panel.job_progress import JobProgress


class SegmentButtons:
    def __init__(self, layout: qt.QLayout, settings: Callable[[], LungLobeMRParameterNode]) -> None:
        self._settings = settings
        self.lobes = button(
            _("Segment lobes"),
            "segmentLobes",
            _("Find the lungs and their five lobes. The result is always a new segmentation."),
            lambda: self.activity.start(lambda: self._start(lung_only=False), self._show),
        )
        self.lobes.styleSheet = "QPushButton { font-weight: bold; padding: 8px }"
        self.lungs = button(
            _("Segment lungs"),
            "segmentLungs",
            _("Find only the left and the right lung."),
            lambda: self.activity.start(lambda: self._start(lung_only=True), self._show),
        )
        self.lungs.styleSheet = "QPushButton { padding: 8px }"
        buttons = row(self.lobes, self.lungs)
        buttons.layout().setStretch(0, 2)
        buttons.layout().setStretch(1, 1)
        form = qt.QFormLayout()
        layout.addLayout(form)
        form.addRow(buttons)
        self.activity = JobProgress(form, "run", self.update)

    def update(self) -> None:
        ready = self._settings().inputVolume is not None and self.activity.job is None
        self.lobes.enabled = self.lungs.enabled = ready

    def _start(self, *, lung_only: bool) -> SceneJob | None:
        settings = self._settings()
        frames = parse_frames(settings.frames)
        siblings = find_siblings(settings.inputVolume)
        ask = siblings.ambiguous or (settings.alwaysAskForSlices and siblings.candidates[1:])
        if (parts := dialogs.ask_for_slices(siblings) if ask else siblings.likely) is None:
            return None
        ensure_installed(REQUIREMENTS, _("Segmenting needs"), dialogs.confirm)
        options: dict = {
            "lung_only": lung_only,
            "frames": frames,
            "model_folders": chosen_models(settings),
        }
        return start_segmenting(parts, settings.lungSegmentation, **options)

    def _show(self, node: slicer.vtkMRMLSegmentationNode) -> None:
        self._settings().result = node
