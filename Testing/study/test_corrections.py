import os
import shutil
import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from lobemr.datasets.batch_folder import PATHS, batch_cases
from lobemr.images.image_files import read_volume, write_volume
from lobemr.phantom import chest, write_exam
from lobemr.results.label_exports import write_labels
from lobemr.results.stored_results import read_result
from lobemr.study.batch import run_batch

CASE = "007_2023-01-05"
pytestmark = pytest.mark.usefixtures("in_this_process")


def run(root, say=lambda message: None):
    entries = run_batch(root / "exams", root / "out", workers=1, say=say)
    return {entry.case.name: entry for entry in entries}


def middle_lobe_ml(entry):
    return entry.numbers.lobe_rows[3]["volume_ml"]


def dicom(folder, identifier="007", day="20230105", seed=0):
    header = {"PatientName": "Family^Given2", "PatientID": identifier, "StudyDate": day}
    header["SeriesDescription"] = "Given Family chest"
    write_exam(folder, frames=1, pixels=64, seed=seed, edit=lambda image: image.update(header))


def without_middle_lobe(labels):
    return labels.with_voxels(np.uint8([0, 1, 2, 3, 3, 5])[labels.voxels])


def save_as_slicer_does(path, labels, anatomy):
    write_labels(path, labels, anatomy, "SEMIAUTOMATIC", [])


@pytest.fixture(scope="module")
def run_once(tmp_path_factory):
    root = tmp_path_factory.mktemp("study")
    dicom(root / "exams" / "Family_Given" / "2023")
    run(root)
    return root


@pytest.fixture
def automatic(run_once, tmp_path):
    return shutil.copytree(run_once, tmp_path / "study")


@pytest.fixture
def study(automatic):
    """One visit, whose middle lobe someone gave to the upper lobe."""
    path = automatic / "out" / "cases" / CASE / "lobes.nii.gz"
    write_volume(without_middle_lobe(read_volume(path)), path)
    return automatic


def assert_names_nobody(output, said):
    for file in output.rglob("*"):
        # Pictures are left out: any short word occurs in enough base64.
        text = file.read_bytes() if file.is_file() and file.name != PATHS else b""
        text = b" ".join(word for word in text.split() if len(word) < 300)
        text = text.replace(b"font-family", b"")
        shown = text + str(file.relative_to(output)).encode() + " ".join(said).encode()
        assert b"family" not in shown.lower() and b"given2" not in shown.lower(), file


def test_no_name_from_a_folder_or_a_header_reaches_any_file_but_the_identifying_one(automatic):
    dicom(automatic / "exams" / "Family_Two" / "a", "008", seed=1)
    for file in (automatic / "exams" / "Family_Two" / "a").iterdir():
        file.with_name(f"Family_{file.name}").write_bytes(file.read_bytes()[:3000])
        file.unlink()
    said = []
    assert [bool(entry.failure) for entry in run(automatic, said.append).values()] == [False, True]
    assert_names_nobody(automatic / "out", said)
    [case] = batch_cases(automatic / "out")
    assert (case.name, case.subject, case.path.parent.name) == (CASE, "007", "Family_Given")


def test_a_correction_follows_its_exam_to_another_name(study):
    dicom(study / "exams" / "Family_Given" / "2022", seed=1)
    said = []
    cases = run(study, said.append)
    assert middle_lobe_ml(cases[f"{CASE} (2)"]) == 0 < middle_lobe_ml(cases[CASE])
    assert f"A reader's work has followed its exam, and is now in {CASE} (2)." in said


