"""Reading a segmentation node as masks and label maps."""

import itertools
import re
from collections.abc import Iterable

import numpy as np
import slicer
import vtk

from lobemr.anatomy.recognition import recognise_structure
from lobemr.anatomy.structures import LOBES, LUNGS, Structure
from lobemr.errors import InputError
from lobemr.images.grid import Grid
from lobemr.images.volume import Volume
from LungLobeMRLib.bridge.transforms import (
    as_array,
    cover_points,
    grid_in_world,
    sample_in_world,
    voxels_of,
)
from LungLobeMRLib.bridge.volume_nodes import grid_of_extent

LABELMAP = slicer.vtkSegmentationConverter.GetSegmentationBinaryLabelmapRepresentationName()
GEOMETRY = slicer.vtkSegmentationConverter.GetReferenceImageGeometryParameterName()


def all_segments(node: slicer.vtkMRMLSegmentationNode) -> dict[str, slicer.vtkSegment]:
    segmentation = node.GetSegmentation()
    return {key: segmentation.GetSegment(key) for key in segmentation.GetSegmentIDs()}


def structure_of(segment: slicer.vtkSegment) -> Structure | None:
    """The lobe, the lung or the whole lung that its terminology or name makes it."""
    return recognise_structure(segment.GetName() or "", segment.GetTerminology())


def segment_ids(
    node: slicer.vtkMRMLSegmentationNode, structures: Iterable[Structure] = LOBES + LUNGS
) -> dict[Structure, str]:
    """The ID of the segment of each of `structures` that the node has."""
    wanted, found = set(structures), {}
    for segment_id, segment in all_segments(node).items():
        if (structure := structure_of(segment)) is None or structure not in wanted:
            continue
        if structure in found:
            raise InputError(
                f"Two segments are the {structure.name.lower()}. Merge them, or delete one."
            )
        found[structure] = segment_id
    return found


def structures_of(node: slicer.vtkMRMLSegmentationNode) -> tuple[Structure, ...]:
    """LOBES if the node has any lobe, else LUNGS if it has a left or right lung, else ()."""
    return next((group for group in (LOBES, LUNGS) if segment_ids(node, group)), ())


def segmentation_grid(node: slicer.vtkMRMLSegmentationNode) -> Grid:
    """The world grid on which the Segment Editor edits the node, grown to hold every segment."""
    layers = _layers(node)
    geometry = node.GetSegmentation().GetConversionParameter(GEOMETRY)
    reference = slicer.vtkOrientedImageData()
    if geometry:
        slicer.vtkSegmentationConverter.DeserializeImageGeometry(geometry, reference, False)
    filled = [layer for layer in dict.fromkeys(layers.values()) if not layer.IsEmpty()]
    if reference.IsEmpty() and not filled:
        raise InputError("The segmentation is empty. Choose one that holds the lungs.")
    grid = _grid_of(filled[0] if reference.IsEmpty() else reference)
    for layer in filled:
        extent = [0, -1] * 3
        if slicer.vtkOrientedImageDataResample.CalculateEffectiveExtent(layer, extent):
            box = _grid_of(layer, extent)
            ends = list(itertools.product(*((0, size - 1) for size in box.shape)))
            grid = cover_points(grid, box.to_ras(ends), keep_extent=True)
    return grid_in_world(grid, node)


def masks_of(
    node: slicer.vtkMRMLSegmentationNode, ids: Iterable[str], grid: Grid
) -> dict[str, np.ndarray]:
    """A boolean array on the world `grid` for each segment ID."""
    layers, sampled, masks = _layers(node), {}, {}
    for segment_id in ids:
        layer = layers[segment_id]
        if layer.IsEmpty() or layer.GetPointData().GetScalars() is None:
            masks[segment_id] = np.zeros(grid.shape, bool)
            continue
        # Segments that do not overlap share one layer, each with a value of its own.
        if layer not in sampled:
            local = Volume(voxels_of(layer), _grid_of(layer))
            sampled[layer] = sample_in_world(local, node, grid, linear=False).voxels
        value = node.GetSegmentation().GetSegment(segment_id).GetLabelValue()
        masks[segment_id] = sampled[layer] == value
    return masks


def labels_of(
    node: slicer.vtkMRMLSegmentationNode,
    structures: tuple[Structure, ...] = LOBES,
    grid: Grid | None = None,
) -> Volume:
    """The fixed label values of `structures`, on `grid` or else the node's own.

    A label map cannot hold overlapping segments, so they are refused.
    """
    grid = grid or segmentation_grid(node)
    ids = segment_ids(node, structures)
    masks = masks_of(node, ids.values(), grid)
    labels = np.zeros(grid.shape, np.uint8)
    for structure, segment_id in ids.items():
        if taken := labels[masks[segment_id]].max(initial=0):
            other = next(each for each in structures if each.label == taken)
            raise InputError(
                f"The {other.name.lower()} and the {structure.name.lower()} overlap. In the "
                "Segment Editor, paint over the overlap with 'Overwrite all' chosen under Masking."
            )
        labels[masks[segment_id]] = structure.label
    return Volume(labels, grid)


def lung_segment_ids(node: slicer.vtkMRMLSegmentationNode) -> list[str]:
    """The segments that say they are lung; if none does, all of them when that is plain."""
    segments = all_segments(node)
    if lungs := [key for key, segment in segments.items() if structure_of(segment)]:
        return lungs
    unnamed = (re.fullmatch(r"(Segment|Label)?[_ ]?\d+", s.GetName()) for s in segments.values())
    if len(segments) > 2 and not all(unnamed):
        raise InputError(
            "It is not clear which segments are lung. Name them 'Lung', or 'Left lung' and "
            "'Right lung'."
        )
    return list(segments)


def lung_mask_of(node: slicer.vtkMRMLSegmentationNode, grid: Grid | None = None) -> Volume:
    """1 wherever any of `lung_segment_ids` is, on `grid` or else the node's own."""
    grid = grid or segmentation_grid(node)
    lung = np.zeros(grid.shape, np.uint8)
    for mask in masks_of(node, lung_segment_ids(node), grid).values():
        lung |= mask
    return Volume(lung, grid)


def _layers(node: slicer.vtkMRMLSegmentationNode) -> dict[str, slicer.vtkOrientedImageData]:
    segments = all_segments(node)
    if segments and not node.GetSegmentation().ContainsRepresentation(LABELMAP):
        node.CreateBinaryLabelmapRepresentation()
    # Undo passes through a state in which a segment has no representation.
    empty = slicer.vtkOrientedImageData()
    return {key: segment.GetRepresentation(LABELMAP) or empty for key, segment in segments.items()}


def _grid_of(image: slicer.vtkOrientedImageData, extent: list[int] | None = None) -> Grid:
    matrix = vtk.vtkMatrix4x4()
    image.GetImageToWorldMatrix(matrix)
    return grid_of_extent(extent or image.GetExtent(), as_array(matrix))
