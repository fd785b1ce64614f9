"""A CT in the scene with its lobes."""

import re
from dataclasses import dataclass

import numpy as np
import slicer
import vtk

from lobemr.anatomy.structures import LOBES
from lobemr.errors import InputError
from lobemr.images.volume import Volume
from lobemr.synthesis.labelling.labeller import GIVEN
from lobemr.synthesis.labelling.numbering import WHOLE_LUNGS, lobe_labels, lobes_by_number
from LungLobeMRLib.bridge.dicom_database import check_same_patient, file_beside
from LungLobeMRLib.bridge.node_records import hash_segments
from LungLobeMRLib.bridge.segment_reading import (
    LABELMAP,
    all_segments,
    labels_of,
    masks_of,
    segmentation_grid,
    structures_of,
)
from LungLobeMRLib.bridge.segment_writing import add_segmentation
from LungLobeMRLib.bridge.volume_nodes import volume_of

_LOBES_BY, _AS_LABELLED = "PseudoMRSynth.LobesBy", "PseudoMRSynth.FingerprintAsLabelled"


@dataclass(frozen=True)
class Chest:
    """`lobes` is a segmentation, or a volume of label numbers."""

    ct: slicer.vtkMRMLScalarVolumeNode
    lobes: slicer.vtkMRMLDisplayableNode

    def volumes(self) -> tuple[Volume, Volume]:
        """Copies of both, where Slicer shows them."""
        check_same_patient(self.ct, self.lobes, "The segmentation")
        if self.lobes.IsA("vtkMRMLSegmentationNode"):
            return volume_of(self.ct), _lobes_in(self.lobes)
        return volume_of(self.ct), lobes_by_number(volume_of(self.lobes))

    @property
    def lobes_by(self) -> str:
        """For a training set's manifest."""
        if not (labeller := self.lobes.GetAttribute(_LOBES_BY)):
            return GIVEN
        edited = hash_segments(self.lobes) != self.lobes.GetAttribute(_AS_LABELLED)
        return f"{labeller}, then edited" if edited else labeller

    @property
    def patient_id(self) -> str:
        tree = self.ct.GetScene().GetSubjectHierarchyNode()
        patient = tree.GetItemAncestorAtLevel(tree.GetItemByDataNode(self.ct), "Patient")
        return tree.GetItemAttribute(patient, "DICOM.PatientID") if patient else ""

    @property
    def state(self) -> object:
        return state_of(self.ct), state_of(self.lobes)


def state_of(node: slicer.vtkMRMLDisplayableNode) -> object:
    """Differs once a volume or a segmentation has been edited or moved."""
    parent = node.GetParentTransformNode()
    moved = parent and (parent.GetID(), parent.GetTransformToWorldMTime())
    if node.IsA("vtkMRMLSegmentationNode"):
        return moved, [
            (segment.GetName(), segment.GetTerminology(), layer and layer.GetMTime())
            for segment in all_segments(node).values()
            for layer in [segment.GetRepresentation(LABELMAP)]
        ]
    matrix, image = vtk.vtkMatrix4x4(), node.GetImageData()
    node.GetIJKToRASMatrix(matrix)
    return moved, matrix.GetData(), image and image.GetMTime()


def add_labelled(
    ct: slicer.vtkMRMLScalarVolumeNode, lobes: Volume, lobes_by: str
) -> slicer.vtkMRMLSegmentationNode:
    """Always a new node, so that no edit is lost."""
    node = add_segmentation(ct.GetScene(), lobes, LOBES, "CT lobes", ct)
    file_beside(node, ct)
    node.SetAttribute(_LOBES_BY, lobes_by)
    node.SetAttribute(_AS_LABELLED, hash_segments(node))
    return node


def _lobes_in(node: slicer.vtkMRMLSegmentationNode) -> Volume:
    if structures := structures_of(node):
        if structures != LOBES:
            raise InputError(WHOLE_LUNGS)
        return labels_of(node)
    # A label map that is loaded as a segmentation keeps its numbers only in these names.
    ids = {
        int(found[1]): key
        for key, segment in all_segments(node).items()
        if (found := re.fullmatch(r"(?:Segment|Label)?[_ ]?([0-9]{1,3})", segment.GetName()))
    }
    if not ids:
        raise InputError("No segment is a lobe. Name them as in 'Left upper lobe'.")
    label_of = {ids[n]: label for n, label in lobe_labels(ids.keys()).items() if n in ids}
    grid = segmentation_grid(node)
    labels = np.zeros(grid.shape, np.uint8)
    for key, mask in masks_of(node, label_of, grid).items():
        labels[mask] = label_of[key]
    return Volume(labels, grid)
