"""What the subject hierarchy and Slicer's DICOM database know of a node."""

from pathlib import Path

import slicer

from lobemr.errors import InputError
from lobemr.exams.dicom.identity import date_digits

INSTANCE_UIDS = "DICOM.instanceUIDs"
_PATIENT_ID = "0010,0020"


def of_different_patients(node: slicer.vtkMRMLNode, other: slicer.vtkMRMLNode) -> bool:
    """Tell whether the Data module lists the two nodes under different patients."""
    patients = {
        tree.GetItemAncestorAtLevel(item, "Patient")
        for tree, item in map(_place, (node, other))
        if item
    }
    return len(patients - {0}) > 1


def check_same_patient(node: slicer.vtkMRMLNode, other: slicer.vtkMRMLNode, what: str) -> None:
    """Refuse another patient's node. All chests lie at about the same coordinates."""
    if of_different_patients(node, other):
        raise InputError(
            f"{what} belongs to another patient. Choose this patient's, or move it to this "
            "patient in the Data module."
        )


def identity_of(node: slicer.vtkMRMLNode) -> tuple[str, str]:
    """Return the patient ID and the study date, as YYYYMMDD. Both are empty unless from DICOM."""
    tree, item = _place(node)
    levels = (("Patient", "DICOM.PatientID"), ("Study", "DICOM.StudyDate"))
    patient, date = (
        tree.GetItemAttribute(above, name)
        if item and (above := tree.GetItemAncestorAtLevel(item, level))
        else ""
        for level, name in levels
    )
    # Slicer makes up an ID where the header has none.
    header = next(
        (_value(uid, _PATIENT_ID) for uid in instances_of(node)[:1] if file_of(uid)), patient
    )
    return header.strip(), date_digits(date)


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


def list_study_files(file: Path) -> list[Path]:
    """List the files of the study that a file of the database is in."""
    database = slicer.dicomDatabase
    study = database.studyForSeries(database.seriesForFile(file.as_posix()))
    series = database.seriesForStudy(study)
    return [Path(name) for each in series for name in database.filesForSeries(each)]


def _value(instance: str, tag: str) -> str:
    database = _database()
    return database.instanceValue(instance, tag) if database and file_of(instance) else ""


def _database() -> "slicer.ctkDICOMDatabase | None":
    database = getattr(slicer, "dicomDatabase", None)
    return database if database and database.isOpen else None


def _place(node: slicer.vtkMRMLNode) -> tuple[slicer.vtkMRMLSubjectHierarchyNode, int]:
    tree = node.GetScene().GetSubjectHierarchyNode()
    return tree, tree.GetItemByDataNode(node)
