"""The CT beside its pseudo-MR, for as long as the module is open."""

import numpy as np
import slicer

from lobemr.images.grid import Grid
from LungLobeMRLib.bridge.volume_nodes import world_grid
from LungLobeMRLib.panel.controls import delay
from LungLobeMRLib.panel.views import TemporaryChanges
from PseudoMRSynthLib.preview import Preview

_CT_WINDOW, _CT_LEVEL = 1400, -500
# Of the field of view, which a child's lungs fill only half of.
_SHOWN = 0.7
# So that the CT's vessels and fissures show through its lobes.
_FAINT = 0.12


class SideBySide:
    """The red and yellow views, borrowed until `close` hands them back as they were."""

    def __init__(self) -> None:
        self._open, self._undo = False, TemporaryChanges()

    def show(self, preview: Preview) -> None:
        if (manager := slicer.app.layoutManager()) is None:
            return
        opening, self._open = not self._open, True
        if opening:
            self._undo.callback(manager.setLayout, manager.layout)
            manager.setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutSideBySideView)
        left, right = (manager.sliceWidget(name).sliceLogic() for name in ("Red", "Yellow"))
        if opening:
            self._arrange(preview, left, right)
        right.GetSliceCompositeNode().SetBackgroundVolumeID(preview.image.GetID())
        right.GetSliceCompositeNode().SetLabelVolumeID(preview.lobes.GetID())
        grid = world_grid(preview.image)
        _go_to_a_slice(grid, [left, right], fit=opening)
        if opening:
            # The views take their size in the new layout only once the event loop has run.
            later = delay(100, lambda: _go_to_a_slice(grid, [left, right], fit=True))
            later.start()
            self._undo.callback(lambda: later.stop())

    def close(self) -> None:
        self._open = False
        self._undo.close()

    def _arrange(
        self, preview: Preview, left: slicer.vtkMRMLSliceLogic, right: slicer.vtkMRMLSliceLogic
    ) -> None:
        ct, lobes = preview.chest.ct, preview.chest.lobes
        for logic in (left, right):
            view, layers = logic.GetSliceNode(), logic.GetSliceCompositeNode()
            self._undo.callback(logic.FitSliceToAll)
            self._undo.callback(view.SetOrientation, view.GetOrientation())
            self._undo.callback(layers.SetBackgroundVolumeID, ct.GetID())
            view.SetOrientationToCoronal()
            layers.SetBackgroundVolumeID(ct.GetID())
            self._undo.change(layers, "ForegroundVolumeID", None)
            self._undo.change(layers, "LabelVolumeID", None)
            self._undo.change(layers, "LinkedControl", True)
            self._undo.change(layers, "HotLinkedControl", True)
            self._undo.change(view, "UseLabelOutline", True)
        if lobes.IsA("vtkMRMLLabelMapVolumeNode"):
            left.GetSliceCompositeNode().SetLabelVolumeID(lobes.GetID())
        if (display := ct.GetDisplayNode()) and display.GetAutoWindowLevel():
            display.SetAutoWindowLevel(False)
            display.SetWindowLevel(_CT_WINDOW, _CT_LEVEL)
        # A segmentation shows in every view, and would pass for the pseudo-MR's own labels.
        for node in slicer.util.getNodesByClass("vtkMRMLSegmentationNode"):
            if (display := node.GetDisplayNode()) and not display.GetNumberOfViewNodeIDs():
                for view in slicer.util.getNodesByClass("vtkMRMLAbstractViewNode"):
                    if view is not right.GetSliceNode():
                        display.AddViewNodeID(view.GetID())
                self._undo.callback(display.RemoveAllViewNodeIDs)
                self._undo.change(display, "Opacity2DFill", _FAINT)


def _go_to_a_slice(grid: Grid, logics: list[slicer.vtkMRMLSliceLogic], *, fit: bool) -> None:
    """Go to the middle slice at first, and later to the one nearest the user's."""
    centre = (np.array(grid.shape) - 1) / 2
    if not fit:
        shown = logics[-1].GetSliceNode().GetSliceToRAS()
        centre[0] = grid.to_indices([shown.GetElement(axis, 3) for axis in range(3)])[0]
    centre[0] = np.clip(np.rint(centre[0]), 0, grid.shape[0] - 1)
    for logic in logics:
        view = logic.GetSliceNode()
        if fit:
            width, height, _ = view.GetDimensions()
            pixel_mm = _SHOWN * grid.shape[2] * grid.spacing[2] / min(width, height)
            view.SetFieldOfView(width * pixel_mm, height * pixel_mm, view.GetFieldOfView()[2])
            view.SetXYZOrigin(0, 0, 0)
            view.JumpSliceByCentering(*grid.to_ras(centre))
        else:
            view.JumpSliceByOffsetting(*grid.to_ras(centre))
