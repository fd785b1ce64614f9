"""The Fissure effect. Slicer finds the class by the file name, and calls its camelCase methods."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import qt
import slicer
from SegmentEditorEffects import AbstractScriptedSegmentEditorEffect

from LungLobeMRLib.fissures.effect_setup import EFFECT_NAME, new_effect, undo_savers, watch_strokes
from LungLobeMRLib.fissures.options import FissureOptions

if TYPE_CHECKING:
    from LungLobeMRLib.fissures.tool import FissureTool


class SegmentEditorFissureEffect(AbstractScriptedSegmentEditorEffect):
    def __init__(self, scriptedEffect: Any) -> None:
        scriptedEffect.name = scriptedEffect.title = EFFECT_NAME
        scriptedEffect.perSegment = False
        scriptedEffect.requireSegments = True
        super().__init__(scriptedEffect)

    def clone(self) -> Any:
        return new_effect()

    def icon(self) -> qt.QIcon:
        return qt.QIcon(str(Path(__file__).with_name("Fissure.png")))

    def helpText(self) -> str:
        return """<html>Choose a fissure and drag a line across the lung in any slice view<br>.
<p>Lobes follow the line. A lung without lobes is divided by strokes on a few slices.
<ul style="margin: 0">
<li><b>Drag a point</b> of a stroke to move it; <b>right-click</b> it to delete the stroke.
<li>The lung's outline never changes, and the Masking settings do not apply.
</ul></html>"""

    def setupOptionsFrame(self) -> None:
        self.options = FissureOptions(self.scriptedEffect)
        self.scriptedEffect.addOptionsWidget(self.options.frame)
        undo_savers.append(self._save_for_undo_of)

    def cleanup(self) -> None:
        if self._save_for_undo_of in undo_savers:
            undo_savers.remove(self._save_for_undo_of)

    def setMRMLDefaults(self) -> None:
        self.options.set_defaults()

    def updateGUIFromMRML(self) -> None:
        self.options.update()

    def activate(self) -> None:
        watch_strokes()
        self._tool.begin()

    def deactivate(self) -> None:
        self._tool.lift_pen()

    def processInteractionEvents(self, interactor: Any, event: int, view: Any) -> bool:
        return self._tool.takes(interactor, event, view)

    @cached_property
    def _tool(self) -> "FissureTool":
        from LungLobeMRLib.fissures.tool import FissureTool

        return FissureTool(self.scriptedEffect, self.options)

    def _save_for_undo_of(self, node: slicer.vtkMRMLSegmentationNode) -> None:
        settings = self.scriptedEffect.parameterSetNode()
        if settings and settings.GetSegmentationNode() is node:
            self.scriptedEffect.saveStateForUndo()
