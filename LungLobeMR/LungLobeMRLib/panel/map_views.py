"""Maps side by side, in colour over the anatomy, with colour bars and the lobes' outlines."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import slicer
from slicer.i18n import tr as _

from lobemr.images.masks import bounding_box
from lobemr.images.volume import Volume
from LungLobeMRLib.bridge.segment_reading import labels_of
from LungLobeMRLib.bridge.transforms import voxels_of
from LungLobeMRLib.bridge.volume_nodes import world_grid
from LungLobeMRLib.panel.map_layouts import (
    ANATOMY,
    DEFECT_VIEW,
    FOUR_MAPS,
    MAP_VIEWS,
    ONE_MAP,
    VIEWS,
)

_OUTLINES, _COLOURS = "LungLobeMR.Outlines", "LungLobeMR.DefectColours"
_MAP_OPACITY = 0.85


class Coloured(NamedTuple):
    volume: slicer.vtkMRMLScalarVolumeNode
    title: str
    # One of Slicer's colour files.
    colours: str


def show_maps(
    node: slicer.vtkMRMLSegmentationNode,
    image: slicer.vtkMRMLScalarVolumeNode | None,
    maps: Sequence[Coloured],
    defects: slicer.vtkMRMLLabelMapVolumeNode | None,
) -> None:
    """Show one or two maps, their defects, and with two the lobes. The views move as one."""
    if (layouts := slicer.app.layoutManager()) is None:
        return
    layouts.setLayout(FOUR_MAPS if len(maps) > 1 else ONE_MAP)
    for name in VIEWS:
        if (layers := _layers(name)) is None:
            continue
        layers.SetBackgroundVolumeID(image and image.GetID())
        layers.SetForegroundVolumeID(None)
        layers.SetLabelVolumeID(defects.GetID() if defects and name == DEFECT_VIEW else None)
        layers.SetForegroundOpacity(_MAP_OPACITY)
        layers.SetLabelOpacity(_MAP_OPACITY)
        layers.SetLinkedControl(True)
        layers.SetHotLinkedControl(True)
        # Else deleting any volume makes Slicer copy one view's map into all of them.
        layers.SetInteractionFlagsModifier(0)
        # Else the next volume to be loaded would appear under this exam's maps.
        layers.SetDoPropagateVolumeSelection(False)
    for name, (volume, title, colours) in zip(MAP_VIEWS, maps, strict=False):
        _colour_map(volume, colours)
        layouts.sliceWidget(name).mrmlSliceCompositeNode().SetForegroundVolumeID(volume.GetID())
        top = volume.GetDisplayNode().GetWindowLevelMax()
        _add_legend(volume, title).SetLabelFormat(
            "%.0f" if top >= 100 else "%.1f" if top >= 5 else "%.2f" if top >= 0.05 else "%.2g"
        )
    if defects:
        _colour_defects(defects, by_kind=len(maps) > 1)
    _draw_outlines(node)


def aim_map_views(node: slicer.vtkMRMLSegmentationNode, image: slicer.vtkMRMLVolumeNode) -> None:
    """Turn the views to the acquired slices, and fill them with the slice that has most lung."""
    lung = labels_of(node, grid := world_grid(image))
    if not lung.voxels.any():
        return
    axis = grid.slice_axis if grid.has_thick_slices else int(np.abs(grid.directions[1]).argmax())
    fullest = np.count_nonzero(np.moveaxis(lung.voxels, axis, 0), axis=(1, 2)).argmax()
    plane = ("Sagittal", "Coronal", "Axial")[int(np.abs(grid.directions[:, axis]).argmax())]
    for name in VIEWS:
        if view := slicer.mrmlScene.GetSingletonNode(name, "vtkMRMLSliceNode"):
            view.SetOrientation(plane)
            view.RotateToVolumePlane(image, False)
            view.JumpSliceByOffsetting(*grid.to_ras(np.eye(3)[axis] * fullest))
            fit_to_lung(view, lung, (1.6, 1.25))
            # Make room for the colour bar.
            view.SetXYZOrigin(0.08 * view.GetFieldOfView()[0], 0, 0)


def fit_to_lung(view: slicer.vtkMRMLSliceNode, lung: Volume, room: tuple[float, float]) -> None:
    """Zoom and pan a view within its slice, to show `room` times the lung's width and height."""
    grid, pixels = lung.grid, np.array(view.GetDimensions()[:2])
    box = np.array([(part.start, part.stop - 1) for part in bounding_box(lung.voxels > 0)])
    plane = slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())[:3]
    size = np.abs(plane[:, :2].T @ grid.directions) @ ((np.ptp(box, axis=1) + 1) * grid.spacing)
    view.SetFieldOfView(*(pixels * max(size * room / pixels)), view.GetFieldOfView()[2])
    view.SetXYZOrigin(0, 0, 0)
    centre = grid.to_ras(box.mean(axis=1))
    view.JumpSliceByCentering(*(centre - plane[:, 2] * ((centre - plane[:, 3]) @ plane[:, 2])))


def show_in_anatomy_view(volume: slicer.vtkMRMLScalarVolumeNode | None) -> None:
    if layers := _layers(ANATOMY):
        layers.SetBackgroundVolumeID(volume and volume.GetID())


def hide_maps(*, keep_layout: bool = False) -> None:
    """Empty the maps' views, and go back to the usual four if they are on show."""
    for layers in filter(None, map(_layers, VIEWS)):
        layers.SetBackgroundVolumeID(None)
        layers.SetForegroundVolumeID(None)
        layers.SetLabelVolumeID(None)
    for node in slicer.util.getNodesByClass("vtkMRMLSegmentationNode"):
        # The outlines stay, as Slicer's views crash after a second display node is removed.
        if _outlines_of(node):
            node.GetDisplayNode().RemoveAllViewNodeIDs()
    if shown_layout() and not keep_layout:
        slicer.app.layoutManager().setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView)


