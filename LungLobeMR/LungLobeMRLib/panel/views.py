"""What the slice views show."""

import slicer

from LungLobeMRLib.bridge.records import record_of
from LungLobeMRLib.review.results import stack_of


def shown_volume() -> slicer.vtkMRMLScalarVolumeNode | None:
    """The volume that was last loaded or put into all views."""
    selection = slicer.app.applicationLogic().GetSelectionNode()
    return slicer.mrmlScene.GetNodeByID(selection.GetActiveVolumeID() or "")


def show_volume(volume: slicer.vtkMRMLScalarVolumeNode) -> None:
    slicer.app.applicationLogic().GetSelectionNode().SetActiveVolumeID(volume.GetID())
    slicer.util.setSliceViewerLayers(background=volume, rotateToVolumePlane=True, fit=True)
    # The middle of an even number of slices lies between two of them.
    for logic in slicer.app.applicationLogic().GetSliceLogics():
        logic.SnapSliceOffsetToIJK()


def show_result(node: slicer.vtkMRMLSegmentationNode) -> None:
    """On the stack that was segmented, with other results hidden."""
    for other in slicer.util.getNodesByClass("vtkMRMLSegmentationNode"):
        if other is node or record_of(other):
            other.SetDisplayVisibility(other is node)
    if stack := stack_of(node):
        show_volume(stack)
