import os
import shutil

import numpy as np
import pytest

from lobemr.images.image_files import read_volume, write_volume
from lobemr.phantom import write_exam
from lobemr.study.batch import run_batch
from lobemr.study.case_work import read_outcome


def run(root, say=lambda message: None):
    finished = run_batch(root / "exams", root / "out", workers=1, say=say)
    return {job.case.name: (job, report) for job, report in finished}


def middle_lobe_ml(job):
    return read_outcome(job.folder)["rows"][3]["volume_ml"]


@pytest.fixture(scope="module")
def corrected_once(tmp_path_factory):
    """The one visit of p1, whose middle lobe someone gave to the upper lobe."""
    root = tmp_path_factory.mktemp("study")
    write_exam(root / "exams" / "p1" / "2023", frames=1, pixels=64)
    path = run(root)["p1"][0].folder / "lobes.nii.gz"
    labels = read_volume(path)
    write_volume(labels.with_voxels(np.uint8([0, 1, 2, 3, 3, 5])[labels.voxels]), path)
    return root


@pytest.fixture
def study(corrected_once, tmp_path):
    return shutil.copytree(corrected_once, tmp_path / "study")


def test_a_correction_follows_its_exam_when_a_second_visit_renames_it(study):
    write_exam(study / "exams" / "p1" / "2022", frames=1, pixels=64, seed=1)
    said = []
    cases = run(study, said.append)
    assert middle_lobe_ml(cases["p1/2023"][0]) == 0 < middle_lobe_ml(cases["p1/2022"][0])
    assert "The corrected case in p1 is now p1/2023." in said


def test_a_correction_without_its_exam_is_kept_and_named(study):
    shutil.rmtree(study / "exams" / "p1")
    write_exam(study / "exams" / "p2", frames=1, pixels=64, seed=1)
    said = []
    assert middle_lobe_ml(run(study, said.append)["p2"][0]) > 0
    assert (study / "out" / "cases" / "p1" / "lobes.nii.gz").exists()
    assert said[0].endswith("stay out of the table: p1")


def test_a_correction_outlives_a_copy_that_changed_the_files_times(study):
    for file in (study / "exams" / "p1" / "2023").iterdir():
        os.utime(file, (0, 0))
    job, report = run(study)["p1"]
    assert (report.failure, middle_lobe_ml(job)) == ("", 0)


def test_a_stray_file_does_not_change_an_exam(study):
    run(study)
    (study / "exams" / "p1" / "2023" / "Thumbs.db").write_text("thumbnails")
    assert run(study)["p1"][1].resumed


@pytest.mark.skipif(os.name == "nt", reason="links need special rights on Windows")
def test_damage_behind_a_link_is_noticed(study):
    visit = study / "exams" / "p1" / "2023"
    (study / "archive").mkdir()
    file = next(visit.iterdir()).rename(study / "archive" / "image")
    (visit / "more").symlink_to(study / "archive")
    assert not run(study)["p1"][1].failure
    file.write_bytes(file.read_bytes()[:3000])
    assert "truncated" in run(study)["p1"][1].failure
