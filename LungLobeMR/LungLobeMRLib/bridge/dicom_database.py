"""What the subject hierarchy and Slicer's DICOM database know of a node."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import slicer

from lobemr.errors import InputError

INSTANCE_UIDS = "DICOM.instanceUIDs"
_POSITION, _INSTANCE_NUMBER = "0020,0032", "0020,0013"


@dataclass(frozen=True)
class Series:
    """All empty for a node that did not come from DICOM."""

    study_uid: str = ""
    frame_of_reference_uid: str = ""
    description: str = ""


def series_of(node: slicer.vtkMRMLNode) -> Series:
    tree, item = _place(node)
    if not item or not tree.GetItemUID(item, "DICOM"):
        return Series()
    return Series(
        tree.GetItemUID(tree.GetItemParent(item), "DICOM"),
        tree.GetItemAttribute(item, "DICOM.FrameOfReferenceUID"),
        tree.GetItemAttribute(item, "DICOM.SeriesDescription"),
    )


def of_different_patients(node: slicer.vtkMRMLNode, other: slicer.vtkMRMLNode) -> bool:
    """False unless both are listed under a patient."""
    patients = {
        tree.GetItemAncestorAtLevel(item, "Patient")
        for tree, item in map(_place, (node, other))
        if item
    }
    return len(patients - {0}) > 1


def check_same_patient(node: slicer.vtkMRMLNode, other: slicer.vtkMRMLNode, what: str) -> None:
    """All chests lie at about the same coordinates, so geometry would not show this mix-up."""
    if of_different_patients(node, other):
        raise InputError(
            f"{what} belongs to another patient. Choose this patient's, or move it to this "
            "patient in the Data module."
        )


def file_beside(node: slicer.vtkMRMLNode, other: slicer.vtkMRMLNode) -> None:
    """List `node` under the same study or folder as `other` in the Data module."""
    tree, item = _place(other)
    if item:
        tree.CreateItem(tree.GetItemParent(item), node)


def instances_of(node: slicer.vtkMRMLNode) -> list[str]:
    return (node.GetAttribute(INSTANCE_UIDS) or "").split()


def file_of(instance: str) -> Path | None:
    database = _database()
    path = database.fileForInstance(instance) if database else ""
    return Path(path) if path else None


def position_of(instance: str) -> np.ndarray | None:
    """RAS of the image's first pixel; None if it is not in the database or has many frames."""
    numbers = _value(instance, _POSITION).split("\\")
    return np.array(numbers, float) * [-1, -1, 1] if len(numbers) == 3 else None


def instance_number(instance: str) -> int:
    return int(_value(instance, _INSTANCE_NUMBER) or 0)


def _value(instance: str, tag: str) -> str:
    database = _database()
    return database.instanceValue(instance, tag) if database and file_of(instance) else ""


def _database() -> "slicer.ctkDICOMDatabase | None":
    database = getattr(slicer, "dicomDatabase", None)
    return database if database and database.isOpen else None


def _place(node: slicer.vtkMRMLNode) -> tuple[slicer.vtkMRMLSubjectHierarchyNode, int]:
    tree = node.GetScene().GetSubjectHierarchyNode()
    return tree, tree.GetItemByDataNode(node)
