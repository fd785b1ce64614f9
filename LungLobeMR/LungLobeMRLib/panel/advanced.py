"""Settings that most exams never need: other models and methods."""

from collections.abc import Callable

import qt
from slicer.i18n import tr as _

from LungLobeMRLib.logic.parameters import LungLobeMRParameterNode
from LungLobeMRLib.panel.controls import PathField, describe, row, section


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
        form.addRow(_("Model folder:"), self.model)
        form.addRow(row(fuzzy, self.clusters))
        form.addRow(ask)
        self.bound = {
            each.objectName: each for each in (self.model.edit, fuzzy, self.clusters, ask)
        }

    def update(self) -> None:
        self.clusters.enabled = self._settings().useFuzzyCMeans
