"""What the slice views show."""

import slicer

from LungLobeMRLib.gathering.frames import browser_of
from LungLobeMRLib.review.doubt import doubt_of, is_doubt
from LungLobeMRLib.review.results import results_in, stack_of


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
    if browser := browser_of(volume):
        slicer.modules.sequences.showSequenceBrowser(browser)


def show_result(node: slicer.vtkMRMLSegmentationNode | None) -> None:
    """On the stack that was segmented, with other results hidden."""
    for other in filter(None, [*results_in(slicer.mrmlScene), node]):
        other.SetDisplayVisibility(other is node)
    if node and (stack := stack_of(node)):
        show_volume(stack)


def show_doubt(node: slicer.vtkMRMLSegmentationNode | None) -> None:
    """That of `node`, or none. Taking it away leaves any other label map in place."""
    doubt = node and doubt_of(node)
    for view in slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode"):
        if doubt or is_doubt(slicer.mrmlScene.GetNodeByID(view.GetLabelVolumeID() or "")):
            view.SetLabelVolumeID(doubt and doubt.GetID())
