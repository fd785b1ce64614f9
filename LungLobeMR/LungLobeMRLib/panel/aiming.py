"""Turning, moving and zooming the views to an exam's lungs and slices."""

from collections.abc import Callable
from functools import partial

import numpy as np
import slicer

from lobemr.images.masks import bounding_box
from lobemr.images.resample import resample
from lobemr.images.volume import Volume
from LungLobeMRLib.bridge.transforms import as_array
from LungLobeMRLib.bridge.volume_nodes import world_grid
from LungLobeMRLib.panel.captions import plane_in_view
from LungLobeMRLib.panel.layouts import OWN_VIEWS
from LungLobeMRLib.panel.view_contents import Pictures

# A view shows this many times the lungs' width and height, which leaves room for its captions.
_ROOM = 1.2, 1.35
_steps: list[Callable[[], None]] = []


def aim(
    node: slicer.vtkMRMLSegmentationNode | None,
    pictures: Pictures,
    plane: int | None,
) -> None:
    """Aim all views at `plane` of the image's slices, or else at that with the most lung."""
    _steps.clear()
    image, lungs, axis = pictures.image, pictures.lungs, pictures.axis
    for logic in slicer.app.applicationLogic().GetSliceLogics() if image else ():
        view, own = logic.GetSliceNode(), logic.GetBackgroundLayer().GetVolumeNode()
        if own is None:
            continue
        view.SlabReconstructionEnabledOff()
        # Loading a lone slice turns every view into its plane, and one of them upside down.
        view.SetOrientationToDefault()
        if view.GetLayoutName() in OWN_VIEWS:
            normal = np.abs(world_grid(image).directions[:, axis])
            view.SetOrientation(("Sagittal", "Coronal", "Axial")[int(normal.argmax())])
        view.RotateToVolumePlane(image if view.GetLayoutName() in OWN_VIEWS else own, False)
        if lungs is None:
            _steps.append(logic.FitSliceToAll)
            _steps.append(logic.SnapSliceOffsetToIJK)
            continue
        # The right lung has the higher label, and a sagittal view would lie between the two.
        is_sagittal = abs(view.GetSliceToRAS().GetElement(0, 2)) > 0.8
        inside = lungs.voxels == lungs.voxels.max() if is_sagittal else lungs.voxels > 0
        centre = np.rint([(part.start + part.stop - 1) / 2 for part in bounding_box(inside)])
        view.JumpSliceByOffsetting(*lungs.grid.to_ras(centre))
        _steps.append(partial(_fit_to_lungs, view, lungs))
    for step in _steps:
        step()
    if lungs is not None:
        inside = resample(lungs, world_grid(image), linear=False).voxels
        fullest = np.count_nonzero(np.moveaxis(inside, axis, 0), axis=(1, 2)).argmax()
        plane = int(fullest) if plane is None else plane
        go_to_plane(image, axis, plane)
        # A view that appears for the first time loses its slice.
        again = partial(go_to_plane, image, axis, plane)
        _steps.append(again if pictures.by_view else partial(_show_in_3d, node))


def aim_again() -> None:
    """Finish aiming, now that the views have their size."""
    while _steps:
        _steps.pop(0)()


def find_place(image: slicer.vtkMRMLScalarVolumeNode, axis: int) -> int | None:
    """Return which of the image's planes along `axis` is on show, if one is."""
    views = [v for v in slicer.util.getNodesByClass("vtkMRMLSliceNode") if v.IsMappedInLayout()]
    planes = (plane_in_view(image, axis, as_array(view.GetSliceToRAS())[:3]) for view in views)
    return next((plane for plane in planes if plane is not None), None)


def go_to_plane(image: slicer.vtkMRMLScalarVolumeNode, axis: int, plane: int) -> None:
    """Move every view that is parallel to the image's planes along `axis`."""
    grid = world_grid(image)
    for view in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
        if abs(as_array(view.GetSliceToRAS())[:3, 2] @ grid.directions[:, axis]) > 0.999:
            view.JumpSliceByOffsetting(*grid.to_ras(np.eye(3)[axis] * plane))


def _fit_to_lungs(view: slicer.vtkMRMLSliceNode, lungs: Volume) -> None:
    """Zoom and pan a view within its slice."""
    grid, pixels = lungs.grid, np.array(view.GetDimensions()[:2])
    box = np.array([(part.start, part.stop - 1) for part in bounding_box(lungs.voxels > 0)])
    plane = as_array(view.GetSliceToRAS())[:3]
    size = np.abs(plane[:, :2].T @ grid.directions) @ ((np.ptp(box, axis=1) + 1) * grid.spacing)
    view.SetFieldOfView(*(pixels * max(size * _ROOM / pixels)), view.GetFieldOfView()[2])
    view.SetXYZOrigin(0, 0, 0)
    centre = grid.to_ras(box.mean(axis=1))
    view.JumpSliceByCentering(*(centre - plane[:, 2] * ((centre - plane[:, 3]) @ plane[:, 2])))


def _show_in_3d(node: slicer.vtkMRMLSegmentationNode) -> None:
    """Give the lobes surfaces, and face them from the front, if a 3D view is on show."""
    layouts = slicer.app.layoutManager()
    widgets = map(layouts.threeDWidget, range(layouts.threeDViewCount if node.GetScene() else 0))
    for widget in (each for each in widgets if each.mrmlViewNode().IsMappedInLayout()):
        node.CreateClosedSurfaceRepresentation()
        view = widget.mrmlViewNode()
        view.SetBoxVisible(False)
        view.SetAxisLabelsVisible(False)
        view.SetOrientationMarkerType(view.OrientationMarkerTypeAxes)
        view.SetOrientationMarkerSize(view.OrientationMarkerSizeLarge)
        widget.threeDView().resetFocalPoint()
        widget.threeDView().resetCamera()
