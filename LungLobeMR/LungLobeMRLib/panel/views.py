"""What Slicer's usual views show: one exam, and nothing of another."""

from contextlib import ExitStack, suppress

import numpy as np
import slicer

from lobemr.errors import InputError
from LungLobeMRLib.bridge.node_frames import browser_of
from LungLobeMRLib.bridge.segment_reading import label_map_of
from LungLobeMRLib.bridge.segment_writing import FILL_OPACITY
from LungLobeMRLib.logic.doubt import doubt_of, is_doubt
from LungLobeMRLib.logic.exam_nodes import exam_of, results_in, stack_of
from LungLobeMRLib.panel.map_layouts import DEFECT_VIEW, MAP_VIEWS, VIEWS
from LungLobeMRLib.panel.map_views import fit_to_lung, hide_maps


def shown_volume() -> slicer.vtkMRMLScalarVolumeNode | None:
    """Return the image in the coronal view: as a rule, the one that was loaded last."""
    layers = slicer.mrmlScene.GetSingletonNode("Green", "vtkMRMLSliceCompositeNode")
    return slicer.mrmlScene.GetNodeByID((layers and layers.GetBackgroundVolumeID()) or "")


def show_volume(volume: slicer.vtkMRMLScalarVolumeNode | None) -> None:
    """Fit the views to a volume. Overlays of other exams go, and so does a slab."""
    slicer.app.applicationLogic().GetSelectionNode().SetActiveVolumeID(volume and volume.GetID())
    for logic in slicer.app.applicationLogic().GetSliceLogics():
        view, layers = logic.GetSliceNode(), logic.GetSliceCompositeNode()
        if view.GetLayoutName() in VIEWS:
            continue
        view.SlabReconstructionEnabledOff()
        layers.SetBackgroundVolumeID(volume and volume.GetID())
        layers.SetForegroundVolumeID(None)
        layers.SetLabelVolumeID(None)
        if volume is not None:
            # Loading a lone slice turns every view into its plane, and one of them upside down.
            view.SetOrientationToDefault()
            view.RotateToVolumePlane(volume, False)
            logic.FitSliceToAll()
            # The middle of an even number of slices lies between two of them.
            logic.SnapSliceOffsetToIJK()
    if browser := volume and browser_of(volume):
        slicer.modules.sequences.showSequenceBrowser(browser)
    elif slicer.util.mainWindow():
        # It would play another exam's film, and takes a row of a small screen.
        slicer.modules.sequences.setToolBarVisible(False)


def show_exam(
    volume: slicer.vtkMRMLScalarVolumeNode | None,
    node: slicer.vtkMRMLSegmentationNode | None,
    *,
    keep_layout: bool = False,
) -> None:
    """Show a result on the stack that was segmented, or without a result the volume alone."""
    hide_maps(keep_layout=keep_layout)
    if node or volume:
        show_volume((node and stack_of(node)) or volume)
    show_only(volume, node)
    if node:
        # Segments that cannot be read are reported under the table.
        with suppress(InputError):
            _close_in_on_lungs(node)


def show_only(
    volume: slicer.vtkMRMLScalarVolumeNode | None, node: slicer.vtkMRMLSegmentationNode | None
) -> None:
    """Hide every result but `node`, and every segmentation of another exam."""
    results, exam = results_in(slicer.mrmlScene), exam_of(volume)
    for other in slicer.util.getNodesByClass("vtkMRMLSegmentationNode"):
        if other is node or other in results or exam_of(other) not in (None, exam):
            other.SetDisplayVisibility(other is node)


def hide_other_exams() -> None:
    """Hide the lobes, doubt and maps that do not belong to the image on show."""
    if (exam := exam_of(shown_volume())) is None:
        return
    for node in results_in(slicer.mrmlScene):
        if exam_of(node) not in (None, exam) and node.GetDisplayVisibility():
            node.SetDisplayVisibility(False)
            hide_maps()
            show_doubt(None)


def show_in_3d(node: slicer.vtkMRMLSegmentationNode) -> None:
    """Give the lobes surfaces, and face them from the front, if a 3D view is on show."""
    layouts = slicer.app.layoutManager()
    widgets = [layouts.threeDWidget(n) for n in range(layouts.threeDViewCount)] if layouts else []
    for widget in (each for each in widgets if each.mrmlViewNode().IsMappedInLayout()):
        node.CreateClosedSurfaceRepresentation()
        widget.mrmlViewNode().SetBoxVisible(False)
        widget.mrmlViewNode().SetAxisLabelsVisible(False)
        widget.mrmlViewNode().SetOrientationMarkerType(
            slicer.vtkMRMLViewNode.OrientationMarkerTypeHuman
        )
        widget.threeDView().resetFocalPoint()
        widget.threeDView().resetCamera()


def show_doubt(node: slicer.vtkMRMLSegmentationNode | None) -> None:
    """Show the doubt of `node`, or none. Any other label map stays in place."""
    doubt = node and doubt_of(node)
    for view in slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode"):
        if view.GetLayoutName() in (*MAP_VIEWS, DEFECT_VIEW):
            continue
        if doubt or is_doubt(slicer.mrmlScene.GetNodeByID(view.GetLabelVolumeID() or "")):
            view.SetLabelVolumeID(doubt and doubt.GetID())
    # Segments are drawn over the label layer, and their fill would hide it.
    for result in filter(doubt_of, results_in(slicer.mrmlScene)):
        display = result.GetDisplayNode()
        if display and (result is node or not display.GetOpacity2DFill()):
            display.SetOpacity2DFill(0 if result is node else FILL_OPACITY)


def _close_in_on_lungs(node: slicer.vtkMRMLSegmentationNode) -> None:
    """Fill the views with the lungs, and move sagittal ones from the midline into a lung."""
    labels, anatomy = label_map_of(node)
    sides = anatomy.sides(labels).voxels
    if not sides.any():
        return
    # The right lung has the higher label.
    centre = labels.grid.to_ras(np.argwhere(sides == sides.max()).mean(axis=0))
    for view in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
        if view.GetLayoutName() not in VIEWS:
            fit_to_lung(view, labels, (1.3, 1.3))
            if abs(view.GetSliceToRAS().GetElement(0, 2)) > 0.8:
                view.JumpSliceByOffsetting(*centre)


class TemporaryChanges(ExitStack):
    """Changes to nodes that `close` takes back, except where the user has chosen anew."""

    def change(self, node: slicer.vtkMRMLNode, name: str, value: object) -> None:
        """Call the node's setter for the property `name`."""
        get, put = getattr(node, f"Get{name}"), getattr(node, f"Set{name}")
        before = get()
        self.callback(lambda: (get() or None) == (value or None) and put(before))
        put(value)
