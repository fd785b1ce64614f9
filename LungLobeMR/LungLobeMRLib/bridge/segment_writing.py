"""Writing label maps into segmentation nodes."""

import json

import numpy as np
import slicer

from lobemr.anatomy.anatomy import Anatomy
from lobemr.anatomy.structures import Structure
from lobemr.errors import InputError
from lobemr.images.volume import Volume
from LungLobeMRLib.bridge.segment_reading import (
    ANATOMY,
    GEOMETRY,
    LABELMAP,
    all_segments,
    label_map_of,
    masks_of,
    segment_ids,
    structure_of,
)
from LungLobeMRLib.bridge.transforms import as_matrix, fill_image, linear_to_world, voxels_of

# Slicer's 0.5 hides the vessels, by which a fissure is judged.
FILL_OPACITY = 0.25


def add_segmentation(
    scene: slicer.vtkMRMLScene,
    labels: Volume,
    structures: Anatomy | tuple[Structure, ...],
    name: str,
    source: slicer.vtkMRMLScalarVolumeNode | None = None,
) -> slicer.vtkMRMLSegmentationNode:
    """Add a node with a segment for each of `structures`, even an empty one.

    It moves with the `source` volume's linear transform, and the Segment Editor opens it on
    that volume.
    """
    node = scene.AddNewNodeByClass("vtkMRMLSegmentationNode", scene.GenerateUniqueName(name))
    node.CreateDefaultDisplayNodes()
    node.GetDisplayNode().SetOpacity2DFill(FILL_OPACITY)
    if source is not None:
        set_stack(node, source)
        if linear_to_world(source) is not None:
            node.SetAndObserveTransformNodeID(source.GetTransformNodeID())
    if isinstance(structures, Anatomy):
        store_anatomy(node, structures)
        structures = structures.structures
    write_labels(node, labels, structures)
    return node


def set_stack(node: slicer.vtkMRMLSegmentationNode, stack: slicer.vtkMRMLScalarVolumeNode) -> None:
    """Note which volume the segments belong on, leaving their grid as it is."""
    node.SetNodeReferenceID(node.GetReferenceImageGeometryReferenceRole(), stack.GetID())


def store_anatomy(node: slicer.vtkMRMLSegmentationNode, anatomy: Anatomy) -> None:
    node.SetAttribute(ANATOMY, json.dumps(anatomy.to_record()))


def name_segments(node: slicer.vtkMRMLSegmentationNode) -> None:
    """Give the lobes of a loaded label map, which Slicer only numbers, their names and colours."""
    if segment_ids(node):
        return
    labels, anatomy = label_map_of(node)
    if anatomy.parts == "lung":
        return
    grid, segments = labels.grid, all_segments(node)
    for key, mask in masks_of(node, segments, grid).items():
        values = np.unique(labels.voxels[mask]).tolist()
        if structure := next((each for each in anatomy.structures if [each.label] == values), None):
            _describe(segments[key], structure)
    store_anatomy(node, anatomy)


def write_labels(
    node: slicer.vtkMRMLSegmentationNode,
    labels: Volume,
    structures: tuple[Structure, ...] | None = None,
) -> dict[Structure, str]:
    """Replace the voxels of the segments of `structures`, and return the segments' IDs.

    By default these are the node's own lobes or lungs.
    Missing segments are added. IDs, names, colours and all other segments stay as they are.
    For Undo, save the editor's state first.
    """
    to_world = linear_to_world(node)
    if to_world is None:
        raise InputError(
            "The segmentation is under a non-linear transform. Harden it in the Data module."
        )
    structures = structures or tuple(segment_ids(node))
    values = [structure.label for structure in structures]
    is_written = np.zeros(256, np.uint8)
    is_written[values] = values
    layer = fill_image(slicer.vtkOrientedImageData(), is_written[labels.voxels.astype(np.uint8)])
    layer.SetImageToWorldMatrix(as_matrix(np.linalg.inv(to_world) @ labels.grid.ijk_to_ras))

    segmentation = node.GetSegmentation()
    ids = segment_ids(node, structures)
    had_surface = bool(ids) and segmentation.ContainsRepresentation("Closed surface")
    with slicer.util.NodeModify(node):
        if segmentation.GetSourceRepresentationName() != LABELMAP:
            node.CreateBinaryLabelmapRepresentation()
            node.SetSourceRepresentationToBinaryLabelmap()
        if not segmentation.GetConversionParameter(GEOMETRY):
            geometry = slicer.vtkSegmentationConverter.SerializeImageGeometry(layer)
            segmentation.SetConversionParameter(GEOMETRY, geometry)
        _leave_shared_layers(node, set(ids.values()))
        for structure in structures:
            segment = segmentation.GetSegment(ids[structure]) if structure in ids else None
            segment = segment or _describe(slicer.vtkSegment(), structure)
            segment.SetLabelValue(structure.label)
            segment.AddRepresentation(LABELMAP, layer)
            if structure not in ids:
                ids[structure] = segmentation.GenerateUniqueSegmentID()
                segmentation.AddSegment(segment, ids[structure])
        segmentation.InvalidateNonSourceRepresentations()
        if had_surface:
            node.CreateClosedSurfaceRepresentation()
        segmentation.InvokeEvent(slicer.vtkSegmentation.SourceRepresentationModified)
        segmentation.InvokeEvent(slicer.vtkSegmentation.RepresentationModified)
    return ids


def replace_lobes(node: slicer.vtkMRMLSegmentationNode, labels: Volume, anatomy: Anatomy) -> None:
    """Make the node's lungs and lobes exactly those of `anatomy`. Other segments stay."""
    wanted = set(anatomy.structures)
    for key, segment in all_segments(node).items():
        if (structure := structure_of(segment)) in wanted:
            wanted.remove(structure)
        elif structure:
            node.RemoveSegment(key)
    store_anatomy(node, anatomy)
    write_labels(node, labels, anatomy.structures)


def _describe(segment: slicer.vtkSegment, structure: Structure) -> slicer.vtkSegment:
    segment.SetName(structure.name)
    segment.SetColor(*(channel / 255 for channel in structure.colour))
    segment.SetTerminology(structure.terminology)
    # Otherwise opening the terminology dialog would put Slicer's own name and brown back.
    segment.SetNameAutoGenerated(False)
    segment.SetColorAutoGenerated(False)
    return segment


def _leave_shared_layers(node: slicer.vtkMRMLSegmentationNode, leaving: set[str]) -> None:
    """Erase the `leaving` segments from any layer that other segments go on using."""
    segments = all_segments(node)
    kept = [s.GetRepresentation(LABELMAP) for key, s in segments.items() if key not in leaving]
    for key in leaving:
        layer = segments[key].GetRepresentation(LABELMAP)
        if layer in kept and not layer.IsEmpty():
            voxels = voxels_of(layer)
            voxels[voxels == segments[key].GetLabelValue()] = 0
            layer.Modified()
