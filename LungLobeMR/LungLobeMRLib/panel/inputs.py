"""Choosing the exam, its frames and a lung outline; and the advanced settings."""

from collections.abc import Callable

import qt
import slicer
from slicer.i18n import tr as _

from LungLobeMRLib.bridge.records import record_of
from LungLobeMRLib.gathering.frames import is_time_series
from LungLobeMRLib.gathering.sample import add_sample_exam
from LungLobeMRLib.panel.controls import button, described, row, section, selector
from LungLobeMRLib.panel.views import show_volume
from LungLobeMRLib.parameters import LungLobeMRParameterNode
from LungLobeMRLib.review.results import is_of_another_exam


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
        self.frames = described(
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
            _("A drawn, breathing chest to try the module on. Nothing is downloaded."),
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
        self._frames_row.visible = self._form.labelForField(self._frames_row).visible = filmed
        self._reuse.enabled = bool(self._result_frames())
        self._sample.visible = volume is None

    def forget_former_exam(self) -> None:
        """Frames and an outline that were meant for one exam must not be used on the next."""
        settings = self._settings()
        settings.frames = ""
        lungs, volume = settings.lungSegmentation, settings.inputVolume
        if lungs and volume and is_of_another_exam(lungs, volume):
            settings.lungSegmentation = None

    def _result_frames(self) -> list[int]:
        result = self._settings().result
        return ((result and record_of(result)) or {}).get("frames") or []

    def _load_sample(self) -> None:
        with slicer.util.tryWithErrorDisplay(waitCursor=True):
            self._settings().inputVolume = volume = add_sample_exam(slicer.mrmlScene)
            show_volume(volume)


class Advanced:
    def __init__(self, layout: qt.QLayout) -> None:
        form = section(
            layout, _("Advanced"), _("Settings that most exams never need."), folded=True
        )
        self.ask = described(
            qt.QCheckBox(_("Always ask which slices to stack")),
            "alwaysAskForSlices",
            _("Otherwise you are asked only if the loaded slices could make more than one exam."),
        )
        self.model = described(
            qt.QLineEdit(),
            "modelFolder",
            _("A folder with a model.json. It replaces the shipped model of the same task."),
        )
        self.model.placeholderText = _("The shipped models")
        self.model.clearButtonEnabled = True
        browse = button(_("Browse…"), "browseModel", _("Choose a model folder."), self._browse)
        form.addRow(_("Model folder:"), row(self.model, browse))
        form.addRow(self.ask)
        self.bound = {"alwaysAskForSlices": self.ask, "modelFolder": self.model}

    def _browse(self) -> None:
        if folder := qt.QFileDialog.getExistingDirectory(self.model, _("Model folder")):
            self.model.text = folder
