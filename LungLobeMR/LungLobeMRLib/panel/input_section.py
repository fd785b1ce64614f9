"""Choosing the exam, its frames and a lung outline."""

from collections.abc import Callable

import qt
from slicer.i18n import tr as _

from LungLobeMRLib.bridge.node_frames import is_time_series
from LungLobeMRLib.bridge.node_records import record_of
from LungLobeMRLib.logic.node_results import is_of_another_exam, latest_result_for
from LungLobeMRLib.logic.parameters import LungLobeMRParameterNode
from LungLobeMRLib.panel.controls import button, describe, row, section, selector, show_row
from LungLobeMRLib.panel.sample_data import load_sample
from LungLobeMRLib.panel.views import show_volume, shown_volume


class Inputs:
    def __init__(self, layout: qt.QLayout, settings: Callable[[], LungLobeMRParameterNode]) -> None:
        self._settings = settings
        self._form = section(layout, _("Exam"), _("What to segment."))
        self.volume = selector(
            "inputVolume",
            _(
                "A chest MR: a volume, a sequence or a multivolume. If each slice was loaded on "
                "its own, choose any of them; the others are found."
            ),
            "vtkMRMLScalarVolumeNode",
            none=_("Choose a chest MR"),
        )
        self.frames = describe(
            qt.QLineEdit(),
            "frames",
            _(
                "Leave empty to have a mid-breath frame found for each slice. Or give frames, "
                "counted from 0: one for all slices, or one for each."
            ),
        )
        self.frames.placeholderText = _("Automatic: mid-breath")
        self.frames.clearButtonEnabled = True
        self._reuse = button(
            _("As in result"),
            "reuseFrames",
            _("Fill in the frames of the result below, to change some of them."),
            lambda: self.frames.setText(", ".join(map(str, self._result_frames()))),
        )
        self._frames_row = row(self.frames, self._reuse)
        self.lungs = selector(
            "lungSegmentation",
            _("Optional. This outline is kept voxel for voxel, and only divided."),
            "vtkMRMLSegmentationNode",
            none=_("Automatic"),
        )
        self._sample = button(
            _("Load a generated exam"),
            "loadSample",
            _("A drawn, breathing chest and a perfusion map to practise on. No download."),
            self._load_sample,
        )
        self._form.addRow(_("Volume:"), self.volume)
        self._form.addRow(_("Frames:"), self._frames_row)
        self._form.addRow(_("Lung segmentation:"), self.lungs)
        self._form.addRow(self._sample)
        self.bound = {
            "inputVolume": self.volume,
            "frames": self.frames,
            "lungSegmentation": self.lungs,
        }

    def update(self) -> None:
        settings = self._settings()
        volume = settings.inputVolume
        filmed = bool(settings.frames) or (volume is not None and is_time_series(volume))
        show_row(self._form, self._frames_row, filmed)
        self._reuse.enabled = bool(self._result_frames())
        self._sample.visible = volume is None

    def take_up(self) -> None:
        """Another volume has been chosen. What was meant for one exam must not serve the next."""
        settings = self._settings()
        settings.frames = ""
        if (volume := settings.inputVolume) is None:
            return
        show_volume(volume)
        if settings.lungSegmentation and is_of_another_exam(settings.lungSegmentation, volume):
            settings.lungSegmentation = None
        if settings.result and is_of_another_exam(settings.result, volume):
            settings.mapVolume = settings.result = None
        settings.result = settings.result or latest_result_for(volume)

    def _result_frames(self) -> list[int]:
        result = self._settings().result
        return ((result and record_of(result)) or {}).get("frames") or []

    def _load_sample(self) -> None:
        load_sample()
        self._settings().inputVolume = shown_volume()
