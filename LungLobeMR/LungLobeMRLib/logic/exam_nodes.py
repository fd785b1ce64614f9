"""Which nodes make up one exam, and what it is called.

An exam is known by one volume: the one that was opened or first segmented. Its results refer to
all the other nodes, so nothing here is stored that could fall out of date.
"""

import json
import re
from collections.abc import Iterator

import slicer

from lobemr.anatomy.anatomy import Declared
from lobemr.datasets.naming import name_dicom
from lobemr.errors import InputError
from LungLobeMRLib.bridge.dicom_database import identity_of, of_different_patients
from LungLobeMRLib.bridge.node_records import RECORD

# Roles by which a result refers to what it was made from, and to other scans that it measured.
INPUTS, MAP = "LungLobeMR.Inputs", "LungLobeMR.Map"
# Attributes of the exam's volume.
CASE, DATE, _DECLARED = "LungLobeMR.Case", "LungLobeMR.Date", "LungLobeMR.Declared"
PATIENT = "LungLobeMR.PatientID"
# The attribute of the volumes that exist only for the views, and of their colour tables.
PICTURE = "LungLobeMR.Picture"
_SEGMENTATION, _VOLUME = "vtkMRMLSegmentationNode", "vtkMRMLScalarVolumeNode"


def stack_of(node: slicer.vtkMRMLSegmentationNode) -> slicer.vtkMRMLScalarVolumeNode | None:
    """Return the volume that was segmented."""
    return node.GetNodeReference(node.GetReferenceImageGeometryReferenceRole())


def referenced_nodes(node: slicer.vtkMRMLNode, role: str) -> list[slicer.vtkMRMLNode]:
    count = node.GetNumberOfNodeReferences(role)
    return [other for n in range(count) if (other := node.GetNthNodeReference(role, n))]


def results_in(scene: slicer.vtkMRMLScene) -> list[slicer.vtkMRMLSegmentationNode]:
    """List the segmentations that have a record, oldest first."""
    return [node for node in scene.GetNodesByClass(_SEGMENTATION) if node.GetAttribute(RECORD)]


def exam_of(node: slicer.vtkMRMLNode | None) -> slicer.vtkMRMLScalarVolumeNode | None:
    """Return the volume of the exam that a node belongs to.

    Any other volume is an exam of its own, and a segmentation without an image has none.
    Nor has a node that was deleted.
    """
    if node is None or node.GetScene() is None:
        return None
    for _step in range(20):  # A user's edits can tie references into a circle.
        if (source := _source_of(node)) is None or source is node:
            break
        node = source
    return node if node.IsA(_VOLUME) else None


def results_of(volume: slicer.vtkMRMLScalarVolumeNode) -> list[slicer.vtkMRMLSegmentationNode]:
    """List the results of the volume's exam, oldest first."""
    exam = exam_of(volume)
    return [node for node in results_in(volume.GetScene()) if exam_of(node) is exam]


def owner_of(node: slicer.vtkMRMLNode) -> slicer.vtkMRMLSegmentationNode | None:
    """Return the result that a node is, was made for, or was last measured with."""
    if node.IsA(_SEGMENTATION):
        return node
    results = reversed(results_in(node.GetScene()))
    return next((each for each in results if node in _parts(each)), None)


def derived_volumes(scene: slicer.vtkMRMLScene) -> list[slicer.vtkMRMLVolumeNode]:
    """List the stacks, maps and cines that were made for results, and are no exams themselves."""
    volumes = scene.GetNodesByClass(_VOLUME)
    return [each for each in volumes if each.GetAttribute(PICTURE)] + [
        part
        for node in results_in(scene)
        for part in _parts(node)
        if part.IsA("vtkMRMLVolumeNode")
        and part not in (exam_of(node), *referenced_nodes(node, INPUTS))
    ]


def find_conflict(node: slicer.vtkMRMLNode, other: slicer.vtkMRMLNode) -> str:
    """Tell why `other` cannot go with the node's exam, if it cannot.

    All chests lie at about the same coordinates, so geometry would not show such a mix-up.
    """
    ours, theirs = exam_of(node), exam_of(other)
    people = {patient_of(each) for each in (ours, theirs)} - {""}
    if len(people) > 1 or of_different_patients(ours or node, theirs or other):
        return (
            "belongs to another patient. Choose this patient's, or move it to this patient in the "
            "Data module."
        )
    is_one_visit = ours and theirs and case_of(ours) and case_of(ours) == case_of(theirs)
    is_exam = theirs and (results_of(theirs) or theirs.GetAttribute(CASE) is not None)
    if is_exam and theirs is not ours and not is_one_visit:
        return "belongs to another exam. Choose this exam's, or load it again for this one."
    return ""


