"""Choosing the CT and its lobes, or having it labelled."""

from collections.abc import Callable
from pathlib import Path

import qt
import slicer
from slicer.i18n import tr as _
from slicer.parameterNodeWrapper import createGuiConnector

from lobemr.synthesis.labelling.labeller import LUNGMASK, MODEL
from LungLobeMRLib.panel import dialogs
from LungLobeMRLib.panel.controls import (
    PathField,
    button,
    describe,
    row,
    section,
    selector,
    show_row,
)
from LungLobeMRLib.panel.job_progress import JobProgress
from PseudoMRSynthLib import slow_steps
from PseudoMRSynthLib.dependencies import ensure_labeller
from PseudoMRSynthLib.synth_logic import PseudoMRSynthParameterNode


class LabellingSection:
    def __init__(
        self,
        layout: qt.QLayout,
        settings: Callable[[], PseudoMRSynthParameterNode],
        labelled: Callable[[], None],
    ) -> None:
        self._settings, self._labelled = settings, labelled
        self._form = form = section(layout, _("CT and lobes"), _("What pseudo-MR is made from."))
        self._ct = selector(
            "ctVolume",
            _("A CT of the whole chest, in Hounsfield units."),
            "vtkMRMLScalarVolumeNode",
            none=_("Choose a chest CT"),
        )
        self._lobes = selector(
            "lobes",
            _(
                "A segmentation with named lobes, or a label map: 1 left upper, 2 left lower, "
                "3 right upper, 4 right middle, 5 right lower, or TotalSegmentator's 10 to 14."
            ),
            "vtkMRMLSegmentationNode",
            none=_("Choose yours, or label the CT"),
        )
        lobes_connector = createGuiConnector(self._lobes, slicer.vtkMRMLSegmentationNode)
        # Slicer loads most label files as plain volumes.
        self._lobes.nodeTypes = ["vtkMRMLSegmentationNode", "vtkMRMLScalarVolumeNode"]
        self._lobes.hideChildNodeTypes = []
        self._labeller = describe(
            qt.QComboBox(),
            "labeller",
            _(
                "lungmask is what the paper used; it needs PyTorch, and minutes without a GPU. "
                "The lobe model takes seconds, but does not see the CT's fissures and leaves out "
                "dense disease. This choice also labels a folder of CTs."
            ),
        )
        self._labeller.addItem(_("lungmask (LTRCLobes and R231)"), LUNGMASK)
        self._labeller.addItem(_("The lobe model of LungLobeMR"), MODEL)
        self._label = button(
            _("Label lobes"),
            "labelLobes",
            _("Find this CT's lobes. The result is always a new segmentation."),
            self._start,
        )
        self._weights = {
            LUNGMASK: PathField(
                "lungmaskWeights",
                _("Optional. A folder with lungmask's LTRCLobes and R231 files (.pth)."),
                _("Downloaded from GitHub at first use"),
            ),
            MODEL: PathField(
                "lobeModel",
                _("Optional. The folder of a lobe model that you trained."),
                _("The shipped model"),
            ),
        }
        form.addRow(_("CT:"), self._ct)
        form.addRow(_("Lobes:"), self._lobes)
        form.addRow(_("Label with:"), row(self._labeller, self._label))
        for field in self._weights.values():
            form.addRow(_("Weights:"), field)
        self.activity = JobProgress(form, "labelling", self.update)
        self._labeller.connect("currentIndexChanged(int)", lambda _index: self.update())
        self.bound = {"ctVolume": self._ct, "lobes": lobes_connector}

    @property
    def kind(self) -> str:
        return self._labeller.currentData

    @property
    def weights(self) -> list[Path]:
        path = self._weights[self.kind].path
        return [path] if path else []

    def update(self) -> None:
        self._label.enabled = self._ct.currentNode() is not None and self.activity.job is None
        for kind, field in self._weights.items():
            show_row(self._form, field, kind == self.kind)

    def install(self) -> None:
        ensure_labeller(self.kind, dialogs.confirm)

    def _start(self) -> None:
        ct = self._settings().ctVolume
        self.activity.start(
            lambda: slow_steps.start_labelling(ct, self.kind, self.weights, self.install),
            self._take_up,
        )

    def _take_up(self, lobes: slicer.vtkMRMLSegmentationNode) -> None:
        former = self._settings().lobes
        if former and former.IsA("vtkMRMLSegmentationNode"):
            former.SetDisplayVisibility(False)
        self._settings().lobes = lobes
        self.activity.message.say(_("Check the lobes, and correct them in the Segment Editor."))
        self._labelled()
