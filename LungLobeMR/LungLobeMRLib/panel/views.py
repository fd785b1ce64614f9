"""What the slice views show."""

from contextlib import ExitStack

import slicer

from lobemr.anatomy.structures import RIGHT_LOWER, RIGHT_LUNG
from LungLobeMRLib.bridge.node_frames import browser_of
from LungLobeMRLib.bridge.segment_reading import segment_ids
from LungLobeMRLib.bridge.segment_writing import FILL_OPACITY
from LungLobeMRLib.logic.doubt import doubt_of, is_doubt
from LungLobeMRLib.logic.node_results import results_in, stack_of


def shown_volume() -> slicer.vtkMRMLScalarVolumeNode | None:
    """Return the volume that was last loaded or put into all views."""
    selection = slicer.app.applicationLogic().GetSelectionNode()
    return slicer.mrmlScene.GetNodeByID(selection.GetActiveVolumeID() or "")


def show_volume(volume: slicer.vtkMRMLScalarVolumeNode) -> None:
    slicer.app.applicationLogic().GetSelectionNode().SetActiveVolumeID(volume.GetID())
    for view in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
        # Loading a lone slice turns every view into its plane, and one of them upside down.
        view.SetOrientationToDefault()
        view.RotateToVolumePlane(volume, False)
    slicer.util.setSliceViewerLayers(background=volume, fit=True)
    # The middle of an even number of slices lies between two of them.
    for logic in slicer.app.applicationLogic().GetSliceLogics():
        logic.SnapSliceOffsetToIJK()
    if browser := browser_of(volume):
        slicer.modules.sequences.showSequenceBrowser(browser)


def show_result(node: slicer.vtkMRMLSegmentationNode | None) -> None:
    """Show the result on the stack that was segmented, and hide other results."""
    for other in filter(None, [*results_in(slicer.mrmlScene), node]):
        other.SetDisplayVisibility(other is node)
    if node and (stack := stack_of(node)):
        show_volume(stack)
        _cut_through_right_lung(node)


def _cut_through_right_lung(node: slicer.vtkMRMLSegmentationNode) -> None:
    """Move sagittal views from the midline into the right lung."""
    for segment_id in segment_ids(node, (RIGHT_LOWER, RIGHT_LUNG)).values():
        centre = node.GetSegmentCenterRAS(segment_id)
        for view in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
            if centre and abs(view.GetSliceToRAS().GetElement(0, 2)) > 0.8:
                view.JumpSliceByOffsetting(*centre)


def show_doubt(node: slicer.vtkMRMLSegmentationNode | None) -> None:
    """Show the doubt of `node`, or none. Any other label map stays in place."""
    doubt = node and doubt_of(node)
    for view in slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode"):
        if doubt or is_doubt(slicer.mrmlScene.GetNodeByID(view.GetLabelVolumeID() or "")):
            view.SetLabelVolumeID(doubt and doubt.GetID())
    # Segments are drawn over the label layer, and their fill would hide it.
    for result in filter(doubt_of, results_in(slicer.mrmlScene)):
        display = result.GetDisplayNode()
        if display and (result is node or not display.GetOpacity2DFill()):
            display.SetOpacity2DFill(0 if result is node else FILL_OPACITY)


class TemporaryChanges(ExitStack):
    """Changes to nodes that `close` takes back, except where the user has chosen anew."""

    def change(self, node: slicer.vtkMRMLNode, name: str, value: object) -> None:
        """Call the node's setter for the property `name`."""
        get, put = getattr(node, f"Get{name}"), getattr(node, f"Set{name}")
        before = get()
        self.callback(lambda: (get() or None) == (value or None) and put(before))
        put(value)