def list_strangers(volume: slicer.vtkMRMLScalarVolumeNode | None) -> list[slicer.vtkMRMLNode]:
    """List the volumes and segmentations that cannot go with the volume's exam."""
    if volume is None or (scene := volume.GetScene()) is None:
        return []
    nodes = [*scene.GetNodesByClass(_VOLUME), *scene.GetNodesByClass(_SEGMENTATION)]
    others = [each for each in results_in(scene) if exam_of(each) not in (None, exam_of(volume))]
    return [node for node in nodes if node in others or find_conflict(volume, node)]


def check_same_exam(node: slicer.vtkMRMLNode, other: slicer.vtkMRMLNode, what: str) -> None:
    if conflict := find_conflict(node, other):
        raise InputError(f"{what} {conflict}")


def patient_of(volume: slicer.vtkMRMLScalarVolumeNode | None) -> str:
    """Return the patient ID of an exam from DICOM, and else nothing."""
    return (volume and (volume.GetAttribute(PATIENT) or identity_of(volume)[0])) or ""


def name_case(patient_id: str, date: str) -> str:
    """Name a DICOM exam as a batch does. Without a patient ID there is no name."""
    return name_dicom(patient_id, date) if patient_id else ""


def case_of(volume: slicer.vtkMRMLScalarVolumeNode | None) -> str:
    """Return what reports call the exam. A file's name is never used: it may be the patient's."""
    if volume is None:
        return ""
    given = volume.GetAttribute(CASE)
    return name_case(*identity_of(volume)) if given is None else given


def date_of(volume: slicer.vtkMRMLScalarVolumeNode | None) -> str:
    """Return the day of the exam: from DICOM as YYYY-MM-DD, or as it was typed. It may be empty."""
    day = (volume and (volume.GetAttribute(DATE) or identity_of(volume)[1])) or ""
    return re.sub(r"^((?:19|20)\d\d)([01]\d)([0-3]\d)$", r"\1-\2-\3", day)


def name_node(node: slicer.vtkMRMLNode, what: str) -> str:
    """Name a node after its exam, as in "CF012_2024-01-31 lobes". No export holds such a name."""
    exam = exam_of(node) or node
    return f"{case_of(exam) or exam.GetName()} {what}"


def rename_exam(exam: slicer.vtkMRMLScalarVolumeNode, case: str) -> None:
    """Give an exam another case, and its nodes that name."""
    old = name_node(exam, "")
    exam.SetAttribute(CASE, case)
    for node in {part for each in results_of(exam) for part in (each, *_parts(each))} - {exam}:
        if case and node.GetName().startswith(old):
            node.SetName(f"{case} {node.GetName().removeprefix(old)}")
    if case:
        exam.SetName(case)


def declared_of(volume: slicer.vtkMRMLScalarVolumeNode) -> Declared:
    """Return the situs and the absent parts that the user has stated for the exam."""
    situs, absent = json.loads((exam_of(volume) or volume).GetAttribute(_DECLARED) or "[null, []]")
    return Declared(situs, frozenset(absent))


def declare(volume: slicer.vtkMRMLScalarVolumeNode, declared: Declared) -> None:
    (exam_of(volume) or volume).SetAttribute(
        _DECLARED, json.dumps([declared.situs, sorted(declared.absent)])
    )


def remove_result(node: slicer.vtkMRMLSegmentationNode) -> None:
    """Take a result out of the scene, with its maps and tables."""
    scene = node.GetScene()
    given = [stack_of(node), *referenced_nodes(node, INPUTS), *referenced_nodes(node, MAP)]
    others = [part for each in results_in(scene) if each is not node for part in _parts(each)]
    for each in [node, *(part for part in _parts(node) if part not in (*given, *others))]:
        if scene.IsNodePresent(each):
            scene.RemoveNode(each)


def _source_of(node: slicer.vtkMRMLNode) -> slicer.vtkMRMLNode | None:
    """Return the node one step nearer to the exam's own volume."""
    if node.IsA(_SEGMENTATION):
        images = [each for each in referenced_nodes(node, INPUTS) if not each.IsA(_SEGMENTATION)]
        if source := next(iter(images), None) or stack_of(node):
            return source
    results = [each for each in results_in(node.GetScene()) if each is not node]
    owner = next((each for each in results if node in _parts(each)), None)
    return _source_of(owner) if owner and stack_of(owner) else None


def _parts(node: slicer.vtkMRMLSegmentationNode) -> Iterator[slicer.vtkMRMLNode]:
    """Yield the stack, and every node that the result refers to by one of our roles."""
    yield from filter(None, [stack_of(node)])
    for role in map(node.GetNthNodeReferenceRole, range(node.GetNumberOfNodeReferenceRoles())):
        if role.startswith("LungLobeMR."):
            yield from referenced_nodes(node, role)
