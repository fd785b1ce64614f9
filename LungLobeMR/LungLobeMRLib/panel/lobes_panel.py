"""The sections put together, and kept in step with the settings and the scene."""

import qt
import slicer

from LungLobeMRLib.bridge.dicom_database import of_different_patients
from LungLobeMRLib.logic.module_logic import LungLobeMRLogic
from LungLobeMRLib.logic.parameters import LungLobeMRParameterNode
from LungLobeMRLib.panel.advanced import Advanced
from LungLobeMRLib.panel.binding import BoundPanel
from LungLobeMRLib.panel.controls import delay
from LungLobeMRLib.panel.input_section import Inputs
from LungLobeMRLib.panel.numbers_section import NumbersSection
from LungLobeMRLib.panel.result_section import ResultSection
from LungLobeMRLib.panel.result_watcher import edit_watcher
from LungLobeMRLib.panel.segment_section import SegmentButtons
from LungLobeMRLib.panel.views import shown_volume


class Panel(BoundPanel[LungLobeMRParameterNode]):
    def __init__(self, logic: LungLobeMRLogic, layout: qt.QVBoxLayout) -> None:
        super().__init__(logic.getParameterNode)
        self._entered = False
        self.inputs = Inputs(layout, self.settings)
        self.buttons = SegmentButtons(layout, self.settings)
        self.result = ResultSection(layout, self.settings)
        self.numbers = NumbersSection(layout, self.settings)
        self.advanced = Advanced(layout, self.settings)
        layout.addStretch(1)

        # A reader adds and removes nodes while it works, so look only once it is quiet.
        self._soon = delay(200, self._offer_volume)
        scene = slicer.mrmlScene
        self.addObserver(scene, scene.NodeAddedEvent, self._on_node_added)
        edit_watcher().listeners.append(self._on_edited)
        parts = (self.inputs, self.result, self.numbers, self.advanced)
        self._follow_scene({name: widget for part in parts for name, widget in part.bound.items()})

    def enter(self) -> None:
        self._entered = True
        edit_watcher().catch_up()
        self._offer_volume()
        self.result.update_doubt()

    def exit(self) -> None:
        """Stop following loaded volumes. A job goes on."""
        self._entered = False

    def cleanup(self) -> None:
        self._soon.stop()
        self._on_close()
        self.removeObservers()
        edit_watcher().listeners.remove(self._on_edited)

    def _on_bound(self, settings: LungLobeMRParameterNode) -> None:
        self._volume, self._result = settings.inputVolume, settings.result
        self.result.take_up(show=False)
        self.result.update()
        self._on_settings()

    def _on_close(self, *_: object) -> None:
        self.buttons.activity.cancel()
        super()._on_close()
        for message in (self.buttons.activity.message, self.numbers.message):
            message.say("")

    def _on_settings(self, *_: object) -> None:
        settings = self.settings()
        if settings.inputVolume is not self._volume:
            self._volume = settings.inputVolume
            self.inputs.take_up()
        if settings.result is not self._result:
            self._result = settings.result
            self.result.take_up(show=True)
            self.result.update()
        self.result.update_doubt()
        for part in (self.inputs, self.buttons, self.numbers, self.advanced):
            part.update()

    def _on_edited(self) -> None:
        self.result.message.say("")
        self.result.update()
        self.numbers.update()

    def _on_node_added(self, *_: object) -> None:
        self._soon.start()

    def _offer_volume(self) -> None:
        """So that a freshly loaded exam needs one click."""
        if not (self._entered and self._settings and (shown := shown_volume())):
            return
        chosen = self._settings.inputVolume
        if chosen is None or of_different_patients(chosen, shown):
            self.inputs.volume.setCurrentNode(shown)