def test_a_correction_in_a_folder_of_the_first_format_follows_its_exam(tmp_path):
    """Commit 50ecd68 ran on two generated exams, and the case Family_Given was then edited."""
    with tarfile.open(Path(__file__).with_name("first-format.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    edited = (tmp_path / "out" / "cases" / "Family_Given" / "lobes.nii.gz").read_bytes()
    said = []
    cases = run(tmp_path, said.append)
    assert sorted(f.name for f in tmp_path.glob("out/cases/[!.]*")) == [CASE, "008_2023-01-05"]
    assert (cases[CASE].folder / "lobes.nii.gz").read_bytes() == edited
    assert middle_lobe_ml(cases[CASE]) == 0 < middle_lobe_ml(cases["008_2023-01-05"])
    assert_names_nobody(tmp_path / "out", said)


def test_a_correction_without_its_exam_is_kept_and_counted(study):
    shutil.rmtree(study / "exams" / "Family_Given")
    dicom(study / "exams" / "p2", "008", seed=1)
    said = []
    assert middle_lobe_ml(run(study, said.append)["008_2023-01-05"]) > 0
    assert (study / "out" / "cases" / CASE / "lobes.nii.gz").exists()
    assert said[0].endswith("stay out of the tables: 1")


def test_new_times_and_stray_files_do_not_change_an_exam(study):
    assert middle_lobe_ml(run(study)[CASE]) == 0
    for file in (study / "exams" / "Family_Given" / "2023").iterdir():
        os.utime(file, (0, 0))
    (study / "exams" / "Family_Given" / "2023" / "Thumbs.db").write_text("thumbnails")
    assert run(study)[CASE].resumed


def test_a_correction_saved_as_seg_nrrd_becomes_the_folders_one_state(automatic):
    folder = automatic / "out" / "cases" / CASE
    result = read_result(folder / "lobes.nii.gz")
    corrected = without_middle_lobe(result.labels)
    save_as_slicer_does(folder / "lobes.seg.nrrd", corrected, result.anatomy)
    entry = run(automatic)[CASE]
    assert (middle_lobe_ml(entry), entry.edited) == (0, True)
    assert batch_cases(automatic / "out")[0].labels == folder / "lobes.seg.nrrd"
    assert np.array_equal(read_volume(folder / "lobes.nii.gz").voxels, corrected.voxels)
    assert np.array_equal(read_volume(folder / "lobes-kept-1.nii.gz").voxels, result.labels.voxels)
    assert run(automatic)[CASE].resumed
    write_volume(corrected, folder / "lobes.nii.gz")
    save_as_slicer_does(folder / "lobes.seg.nrrd", result.labels, result.anatomy)
    assert "Both" in run(automatic)[CASE].failure


def test_lobes_drawn_for_a_refused_case_are_its_result(tmp_path):
    body = chest(slices=6, pixels=64)
    write_volume(body.image.with_voxels(0 * body.image.voxels), tmp_path / "exams" / "a.nii")
    refused = run(tmp_path)["a"]
    assert refused.failure and (refused.folder / "image.nii.gz").exists()
    write_volume(body.lobes, refused.folder / "lobes.nii.gz")
    drawn = run(tmp_path)["a"]
    assert (drawn.failure, drawn.edited) == ("", True) and middle_lobe_ml(drawn) > 0


@pytest.mark.parametrize("same_grid", [False, True])
def test_another_exams_label_map_is_refused_and_kept(automatic, same_grid):
    path = automatic / "out" / "cases" / CASE / "lobes.nii.gz"
    own = read_volume(path)
    if same_grid:
        other = own.with_voxels(np.roll(own.voxels, 6, axis=1))
    else:
        affine = own.grid.affine.copy()
        affine[2, 3] += 150
        other = replace(own, grid=replace(own.grid, affine=affine))
    write_volume(other, path)
    put = path.read_bytes()
    entry = run(automatic)[CASE]
    assert "does not lie on this exam" in entry.failure and not entry.numbers
    assert path.read_bytes() == put


@pytest.mark.skipif(os.name == "nt", reason="links need special rights on Windows")
def test_damage_behind_a_link_is_noticed(automatic):
    visit = automatic / "exams" / "Family_Given" / "2023"
    (automatic / "archive").mkdir()
    file = next(visit.iterdir()).rename(automatic / "archive" / "image")
    (visit / "more").symlink_to(automatic / "archive")
    assert run(automatic)[CASE].resumed
    file.write_bytes(file.read_bytes()[:3000])
    assert "truncated" in run(automatic)[CASE].failure
