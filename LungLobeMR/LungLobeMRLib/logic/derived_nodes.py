"""The volumes, tables and record that show a result's analysis to the rest of Slicer."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import slicer

from lobemr.analysis.analysis import Analysis
from lobemr.errors import InputError
from lobemr.images.volume import Volume
from lobemr.storage.json_format import Record
from lobemr.version import PRODUCT
from LungLobeMRLib.bridge.dicom_database import file_beside
from LungLobeMRLib.bridge.node_records import record_of, store_record
from LungLobeMRLib.bridge.segment_reading import all_segments, structure_of
from LungLobeMRLib.bridge.table_nodes import fill_table
from LungLobeMRLib.bridge.transforms import linear_to_world
from LungLobeMRLib.bridge.volume_nodes import move_volume, set_volume, world_grid
from LungLobeMRLib.logic import RESULT_MARK
from LungLobeMRLib.logic.exam_nodes import name_node, stack_of

# Roles by which a result refers to its volumes and tables.
VENTILATION, PERFUSION, DEFECTS, CINE = (
    f"LungLobeMR.{name}" for name in ("Ventilation", "Perfusion", "Defects", "Film")
)
TABLE, FUNCTION, SLICES, NUMBERS = (
    f"LungLobeMR.{name}" for name in ("Table", "Function", "Slices", "Numbers")
)
PROBLEM = "Problem"
SCALAR, LABEL_MAP = "vtkMRMLScalarVolumeNode", "vtkMRMLLabelMapVolumeNode"
_TABLES = {TABLE: "volumes", FUNCTION: "function", SLICES: "slices", NUMBERS: "other scans"}


def to_world(node: slicer.vtkMRMLTransformableNode, analysis: Analysis) -> np.ndarray:
    """Return the matrix from an analysis to where Slicer shows its result or its stack."""
    stack = stack_of(node) if node.IsA("vtkMRMLSegmentationNode") else node
    if stack is None:
        return np.eye(4) if (matrix := linear_to_world(node)) is None else matrix
    grid, own = world_grid(stack), analysis.image.grid
    if grid.shape != own.shape:
        raise InputError("The image was resampled or warped, so the lobes no longer fit it.")
    return grid.affine @ np.linalg.inv(own.affine)


def name_place(node: slicer.vtkMRMLSegmentationNode, analysis: Analysis) -> tuple[object, ...]:
    """Return what changes whenever the result is moved."""
    return (stack_of(node) or node).GetTransformNodeID(), to_world(node, analysis).tobytes()


def place(
    picture: slicer.vtkMRMLScalarVolumeNode,
    volume: Volume,
    node: slicer.vtkMRMLSegmentationNode,
    analysis: Analysis,
) -> None:
    """Give `picture` a volume of the result's analysis, so that it lies and moves with it."""
    leader = stack_of(node) or node
    parent = linear_to_world(leader)
    picture.SetAndObserveTransformNodeID(None if parent is None else leader.GetTransformNodeID())
    to_local = np.eye(4) if parent is None else np.linalg.inv(parent)
    set_volume(picture, move_volume(volume, to_local @ to_world(node, analysis)))


def publish(node: slicer.vtkMRMLSegmentationNode, analysis: Analysis) -> None:
    lobes, maps, summary = analysis.segmentation, analysis.maps, analysis.summary
    volumes = {
        VENTILATION: ("ventilation", SCALAR, maps and maps.within("ventilation", lobes.labels)),
        PERFUSION: ("perfusion", SCALAR, maps and maps.within("perfusion", lobes.labels)),
        DEFECTS: ("defects", LABEL_MAP, summary and summary.defects),
    }
    for role, (what, kind, volume) in volumes.items():
        if part := _get_part(node, role, what, kind, wanted=bool(volume)):
            assert volume
            place(part, volume, node, analysis)
            part.CreateDefaultDisplayNodes()
    rows = analysis.lobe_rows, analysis.rows, analysis.slice_rows, analysis.map_rows
    for role, each in zip(_TABLES, rows, strict=True):
        _fill(node, role, each)
    store_record(node, lobes.to_record())
    _tag_segments(node, lobes.algorithm_type)


def publish_problem(node: slicer.vtkMRMLSegmentationNode, problem: str) -> None:
    for role in _TABLES:
        _fill(node, role, [{PROBLEM: problem}] * (role == TABLE))
    _get_part(node, DEFECTS, "", LABEL_MAP, wanted=False)
    unmeasured = {"volumes": [], "flags": [], "edited": True, "reviewed": False}
    store_record(node, (record_of(node) or {}) | unmeasured)
    _tag_segments(node, "SEMIAUTOMATIC")


def _fill(node: slicer.vtkMRMLSegmentationNode, role: str, rows: Sequence[Record]) -> None:
    if table := _get_part(node, role, _TABLES[role], "vtkMRMLTableNode", wanted=bool(rows)):
        # Slicer cannot load a table whose last column is empty.
        keys = {key for row in rows for key in row if row[key] not in (None, "")}
        fill_table(table, [{key: row[key] for key in row if key in keys} for row in rows])


def _get_part(
    node: slicer.vtkMRMLSegmentationNode, role: str, what: str, kind: str, *, wanted: bool
) -> slicer.vtkMRMLNode | None:
    """Return the result's node for a role, which is added or removed as it is `wanted`."""
    scene, part = node.GetScene(), node.GetNodeReference(role)
    if part and not wanted:
        scene.RemoveNode(part)
    elif wanted and not part:
        part = scene.AddNewNodeByClass(kind, name_node(node, what))
        node.SetNodeReferenceID(role, part.GetID())
        node.SetAttribute(RESULT_MARK, "1")
        file_beside(part, node)
    return part if wanted else None


def _tag_segments(node: slicer.vtkMRMLSegmentationNode, kind: str) -> None:
    """Tag the segments for Slicer's own DICOM export. An unchanged tag does not end Redo."""
    for segment in all_segments(node).values():
        with suppress(InputError):
            if structure_of(segment):
                segment.SetTag("DICOM.SegmentAlgorithmType", kind)
                segment.SetTag("DICOM.SegmentAlgorithmName", PRODUCT)
