"""scene-0.1.0.mrb was saved by version 0.1.0.

It holds the generated chest, segmented, corrected with one stroke, marked as reviewed, and
measured with a map that is ten times each lobe's label.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

slicer = pytest.importorskip("slicer", reason="needs the slicer-core wheel")

from LungLobeMRLib.bridge.node_records import record_of
from LungLobeMRLib.bridge.segment_reading import labels_of
from LungLobeMRLib.fissures.curves import curves_of
from LungLobeMRLib.fissures.drawing import follow_curves
from LungLobeMRLib.logic.exam_nodes import NUMBERS, referenced_nodes, stack_of
from LungLobeMRLib.logic.map_numbers import refresh_numbers
from LungLobeMRLib.logic.node_results import refresh_result
from table_rows import rows_of


@pytest.fixture
def node(scene, tmp_path):
    markups = slicer.vtkSlicerMarkupsLogic()
    scene.AddNewNodeByClass("vtkMRMLSelectionNode")
    markups.SetMRMLScene(scene)
    shutil.unpack_archive(Path(__file__).with_name("scene-0.1.0.mrb"), tmp_path, "zip")
    scene.SetURL(str(tmp_path / "scene" / "scene.mrml"))
    assert scene.Import()
    return scene.GetFirstNodeByClass("vtkMRMLSegmentationNode")


def voxel_counts(node):
    return np.bincount(labels_of(node).voxels.ravel())[1:].tolist()


def test_the_result_keeps_its_image_marks_and_numbers(node):
    result = refresh_result(node)
    assert stack_of(node).GetName() == "Exam"
    assert voxel_counts(node) == [448, 493, 368, 177, 415]
    assert (result.edited, result.reviewed, result.confidence["RM"]) == (True, True, 0.809)
    refresh_numbers(node, result)
    (table,) = referenced_nodes(node, NUMBERS)
    defects = [row["defect_percent"] for row in rows_of(table)]
    assert defects[:5] == pytest.approx([100, 6.9, 0, 0, 0], abs=0.01)


def test_deleting_the_stroke_gives_the_unedited_result_back(scene, node):
    scene.RemoveNode(*curves_of(node).values())
    follow_curves(node)
    refresh_result(node)
    assert voxel_counts(node) == [482, 459, 368, 177, 415]
    assert not record_of(node)["edited"]
