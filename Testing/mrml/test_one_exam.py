"""Opening exams and results, keeping them apart, and their maps."""

import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

slicer = pytest.importorskip("slicer", reason="needs the slicer-core wheel")

import lobemr
from lobemr.anatomy.anatomy import Anatomy
from lobemr.cli.main import main
from lobemr.errors import InputError
from lobemr.exams.reading import read_exam
from lobemr.functional.defects import DefectRule
from lobemr.functional.exam_maps import MissingTimesError, Settings
from lobemr.images.image_files import read_volume, write_volume
from lobemr.images.series import TimeSeries
from lobemr.phantom import breathing_exam, chest, write_exam
from lobemr.phantom.scanner_export import PATIENT_NAME
from lobemr.results.result import Result
from LungLobeMRLib.bridge.node_frames import add_sequence, frames_of
from LungLobeMRLib.bridge.node_records import record_of
from LungLobeMRLib.bridge.segment_reading import all_segments, label_map_of, labels_of
from LungLobeMRLib.bridge.segment_writing import add_segmentation, write_labels
from LungLobeMRLib.bridge.transforms import as_matrix
from LungLobeMRLib.bridge.volume_nodes import add_volume, volume_of
from LungLobeMRLib.logic import exam_sources, node_analysis
from LungLobeMRLib.logic.analysing import start_adding_map, start_analysis, start_mapping
from LungLobeMRLib.logic.derived_nodes import FUNCTION
from LungLobeMRLib.logic.exam_nodes import (
    DATE,
    PATIENT,
    case_of,
    date_of,
    exam_of,
    list_strangers,
    remove_result,
    rename_exam,
    results_of,
    stack_of,
)
from LungLobeMRLib.logic.exam_state import link_last_visit, state_of
from LungLobeMRLib.logic.exporting import export, export_folder, place_folder
from LungLobeMRLib.logic.node_analysis import analysis_of, refresh, revise, set_reviewed
from LungLobeMRLib.logic.opening import adopt_segmentation, open_exam, open_result, read_map_node
from scene_results import add_true_lobes
from table_rows import rows_of

CHEST = chest(pixels=48)


@pytest.fixture(scope="module")
def film(tmp_path_factory):
    folder = tmp_path_factory.mktemp("film")
    write_exam(folder / "exam", slices=4, frames=48, pixels=64)
    measured = lobemr.measure_function(folder / "exam")
    measured.save(folder / "result")
    return folder, measured


def add_result(scene, name):
    return add_true_lobes(scene, CHEST, name)


def without_middle_lobe(node):
    labels = labels_of(node)
    write_labels(node, labels.with_voxels(np.uint8([0, 1, 2, 3, 3, 5])[labels.voxels]))


def column(node, key):
    return [row[key] for row in rows_of(node.GetNodeReference(FUNCTION))]


def expected(measured, key):
    return pytest.approx(
        [np.nan if row[key] is None else row[key] for row in measured.rows], nan_ok=True
    )


def test_an_opened_folder_gives_the_commands_lobes_maps_and_dicom(scene, film, tmp_path):
    pydicom = pytest.importorskip("pydicom")
    pytest.importorskip("highdicom")
    folder, measured = film
    volume = open_exam(scene, folder / "exam")
    # As after loading a saved scene.
    exam_sources._last_opened.clear()
    node = start_analysis(volume).result()
    assert stack_of(node) is volume
    assert np.array_equal(labels_of(node).voxels, measured.segmentation.labels.voxels)
    assert column(node, "vdp_percent") == expected(measured, "vdp_percent")
    family_name = PATIENT_NAME.split("^")[0]
    assert not [each for each in scene.GetNodes() if family_name in (each.GetName() or "")]

    set_reviewed(node, "A. Reader")
    export_folder(node, tmp_path, dicom=True)
    study = pydicom.dcmread(measured.exam.sources[0].path).StudyInstanceUID
    studies = [pydicom.dcmread(path).StudyInstanceUID for path in tmp_path.glob("*.dcm")]
    assert len(studies) >= 6 and set(studies) == {study}
    for name in ("function.csv", "slices.csv"):
        assert (tmp_path / name).read_bytes() == (folder / "result" / name).read_bytes()
    page = (tmp_path / "report.html").read_text("utf-8")
    assert case_of(volume) and case_of(volume) in page and "A. Reader" in page
    assert family_name not in page


def test_files_that_were_replaced_after_opening_are_refused(scene, tmp_path):
    write_exam(tmp_path / "exam", slices=2, frames=2, pixels=32)
    volume = open_exam(scene, tmp_path / "exam")
    lobes = chest(slices=2, pixels=32).lobes
    node = add_segmentation(scene, lobes, Anatomy(), "Lobes", volume)
    shutil.rmtree(tmp_path / "exam")
    write_exam(tmp_path / "exam", slices=2, frames=2, pixels=32, seed=1)
    exam_sources._last_opened.clear()
    with pytest.raises(InputError, match="files have changed"):
        exam_sources.source_of([volume]).read()
    with pytest.raises(InputError, match="no longer where"):
        export(node, tmp_path / "lobes.dcm")


