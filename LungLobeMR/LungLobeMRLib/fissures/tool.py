"""What the mouse and the buttons of the Fissure effect do."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import slicer
import vtk

from LungLobeMRLib.fissures import drawing, drawing_views
from LungLobeMRLib.fissures.curves import is_hovering
from LungLobeMRLib.fissures.options import FissureOptions
from LungLobeMRLib.fissures.pen import Pen

_PRESS, _RELEASE = vtk.vtkCommand.LeftButtonPressEvent, vtk.vtkCommand.LeftButtonReleaseEvent


class FissureTool:
    def __init__(self, effect: Any, options: FissureOptions) -> None:
        self._effect, self._options = effect, options
        self._pen: Pen | None = None
        self._slab_lung = options.fissure.lung
        for choice in options.fissure_buttons.values():
            choice.connect("clicked()", self._follow_with_slab)
        options.slab.connect("clicked()", self._update_slab)
        options.slab_volume.connect("nodeActivated(vtkMRMLNode*)", lambda _: self._update_slab())
        options.hand_over.connect("clicked()", self._hand_over)

    def begin(self) -> None:
        self._options.slab.checked = drawing_views.is_slab_shown()
        with self._reporting():
            drawing.remember_lobes(self._node)

    def takes(self, interactor: Any, event: int, view: Any) -> bool:
        """Draw with a view's mouse event. False if the event is for something else."""
        if view.className() != "qMRMLSliceWidget":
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

    def _apply(self, pen: Pen) -> None:
        with self._reporting():
            note = drawing.draw_stroke(
                self._node,
                self._options.fissure,
                drawing_views.centre_on_slice(pen.view.sliceLogic(), pen.path, pen.normal),
                pen.normal,
                one_slice=self._options.is_one_slice,
                save_for_undo=self._effect.saveStateForUndo,
            )
            self._options.message.say(note, warning=True)
            self._keep_a_segment_selected()

    def _keep_a_segment_selected(self) -> None:
        """Lobes may have replaced the selected lung, and Paint is greyed out without one."""
        settings, segmentation = self._effect.parameterSetNode(), self._node.GetSegmentation()
        if not segmentation.GetSegment(settings.GetSelectedSegmentID() or ""):
            settings.SetSelectedSegmentID(segmentation.GetNthSegmentID(0))

    def _follow_with_slab(self) -> None:
        if self._options.slab.checked and self._options.fissure.lung != self._slab_lung:
            self._update_slab()

    def _update_slab(self) -> None:
        options = self._options
        self._slab_lung = options.fissure.lung
        with self._reporting():
            if options.slab.checked:
                drawing_views.show_slab(
                    self._node, self._slab_lung, options.slab_volume.currentNode()
                )
            else:
                drawing_views.hide_slab()
        options.slab.checked = drawing_views.is_slab_shown()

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
