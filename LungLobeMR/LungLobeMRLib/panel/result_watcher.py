"""Keeps every result's numbers up to date, and its lobes off other exams, in any module."""

from collections.abc import Callable
from functools import cache

import slicer
import vtk

from LungLobeMRLib.logic import RESULT_MARK
from LungLobeMRLib.panel.controls import delay

_CHANGES = (
    slicer.vtkSegmentation.SourceRepresentationModified,
    slicer.vtkSegmentation.RepresentationModified,
    slicer.vtkSegmentation.SegmentAdded,
    slicer.vtkSegmentation.SegmentRemoved,
    slicer.vtkSegmentation.SegmentModified,
    slicer.vtkMRMLTransformableNode.TransformModifiedEvent,
)
# One stroke sends many events, and strokes come in bursts.
_QUIET_MS = 400


class EditWatcher:
    def __init__(self, scene: slicer.vtkMRMLScene) -> None:
        self.listeners: list[Callable[[], None]] = []
        self._scene = scene
        self._changed: set[slicer.vtkMRMLSegmentationNode] = set()
        self._timer = delay(_QUIET_MS, self.catch_up)
        self._shown_id, self._hide_soon = "", delay(0, _hide_other_exams)
        scene.AddObserver(scene.NodeAddedEvent, self._on_added)
        if coronal := scene.GetSingletonNode("Green", "vtkMRMLSliceCompositeNode"):
            coronal.AddObserver(vtk.vtkCommand.ModifiedEvent, self._on_view)
        for node in scene.GetNodesByClass("vtkMRMLSegmentationNode"):
            self._on_added(scene, "", node)

    def catch_up(self) -> None:
        changed = [node for node in self._changed if self._scene.IsNodePresent(node)]
        for node in changed:
            refresh(node)
        # Refreshing sends events of its own.
        self._changed.clear()
        self._timer.stop()
        for listener in self.listeners if changed else ():
            listener()

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _on_added(self, _scene: slicer.vtkMRMLScene, _event: str, node: slicer.vtkMRMLNode) -> None:
        if node.IsA("vtkMRMLSegmentationNode"):
            for event in _CHANGES:
                node.AddObserver(event, self._on_changed)

    def _on_view(self, layers: slicer.vtkMRMLSliceCompositeNode, _event: str) -> None:
        if (shown := layers.GetBackgroundVolumeID()) != self._shown_id:
            self._shown_id = shown
            self._hide_soon.start()

    def _on_changed(self, node: slicer.vtkMRMLSegmentationNode, _event: str) -> None:
        if node.GetAttribute(RESULT_MARK):
            self._changed.add(node)
            self._timer.start()


@cache
def edit_watcher() -> EditWatcher:
    return EditWatcher(slicer.mrmlScene)


# These import late, so that Slicer's start-up does not wait for scipy and SimpleITK.
def refresh(node: slicer.vtkMRMLSegmentationNode) -> None:
    """Bring all of a result's tables, its record and its defects up to date with its segments."""
    from lobemr.errors import InputError
    from LungLobeMRLib.logic.map_nodes import refresh_function
    from LungLobeMRLib.logic.map_numbers import refresh_numbers
    from LungLobeMRLib.logic.node_results import refresh_result

    try:
        result = refresh_result(node)
    except InputError:
        # The table of volumes now states the problem.
        result = None
    refresh_numbers(node, result)
    refresh_function(node, result)


def _hide_other_exams() -> None:
    nodes = slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
    if any(node.GetAttribute(RESULT_MARK) for node in nodes):
        from LungLobeMRLib.panel.views import hide_other_exams

        hide_other_exams()
