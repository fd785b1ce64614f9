"""What the mouse and the buttons of the Fissure effect do."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import slicer
import vtk

from lobemr.fissures.kinds import Fissure, fissures_of
from LungLobeMRLib.bridge.segment_reading import anatomy_of
from LungLobeMRLib.bridge.transforms import as_array
from LungLobeMRLib.fissures import drawing, drawing_views
from LungLobeMRLib.fissures.curves import is_hovering
from LungLobeMRLib.fissures.effect_setup import watch_strokes
from LungLobeMRLib.fissures.journal import revision_of
from LungLobeMRLib.fissures.options import ADD_LUNG, FissureOptions
from LungLobeMRLib.panel.controls import making_room

_PRESS, _RELEASE = vtk.vtkCommand.LeftButtonPressEvent, vtk.vtkCommand.LeftButtonReleaseEvent
_PROMPT = "Hold the mouse button and draw along a fissure."


class Pen:
    """One stroke in the making, in one slice view."""

    def __init__(self, effect: Any, view: Any) -> None:
        self.view, self._effect = view, effect
        self._plane = self._to_world()
        self._positions: list[np.ndarray] = []
        self._points, self._line = vtk.vtkPoints(), vtk.vtkPolyLineSource()
        self._line.SetPoints(self._points)
        mapper = vtk.vtkPolyDataMapper2D()
        mapper.SetInputConnection(self._line.GetOutputPort())
        self._actor = vtk.vtkActor2D()
        self._actor.SetMapper(mapper)
        self._actor.GetProperty().SetColor(1, 1, 0)
        self._actor.GetProperty().SetLineWidth(2)
        effect.addActor2D(view, self._actor)

    @property
    def path(self) -> np.ndarray:
        """World positions of the mouse so far."""
        positions = np.array(self._positions)
        # A slip of the mouse wheel must not split a stroke over slices.
        return positions - np.outer((positions - self._plane[:, 3]) @ self.normal, self.normal)

    @property
    def normal(self) -> np.ndarray:
        normal = np.cross(self._plane[:, 0], self._plane[:, 1])
        return normal / np.linalg.norm(normal)

    def move_to(self, pixel: tuple[int, int]) -> None:
        # The view may have been zoomed or resized since the stroke began.
        self._positions.append(self._to_world() @ [*pixel, 0, 1])
        self._points.InsertNextPoint(*pixel, 0)
        self._points.Modified()
        self._line.Modified()
        self.view.sliceView().scheduleRender()

    def lift(self) -> None:
        self._effect.removeActor2D(self.view, self._actor)

    def _to_world(self) -> np.ndarray:
        return as_array(self.view.mrmlSliceNode().GetXYToRAS())[:3]


class FissureTool:
    def __init__(self, effect: Any, options: FissureOptions) -> None:
        self._effect, self._options = effect, options
        self._pen: Pen | None = None
        self._room = ExitStack()
        self._opened: slicer.vtkMRMLSegmentationNode | None = None
        self._slab: drawing_views.Slab | None = None
        # The steps that the line under the controls speaks of.
        self._said_of = ""
        for choice in options.mode_buttons.values():
            choice.connect("clicked()", self._follow_with_slab)
        options.slab.connect("clicked()", self._update_slab)
        options.slab_volume.connect("nodeActivated(vtkMRMLNode*)", lambda _: self._update_slab())
        options.hand_over.connect("clicked()", self._hand_over)

    def begin(self) -> None:
        """Take up the editor's segmentation, unless that is done already."""
        if (node := self._node) is self._opened:
            return
        self.end()
        self._opened = node
        if node is not None:
            self._room.enter_context(making_room())
            watch_strokes().unlock(node, self._effect.saveStateForUndo)
            tag = node.AddObserver(slicer.vtkSegmentation.SegmentModified, self._follow_undo)
            self._room.callback(node.RemoveObserver, tag)
            with self._reporting():
                drawing.remember_lobes(node)
                self._options.offer(fissures_of(anatomy_of(node)))
                self._options.message.say(_PROMPT)

    def end(self) -> None:
        """Leave nothing of this patient behind for the next one."""
        self.lift_pen()
        if self._opened is not None:
            watch_strokes().lock(self._opened)
        self._opened = None
        self._room.close()
        self._options.slab.checked = False
        self._options.slab_volume.setCurrentNode(None)
        self._update_slab()

    def takes(self, interactor: Any, event: int, view: Any) -> bool:
        """Draw with a view's mouse event. False if the event is for something else."""
        # Slicer can leave an effect active, and not tell it, when its segmentation is deleted.
        self.begin()
        if self._opened is None or view.className() != "qMRMLSliceWidget":
            return False
        if event == _PRESS:
            self.lift_pen()
            keys = interactor.GetShiftKey(), interactor.GetControlKey(), interactor.GetAltKey()
            if any(keys) or is_hovering(self._node):
                return False
            self._pen = Pen(self._effect, view)
        pen, is_pen_event = self._pen, event in (_PRESS, vtk.vtkCommand.MouseMoveEvent, _RELEASE)
        if pen is None or view != pen.view or not is_pen_event:
            return False
        pen.move_to(interactor.GetEventPosition())
        if event == _RELEASE:
            self.lift_pen()
            self._apply(pen)
        return True

    def lift_pen(self) -> None:
        if self._pen is not None:
            self._pen.lift()
        self._pen = None

    @property
    def _node(self) -> slicer.vtkMRMLSegmentationNode:
        return self._effect.parameterSetNode().GetSegmentationNode()

    @property
    def _fissure(self) -> Fissure | None:
        return fissures_of(anatomy_of(self._node)).get(self._options.mode)

    def _apply(self, pen: Pen) -> None:
        with self._reporting():
            line = drawing_views.centre_on_slice(pen.view.sliceLogic(), pen.path, pen.normal)
            how = {
                "one_slice": self._options.is_one_slice,
                "save_for_undo": self._effect.saveStateForUndo,
            }
            if self._options.mode == ADD_LUNG:
                ml = drawing.add_lung(self._node, line, pen.normal, **how)
                note = f"Added {ml:.0f} ml of lung. Check the slices beside this one."
            else:
                note = drawing.draw_stroke(self._node, self._fissure, line, pen.normal, **how)
            self._options.message.say(note)
            self._keep_a_segment_selected()

    def _follow_undo(self, node: slicer.vtkMRMLSegmentationNode, _event: str) -> None:
        """Stop describing a stroke once Undo, or a change to a curve, has overtaken it."""
        if revision_of(node) != self._said_of:
            self._options.message.say(_PROMPT)

    def _keep_a_segment_selected(self) -> None:
        """Select a segment if lobes replaced the selected lung, as Paint needs one."""
        settings, segmentation = self._effect.parameterSetNode(), self._node.GetSegmentation()
        if not segmentation.GetSegment(settings.GetSelectedSegmentID() or ""):
            settings.SetSelectedSegmentID(segmentation.GetNthSegmentID(0))

    def _follow_with_slab(self) -> None:
        if self._slab and self._fissure and self._fissure.lung != self._slab.lung:
            self._update_slab()

    def _update_slab(self) -> None:
        options = self._options
        if self._slab:
            self._slab.hide()
        self._slab = None
        with self._reporting():
            if options.slab.checked:
                lung = self._fissure.lung if self._fissure else None
                self._slab = drawing_views.Slab(self._node, lung, options.slab_volume.currentNode())
        options.slab.checked = self._slab is not None

    def _hand_over(self) -> None:
        selected = self._effect.parameterSetNode().GetSelectedSegmentID()
        added = [selected] if selected and self._node.GetSegmentation().GetSegment(selected) else []
        with self._reporting():
            ml = drawing.hand_over_added_lung(self._node, added, self._effect.saveStateForUndo)
            self._options.message.say(f"{ml:.1f} ml of added lung was moved to its lobes.")
            self._keep_a_segment_selected()

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        """Show what the user can put right under the controls, since a dialog would interrupt."""
        with self._options.message.reporting(), slicer.util.RenderBlocker():
            yield
        self._said_of = revision_of(self._opened) if self._opened else ""
