"""A segmentation node as a `Result`, and the table and record that describe it."""

from dataclasses import replace

import slicer

from lobemr.errors import InputError
from lobemr.results.flags import flag_codes
from lobemr.results.lobe_table import rows_for_readers
from lobemr.results.result import Result
from lobemr.storage.json_format import Record
from lobemr.version import PRODUCT
from LungLobeMRLib.bridge.dicom_database import file_beside
from LungLobeMRLib.bridge.node_records import hash_segments, is_edited, record_of, store_record
from LungLobeMRLib.bridge.segment_reading import all_segments, label_map_of, segment_ids
from LungLobeMRLib.bridge.table_nodes import fill_table
from LungLobeMRLib.logic import RESULT_MARK

# Roles of the nodes that a result refers to.
TABLE, INPUTS = "LungLobeMR.Table", "LungLobeMR.Inputs"
# Column headings.
FLAGS, PROBLEM = "Flags", "Problem"
_AS_REVIEWED = "LungLobeMR.FingerprintAsReviewed"
_UNMEASURED = {"volumes": [], "flags": [], "edited": True, "reviewed": False}


def stack_of(node: slicer.vtkMRMLSegmentationNode) -> slicer.vtkMRMLScalarVolumeNode | None:
    """Return the volume that was segmented."""
    return node.GetNodeReference(node.GetReferenceImageGeometryReferenceRole())


def referenced_nodes(node: slicer.vtkMRMLNode, role: str) -> list[slicer.vtkMRMLNode]:
    count = node.GetNumberOfNodeReferences(role)
    return [other for n in range(count) if (other := node.GetNthNodeReference(role, n))]


def results_in(scene: slicer.vtkMRMLScene) -> list[slicer.vtkMRMLSegmentationNode]:
    """List the segmentations that have a record, oldest first."""
    return [node for node in scene.GetNodesByClass("vtkMRMLSegmentationNode") if record_of(node)]


def latest_result_for(
    volume: slicer.vtkMRMLScalarVolumeNode,
) -> slicer.vtkMRMLSegmentationNode | None:
    results = reversed(results_in(volume.GetScene()))
    return next((node for node in results if volume in _nodes_of_run(node)), None)


def _nodes_of_run(node: slicer.vtkMRMLSegmentationNode) -> list[slicer.vtkMRMLNode | None]:
    return [node, stack_of(node), *referenced_nodes(node, INPUTS)]


def is_of_another_exam(
    lungs: slicer.vtkMRMLSegmentationNode, volume: slicer.vtkMRMLScalarVolumeNode
) -> bool:
    """Whether `lungs` came from a run or went into one, and no such run was on `volume`."""
    runs = map(_nodes_of_run, results_in(lungs.GetScene()))
    with_lungs = [nodes for nodes in runs if lungs in nodes]
    return bool(with_lungs) and not any(volume in nodes for nodes in with_lungs)


def result_of(node: slicer.vtkMRMLSegmentationNode) -> Result:
    """Read the segments as they are now. The node may also have been loaded or drawn."""
    labels, anatomy = label_map_of(node)
    if not labels.voxels.any():
        raise InputError("The segmentation holds no lung. Choose another.")
    record = record_of(node) or {}
    return replace(
        Result.from_record(labels, anatomy, record),
        edited=bool(record) and is_edited(node),
        reviewed=is_reviewed(node),
    )


def latest_record(node: slicer.vtkMRMLSegmentationNode) -> Record | None:
    """Return the stored record, or a fresh one if the node has none and can be measured."""
    try:
        return record_of(node) or result_of(node).to_record()
    except InputError:
        return None


def is_reviewed(node: slicer.vtkMRMLSegmentationNode) -> bool:
    """Tell whether a reader marked these very voxels as reviewed."""
    mark = node.GetAttribute(_AS_REVIEWED)
    return bool(mark) and mark == hash_segments(node)


def set_reviewed(node: slicer.vtkMRMLSegmentationNode, reviewed: bool) -> None:
    node.SetAttribute(_AS_REVIEWED, hash_segments(node) if reviewed else None)
    refresh_result(node)


def add_table(
    node: slicer.vtkMRMLSegmentationNode, role: str, name: str
) -> slicer.vtkMRMLTableNode:
    scene = node.GetScene()
    table = scene.AddNewNodeByClass("vtkMRMLTableNode", scene.GenerateUniqueName(name))
    node.AddNodeReferenceID(role, table.GetID())
    node.SetAttribute(RESULT_MARK, "1")
    file_beside(table, node)
    return table


def add_lobe_table(node: slicer.vtkMRMLSegmentationNode) -> slicer.vtkMRMLTableNode:
    """Return the node's table of volumes, made if need be. `refresh_result` fills it."""
    return next(iter(referenced_nodes(node, TABLE)), None) or add_table(
        node, TABLE, f"{node.GetName()} volumes"
    )


def refresh_result(node: slicer.vtkMRMLSegmentationNode) -> Result:
    """Bring the table, the record and the reviewed mark up to date with the segments.

    If they cannot be measured, no older number is left standing and the InputError goes on.
    """
    try:
        result = result_of(node)
    except InputError as error:
        for table in referenced_nodes(node, TABLE):
            fill_table(table, [{PROBLEM: str(error)}])
        node.RemoveAttribute(_AS_REVIEWED)
        if record := record_of(node):
            store_record(node, record | _UNMEASURED)
            _tag_segments(node, "SEMIAUTOMATIC")
        raise
    rows = [row | {FLAGS: flag_codes(result.flags)} for row in rows_for_readers(result)]
    for table in referenced_nodes(node, TABLE):
        fill_table(table, rows)
    if not result.reviewed:
        node.RemoveAttribute(_AS_REVIEWED)
    if record_of(node):
        store_record(node, result.to_record())
        _tag_segments(node, result.algorithm_type)
    return result


def _tag_segments(node: slicer.vtkMRMLSegmentationNode, kind: str) -> None:
    """Tag the segments for Slicer's own DICOM export. An unchanged tag does not end Redo."""
    segments = all_segments(node)
    for segment_id in segment_ids(node).values():
        segments[segment_id].SetTag("DICOM.SegmentAlgorithmType", kind)
        segments[segment_id].SetTag("DICOM.SegmentAlgorithmName", PRODUCT)
