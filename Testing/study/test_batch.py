import csv
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pydicom
import pytest

from lobemr.analysis.analysis import Analysis
from lobemr.analysis.request import Request
from lobemr.cli.main import main
from lobemr.datasets.batch_folder import batch_cases
from lobemr.errors import InputError
from lobemr.images.image_files import read_volume, write_volume
from lobemr.phantom import chest, write_exam
from lobemr.results.result import Result
from lobemr.storage.locking import locked
from lobemr.study.batch import run_batch


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    root = tmp_path_factory.mktemp("study")
    image = chest(slices=6, pixels=96).image
    write_volume(image, root / "exams" / "case1.nii.gz")
    write_volume(image.cropped(np.s_[3:4, :, :]), root / "exams" / "Müller 肺, 1.nrrd")
    (root / "exams" / "=torn.nii.gz").write_bytes(b"torn")
    assert main(["batch", str(root / "exams"), "-o", str(root / "out")]) == 0
    return root


@pytest.fixture
def study(first_run, tmp_path):
    """A copy elsewhere, as after moving a finished study."""
    return shutil.copytree(first_run, tmp_path / "study")


def rerun(study, **options):
    finished = run_batch(study / "exams", study / "out", Request(**options), workers=1)
    return {entry.case.name: entry for entry in finished}


def rows_of(study, case):
    with (study / "out" / "lobes.csv").open(encoding="utf-8-sig", newline="") as file:
        return [row for row in csv.DictReader(file) if row["case"] == case]


def test_the_table_has_a_row_for_each_lobe_and_one_for_a_bad_exam(first_run):
    rows = rows_of(first_run, "case1")
    assert [row["lobe"] for row in rows] == ["LU", "LL", "RU", "RM", "RL"]
    assert re.fullmatch(r"(\w+:\w{12} ?){2,}", rows[0]["model_hash"])
    assert all(0 < float(row["confidence"]) <= 1 for row in rows)
    assert "few-slices" in rows_of(first_run, "Müller 肺, 1")[0]["flags"]
    [bad] = rows_of(first_run, "'=torn")
    assert (bad["flags"], bad["volume_ml"]) == ("failed", "")
    assert bad["notes"].startswith("<exam> ")


def test_the_page_shows_the_most_doubtful_first(first_run):
    page = (first_run / "out" / "report.html").read_text(encoding="utf-8")
    assert re.findall("<h2>(.*?)</h2>", page) == ["=torn", "Müller 肺, 1", "case1"]
    assert page.count('src="data:image/jpeg') == 2
    assert str(first_run) not in page


def test_exams_are_ranked_by_their_flags_and_then_by_their_least_sure_lobe():
    def doubt(middle, **facts):
        confidence = {"LU": 0.99, "RM": middle}
        return Analysis(
            Result(chest(pixels=32).lobes, confidence=confidence, **facts)
        ).numbers.uncertainty

    assert doubt(0.99, plane_overruled=True) > doubt(0.2) > doubt(0.9) > doubt(0.2, edited=True)


def test_a_killed_batch_goes_on_where_it_stopped(study, first_run):
    (study / "out" / "lobes.csv").unlink()
    (study / "out" / "cases" / "case1" / "analysis.json").rename(
        study / "out" / "cases" / "case1" / ".partial-0.json"
    )
    reports = rerun(study)
    assert (reports["case1"].resumed, reports["Müller 肺, 1"].resumed) == (False, True)
    assert rows_of(study, "case1") == rows_of(first_run, "case1")
    assert not list(study.rglob(".partial-*"))


