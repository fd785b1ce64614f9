"""Scenes as the releases saved them.

Both hold a synthetic chest that was segmented, corrected with one stroke, marked as reviewed, and
measured with a map that is ten times each lobe's label. That of 0.2.0 is a time series, mapped
without its first slice and counted under the median rule.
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
from LungLobeMRLib.logic import node_analysis
from LungLobeMRLib.logic.derived_nodes import NUMBERS
from LungLobeMRLib.logic.exam_nodes import case_of, referenced_nodes, stack_of
from LungLobeMRLib.logic.exporting import export_folder
from table_rows import rows_of


@pytest.fixture
def load(scene, tmp_path):
    markups = slicer.vtkSlicerMarkupsLogic()
    scene.AddNewNodeByClass("vtkMRMLSelectionNode")
    markups.SetMRMLScene(scene)
    scene.RegisterNodeClass(slicer.vtkMRMLColorLegendDisplayNode())

    def load(version):
        shutil.unpack_archive(Path(__file__).with_name(f"scene-{version}.mrb"), tmp_path, "zip")
        scene.SetURL(str(*tmp_path.glob("*/*.mrml")))
        assert scene.Import(said := slicer.vtkMRMLMessageCollection()), (
            said.GetAllMessagesAsString()
        )
        node_analysis.refresh(node := scene.GetFirstNodeByClass("vtkMRMLSegmentationNode"))
        # From here on it is read as the present version stores it.
        node_analysis._held.clear()
        return node, node_analysis.refresh(node)

    yield load
    del markups


def voxel_counts(node):
    return np.bincount(labels_of(node).voxels.ravel())[1:].tolist()


def defects_of_the_map(node):
    (table,) = referenced_nodes(node, NUMBERS)
    return [row["defect_percent"] for row in rows_of(table)][:5]


def test_a_result_of_0_1_keeps_its_image_marks_and_numbers(load):
    node, analysis = load("0.1.0")
    lobes = analysis.segmentation
    assert stack_of(node).GetName() == "Exam"
    assert voxel_counts(node) == [448, 493, 368, 177, 415]
    assert (lobes.edited, lobes.reviewed, lobes.confidence["RM"]) == (True, True, 0.809)
    assert defects_of_the_map(node) == pytest.approx([100, 6.9, 0, 0, 0], abs=0.01)


def test_a_result_of_0_2_keeps_its_maps_rule_marks_and_numbers(load, tmp_path):
    node, analysis = load("0.2.0")
    lobes = analysis.segmentation
    assert voxel_counts(node) == [291, 481, 304, 143, 331]
    assert (lobes.edited, lobes.reviewed, lobes.reader) == (True, True, "A. Reader")
    assert lobes.doubt.voxels.any() and len(lobes.frames) == 5
    assert (analysis.request.rule.name, analysis.skip_slices) == ("median", (1,))
    assert case_of(stack_of(node)) == "PHANTOM_2024-01-01"
    # As that version's panel showed them, but too little of the middle lobe was measured.
    vdp = [row["vdp_percent"] for row in analysis.rows]
    assert vdp == pytest.approx([0, 49.5, 76.1, None, 1.8, 32.4, 33.7, 33.0], abs=0.05)
    assert [*analysis.other_maps] == ["T1"] and defects_of_the_map(node) == [0, 0, 0, 0, 100]
    export_folder(node, tmp_path / "result")
    assert "A. Reader" in (tmp_path / "result" / "report.html").read_text("utf-8")


@pytest.mark.parametrize("version", ["0.1.0", "0.2.0"])
def test_deleting_the_stroke_gives_the_unedited_result_back(scene, load, version):
    node, _ = load(version)
    before = voxel_counts(node)
    scene.RemoveNode(*curves_of(node).values())
    follow_curves(node)
    node_analysis.refresh(node)
    assert voxel_counts(node)[0] > before[0] and voxel_counts(node)[2:] == before[2:]
    assert (record_of(node)["edited"], record_of(node)["reviewed"]) == (False, False)
