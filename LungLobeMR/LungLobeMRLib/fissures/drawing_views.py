"""Setting up slice views for drawing: on the stack's own slices, and on a sagittal slab."""

import numpy as np
import slicer
import vtk

from lobemr.anatomy.structures import Structure
from lobemr.errors import InputError
from lobemr.fissures.kinds import any_of, lung_labels
from lobemr.fissures.placement import shift_to_slice_centre
from lobemr.images.masks import centre_and_spread
from LungLobeMRLib.bridge.segment_reading import segmentation_grid
from LungLobeMRLib.bridge.volume_nodes import world_grid
from LungLobeMRLib.fissures.lobe_segments import LungSegments

SLAB_MM = 15.0
_SLAB_VIEW = "Yellow"


def centre_on_slice(
    logic: slicer.vtkMRMLSliceLogic, path: np.ndarray, normal: np.ndarray
) -> np.ndarray:
    """Move `path`, and the view, to the middle of the slice that the view shows.

    A view can sit anywhere within a thick slice, but its picture stands for the middle.
    """
    volume = logic.GetBackgroundLayer().GetVolumeNode()
    if volume is None or logic.GetSliceNode().GetSlabReconstructionEnabled():
        return path
    path = path + shift_to_slice_centre(path[0], normal, world_grid(volume))
    logic.GetSliceNode().JumpSliceByOffsetting(*path[0])
    return path


def is_slab_shown() -> bool:
    view = slicer.mrmlScene.GetSingletonNode(_SLAB_VIEW, "vtkMRMLSliceNode")
    return bool(view and view.GetSlabReconstructionEnabled())


def hide_slab() -> None:
    if is_slab_shown():
        slicer.mrmlScene.GetSingletonNode(
            _SLAB_VIEW, "vtkMRMLSliceNode"
        ).SlabReconstructionEnabledOff()


def show_slab(
    node: slicer.vtkMRMLSegmentationNode,
    lung: Structure,
    volume: slicer.vtkMRMLScalarVolumeNode | None,
) -> None:
    """Show a sagittal maximum-intensity slab through `lung` in the yellow view.

    Without a `volume`, the view keeps the one that it shows.
    """
    mask = any_of(LungSegments(node).read().voxels, lung_labels(lung))
    if not mask.any():
        raise InputError(f"The segmentation has no {lung.name.lower()}. Choose another fissure.")
    centre = segmentation_grid(node).to_ras(centre_and_spread(mask, np.ones(3))[0])
    layout = slicer.app.layoutManager()
    widget = layout.sliceWidget(_SLAB_VIEW)
    if widget is None or not widget.mrmlSliceNode().IsMappedInLayout():
        layout.setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView)
    logic = layout.sliceWidget(_SLAB_VIEW).sliceLogic()
    view = logic.GetSliceNode()
    view.SetOrientationToSagittal()
    if (
        volume is not None
        and logic.GetSliceCompositeNode().GetBackgroundVolumeID() != volume.GetID()
    ):
        logic.GetSliceCompositeNode().SetBackgroundVolumeID(volume.GetID())
        logic.FitSliceToAll()
    view.JumpSliceByCentering(*centre)
    view.SetSlabReconstructionType(vtk.VTK_IMAGE_SLAB_MAX)
    view.SetSlabReconstructionThickness(SLAB_MM)
    view.SlabReconstructionEnabledOn()