def test_a_result_folder_opens_whole_and_its_numbers_follow_an_edit_and_a_move(scene, film):
    folder, measured = film
    node = open_result(scene, folder / "result")
    assert np.array_equal(volume_of(exam_of(node)).voxels, read_exam(folder / "exam").stack.voxels)
    assert record_of(node)["frames"] == list(measured.exam.frames) and not record_of(node)["edited"]
    assert column(node, "qdp_percent") == expected(measured, "qdp_percent")

    moved = scene.AddNewNodeByClass("vtkMRMLTransformNode")
    moved.SetMatrixTransformToParent(as_matrix(np.eye(4) + 30 * np.eye(4, k=3)))
    for each in (node, stack_of(node)):
        each.SetAndObserveTransformNodeID(moved.GetID())
    before = column(node, "volume_ml")
    without_middle_lobe(node)
    node_analysis._held.clear()
    refresh(node)
    assert column(node, "volume_ml")[2:4] == pytest.approx([before[2] + before[3], 0])
    assert column(node, "qdp_percent")[-1] == pytest.approx(measured.rows[-1]["qdp_percent"])


def test_a_folder_takes_its_own_correction_and_no_other_result(scene, film, tmp_path):
    shutil.copytree(film[0] / "result", folder := tmp_path / "result")
    node, other = open_result(scene, folder), add_result(scene, "B")
    with pytest.raises(InputError, match="another result"):
        export_folder(other, folder)
    without_middle_lobe(node)
    revise(node, lambda a: replace(a, request=replace(a.request, rule=DefectRule.named("xenon"))))
    set_reviewed(node, "A. Reader")
    export_folder(node, folder)
    rows = list(csv.DictReader((folder / "function.csv").read_text("utf-8-sig").splitlines()))
    assert float(rows[3]["volume_ml"]) == 0 and rows[3]["rule"].startswith("xenon")

    again = open_result(scene, folder)
    result = analysis_of(again).segmentation
    assert (result.edited, result.reviewed, result.reader) == (True, True, "A. Reader")
    assert analysis_of(again).request.rule.name == "xenon"


def test_a_batchs_case_opens_under_its_name_and_its_correction_counts_as_edited(scene, tmp_path):
    write_volume(CHEST.image, tmp_path / "exam.nii.gz")
    (tmp_path / "list.csv").write_text("path,case,date\nexam.nii.gz,CF012,2024-03-31\n")
    batch = ["batch", str(tmp_path / "list.csv"), "-o", str(tmp_path / "out")]
    assert main(batch) == 0
    node = open_result(scene, folder := tmp_path / "out" / "cases" / "CF012")
    assert (case_of(exam_of(node)), date_of(exam_of(node))) == ("CF012", "2024-03-31")
    without_middle_lobe(node)
    export(node, folder / "lobes.nii.gz", overwrite=True)
    assert main(batch) == 0
    assert json.loads((folder / "lobes.json").read_text())["edited"]
    assert 4 not in read_volume(folder / "lobes.nii.gz").voxels


def test_a_film_without_times_gives_a_question(scene):
    exam = breathing_exam(slices=2, frames=40, pixels=32)
    proxy = add_sequence(scene, TimeSeries(exam.series.frames, exam.series.grid), "Untimed")
    node = start_analysis(proxy).result()
    assert "--frame-seconds" in analysis_of(node).no_maps
    assert isinstance(start_mapping(node, Settings()).result(), MissingTimesError)
    start_mapping(node, Settings(frame_seconds=0.3)).result()
    assert analysis_of(node).maps and not analysis_of(node).no_maps
    timed = add_sequence(scene, exam.series, "Timed")
    assert frames_of(timed).times == pytest.approx(exam.series.times - exam.series.times[0])


@pytest.mark.parametrize("edited", [False, True])
def test_a_label_map_that_slicer_loaded_gets_names_and_its_record(scene, tmp_path, edited):
    path = tmp_path / "lobes.nii.gz"
    Result(CHEST.lobes, model_hashes={"lobes": "ab" * 32}, frames=(3,) * 8).save(path)
    node = scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    node.AddDefaultStorageNode(str(path))
    assert node.GetStorageNode().ReadData(node)
    if edited:
        node.RemoveSegment(list(all_segments(node))[3])
    image = add_volume(scene, CHEST.image, "Image")
    adopt_segmentation(node, image)
    assert [each.GetName() for each in all_segments(node).values()][:2] == [
        "Left upper lobe",
        "Left lower lobe",
    ]
    assert exam_of(node) is image
    export(node, path, overwrite=True)
    record = json.loads((tmp_path / "lobes.json").read_text())
    assert (record["edited"], record["frames"]) == (edited, [3] * 8)
    assert (4 in read_volume(path).voxels) != edited


