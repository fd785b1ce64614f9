"""The PseudoMRSynth module: pseudo-MR from CT, training sets, and training."""

import slicer
from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleWidget

from PseudoMRSynthLib.synth_logic import PseudoMRSynthLogic


class PseudoMRSynth(ScriptedLoadableModule):
    def __init__(self, parent: "slicer.qSlicerScriptedLoadableModule") -> None:
        super().__init__(parent)
        parent.title = "PseudoMRSynth"
        parent.categories = [translate("qSlicerAbstractCoreModule", "Segmentation")]
        parent.dependencies = ["LungLobeMR"]
        parent.contributors = ["The LungLobeMR contributors"]
        parent.helpText = _(
            "Turns chest CTs into pseudo-MR to train lobe networks on. Choose a CT and click "
            "<b>Label lobes</b>, or choose your own lobes, to see the pseudo-MR beside the CT. "
            "Then collect CTs in a training set, and train a model for LungLobeMR."
        )
        parent.acknowledgementText = _(
            "After Pusterla et al. (arXiv:2108.13754). lungmask is by Hofmanninger et al."
        )


class PseudoMRSynthWidget(ScriptedLoadableModuleWidget):
    def setup(self) -> None:
        from PseudoMRSynthLib.panel.synth_panel import Panel

        super().setup()
        self.logic = PseudoMRSynthLogic()
        self.panel = Panel(self.logic, self.layout)

    def enter(self) -> None:
        self.panel.enter()

    def exit(self) -> None:
        self.panel.exit()

    def cleanup(self) -> None:
        self.panel.cleanup()
