"""The sections put together, and kept in step with the settings and the scene."""

import qt
import slicer

from LungLobeMRLib.panel.binding import BoundPanel
from LungLobeMRLib.panel.job_progress import JobProgress
from PseudoMRSynthLib.panel.collecting_section import CollectingSection
from PseudoMRSynthLib.panel.labelling_section import LabellingSection
from PseudoMRSynthLib.panel.preview_section import PicturesSection
from PseudoMRSynthLib.panel.training_section import TrainingSection
from PseudoMRSynthLib.scene_chest import Chest
from PseudoMRSynthLib.synth_logic import PseudoMRSynthLogic, PseudoMRSynthParameterNode


class Panel(BoundPanel[PseudoMRSynthParameterNode]):
    """The whole panel. Saving, adding and training work on copies, and outlast the scene."""

    def __init__(self, logic: PseudoMRSynthLogic, layout: qt.QVBoxLayout) -> None:
        super().__init__(logic.getParameterNode)
        self._ct = self._lobes = None
        self.labelling = LabellingSection(layout, self.settings, lambda: self.pictures.prepare())
        self.pictures = PicturesSection(layout, self.settings, self.chest)
        self.collecting = CollectingSection(
            layout, self.chest, self.labelling, lambda: self.pictures.area.value
        )
        self.training = TrainingSection(layout, self.collecting.folder)
        layout.addStretch(1)
        self._follow_scene(self.labelling.bound | self.pictures.bound)

    @property
    def activities(self) -> list[JobProgress]:
        sections = (self.labelling, self.pictures, self.collecting, self.training)
        return [*(part.activity for part in sections), self.pictures.saving]

    def chest(self) -> Chest | None:
        return Chest(self._ct, self._lobes) if self._ct and self._lobes else None

    def enter(self) -> None:
        self.pictures.enter()

    def exit(self) -> None:
        self.pictures.exit()

    def cleanup(self) -> None:
        self.removeObservers()
        self._on_close()
        for activity in self.activities:
            activity.cancel()

    def _on_bound(self, settings: PseudoMRSynthParameterNode) -> None:
        self._take_up(settings.ctVolume, settings.lobes)

    def _on_close(self, *_: object) -> None:
        super()._on_close()
        self._take_up(None, None)

    def _on_settings(self, *_: object) -> None:
        settings = self.settings()
        # All chests look alike, so one CT's lobes could pass for the next one's.
        if self._ct not in (None, settings.ctVolume) and self._lobes is settings.lobes is not None:
            self._lobes = settings.lobes = None
        self._take_up(settings.ctVolume, settings.lobes)
        self.pictures.follow_soon()

    def _take_up(self, ct: slicer.vtkMRMLNode | None, lobes: slicer.vtkMRMLNode | None) -> None:
        new_ct, new_lobes = ct is not self._ct, lobes is not self._lobes
        self._ct, self._lobes = ct, lobes
        if new_ct:
            self.labelling.activity.message.say("")
            self.labelling.activity.cancel()
            self.collecting.person.text = ""
        if new_ct or new_lobes:
            self.pictures.forget()
        for part in (self.labelling, self.pictures, self.collecting):
            part.update()
