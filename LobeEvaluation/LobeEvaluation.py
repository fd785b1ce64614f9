"""The Lobe Evaluation module: manual references, metric tables and plots."""

from contextlib import ExitStack
from typing import Any

from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleWidget


class LobeEvaluation(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = _("Lobe Evaluation")
        parent.categories = [translate("qSlicerAbstractCoreModule", "Segmentation")]
        parent.dependencies = ["LungLobeMR", "Plots", "Tables"]
        parent.contributors = ["LungLobeMR contributors"]
        parent.helpText = _(
            "Compare lung and lobe segmentations with references, for one case in the scene or "
            "for a cohort in folders. Choose the reference and each method, then click Evaluate. "
            "Click a row of the metrics to see where the two differ."
        )
        parent.acknowledgementText = _(
            "The tables follow Pusterla et al. (arXiv:2108.13754) and Astley et al. "
            "(doi:10.1002/jmri.28643)."
        )


class LobeEvaluationWidget(ScriptedLoadableModuleWidget):
    def setup(self) -> None:
        # Imported here, since SciPy's statistics would slow every start of Slicer.
        from LobeEvaluationLib.evaluation_panel import EvaluationPanel
        from LobeEvaluationLib.reference.reference_section import ReferencePanel

        super().setup()
        self._room = ExitStack()
        self.reference = ReferencePanel(self.layout)
        self.panel = EvaluationPanel(self.layout)
        self.layout.addStretch(1)
        # Make room for the results.
        self.panel.button.connect("clicked()", self.reference.fold)

    def enter(self) -> None:
        from LungLobeMRLib.panel.controls import making_room

        self._room.enter_context(making_room())
        self.reference.enter()

    def exit(self) -> None:
        self._room.close()
        self.panel.results.leave()

    def cleanup(self) -> None:
        self.reference.cleanup()
        self.panel.cleanup()
