import csv
import json

import numpy as np
import pytest

slicer = pytest.importorskip("slicer", reason="needs the slicer-core wheel")

import vtk

from lobemr.anatomy.structures import LOBES
from lobemr.errors import InputError
from lobemr.functional.defects import DefectRule
from lobemr.images.image_files import read_volume
from lobemr.phantom import chest
from lobemr.results.result import Result
from LungLobeMRLib.bridge.node_records import record_of, store_record
from LungLobeMRLib.bridge.segment_writing import add_segmentation, write_labels
from LungLobeMRLib.bridge.volume_nodes import add_volume
from LungLobeMRLib.logic.exam_nodes import stack_of
from LungLobeMRLib.logic.exporting import export
from LungLobeMRLib.logic.map_numbers import quantify_map, refresh_numbers, save_numbers
from LungLobeMRLib.logic.node_results import (
    add_lobe_table,
    refresh_result,
    set_reviewed,
)
from table_rows import rows_of

CHEST = chest(pixels=48)
PATIENT = "Doe^Jane"


@pytest.fixture
def node(scene):
    stack = add_volume(scene, CHEST.image, PATIENT)
    node = add_segmentation(scene, CHEST.lobes, LOBES, PATIENT, stack)
    confidence = {lobe.key: 0.871 for lobe in LOBES}
    result = Result(CHEST.lobes, model_hashes={"lobes": "ab" * 32}, confidence=confidence)
    store_record(node, result.to_record())
    add_lobe_table(node)
    refresh_result(node)
    return node


def give_middle_lobe_to_upper(node):
    voxels = np.where(CHEST.lobes.voxels == 4, 3, CHEST.lobes.voxels).astype(np.uint8)
    write_labels(node, CHEST.lobes.with_voxels(voxels))
    return voxels


def algorithm(node):
    tag = vtk.reference("")
    node.GetSegmentation().GetNthSegment(0).GetTag("DICOM.SegmentAlgorithmType", tag)
    return str(tag)


def test_the_table_gives_each_lobes_volume_and_share(node):
    rows = rows_of(add_lobe_table(node))
    counts = np.bincount(CHEST.lobes.voxels.ravel())[1:]
    assert [row["Structure"] for row in rows] == [lobe.name for lobe in LOBES]
    assert [row["Volume (ml)"] for row in rows] == pytest.approx(
        counts * CHEST.lobes.grid.voxel_ml, abs=0.05
    )
    assert sum(row["Share (%)"] for row in rows) == pytest.approx(100, abs=0.3)


def test_an_edit_reaches_the_table_and_the_record_and_clears_the_review(node):
    set_reviewed(node, True)
    assert (record_of(node)["reviewed"], record_of(node)["edited"]) == (True, False)
    assert algorithm(node) == "AUTOMATIC"

    give_middle_lobe_to_upper(node)
    refresh_result(node)
    middle = rows_of(add_lobe_table(node))[3]
    assert "Confidence" not in middle
    assert middle["Volume (ml)"] == 0 and "missing-lobe" in middle["Flags"]
    assert (record_of(node)["reviewed"], record_of(node)["edited"]) == (False, True)
    assert algorithm(node) == "SEMIAUTOMATIC"

    write_labels(node, CHEST.lobes)
    refresh_result(node)
    assert (record_of(node)["reviewed"], record_of(node)["edited"]) == (False, False)
    assert rows_of(add_lobe_table(node))[3]["Confidence"] == 0.87


def test_segments_that_cannot_be_measured_leave_no_old_numbers(node):
    node.GetSegmentation().GetNthSegment(0).SetName("Right lower lobe")
    with pytest.raises(InputError):
        refresh_result(node)
    assert [list(row) for row in rows_of(add_lobe_table(node))] == [["Problem"]]
    assert record_of(node)["volumes"] == []


def test_an_export_holds_the_latest_edit_even_before_the_table_does(node, tmp_path):
    set_reviewed(node, True)
    voxels = give_middle_lobe_to_upper(node)
    export(node, tmp_path / "lobes.nii.gz")
    saved = read_volume(tmp_path / "lobes.nii.gz")
    assert np.array_equal(saved.voxels, voxels) and saved.grid.matches(CHEST.lobes.grid)
    record = json.loads((tmp_path / "lobes.json").read_text())
    assert (record["edited"], record["reviewed"]) == (True, False)


def test_no_export_holds_a_nodes_name(node, tmp_path):
    for name in ("lobes.seg.nrrd", "lobes.html", "lobes.csv"):
        export(node, tmp_path / name)
    save_numbers(node, quantify_map(node, stack_of(node)), tmp_path / "numbers.csv")
    assert "data:image/jpeg" in (tmp_path / "lobes.html").read_text()
    assert not [path for path in tmp_path.iterdir() if PATIENT.encode() in path.read_bytes()]


def test_an_export_never_replaces_the_file_that_was_segmented(node, tmp_path):
    path = tmp_path / "exam.nrrd"
    path.write_text("the exam")
    stack_of(node).AddDefaultStorageNode(str(path))
    with pytest.raises(InputError, match="is an input"):
        export(node, path, overwrite=True)
    assert path.read_text() == "the exam"


def test_dicom_seg_is_refused_for_an_exam_that_is_not_from_dicom(node, tmp_path):
    with pytest.raises(InputError, match="not read from DICOM"):
        export(node, tmp_path / "lobes.dcm")
    assert not list(tmp_path.iterdir())


def test_numbers_state_their_rule_and_follow_edits(node, scene, tmp_path):
    perfusion = add_volume(scene, CHEST.lobes.with_voxels(CHEST.lobes.voxels * 10.0), "Map")
    table = quantify_map(node, perfusion, "perfusion", DefectRule("median", 50))
    rows = rows_of(table)
    assert [row["mean"] for row in rows[:5]] == [10, 20, 30, 40, 50]
    assert [row["defect_percent"] for row in rows[:5]] == [100, 0, 0, 0, 0]

    give_middle_lobe_to_upper(node)
    refresh_numbers(node, refresh_result(node))
    assert 30 < rows_of(table)[2]["mean"] < 40
    save_numbers(node, table, tmp_path / "numbers.csv")
    first = next(csv.DictReader((tmp_path / "numbers.csv").read_text().splitlines()))
    assert (first["map"], first["defect_threshold_percent"]) == ("perfusion", "50")

    scene.RemoveNode(perfusion)
    refresh_numbers(node, refresh_result(node))
    assert list(rows_of(table)[0]) == ["Problem"]