def test_mirrored_lobes_open_by_name_and_never_on_another_exams_image(scene, tmp_path):
    mirrored = CHEST.lobes.with_voxels(np.uint8([0, 3, 5, 1, 6, 2])[CHEST.lobes.voxels[:, :, ::-1]])
    write_volume(mirrored, tmp_path / "case.nii.gz")
    smaller = chest(size=0.7, grid=CHEST.image.grid).image
    node = open_result(scene, tmp_path / "case.nii.gz", add_volume(scene, smaller, "Another"))
    assert label_map_of(node).anatomy.situs == "inversus"
    assert exam_of(node) is None


def test_a_map_or_an_outline_of_one_exam_is_refused_for_another(scene):
    first, second = add_result(scene, "A"), add_result(scene, "B")
    perfusion = add_volume(scene, CHEST.image, "Perfusion")
    start_adding_map(second, "map", perfusion, register=False).result()
    assert exam_of(perfusion) is stack_of(second)
    assert set(list_strangers(stack_of(first))) == {second, stack_of(second), perfusion}
    with pytest.raises(InputError, match="map belongs to another exam"):
        start_adding_map(first, "map", perfusion)
    with pytest.raises(InputError, match="mask belongs to another exam"):
        start_analysis(stack_of(first), lungs=second)


def test_the_last_visit_is_the_same_patients_latest_before(scene):
    nodes = [add_result(scene, name) for name in "ABCD"]
    for node, patient, year in zip(nodes, "1121", (2022, 2023, 2024, 2025), strict=True):
        stack_of(node).SetAttribute(PATIENT, patient)
        stack_of(node).SetAttribute(DATE, f"{year}0101")
    visits = [state_of(node).last for node in nodes]
    assert [each and each.date for each in visits] == [None, "2022-01-01", None, "2023-01-01"]
    without_middle_lobe(nodes[3])
    changes = {row["lobe"]: row["volume_change_ml"] for row in state_of(nodes[3]).context.changes}
    assert changes["RU"] == pytest.approx(-changes["RM"], abs=0.02) and changes["RM"] < -100
    with pytest.raises(InputError, match="another patient"):
        link_last_visit(nodes[3], nodes[2])
    with pytest.raises(InputError, match="later one"):
        link_last_visit(nodes[0], nodes[1])


def test_a_typed_case_names_the_nodes_and_the_folder(scene, tmp_path):
    first, second = add_result(scene, "image"), add_result(scene, "image")
    rename_exam(stack_of(second), "CF012")
    assert [stack_of(second).GetName(), second.GetName()] == ["CF012", "CF012 lobes"]
    assert first.GetName() == "image lobes"
    export_folder(first, place_folder(first, tmp_path / "results"))
    assert place_folder(first, tmp_path / "results") == tmp_path / "results"
    assert place_folder(second, tmp_path) == tmp_path / "CF012"


def test_removing_an_exam_leaves_the_others(scene, film):
    kept = add_result(scene, "A")
    kinds = ("vtkMRMLVolumeNode", "vtkMRMLSegmentationNode", "vtkMRMLTableNode", "vtkMRMLTextNode")
    before = [*map(scene.GetNumberOfNodesByClass, kinds)]
    image = exam_of(node := open_result(scene, film[0] / "result"))
    remove_result(node)
    scene.RemoveNode(image)
    assert [*map(scene.GetNumberOfNodesByClass, kinds)] == before
    assert results_of(stack_of(kept)) == [kept]


def load_as_slicer_does(scene, path):
    node = scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode")
    node.AddDefaultStorageNode(str(path))
    assert node.GetStorageNode().ReadData(node)
    return node


def test_what_a_nifti_map_did_not_measure_is_not_counted_as_zero(scene, tmp_path):
    values = np.where(CHEST.lobes.voxels == 4, np.nan, 5).astype(np.float32)
    write_volume(CHEST.lobes.with_voxels(values), tmp_path / "map.nii.gz")
    measured = read_map_node(load_as_slicer_does(scene, tmp_path / "map.nii.gz"))
    np.testing.assert_array_equal(measured.voxels, values)


def test_a_file_that_is_cut_short_is_refused_although_slicer_loads_it(scene, tmp_path):
    write_volume(CHEST.image, path := tmp_path / "exam.nii")
    volume = load_as_slicer_does(scene, path)
    path.write_bytes(path.read_bytes()[:-2000])
    with pytest.raises(InputError, match="truncated"):
        start_analysis(volume)