def shown_layout() -> int | None:
    """Return the layout for maps that is on show, if one is."""
    layouts = slicer.app.layoutManager()
    return layouts.layout if layouts and layouts.layout in (FOUR_MAPS, ONE_MAP) else None


def hand_slice_over() -> None:
    """Move the usual view in the maps' plane to the slice that the maps show."""
    if not shown_layout():
        return
    views = {view.GetLayoutName(): view for view in slicer.util.getNodesByClass("vtkMRMLSliceNode")}
    plane = slicer.util.arrayFromVTKMatrix(views[DEFECT_VIEW].GetSliceToRAS())[:3]
    for view in views.values():
        if abs(slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())[:3, 2] @ plane[:, 2]) > 0.99:
            view.JumpSliceByOffsetting(*plane[:, 3])


def _layers(name: str) -> slicer.vtkMRMLSliceCompositeNode | None:
    return slicer.mrmlScene.GetSingletonNode(name, "vtkMRMLSliceCompositeNode")


def _colour_map(volume: slicer.vtkMRMLScalarVolumeNode, colours: str) -> None:
    """Colour a map from zero up, once: a window that the user has set since then stays."""
    display = volume.GetDisplayNode()
    if not display.GetAutoWindowLevel():
        return
    values = voxels_of(volume.GetImageData())
    values = values[np.isfinite(values) & (values != 0)]
    low, high = np.percentile(values, [2, 95]) if values.size else (0, 1)
    with slicer.util.NodeModify(display):
        display.SetAndObserveColorNodeID(f"vtkMRMLColorTableNodeFile{colours}.txt")
        display.SetAutoWindowLevel(False)
        display.SetWindowLevelMinMax(0 if low > -high / 2 else low, _round_up(high))
        # What was not measured is NaN, which no threshold lets through.
        display.SetThreshold(-1e30, 1e30)
        display.SetApplyThreshold(True)
        display.SetInterpolate(False)


def _round_up(value: float) -> float:
    """Round a colour bar's end up to a number whose fifths are round too."""
    power = 10 ** np.floor(np.log10(abs(value) or 1))
    return float(
        power * next(end for end in (1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10) if end * power >= value)
    )


def _colour_defects(defects: slicer.vtkMRMLLabelMapVolumeNode, *, by_kind: bool) -> None:
    kinds = {
        _("Ventilation"): (0.1, 0.55, 1),
        _("Perfusion"): (1, 0.25, 0.2),
        _("Both"): (0.75, 0.3, 0.95),
    }
    kinds = kinds if by_kind else {_("Defect"): (1, 0.25, 0.2)}
    tables = slicer.util.getNodesByClass("vtkMRMLColorTableNode")
    table = next((each for each in tables if each.GetAttribute(_COLOURS) == str(by_kind)), None)
    if table is None:
        table = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLColorTableNode", "Defect colours")
        table.SetAttribute(_COLOURS, str(by_kind))
        table.SetTypeToUser()
        # Slicer's Save dialog leaves hidden nodes out.
        table.HideFromEditorsOff()
        table.SetNumberOfColors(len(kinds) + 1)
        table.SetColor(0, " ", 0, 0, 0, 0)
        for value, (name, colour) in enumerate(kinds.items(), start=1):
            table.SetColor(value, name, *colour, 1)
    defects.GetDisplayNode().SetAndObserveColorNodeID(table.GetID())
    legend = _add_legend(defects, _("Defects") if by_kind else " ")
    legend.SetUseColorNamesForLabels(True)
    legend.SetLabelFormat("%s")
    legend.SetSize(0.24, 0.42 if by_kind else 0.16)


def _add_legend(volume: slicer.vtkMRMLVolumeNode, title: str) -> slicer.vtkMRMLDisplayNode:
    legend = slicer.modules.colors.logic().AddDefaultColorLegendDisplayNode(volume)
    legend.SetTitleText(title)
    # The text is as large as the labels leave room for.
    legend.SetNumberOfLabels(6)
    legend.SetSize(0.11, 0.66)
    legend.SetPosition(0.98, 0.3)
    for text in (legend.GetTitleTextProperty(), legend.GetLabelTextProperty()):
        text.SetFontFamilyToArial()
    legend.SetVisibility(True)
    return legend


def _outlines_of(node: slicer.vtkMRMLSegmentationNode) -> slicer.vtkMRMLDisplayNode | None:
    displays = map(node.GetNthDisplayNode, range(node.GetNumberOfDisplayNodes()))
    return next((each for each in displays if each and each.GetAttribute(_OUTLINES)), None)


def _draw_outlines(node: slicer.vtkMRMLSegmentationNode) -> None:
    """Draw only the lobes' outlines over the maps, whose colours a fill would change."""
    if (outlines := _outlines_of(node)) is None:
        outlines = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationDisplayNode")
        outlines.SetAttribute(_OUTLINES, "1")
        outlines.SetVisibility2DFill(False)
        outlines.SetVisibility3D(False)
        outlines.SetSliceIntersectionThickness(2)
        node.AddAndObserveDisplayNodeID(outlines.GetID())
    for view in slicer.util.getNodesByClass("vtkMRMLAbstractViewNode"):
        is_coloured = view.GetLayoutName() in (*MAP_VIEWS, DEFECT_VIEW)
        (outlines if is_coloured else node.GetDisplayNode()).AddViewNodeID(view.GetID())
