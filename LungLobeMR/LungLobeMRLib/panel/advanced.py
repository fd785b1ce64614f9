"""Settings that most exams never need, and how the result came about."""

from collections.abc import Callable

import qt
from slicer.i18n import tr as _

from lobemr.storage.json_format import Record
from LungLobeMRLib.bridge.node_records import record_of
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


def chosen_models(settings: LungLobeMRParameterNode) -> list[str]:
    """Return the chosen models as `--model` takes them."""
    # Windows' "Copy as path" adds quotes.
    folder = settings.modelFolder.strip().strip('"')
    return [folder] * bool(folder) + [f"sfcm-{settings.clusters}"] * settings.useFuzzyCMeans


class Advanced:
    def __init__(self, layout: qt.QLayout, settings: Callable[[], LungLobeMRParameterNode]) -> None:
        self._settings = settings
        form = section(
            layout, _("Advanced"), _("Settings that most exams never need."), folded=True
        )
        self.model = PathField(
            "modelFolder",
            _("A model's or a training run's folder. It replaces the shipped model of its task."),
            _("The shipped models"),
        )
        fuzzy = describe(
            qt.QCheckBox(_("Find the lungs by fuzzy c-means")),
            "useFuzzyCMeans",
            _("Spatial fuzzy c-means in place of the network: the baseline of Astley et al."),
        )
        self.clusters = describe(
            qt.QSpinBox(), "clusters", _("How many classes of brightness c-means tells apart.")
        )
        self.clusters.suffix = _(" clusters")
        ask = describe(
            qt.QCheckBox(_("Always ask which slices to stack")),
            "alwaysAskForSlices",
            _("Otherwise you are asked only if the loaded slices could make more than one exam."),
        )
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
            lambda: self._frames.setText(", ".join(map(str, self._record().get("frames") or ()))),
        )
        lungs = selector(
            "lungSegmentation",
            _("Optional. This outline is kept voxel for voxel, and only divided."),
            "vtkMRMLSegmentationNode",
            none=_("Automatic"),
        )
        self._facts = Message("facts")
        form.addRow(self._facts.label)
        form.addRow(_("Frames:"), row(self._frames, self._reuse))
        form.addRow(_("Lung segmentation:"), lungs)
        form.addRow(_("Model folder:"), self.model)
        form.addRow(row(fuzzy, self.clusters))
        form.addRow(ask)
        self.bound = {
            each.objectName: each
            for each in (self._frames, lungs, self.model.edit, fuzzy, self.clusters, ask)
        }

    def update(self) -> None:
        self.clusters.enabled = self._settings().useFuzzyCMeans
        self._reuse.enabled = bool(self._record().get("frames"))
        self._facts.say(" ".join(_list_facts(self._record())))

    def _record(self) -> Record:
        result = self._settings().result
        return (result and record_of(result)) or {}


def _list_facts(record: Record) -> list[str]:
    facts = list(record.get("notes", ()))
    if frames := record.get("frames"):
        used = ", ".join(map(str, frames))
        facts.append(_("Frames used, slice by slice: {frames}.").format(frames=used))
    if record.get("lung_mask_given"):
        facts.append(_("The lung outline was given."))
    if record.get("edited"):
        facts.append(_("Edited after segmenting."))
    return facts
