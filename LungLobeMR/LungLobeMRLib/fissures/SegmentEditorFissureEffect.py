"""The Fissure effect. Slicer finds the class by the file name, and calls its camelCase methods."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import qt
from SegmentEditorEffects import AbstractScriptedSegmentEditorEffect

from LungLobeMRLib.fissures.effect_setup import EFFECT_NAME, new_effect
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
        return """<html>Drag a line along the fissure in any slice view<br>.
<p>A line across the lung moves the whole fissure; a short one touches it up.
 A lung without lobes is divided by strokes on a few slices.
<ul style="margin: 0">
<li><b>Drag a point</b> of a stroke to move it; <b>right-click</b> it to delete the stroke.
<li>The lung mask never changes, and the Masking settings do not apply.
</ul></html>"""

    def setupOptionsFrame(self) -> None:
        self.options = FissureOptions(self.scriptedEffect)
        self.scriptedEffect.addOptionsWidget(self.options.frame)

    def setMRMLDefaults(self) -> None:
        self.options.set_defaults()

    def updateGUIFromMRML(self) -> None:
        self.options.update()
        if self.scriptedEffect.active():
            self._tool.begin()

    def activate(self) -> None:
        self._tool.begin()

    def deactivate(self) -> None:
        self._tool.end()

    def processInteractionEvents(self, interactor: Any, event: int, view: Any) -> bool:
        return self._tool.takes(interactor, event, view)

    @cached_property
    def _tool(self) -> "FissureTool":
        from LungLobeMRLib.fissures.tool import FissureTool

        return FissureTool(self.scriptedEffect, self.options)
