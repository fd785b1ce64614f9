"""Showing one structure's errors in the slice views, and putting the views back afterwards."""

import slicer

from lobemr.anatomy.structures import Code, Structure
from lobemr.evaluation.comparison import AGREED, EXTRA, MISSED, Disagreement
from LungLobeMRLib.bridge.segment_writing import add_segmentation
from LungLobeMRLib.bridge.volume_nodes import add_volume
from LungLobeMRLib.panel.views import TemporaryChanges

_TISSUE = Code("85756007", "Tissue")
KINDS = (
    Structure(MISSED, "missed", "Missed", (0, 150, 255), _TISSUE, None),
    Structure(EXTRA, "extra", "Extra", (255, 110, 0), _TISSUE, None),
    Structure(AGREED, "agreed", "Agreed", (200, 200, 200), _TISSUE, None),
)


class DisagreementView:
    def __init__(self) -> None:
        self.node: slicer.vtkMRMLSegmentationNode | None = None
        self._undo = TemporaryChanges()

    def show(self, found: Disagreement, name: str, *, in_scene: bool) -> None:
        """Show the errors: a case from a folder on its own lung, never on another's image."""
        self.clear()
        scene = slicer.mrmlScene
        for other in slicer.util.getNodesByClass("vtkMRMLSegmentationNode"):
            if display := other.GetDisplayNode():
                self._undo.change(display, "Visibility", False)
        views = slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode")
        for view in views:
            self._undo.change(view, "LabelVolumeID", None)
        has_image = in_scene and any(view.GetBackgroundVolumeID() for view in views)
        if not has_image:
            lung = self._keep(add_volume(scene, found.reference_lung, "Reference lung"))
            lung.GetDisplayNode().SetAutoWindowLevel(False)
            lung.GetDisplayNode().SetWindowLevelMinMax(0, 4)
            lung.GetDisplayNode().SetInterpolate(False)
            for view in views:
                self._undo.change(view, "ForegroundVolumeID", None)
                self._undo.change(view, "BackgroundVolumeID", lung.GetID())
            slicer.util.resetSliceViews()
        node = self.node = self._keep(add_segmentation(scene, found.labels, KINDS, name))
        node.GetDisplayNode().SetOpacity2DFill(0.8)
        agreed = node.GetSegmentation().GetSegmentIdBySegmentName("Agreed")
        node.GetDisplayNode().SetSegmentOpacity2DFill(agreed, 0.3)
        node.GetDisplayNode().SetSegmentOpacity2DOutline(agreed, 0)
        if found.focus is not None:
            for view in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
                view.JumpSliceByOffsetting(*found.focus)

    def clear(self) -> None:
        self.node = None
        self._undo.close()

    def _keep(self, node: slicer.vtkMRMLDisplayableNode) -> slicer.vtkMRMLDisplayableNode:
        """Keep the node until the next row is clicked, so that a saved scene has it too."""
        scene = slicer.mrmlScene
        self._undo.callback(lambda: scene.IsNodePresent(node) and scene.RemoveNode(node))
        return node
