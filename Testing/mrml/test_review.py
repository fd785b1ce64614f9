import csv
import json

import numpy as np
import pytest

slicer = pytest.importorskip("slicer", reason="needs the slicer-core wheel")

import vtk

from lobemr.anatomy.anatomy import Declared
from lobemr.anatomy.structures import LOBES
from lobemr.errors import InputError
from lobemr.functional.defects import DefectRule
from lobemr.images.image_files import read_volume
from lobemr.phantom import chest
from LungLobeMRLib.bridge.node_records import record_of
from LungLobeMRLib.bridge.segment_writing import write_labels
from LungLobeMRLib.bridge.volume_nodes import add_volume
from LungLobeMRLib.logic.analysing import start_adding_map, start_declaring
from LungLobeMRLib.logic.derived_nodes import NUMBERS, TABLE
from LungLobeMRLib.logic.exam_nodes import results_in, stack_of
from LungLobeMRLib.logic.exporting import export, export_folder
from LungLobeMRLib.logic.node_analysis import analysis_of, refresh, set_reviewed
from scene_results import add_true_lobes
from table_rows import rows_of

CHEST = chest(pixels=48)
PATIENT = "Doe^Jane"


@pytest.fixture
def node(scene):
    return add_true_lobes(scene, CHEST, PATIENT, confidence={lobe.key: 0.871 for lobe in LOBES})


def table(node, role=TABLE):
    return rows_of(node.GetNodeReference(role))


def give_middle_lobe_to_upper(node):
    voxels = np.where(CHEST.lobes.voxels == 4, 3, CHEST.lobes.voxels).astype(np.uint8)
    write_labels(node, CHEST.lobes.with_voxels(voxels))
    return voxels


def algorithm(node):
    tag = vtk.reference("")
    node.GetSegmentation().GetNthSegment(0).GetTag("DICOM.SegmentAlgorithmType", tag)
    return str(tag)


def test_the_table_gives_each_lobes_volume_and_share(node):
    rows = table(node)
    counts = np.bincount(CHEST.lobes.voxels.ravel())[1:]
    assert [row["lobe"] for row in rows] == [lobe.key for lobe in LOBES]
    assert [row["volume_ml"] for row in rows] == pytest.approx(
        counts * CHEST.lobes.grid.voxel_ml, abs=0.05
    )
    assert sum(row["share_percent"] for row in rows) == pytest.approx(100, abs=0.3)


def test_an_edit_reaches_the_table_and_the_record_and_clears_the_review(node):
    set_reviewed(node, "Dr A")
    assert (record_of(node)["reviewed"], record_of(node)["edited"]) == (True, False)
    assert algorithm(node) == "AUTOMATIC"

    give_middle_lobe_to_upper(node)
    refresh(node)
    middle = table(node)[3]
    assert "confidence" not in middle
    assert middle["volume_ml"] == 0 and "missing-lobe" in middle["flags"]
    assert (record_of(node)["reviewed"], record_of(node)["edited"]) == (False, True)
    assert algorithm(node) == "SEMIAUTOMATIC"

    write_labels(node, CHEST.lobes)
    refresh(node)
    assert (record_of(node)["reviewed"], record_of(node)["edited"]) == (True, False)
    assert table(node)[3]["confidence"] == 0.871


def test_segments_that_cannot_be_measured_leave_no_old_numbers(node):
    node.GetSegmentation().GetNthSegment(0).SetName("Right lower lobe")
    assert "terminology" in refresh(node)
    assert [list(row) for row in table(node)] == [["Problem"]]
    assert record_of(node)["volumes"] == []


def test_an_export_holds_the_latest_edit_even_before_the_table_does(node, tmp_path):
    set_reviewed(node, "Dr A")
    voxels = give_middle_lobe_to_upper(node)
    export(node, tmp_path / "lobes.nii.gz")
    saved = read_volume(tmp_path / "lobes.nii.gz")
    assert np.array_equal(saved.voxels, voxels) and saved.grid.matches(CHEST.lobes.grid)
    record = json.loads((tmp_path / "lobes.json").read_text())
    assert (record["edited"], record["reviewed"]) == (True, False)


def test_no_export_holds_a_nodes_name(node, tmp_path):
    for name in ("lobes.seg.nrrd", "lobes.html", "lobes.pdf", "lobes.csv"):
        export(node, tmp_path / name)
    assert "data:image/" in (tmp_path / "lobes.html").read_text()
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
    start_adding_map(node, "T1", perfusion, rule=DefectRule("median", 50)).result()
    rows = table(node, NUMBERS)
    assert [row["mean"] for row in rows[:5]] == [10, 20, 30, 40, 50]
    assert [row["defect_percent"] for row in rows[:5]] == [100, 0, 0, 0, 0]

    scene.RemoveNode(perfusion)
    give_middle_lobe_to_upper(node)
    refresh(node)
    assert 30 < table(node, NUMBERS)[2]["mean"] < 40
    export_folder(node, tmp_path)
    first = next(csv.DictReader((tmp_path / "maps.csv").read_text("utf-8-sig").splitlines()))
    assert (first["map"], first["defect_threshold_percent"]) == ("T1", "50")
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert not [path for path in files if PATIENT.encode() in path.read_bytes()]


def test_nothing_is_reviewed_without_a_name(node):
    with pytest.raises(InputError, match="your name"):
        set_reviewed(node, " ")
    assert not analysis_of(node).segmentation.reviewed


@pytest.mark.parametrize("is_corrected", [False, True])
def test_a_lobectomy_takes_the_lobe_away_and_no_correction(scene, node, is_corrected):
    if is_corrected:
        write_labels(node, CHEST.lobes.with_voxels(np.roll(CHEST.lobes.voxels, 1, axis=1)))
    new = start_declaring(node, Declared.parse(None, "RLL")).result()
    assert 5 not in analysis_of(new).segmentation.labels.voxels
    assert results_in(scene) == [node] * is_corrected + [new]
