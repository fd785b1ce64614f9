"""A new reference: the outline of a lung mask, and nothing else of it."""

import json
from dataclasses import replace

import numpy as np
import slicer

from lobemr.anatomy.anatomy import NOTHING_DECLARED, Anatomy, Declared
from lobemr.anatomy.sides import label_sides
from lobemr.anatomy.structures import LUNGS
from lobemr.errors import InputError
from lobemr.fissures.kinds import any_of, lung_labels
from lobemr.images.masks import centre_and_spread
from lobemr.images.volume import Volume
from LungLobeMRLib.bridge.segment_reading import ANATOMY, anatomy_of, segmentation_grid
from LungLobeMRLib.bridge.segment_writing import add_segmentation
from LungLobeMRLib.bridge.volume_nodes import volume_of, world_grid
from LungLobeMRLib.fissures.curves import nodes_of
from LungLobeMRLib.fissures.lobe_segments import LungSegments
from LungLobeMRLib.logic.exam_nodes import stack_of

IS_REFERENCE = "LungLobeMR.ManualReference"


def start_reference(
    image: slicer.vtkMRMLScalarVolumeNode,
    mask: slicer.vtkMRMLDisplayableNode,
    declared: Declared = NOTHING_DECLARED,
) -> slicer.vtkMRMLSegmentationNode:
    """Add a segmentation of the left and right lung on the mask's grid, leaving the mask be."""
    sides = _sides_in(mask)
    centre = sides.grid.to_ras(centre_and_spread(sides.voxels > 0, np.ones(3))[0])
    grid = world_grid(image)
    nearest = grid.to_ras(np.clip(grid.to_indices(centre), -0.5, np.array(grid.shape) - 0.5))
    if np.linalg.norm(nearest - centre) > 50:
        raise InputError("The lung mask lies outside the image. Choose the mask of this image.")
    node = add_segmentation(image.GetScene(), sides, LUNGS, "Manual reference", image)
    known = anatomy_of(mask) if mask.IsA("vtkMRMLSegmentationNode") else Anatomy()
    anatomy = replace(declared.apply_to(known), parts="lobes")
    node.SetAttribute(ANATOMY, json.dumps(anatomy.to_record()))
    node.SetAttribute(IS_REFERENCE, "true")
    return node


def sole_mask_of(image: slicer.vtkMRMLScalarVolumeNode) -> slicer.vtkMRMLSegmentationNode | None:
    """Return the segmentation that was made on `image`, unless there are several."""
    nodes = nodes_of(image.GetScene(), "vtkMRMLSegmentationNode")
    masks = [n for n in nodes if stack_of(n) is image and not n.GetAttribute(IS_REFERENCE)]
    return masks[0] if len(masks) == 1 else None


def show_alone(node: slicer.vtkMRMLSegmentationNode) -> None:
    """Hide other segmentations, and so their strokes, since they could sway the reader."""
    for each in nodes_of(node.GetScene(), "vtkMRMLSegmentationNode"):
        each.SetDisplayVisibility(each is node)
    for view in nodes_of(node.GetScene(), "vtkMRMLSliceCompositeNode"):
        view.SetLabelVolumeID(None)


def _sides_in(mask: slicer.vtkMRMLDisplayableNode) -> Volume:
    if not mask.IsA("vtkMRMLSegmentationNode"):
        volume = volume_of(mask)
        if len(np.unique(volume.voxels)) > 10:
            raise InputError("The lung mask has too many values to be a mask. Choose a label map.")
        return label_sides(volume)
    labels = LungSegments(mask).read().voxels
    sides = np.zeros_like(labels)
    for lung in LUNGS:
        sides[any_of(labels, lung_labels(lung))] = lung.label
    return Volume(sides, segmentation_grid(mask))
