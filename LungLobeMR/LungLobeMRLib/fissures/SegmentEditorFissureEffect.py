"""The Fissure effect. Slicer finds the class by the file name, and calls its camelCase methods."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import qt
import slicer
import vtk
from SegmentEditorEffects import AbstractScriptedSegmentEditorEffect

from lobemr.errors import InputError
from lobemr.fissures.kinds import FISSURES, LEFT_OBLIQUE, Fissure
from LungLobeMRLib.fissures import drawing, views
from LungLobeMRLib.fissures.curves import is_hovering
from LungLobeMRLib.fissures.options import FissureOptions
from LungLobeMRLib.fissures.pen import Pen
from LungLobeMRLib.fissures.registration import EFFECT_NAME, new_effect
from LungLobeMRLib.fissures.watcher import stroke_watcher


class SegmentEditorFissureEffect(AbstractScriptedSegmentEditorEffect):
    def __init__(self, scriptedEffect: Any) -> None:
        scriptedEffect.name = scriptedEffect.title = EFFECT_NAME
        scriptedEffect.perSegment = False
        scriptedEffect.requireSegments = True
        super().__init__(scriptedEffect)
        self._pen: Pen | None = None

    def clone(self) -> Any:
        return new_effect()

    def icon(self) -> qt.QIcon:
        return qt.QIcon(str(Path(__file__).with_name("Fissure.svg")))

    def helpText(self) -> str:
        return """<html>Choose a fissure and drag a line across the lung in any slice view<br>.
<p>Lobes follow the line. A lung without lobes is divided by strokes on a few slices.
<ul style="margin: 0">
<li><b>Drag a point</b> of a stroke to move it; <b>right-click</b> it to delete the stroke.
<li>The lung's outline never changes, and the Masking settings do not apply.
</ul></html>"""

    def setupOptionsFrame(self) -> None:
        self.options = FissureOptions()
        self.scriptedEffect.addOptionsWidget(self.options.frame)
        for key, button in self.options.fissure_buttons.items():
            button.clicked.connect(partial(self._choose, key))
        self.options.one_slice.clicked.connect(self._confine)
        self.options.slab.clicked.connect(self._update_slab)
        self.options.slab_volume.connect("nodeActivated(vtkMRMLNode*)", self._update_slab)
        self.options.hand_over.clicked.connect(self._hand_over)
        stroke_watcher().undo_savers.append(self._save_for_undo_of)

    def cleanup(self) -> None:
        if self._save_for_undo_of in (savers := stroke_watcher().undo_savers):
            savers.remove(self._save_for_undo_of)

    def setMRMLDefaults(self) -> None:
        self.scriptedEffect.setParameterDefault("Fissure", LEFT_OBLIQUE.key)
        self.scriptedEffect.setParameterDefault("OneSlice", 0)

    def updateGUIFromMRML(self) -> None:
        self.options.fissure_buttons[self._fissure.key].checked = True
        self.options.one_slice.checked = bool(self.scriptedEffect.integerParameter("OneSlice"))

    def activate(self) -> None:
        self.options.slab.checked = views.is_slab_shown()
        with self._reporting():
            drawing.remember_lobes(self._node)

    def deactivate(self) -> None:
        self._lift_pen()

    def processInteractionEvents(self, interactor: Any, event: int, view: Any) -> bool:
        """Returns whether the event is used up."""
        if view.className() != "qMRMLSliceWidget":
            return False
        if event == vtk.vtkCommand.LeftButtonPressEvent:
            self._lift_pen()
            with_key = (
                interactor.GetShiftKey() or interactor.GetControlKey() or interactor.GetAltKey()
            )
            if with_key or is_hovering(self._node):
                return False
            self._pen = Pen(self.scriptedEffect, view)
        pen = self._pen
        if pen is None or view != pen.view or event not in _PEN_EVENTS:
            return False
        pen.move_to(interactor.GetEventPosition())
        if event == vtk.vtkCommand.LeftButtonReleaseEvent:
            self._lift_pen()
            self._apply(pen)
        return True

    @property
    def _node(self) -> slicer.vtkMRMLSegmentationNode:
        return self.scriptedEffect.parameterSetNode().GetSegmentationNode()

    @property
    def _fissure(self) -> Fissure:
        return FISSURES.get(self.scriptedEffect.parameter("Fissure"), LEFT_OBLIQUE)

    def _lift_pen(self) -> None:
        if self._pen is not None:
            self._pen.lift()
        self._pen = None

    def _apply(self, pen: Pen) -> None:
        with self._reporting():
            self.options.message.text = drawing.draw_stroke(
                self._node,
                self._fissure,
                views.centre_on_slice(pen.view.sliceLogic(), pen.path, pen.normal),
                pen.normal,
                one_slice=bool(self.scriptedEffect.integerParameter("OneSlice")),
                save_for_undo=self.scriptedEffect.saveStateForUndo,
            )

    def _choose(self, key: str, *_: Any) -> None:
        other_lung = FISSURES[key].lung != self._fissure.lung
        self.scriptedEffect.setParameter("Fissure", key)
        if other_lung and self.options.slab.checked:
            self._update_slab()

    def _confine(self, *_: Any) -> None:
        self.scriptedEffect.setParameter("OneSlice", int(self.options.one_slice.checked))

    def _update_slab(self, *_: Any) -> None:
        with self._reporting():
            if self.options.slab.checked:
                views.show_slab(
                    self._node, self._fissure.lung, self.options.slab_volume.currentNode()
                )
            else:
                views.hide_slab()
        self.options.slab.checked = views.is_slab_shown()

    def _hand_over(self, *_: Any) -> None:
        selected = self.scriptedEffect.parameterSetNode().GetSelectedSegmentID()
        added = [selected] if selected and self._node.GetSegmentation().GetSegment(selected) else []
        with self._reporting():
            ml = drawing.hand_over_added_lung(
                self._node, added, self.scriptedEffect.saveStateForUndo
            )
            self.options.message.text = f"{ml:.1f} mL of added lung was moved to its lobes."

    def _save_for_undo_of(self, node: slicer.vtkMRMLSegmentationNode) -> None:
        if self.scriptedEffect.parameterSetNode() and self._node is node:
            self.scriptedEffect.saveStateForUndo()

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        """Show what the user can put right under the controls, since a dialog would interrupt."""
        self.options.message.text = ""
        try:
            with slicer.util.RenderBlocker():
                yield
        except InputError as error:
            self.options.message.text = str(error)
            slicer.util.showStatusMessage(str(error), 10_000)


_PEN_EVENTS = (
    vtk.vtkCommand.LeftButtonPressEvent,
    vtk.vtkCommand.MouseMoveEvent,
    vtk.vtkCommand.LeftButtonReleaseEvent,
)
