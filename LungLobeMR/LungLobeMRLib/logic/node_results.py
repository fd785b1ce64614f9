"""A segmentation node as a `Result`, and the table and record that describe it."""

from dataclasses import replace

import slicer

from lobemr.errors import InputError
from lobemr.results.flags import flag_codes
from lobemr.results.lobe_table import rows_for_readers
from lobemr.results.result import Result
from lobemr.version import PRODUCT
from LungLobeMRLib.bridge.dicom_database import file_beside
from LungLobeMRLib.bridge.node_records import hash_segments, is_edited, record_of, store_record
from LungLobeMRLib.bridge.segment_reading import all_segments, label_map_of, segment_ids
from LungLobeMRLib.bridge.segment_writing import store_anatomy
from LungLobeMRLib.bridge.table_nodes import fill_table
from LungLobeMRLib.logic import RESULT_MARK
from LungLobeMRLib.logic.exam_nodes import referenced_nodes

# The role of a result's table of volumes, and the attribute with the file it was opened from.
TABLE, READ_FROM = "LungLobeMR.Table", "LungLobeMR.ReadFrom"
# Column headings.
FLAGS, PROBLEM = "Flags", "Problem"
_AS_REVIEWED, _READER = "LungLobeMR.FingerprintAsReviewed", "LungLobeMR.Reader"
_UNMEASURED = {"volumes": [], "flags": [], "edited": True, "reviewed": False}


def result_of(node: slicer.vtkMRMLSegmentationNode) -> Result:
    """Read the segments as they are now. The node may also have been loaded or drawn."""
    labels, anatomy = label_map_of(node)
    if not labels.voxels.any():
        raise InputError("The segmentation holds no lung. Choose another.")
    record, reviewed = record_of(node) or {}, is_reviewed(node)
    return replace(
        Result.from_record(labels, anatomy, record),
        edited=bool(record) and is_edited(node),
        reviewed=reviewed,
        reader=(reviewed and node.GetAttribute(_READER)) or "",
    )


def keep_result(node: slicer.vtkMRMLSegmentationNode, result: Result) -> None:
    """Give a node that holds the result's labels its anatomy, record, reviewed mark and table."""
    store_anatomy(node, result.anatomy)
    store_record(node, result.to_record())
    add_lobe_table(node)
    set_reviewed(node, result.reviewed, result.reader)


def is_reviewed(node: slicer.vtkMRMLSegmentationNode) -> bool:
    """Tell whether a reader marked these very voxels as reviewed."""
    mark = node.GetAttribute(_AS_REVIEWED)
    return bool(mark) and mark == hash_segments(node)


def set_reviewed(node: slicer.vtkMRMLSegmentationNode, reviewed: bool, reader: str = "") -> None:
    node.SetAttribute(_AS_REVIEWED, hash_segments(node) if reviewed else None)
    node.SetAttribute(_READER, reader)
    refresh_result(node)


def add_table(
    node: slicer.vtkMRMLSegmentationNode, role: str, what: str
) -> slicer.vtkMRMLTableNode:
    scene, name = node.GetScene(), f"{node.GetName()} {what}"
    table = scene.AddNewNodeByClass("vtkMRMLTableNode", scene.GenerateUniqueName(name))
    node.AddNodeReferenceID(role, table.GetID())
    node.SetAttribute(RESULT_MARK, "1")
    file_beside(table, node)
    return table


def add_lobe_table(node: slicer.vtkMRMLSegmentationNode) -> slicer.vtkMRMLTableNode:
    """Return the node's table of volumes, made if need be. `refresh_result` fills it."""
    return next(iter(referenced_nodes(node, TABLE)), None) or add_table(node, TABLE, "volumes")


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