def test_a_nested_case_is_evaluated_against_a_reference_at_the_same_depth(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    body = chest(slices=6, pixels=96)
    for name in ("x", "y"):
        write_volume(body.image, tmp_path / "exams" / "p1" / f"{name}.nii.gz")
    write_volume(body.lobes, tmp_path / "reference" / "p1" / "x" / "lobes.nii.gz")
    write_volume(body.lobes, tmp_path / "reference" / "p1" / "y_gt.nii.gz")
    rerun(tmp_path)
    assert main(["evaluate", "--reference", "reference", "--prediction", "out", "-o", "e.csv"]) == 0
    with (tmp_path / "e.csv").open(encoding="utf-8-sig", newline="") as file:
        assert {row["case"] for row in csv.DictReader(file)} == {"p1/x", "p1/y_gt"}


def test_one_exam_in_series_folders_resumes_with_the_output_inside_it(tmp_path):
    write_exam(tmp_path, slices=4, frames=2)
    for file in list(tmp_path.iterdir()):
        folder = tmp_path / str(pydicom.dcmread(file).SeriesNumber)
        folder.mkdir(exist_ok=True)
        file.rename(folder / file.name)
    for resumed in (False, True):
        [report] = run_batch(tmp_path, tmp_path / "out", workers=1)
        assert (report.failure, report.resumed) == ("", resumed)


def test_a_batch_shows_progress_without_tqdm_as_in_slicers_python(study):
    script = "import sys; sys.modules['tqdm'] = None; from lobemr.cli.main import main; main()"
    command = [sys.executable, "-c", script, "batch", study / "exams", "-o", study / "out"]
    done = subprocess.run([*command, "--jobs", "1"], capture_output=True, check=True)
    assert b"Exams done: 3/3" in done.stderr


def test_other_options_are_not_answered_with_old_results(study):
    rerun(study, lung_only=True)
    assert [row["lobe"] for row in rows_of(study, "case1")] == ["left", "right"]


def files_in(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_an_exam_that_went_bad_keeps_its_files_but_not_its_numbers(study):
    before = files_in(study / "out" / "cases" / "case1")
    (study / "exams" / "case1.nii.gz").write_bytes(b"torn")
    assert rerun(study)["case1"].failure
    assert files_in(study / "out" / "cases" / "case1") == before
    [row] = rows_of(study, "case1")
    assert row["volume_ml"] == "" and "not from this run" in row["notes"]
    assert "case1" not in [case.name for case in batch_cases(study / "out")]


def test_a_drive_that_is_not_mounted_costs_nothing_and_its_rows_are_marked(study):
    (study / "list.csv").write_text("path\nexams/case1.nii.gz\n")
    run_batch(study / "list.csv", study / "out")
    before, [row, *_] = files_in(study / "out" / "cases"), rows_of(study, "case1")
    (study / "exams").rename(study / "away")
    for _ in range(2):
        assert main(["batch", str(study / "list.csv"), "-o", str(study / "out")]) == 1
        now = rows_of(study, "case1")[0]
        assert (row["earlier_run"], now["earlier_run"]) == ("no", "yes")
        assert now["volume_ml"] == row["volume_ml"]
    with pytest.raises(InputError, match="Not from this run"):
        rerun(study)
    assert files_in(study / "out" / "cases") == before
    (study / "away").rename(study / "exams")
    assert run_batch(study / "list.csv", study / "out")[0].resumed


def test_results_and_edits_follow_the_content_when_two_paths_are_swapped(tmp_path):
    for name, size in (("x", 0.7), ("y", 1.0)):
        image = chest(slices=6, pixels=64, size=size).image
        write_volume(image, tmp_path / name / "image.nii")
        os.utime(tmp_path / name / "image.nii", (0, 0))

    def volumes(rows):
        (tmp_path / "list.csv").write_text(f"case,path\n{rows}")
        run_batch(tmp_path / "list.csv", tmp_path / "out", workers=1)
        return [[(r["volume_ml"], r["edited"]) for r in rows_of(tmp_path, case)] for case in "ab"]

    first, second = volumes("a,x/image.nii\nb,y/image.nii")
    assert first != second
    path = tmp_path / "out" / "cases" / "a" / "lobes.nii.gz"
    labels = read_volume(path)
    write_volume(labels.with_voxels(np.uint8([0, 1, 2, 3, 3, 5])[labels.voxels]), path)
    a, b = volumes("a,y/image.nii\nb,x/image.nii")
    assert (a, b[0], b[3]) == (second, (first[0][0], "yes"), ("0", "yes"))


def test_a_second_batch_is_told_that_the_folder_is_in_use(study):
    with locked(study / "out"), pytest.raises(InputError, match="in use"):
        rerun(study)


def test_edits_are_measured_and_never_overwritten(study):
    path = study / "out" / "cases" / "case1" / "lobes.nii.gz"
    labels = read_volume(path)
    write_volume(labels.with_voxels(np.uint8([0, 1, 2, 3, 3, 5])[labels.voxels]), path)
    edited = path.read_bytes()
    (study / "out" / "lobes.csv").write_text("my notes")
    rerun(study)
    middle = rows_of(study, "case1")[3]
    assert (middle["volume_ml"], "Edited." in middle["notes"]) == ("0", True)
    assert middle["confidence"] == ""
    assert (study / "out" / "lobes-kept-1.csv").read_text() == "my notes"

    write_volume(chest(slices=7, pixels=32).image, study / "exams" / "case1.nii.gz")
    assert "were edited" in rerun(study)["case1"].failure
    assert path.read_bytes() == edited
