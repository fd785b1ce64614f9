"""Keeps curves and lobes in step, whichever module or effect is open."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import qt
import slicer
import vtk
from slicer.util import VTKObservationMixin

from lobemr.errors import InputError
from LungLobeMRLib.fissures.curves import CURVE, nodes_of, show_strokes
from LungLobeMRLib.fissures.drawing import follow_curves
from LungLobeMRLib.fissures.journal import forget_recent, revision_of

_SEGMENTATION = "vtkMRMLSegmentationNode"


class StrokeWatcher(VTKObservationMixin):
    """Undo and Redo move the curves; dragging and deleting curves moves the lobes."""

    def __init__(self, scene: slicer.vtkMRMLScene) -> None:
        super().__init__()
        self._scene = scene
        self._shown: dict[str, str] = {}
        self._is_dragging = False
        # Each Segment Editor in the application has a Fissure effect, and an Undo, of its own.
        self.undo_savers: list[Callable[[slicer.vtkMRMLSegmentationNode], None]] = []
        # Waiting for the event loop makes one step of deleting several curves at once.
        self._soon = qt.QTimer()
        self._soon.setSingleShot(True)
        self._soon.timeout.connect(self._follow_curves)
        self.addObserver(scene, scene.NodeAddedEvent, self._on_node_added)
        self.addObserver(scene, scene.NodeRemovedEvent, self._on_node_removed)
        self.addObserver(scene, scene.EndImportEvent, self._on_import)
        self.addObserver(scene, scene.EndCloseEvent, self._on_close)
        for node in nodes_of(scene, _SEGMENTATION) + nodes_of(scene, CURVE):
            self._on_node_added(scene, None, node)
        self._on_import()

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _on_node_added(self, _scene: Any, _event: Any, node: slicer.vtkMRMLNode) -> None:
        for event, method in self._observations_for(node):
            self.addObserver(node, event, method)

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _on_node_removed(self, _scene: Any, _event: Any, node: slicer.vtkMRMLNode) -> None:
        for event, method in self._observations_for(node):
            self.removeObserver(node, event, method)
        self._shown.pop(node.GetID(), None)
        if node.IsA(CURVE):
            self._on_release()

    def _observations_for(self, node: slicer.vtkMRMLNode) -> list[tuple[int, Callable[..., None]]]:
        if node.IsA(_SEGMENTATION):
            kind = slicer.vtkSegmentation
            events = (kind.SegmentModified, kind.SegmentAdded, kind.SegmentRemoved)
            moved = (node.TransformModifiedEvent, self._show)
            return [moved, *((event, self._on_segments) for event in events)]
        if node.IsA(CURVE):
            events = (node.PointModifiedEvent, node.PointAddedEvent, node.PointRemovedEvent)
            return [
                (node.PointStartInteractionEvent, self._on_grab),
                (node.PointEndInteractionEvent, self._on_release),
                *((event, self._on_points) for event in events),
            ]
        return []

    def _on_import(self, *_: Any) -> None:
        for node in nodes_of(self._scene, _SEGMENTATION):
            self._show(node)

    def _on_close(self, *_: Any) -> None:
        self._is_dragging = False
        forget_recent()

    def _on_segments(self, node: slicer.vtkMRMLSegmentationNode, _event: Any) -> None:
        if revision_of(node) != self._shown.get(node.GetID(), ""):
            self._show(node)

    def _show(self, node: slicer.vtkMRMLSegmentationNode, _event: Any = None) -> None:
        if not (self._scene.IsImporting() or self._scene.IsClosing()):
            self._shown[node.GetID()] = revision_of(node)
            show_strokes(node)

    def _on_grab(self, *_: Any) -> None:
        self._is_dragging = True

    def _on_release(self, *_: Any) -> None:
        self._is_dragging = False
        self._on_points()

    def _on_points(self, *_: Any) -> None:
        self._soon.start(0)

    def _follow_curves(self) -> None:
        if self._is_dragging or self._scene.IsImporting() or self._scene.IsClosing():
            return
        for node in nodes_of(self._scene, _SEGMENTATION):
            try:
                if node.GetID() in self._shown:
                    follow_curves(node, partial(self._save_for_undo, node))
            except InputError as error:
                slicer.util.showStatusMessage(f"The stroke was put back. {error}", 10_000)

    def _save_for_undo(self, node: slicer.vtkMRMLSegmentationNode) -> None:
        for save in self.undo_savers:
            save(node)


@cache
def stroke_watcher() -> StrokeWatcher:
    """The one watcher of the application's scene."""
    return StrokeWatcher(slicer.mrmlScene)
