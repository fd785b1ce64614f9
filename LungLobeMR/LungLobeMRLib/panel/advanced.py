"""Settings that most exams never need, and how the result came about."""

from collections.abc import Callable
from pathlib import Path

import qt
from slicer.i18n import tr as _

from lobemr.results.result import Result
from LungLobeMRLib.logic.exam_state import ExamState
from LungLobeMRLib.logic.parameters import LungLobeMRParameterNode
from LungLobeMRLib.panel.controls import (
    Message,
    PathField,
    button,
    describe,
    row,
    section,
    selector,
)


def chosen_models(settings: LungLobeMRParameterNode) -> tuple[Path, ...]:
    """Return the chosen models as `--model` takes them."""
    # Windows' "Copy as path" adds quotes.
    folder = settings.modelFolder.strip().strip('"')
    names = [folder] * bool(folder) + [f"sfcm-{settings.clusters}"] * settings.useFuzzyCMeans
    return tuple(map(Path, names))


class Advanced:
    def __init__(self, layout: qt.QLayout, segment_lungs: Callable[[], None]) -> None:
        self._used: tuple[int, ...] = ()
        form = section(
            layout, _("Advanced"), _("Settings that most exams never need."), folded=True
        )
        self.model = PathField(
            "modelFolder",
            _("A model's or a training run's folder. It replaces the shipped model of its task."),
            _("The shipped models"),
        )
        self._fuzzy = describe(
            qt.QCheckBox(_("Find the lungs by fuzzy c-means")),
            "useFuzzyCMeans",
            _("Spatial fuzzy c-means in place of the network: the baseline of Astley et al."),
        )
        self.clusters = describe(
            qt.QSpinBox(), "clusters", _("How many classes of brightness c-means tells apart.")
        )
        self.clusters.suffix = _(" clusters")
        self._frames = describe(
            qt.QLineEdit(),
            "frames",
            _(
                "Leave empty to have a mid-breath frame found for each slice. Or give frames, "
                "counted from 0: one for all slices, or one for each."
            ),
        )
        self._frames.placeholderText, self._frames.clearButtonEnabled = (
            _("Automatic: mid-breath"),
            True,
        )
        self._reuse = button(
            _("As in result"),
            "reuseFrames",
            _("Fill in the frames of the result, to change some of them."),
            lambda: self._frames.setText(", ".join(map(str, self._used))),
        )
        self.lungs = selector(
            "lungSegmentation",
            _("Optional. This lung mask is kept voxel for voxel, and only divided."),
            "vtkMRMLSegmentationNode",
            none=_("Automatic"),
        )
        self._lungs_only = button(
            _("Segment lungs only"),
            "segmentLungs",
            _("Find the left and the right lung, and no lobes."),
            segment_lungs,
        )
        self._facts = Message("facts")
        form.addRow(self._facts.label)
        form.addRow(_("Frames:"), row(self._frames, self._reuse))
        form.addRow(_("Lung mask:"), self.lungs)
        form.addRow(_("Model folder:"), self.model)
        form.addRow(row(self._fuzzy, self.clusters))
        form.addRow(self._lungs_only)
        controls = self._frames, self.lungs, self.model.edit, self._fuzzy, self.clusters
        self.bound = {each.objectName: each for each in controls}

    def update(self, state: ExamState, *, ready: bool, in_study: bool) -> None:
        lobes = state.analysis and state.analysis.segmentation
        self._used = (lobes and lobes.frames) or ()
        self.clusters.enabled, self._reuse.enabled = self._fuzzy.checked, bool(self._used)
        self._lungs_only.enabled = ready and not in_study
        self._facts.say(" ".join(_list_facts(lobes)) if lobes else "")


def _list_facts(lobes: Result) -> list[str]:
    facts = list(lobes.notes)
    if lobes.frames:
        used = ", ".join(map(str, lobes.frames))
        facts.append(_("Frames used, slice by slice: {frames}.").format(frames=used))
    facts += [_("The lung mask was given.")] * lobes.lung_mask_given
    return facts + [_("Edited after segmenting.")] * lobes.edited
