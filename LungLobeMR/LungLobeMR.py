"""The LungLobeMR module: lungs and lobes on MRI, in one click."""

import qt
import slicer
from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleWidget

from LungLobeMRLib.logic.module_logic import LungLobeMRLogic
from LungLobeMRLib.panel.file_reader import LungLobeMRFileDialog, LungLobeMRFileReader

__all__ = [
    "LungLobeMR",
    "LungLobeMRFileDialog",
    "LungLobeMRFileReader",
    "LungLobeMRLogic",
    "LungLobeMRWidget",
]


class LungLobeMR(ScriptedLoadableModule):
    def __init__(self, parent: "slicer.qSlicerScriptedLoadableModule") -> None:
        super().__init__(parent)
        parent.title = "LungLobeMR"
        parent.categories = [translate("qSlicerAbstractCoreModule", "Segmentation")]
        parent.dependencies = ["Segmentations", "SegmentEditor", "Markups", "Sequences", "Tables"]
        parent.contributors = ["The LungLobeMR contributors"]
        parent.helpText = _(
            "Segments the lungs and their lobes on chest MRI. Click <b>Open exam</b>; a "
            "free-breathing time series gives ventilation and perfusion too. Check the result, "
            "correct a fissure if need be, and click <b>Accept and save</b>. "
            "Nothing leaves this computer.<p>Research software, "
            "not for diagnosis. It is not yet validated on real ufSSFP exams or on children."
        )
        parent.acknowledgementText = _(
            "After the methods of Pusterla et al. (arXiv:2108.13754) and Astley et al. "
            "(doi:10.1002/jmri.28643). The model card credits the training data."
        )
        # A module that is added to a running Slicer has missed the signal.
        window = slicer.util.mainWindow()
        if window and window.isVisible():
            qt.QTimer.singleShot(0, start_services)
        else:
            slicer.app.connect("startupCompleted()", start_services)


def start_services() -> None:
    """What must work even if the panel is never opened, as after loading a saved scene."""
    from LungLobeMRLib.fissures.effect_setup import register_effect
    from LungLobeMRLib.panel.layouts import add_layouts
    from LungLobeMRLib.panel.result_watcher import edit_watcher
    from LungLobeMRLib.panel.sample_data import register_sample

    add_layouts()
    edit_watcher()
    register_effect()
    register_sample()


class LungLobeMRWidget(ScriptedLoadableModuleWidget):
    def setup(self) -> None:
        from LungLobeMRLib.panel.lobes_panel import Panel

        super().setup()
        self.logic = LungLobeMRLogic()
        self.panel = Panel(self.logic, self.layout)

    def enter(self) -> None:
        self.panel.enter()

    def exit(self) -> None:
        self.panel.exit()

    def cleanup(self) -> None:
        self.panel.cleanup()
