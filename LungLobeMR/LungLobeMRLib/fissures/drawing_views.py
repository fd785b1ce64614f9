"""Setting up slice views for drawing: on the stack's own slices, and on a sagittal slab."""

import numpy as np
import slicer
import vtk

from lobemr.anatomy.structures import LUNGS, Structure
from lobemr.errors import InputError
from lobemr.fissures.kinds import any_of, lung_labels
from lobemr.fissures.placement import shift_to_slice_centre
from lobemr.images.masks import centre_and_spread
from LungLobeMRLib.bridge.segment_reading import segmentation_grid
from LungLobeMRLib.bridge.volume_nodes import world_grid
from LungLobeMRLib.fissures.lobe_segments import LungSegments
from LungLobeMRLib.panel.layouts import CORONAL, CORONAL_AND_SAGITTAL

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


class Slab:
    """A sagittal maximum-intensity slab in the yellow view, shown until `hide` is called.

    Without a `lung` it is the one nearest to that view, and without a `volume` the view's own.
    """

    def __init__(
        self,
        node: slicer.vtkMRMLSegmentationNode,
        lung: Structure | None,
        volume: slicer.vtkMRMLScalarVolumeNode | None,
    ) -> None:
        voxels, grid = LungSegments(node).read().voxels, segmentation_grid(node)
        centres = {
            each: grid.to_ras(centre_and_spread(mask, np.ones(3))[0])
            for each in LUNGS
            if (mask := any_of(voxels, lung_labels(each))).any()
        }
        if lung and lung not in centres:
            raise InputError(f"There is no {lung.name.lower()} here. Choose another fissure.")
        layout = slicer.app.layoutManager()
        widget, self._was_alone = layout.sliceWidget(_SLAB_VIEW), layout.layout == CORONAL
        if widget is None or not widget.mrmlSliceNode().IsMappedInLayout():
            layout.setLayout(CORONAL_AND_SAGITTAL)
        self._logic = layout.sliceWidget(_SLAB_VIEW).sliceLogic()
        view, layers = self._logic.GetSliceNode(), self._logic.GetSliceCompositeNode()
        across = view.GetSliceToRAS().GetElement(0, 3)
        self.lung = lung or min(centres, key=lambda each: abs(centres[each][0] - across))
        self._before, self._volume = self._logic.GetBackgroundLayer().GetVolumeNode(), volume
        view.SetOrientationToSagittal()
        if volume is not None and volume is not self._before:
            layers.SetBackgroundVolumeID(volume.GetID())
            self._logic.FitSliceToAll()
        view.JumpSliceByCentering(*centres[self.lung])
        view.SetSlabReconstructionType(vtk.VTK_IMAGE_SLAB_MAX)
        view.SetSlabReconstructionThickness(SLAB_MM)
        view.SlabReconstructionEnabledOn()

    def hide(self) -> None:
        """Give the view its plain slices back, and its image unless another has been chosen."""
        self._logic.GetSliceNode().SlabReconstructionEnabledOff()
        if self._was_alone and slicer.app.layoutManager().layout == CORONAL_AND_SAGITTAL:
            slicer.app.layoutManager().setLayout(CORONAL)
        if self._logic.GetBackgroundLayer().GetVolumeNode() is self._volume:
            is_there = self._before is not None and self._before.GetScene()
            layers = self._logic.GetSliceCompositeNode()
            layers.SetBackgroundVolumeID(self._before.GetID() if is_there else None)
