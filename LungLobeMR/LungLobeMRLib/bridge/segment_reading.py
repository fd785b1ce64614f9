"""Reading a segmentation node or a label volume as masks and label maps."""

import itertools
import json
import re
from collections.abc import Iterable
from functools import cache, partial

import numpy as np
import slicer
import vtk

from lobemr.anatomy.anatomy import Anatomy
from lobemr.anatomy.recognition import recognise_structure
from lobemr.anatomy.structures import LEFT_MIDDLE, LUNG_OF, LUNGS, RIGHT_MIDDLE, Structure
from lobemr.errors import InputError
from lobemr.images.grid import Grid
from lobemr.images.volume import Volume
from lobemr.labels.label_mapping import UNSTATED, LabelMapping
from lobemr.labels.label_maps import LabelMap, join_parts
from lobemr.labels.parts import Parts, Segment, parts_from_labels, parts_from_segments
from LungLobeMRLib.bridge.transforms import (
    as_array,
    cover_points,
    grid_in_world,
    sample_in_world,
    voxels_of,
)
from LungLobeMRLib.bridge.volume_nodes import grid_of_extent, volume_of

LABELMAP = slicer.vtkSegmentationConverter.GetSegmentationBinaryLabelmapRepresentationName()
GEOMETRY = slicer.vtkSegmentationConverter.GetReferenceImageGeometryParameterName()
# The attribute that holds the situs and the absent lobes.
ANATOMY = "LungLobeMR.Anatomy"
_DEFAULT_NAME = re.compile(r"(?:Segment|Label)?[_ ]?([0-9]{1,4})")


def all_segments(node: slicer.vtkMRMLSegmentationNode) -> dict[str, slicer.vtkSegment]:
    segmentation = node.GetSegmentation()
    return {key: segmentation.GetSegment(key) for key in segmentation.GetSegmentIDs()}


def structure_of(segment: slicer.vtkSegment) -> Structure | None:
    """Return the lobe, the lung or the whole lung that its terminology or name makes it."""
    return recognise_structure(segment.GetName() or "", segment.GetTerminology())


def segment_ids(
    node: slicer.vtkMRMLSegmentationNode, structures: Iterable[Structure] = (*LUNG_OF, *LUNGS)
) -> dict[Structure, str]:
    """Return the ID of the segment of each of `structures` that the node has."""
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


def anatomy_of(node: slicer.vtkMRMLSegmentationNode) -> Anatomy:
    """Return the situs and absent lobes without reading voxels. A middle lobe tells the situs."""
    stored, middles = _stored_anatomy(node), list(segment_ids(node, (LEFT_MIDDLE, RIGHT_MIDDLE)))
    situs = Anatomy.of(middles).situs if len(middles) == 1 else stored.situs
    return stored if situs == stored.situs else Anatomy(situs)


def segmentation_grid(node: slicer.vtkMRMLSegmentationNode) -> Grid:
    """Return the world grid that the Segment Editor uses, grown to hold every segment."""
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
    """Return a boolean array on the world `grid` for each segment ID."""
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


def parts_of(
    node: slicer.vtkMRMLDisplayableNode, mapping: LabelMapping = UNSTATED, grid: Grid | None = None
) -> Parts:
    """Find the lungs and lobes in a segmentation or a volume, by their names or else numbers."""
    if not node.IsA("vtkMRMLSegmentationNode"):
        return _parts_of_volume(node, mapping)
    grid = grid or segmentation_grid(node)
    mask, segments = cache(lambda key: masks_of(node, [key], grid)[key]), all_segments(node)
    named = [
        Segment(s.GetName(), s.GetTerminology(), partial(mask, k)) for k, s in segments.items()
    ]
    # A label map that is loaded as a segmentation keeps its numbers only in default names.
    numbers = [_DEFAULT_NAME.fullmatch(each.name) for each in named]
    is_named = any(
        recognise_structure(*s[:2]) or s.name.casefold() in mapping.meanings for s in named
    )
    if is_named or not any(numbers):
        return parts_from_segments(grid, named, mapping)
    voxels = np.zeros(grid.shape, np.uint16)
    for number, segment in zip(numbers, named, strict=True):
        if number:
            voxels[segment.mask()] = int(number[1])
    return parts_from_labels(Volume(voxels, grid), mapping)


def label_map_of(node: slicer.vtkMRMLDisplayableNode, grid: Grid | None = None) -> LabelMap:
    """Read the labels and their anatomy, on `grid` or else the node's own. Overlap is refused."""
    return join_parts(parts_of(node, grid=grid), recorded=_stored_anatomy(node))


def labels_of(node: slicer.vtkMRMLSegmentationNode, grid: Grid | None = None) -> Volume:
    return label_map_of(node, grid).labels


def lung_segment_ids(node: slicer.vtkMRMLSegmentationNode) -> list[str]:
    """Return the segments that say they are lung; if none does, all of them when that is plain."""
    segments = all_segments(node)
    if lungs := [key for key, segment in segments.items() if structure_of(segment)]:
        return lungs
    unnamed = (_DEFAULT_NAME.fullmatch(s.GetName()) for s in segments.values())
    if len(segments) > 2 and not all(unnamed):
        raise InputError(
            "It is not clear which segments are lung. Name them 'Lung', or 'Left lung' and "
            "'Right lung'."
        )
    return list(segments)


def lung_mask_of(node: slicer.vtkMRMLSegmentationNode) -> Volume:
    """Return a mask of all the lung segments."""
    grid = segmentation_grid(node)
    lung = np.zeros(grid.shape, np.uint8)
    for mask in masks_of(node, lung_segment_ids(node), grid).values():
        lung |= mask
    return Volume(lung, grid)


def _stored_anatomy(node: slicer.vtkMRMLNode) -> Anatomy:
    return Anatomy.from_record(json.loads(node.GetAttribute(ANATOMY) or "{}"))


def _parts_of_volume(node: slicer.vtkMRMLScalarVolumeNode, mapping: LabelMapping) -> Parts:
    labels = volume_of(node)
    colours = node.GetDisplayNode() and node.GetDisplayNode().GetColorNode()
    if colours and node.IsA("vtkMRMLLabelMapVolumeNode") and not mapping.meanings:
        # Slicer numbers exported segments by their order, and keeps their names with the colours.
        named = [
            Segment(colours.GetColorName(int(value)), "", partial(np.equal, labels.voxels, value))
            for value in np.unique(labels.voxels[labels.voxels > 0])
        ]
        if any(recognise_structure(segment.name) for segment in named):
            return parts_from_segments(labels.grid, named)
    return parts_from_labels(labels, mapping)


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
