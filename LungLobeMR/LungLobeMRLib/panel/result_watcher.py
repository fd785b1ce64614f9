"""Keeps every result's numbers up to date, and its lobes off other exams, in any module."""

from collections.abc import Callable
from functools import cache

import slicer
import vtk

from LungLobeMRLib.logic import RESULT_MARK
from LungLobeMRLib.logic.installing import is_installed
from LungLobeMRLib.logic.module_logic import LungLobeMRLogic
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
        self._shown_id, self._hide_soon = "", delay(0, _withdraw)
        self._show_soon = delay(0, _show_saved_result)
        scene.AddObserver(scene.EndImportEvent, lambda *_: self._show_soon.start())
        scene.AddObserver(scene.NodeAddedEvent, self._on_added)
        if coronal := scene.GetSingletonNode("Green", "vtkMRMLSliceCompositeNode"):
            coronal.AddObserver(vtk.vtkCommand.ModifiedEvent, self._on_view)
        for node in scene.GetNodesByClass("vtkMRMLSegmentationNode"):
            self._on_added(scene, "", node)

    def catch_up(self) -> None:
        changed = [node for node in self._changed if self._scene.IsNodePresent(node)]
        for node in changed if _has_results() else ():
            from LungLobeMRLib.logic.node_analysis import refresh

            refresh(node)
        # Refreshing sends events of its own.
        self._changed.clear()
        self._timer.stop()
        for listener in (self.listeners or [_show_saved_result]) if changed else ():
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


def _show_saved_result() -> None:
    """Do the panel's part while it has never been opened, as after loading a scene."""
    # The panel also stops listening when Slicer quits.
    if hasattr(slicer.modules, "lunglobemr") and _has_results() and not edit_watcher().listeners:
        from LungLobeMRLib.logic.exam_nodes import exam_of
        from LungLobeMRLib.logic.exam_state import state_of
        from LungLobeMRLib.panel import view_contents, views

        settings = LungLobeMRLogic().getParameterNode()
        if (node := settings.result) and exam_of(node) is exam_of(views.shown_volume()):
            state = state_of(node)
            views.show(exam_of(node), state, view_contents.choose_look(state, settings))


def _withdraw() -> None:
    if _has_results():
        from LungLobeMRLib.panel.views import withdraw

        withdraw()


def _has_results() -> bool:
    """Tell whether to import the rest, for which Slicer's start-up must not wait."""
    nodes = slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
    return any(node.GetAttribute(RESULT_MARK) for node in nodes) and is_installed("nibabel")
