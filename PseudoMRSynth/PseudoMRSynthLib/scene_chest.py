"""A CT in the scene with its lobes."""

from dataclasses import dataclass

import slicer
import vtk

from lobemr.anatomy.anatomy import Anatomy
from lobemr.errors import InputError
from lobemr.images.volume import Volume
from lobemr.synthesis.labelling.labeller import GIVEN
from LungLobeMRLib.bridge.dicom_database import check_same_patient, file_beside
from LungLobeMRLib.bridge.node_records import hash_segments
from LungLobeMRLib.bridge.segment_reading import (
    LABELMAP,
    all_segments,
    label_map_of,
)
from LungLobeMRLib.bridge.segment_writing import add_segmentation
from LungLobeMRLib.bridge.volume_nodes import volume_of

_LOBES_BY, _AS_LABELLED = "PseudoMRSynth.LobesBy", "PseudoMRSynth.FingerprintAsLabelled"


@dataclass(frozen=True)
class Chest:
    """A CT and its `lobes`: a segmentation, or a volume of label numbers."""

    ct: slicer.vtkMRMLScalarVolumeNode
    lobes: slicer.vtkMRMLDisplayableNode

    def volumes(self) -> tuple[Volume, Volume]:
        """Copy the CT and the lobes where Slicer shows them."""
        check_same_patient(self.ct, self.lobes, "The segmentation")
        lobes, anatomy = label_map_of(self.lobes)
        if not (anatomy.has_lobes and anatomy.situs == "usual" and lobes.voxels.any()):
            raise InputError("Give the usual five lobes, not whole lungs, or have the CT labelled.")
        return volume_of(self.ct), lobes

    @property
    def lobes_by(self) -> str:
        """Who or what labelled the lobes, for a training set's manifest."""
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
    """Return a value that differs once a volume or a segmentation is edited or moved."""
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
    """Add the lobes as a new node, so that no edit is lost."""
    node = add_segmentation(ct.GetScene(), lobes, Anatomy(), "CT lobes", ct)
    file_beside(node, ct)
    node.SetAttribute(_LOBES_BY, lobes_by)
    node.SetAttribute(_AS_LABELLED, hash_segments(node))
    return node
