"""Keeps curves and lobes in step, whichever module or effect is open."""

from typing import Any

import slicer
import vtk

from lobemr.errors import InputError
from LungLobeMRLib.fissures.curves import CURVE, changed_strokes, curves_of, nodes_of, show_strokes
from LungLobeMRLib.fissures.drawing import SaveForUndo, follow_curves
from LungLobeMRLib.fissures.journal import forget_recent, remove_steps, revision_of
from LungLobeMRLib.panel.controls import delay

_SEGMENTATION = "vtkMRMLSegmentationNode"


class StrokeWatcher:
    """Undo and Redo move the curves; dragging and deleting curves moves the lobes.

    Curves can be changed only while the Fissure effect is open on their segmentation, as nothing
    else has an Undo for it.
    """

    def __init__(self, scene: slicer.vtkMRMLScene) -> None:
        self._scene = scene
        self._open: dict[slicer.vtkMRMLSegmentationNode, SaveForUndo] = {}
        self._shown: dict[str, str] = {}
        self._visible: dict[str, int] = {}
        self._is_dragging = False
        # Waiting for the event loop makes one step of deleting several curves at once.
        self._soon = delay(0, self._follow_curves)
        scene.AddObserver(scene.NodeAddedEvent, self._on_node_added)
        scene.AddObserver(scene.NodeAboutToBeRemovedEvent, self._on_node_going)
        scene.AddObserver(scene.EndImportEvent, self._on_import)
        scene.AddObserver(scene.EndCloseEvent, self._on_close)
        for node in nodes_of(scene, _SEGMENTATION) + nodes_of(scene, CURVE):
            self._on_node_added(scene, None, node)
        self._on_import()

    def unlock(self, node: slicer.vtkMRMLSegmentationNode, save_for_undo: SaveForUndo) -> None:
        self._open[node] = save_for_undo
        self._show(node)

    def lock(self, node: slicer.vtkMRMLSegmentationNode) -> None:
        if self._soon.isActive():
            self._follow_curves()
        self._open.pop(node, None)
        self._show(node)

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _on_node_added(self, _scene: Any, _event: Any, node: slicer.vtkMRMLNode) -> None:
        if node.IsA(_SEGMENTATION):
            kind = slicer.vtkSegmentation
            for event in (kind.SegmentModified, kind.SegmentAdded, kind.SegmentRemoved):
                node.AddObserver(event, self._on_segments)
            node.AddObserver(node.TransformModifiedEvent, self._show)
            node.AddObserver(node.DisplayModifiedEvent, self._on_display)
        elif node.IsA(CURVE):
            for event in (node.PointModifiedEvent, node.PointAddedEvent, node.PointRemovedEvent):
                node.AddObserver(event, self._on_points)
            node.AddObserver(node.PointStartInteractionEvent, self._on_grab)
            node.AddObserver(node.PointEndInteractionEvent, self._on_release)

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _on_node_going(self, _scene: Any, _event: Any, node: slicer.vtkMRMLNode) -> None:
        if node.IsA(CURVE):
            self._on_release()
        elif node.IsA(_SEGMENTATION) and not self._scene.IsClosing():
            self._shown.pop(node.GetID(), None)
            # Left behind, they would be shown on the next patient's images.
            for curve in curves_of(node).values():
                self._scene.RemoveNode(curve)
            remove_steps(node)

    def _on_import(self, *_: Any) -> None:
        for node in nodes_of(self._scene, _SEGMENTATION):
            self._show(node)

    def _on_close(self, *_: Any) -> None:
        self._is_dragging = False
        self._shown.clear()
        self._visible.clear()
        forget_recent()

    def _on_segments(self, node: slicer.vtkMRMLSegmentationNode, _event: Any) -> None:
        if revision_of(node) != self._shown.get(node.GetID(), ""):
            self._show(node)

    def _on_display(self, node: slicer.vtkMRMLSegmentationNode, _event: Any) -> None:
        """Strokes are hidden and shown with their segmentation."""
        if not node.GetScene() or self._scene.IsImporting() or self._scene.IsClosing():
            return
        visible = node.GetDisplayVisibility()
        if visible != self._visible.get(node.GetID()):
            self._visible[node.GetID()] = visible
            for curve in curves_of(node).values():
                curve.SetDisplayVisibility(visible)

    def _show(self, node: slicer.vtkMRMLSegmentationNode, _event: Any = None) -> None:
        is_busy = self._scene.IsImporting() or self._scene.IsClosing()
        if node.GetScene() and not is_busy:
            self._shown[node.GetID()] = revision_of(node)
            show_strokes(node)
            for curve in curves_of(node).values():
                curve.SetLocked(node not in self._open)

    def _on_grab(self, *_: Any) -> None:
        self._is_dragging = True

    def _on_release(self, *_: Any) -> None:
        self._is_dragging = False
        self._on_points()

    def _on_points(self, *_: Any) -> None:
        self._soon.start()

    def _follow_curves(self) -> None:
        if self._is_dragging or self._scene.IsImporting() or self._scene.IsClosing():
            return
        for node in nodes_of(self._scene, _SEGMENTATION):
            try:
                if node in self._open:
                    follow_curves(node, self._open[node])
                elif node.GetID() in self._shown and changed_strokes(node):
                    self._show(node)
                    raise InputError("Change strokes in the Segment Editor's Fissure effect.")
            except InputError as error:
                slicer.util.showStatusMessage(f"The stroke was put back. {error}", 10_000)
