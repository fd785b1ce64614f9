"""A study that is run again while names, files and drives change around it."""

import json
import os
import shutil
import time
from operator import methodcaller

import numpy as np
import pydicom
import pytest

from csv_rows import rows_in
from lobemr.analysis.exam_numbers import Numbers
from lobemr.analysis.request import Request
from lobemr.anatomy.anatomy import Declared
from lobemr.cli.main import main
from lobemr.datasets import cases
from lobemr.images.grid import Grid
from lobemr.images.image_files import write_volume
from lobemr.images.volume import Volume
from lobemr.phantom import chest, write_exam
from lobemr.study import case_work, exam_reports, review, study_pages
from lobemr.study.batch import run_batch
from lobemr.study.normal_limits import find_limits, is_control

pytestmark = pytest.mark.usefixtures("in_this_process")


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(root, text=None, **options):
    said = []
    if text:
        (root / "list.csv").write_text(text)
    source = root / ("list.csv" if text else "exams")
    entries = run_batch(source, root / "out", workers=1, say=said.append, **options)
    return {entry.case.name: entry for entry in entries}, said


def write_stills(root, **sizes):
    for name, size in sizes.items():
        write_volume(chest(slices=6, pixels=48, size=size).image, root / f"{name}.nii")


def dicom(folder, identifier, **options):
    edit = methodcaller("update", {"PatientID": identifier, "StudyDate": "20240101"})
    write_exam(folder, **{"slices": 6, "frames": 3, "pixels": 48} | options, edit=edit)


def volumes_by_subject(root):
    rows = rows_in(root / "out" / "lobes.csv")
    return {row["subject"]: row["volume_ml"] for row in rows if row["lobe"] in ("LU", "")}


@pytest.mark.parametrize(
    ("first", "second", "names"),
    [
        (
            "patient,path\nAnn Lee,a.nii\nBo Kim,b.nii",
            "patient,path\nBo Kim,b.nii\nAnn Lee,a.nii",
            None,
        ),
        ("subject,path\nS1,a.nii\nS2,b.nii", "subject,path\nS2,a.nii\nS1,b.nii", ["S2", "S1"]),
    ],
)
def test_two_people_are_not_joined_while_a_drive_is_unmounted(tmp_path, first, second, names):
    write_stills(tmp_path, a=0.7, b=0.9)
    run(tmp_path, first)
    before = volumes_by_subject(tmp_path)
    (tmp_path / "a.nii").rename(tmp_path / "away")
    for _ in range(2):
        run(tmp_path, second)
        assert volumes_by_subject(tmp_path) == dict(
            zip(names or before, before.values(), strict=True)
        )
        assert not rows_in(tmp_path / "out" / "changes.csv")


def test_an_exam_that_was_never_in_reach_gets_nobodys_numbers(tmp_path):
    write_stills(tmp_path, a=0.7)
    run(tmp_path, "subject,path\nS1,a.nii")
    entries, _ = run(tmp_path, "subject,path\nS1,b.nii")
    assert volumes_by_subject(tmp_path) == {"S1": ""}
    assert review.open_case(tmp_path / "out", "S1").image is None and entries["S1"].failure


@pytest.mark.parametrize("change", ["new IDs", "compression", "no hidden files"])
def test_all_of_a_readers_work_follows_its_exam(tmp_path, change):
    for number, name in enumerate("AB"):
        dicom(tmp_path / "exams" / name, f"{name}1", seed=number)
    excluded, declared = run(tmp_path)[0]
    review.exclude(review.open_case(tmp_path / "out", excluded), "Reader", "Coughed")
    opened = review.open_case(tmp_path / "out", declared)
    review.declare_anatomy(opened, "Reader", Declared.parse("", "RM"))
    for file in (tmp_path / "exams").rglob("*.dcm"):
        image = pydicom.dcmread(file)
        if change == "new IDs":
            image.PatientID = {"A1": "B1", "B1": "C1"}[image.PatientID]
        elif change == "compression":
            image.compress(pydicom.uid.RLELossless)
        image.save_as(file)
    for hidden in list((tmp_path / "out").rglob(".*")) if change == "no hidden files" else ():
        hidden.unlink()
    one, other = run(tmp_path)[0].values()
    assert (one.excluded, one.reader, other.excluded) == ("Coughed", "Reader", "")
    assert other.numbers.by_lobe["RM"]["volume_ml"] is None


def test_declaring_anatomy_keeps_the_exams_own_flags(tmp_path):
    dicom(tmp_path / "exams" / "a", "A1", slices=11, frames=1)
    for file in (tmp_path / "exams" / "a").iterdir():
        if pydicom.dcmread(file).SeriesNumber % 11 in (5, 6):
            file.unlink()
    [entry] = run(tmp_path)[0].values()
    opened = review.open_case(tmp_path / "out", entry.case.name)
    after = review.declare_anatomy(opened, "Reader", Declared.parse("", "RM")).entry
    assert "wide-gap" in entry.flags and "wide-gap" in after.flags
    assert not after.numbers.is_covered_whole


def test_a_rerun_opens_only_the_files_that_changed(tmp_path, monkeypatch):
    write_stills(tmp_path / "exams", a=0.7, b=0.9)
    time.sleep(0.1)
    run(tmp_path)
    before, read, sha256_of = volumes_by_subject(tmp_path), [], cases.sha256_of
    monkeypatch.setattr(cases, "sha256_of", lambda path: read.append(path) or sha256_of(path))
    page = (tmp_path / "out" / "report.html").stat().st_ino
    assert all(entry.resumed for entry in run(tmp_path)[0].values()) and not read
    assert (tmp_path / "out" / "report.html").stat().st_ino == page

    a, b = sorted((tmp_path / "exams").iterdir())
    for path, content, was in [(a, b.read_bytes(), a.stat()), (b, a.read_bytes(), b.stat())]:
        path.write_bytes(content)
        os.utime(path, ns=(was.st_atime_ns, was.st_mtime_ns))
    run(tmp_path)
    assert volumes_by_subject(tmp_path) == {"a": before["b"], "b": before["a"]}


def test_an_exam_that_is_still_arriving_is_left_for_the_next_run(tmp_path, monkeypatch, capsys):
    dicom(tmp_path / "exams" / "a", "A1")
    command = ["batch", "exams", "-o", "out"]
    assert main([*command, "--settle", "5"]) == 0
    assert "Still arriving: A1_2024-01-01" in capsys.readouterr().out

    late = sorted((tmp_path / "exams" / "a").iterdir())[-1]
    late.rename(tmp_path / "late")
    with monkeypatch.context() as patch:
        patch.setattr(case_work, "_WATCH_SECONDS", 60)
        patch.setattr(case_work.time, "sleep", lambda seconds: (tmp_path / "late").rename(late))
        assert main(command) == 0
    assert not list(tmp_path.glob("out/cases/*/lobes.nii.gz"))
    capsys.readouterr()
    assert main(command) == 0
    assert "New or changed: A1_2024-01-01" in capsys.readouterr().out


def test_a_place_in_the_list_of_series_must_be_one_kind_of_scan_in_all_exams(tmp_path):
    for number, frames in enumerate((3, 3, 1)):
        dicom(tmp_path / "exams" / str(number), f"A{number}", frames=frames, seed=number)
    entries, _ = run(tmp_path, options=Request(series=(1,)))
    assert ["another kind" in entry.failure for entry in entries.values()] == [False, False, True]


def test_the_list_excludes_a_case_and_one_exam_under_two_subjects_is_named(tmp_path):
    write_stills(tmp_path, a=0.7, b=0.9)
    shutil.copy(tmp_path / "a.nii", tmp_path / "c.nii")
    _, said = run(tmp_path, "subject,path,exclude\nS1,a.nii,\nS2,b.nii,Withdrew\nS3,c.nii,")
    assert any("several subjects, as S1, S3" in message for message in said)
    [row] = [row for row in rows_in(tmp_path / "out" / "lobes.csv") if row["case"] == "S2"]
    assert (row["excluded"], row["volume_ml"]) == ("Withdrew", "")


def test_function_into_a_cases_folder_and_the_batch_agree(visits):
    def lung(folder):
        rows = rows_in(folder / "function.csv")
        row = next(r for r in rows if r["lobe"] == "lung" and r.get("case") in (None, "007_first"))
        return row["method"], row["vdp_percent"]

    study, folder = visits / "out", visits / "out" / "cases" / "007_first"
    before = lung(study)
    assert main(["function", str(visits / "earlier"), "-o", str(folder), "--method", "preful"]) == 0
    assert lung(folder) != before
    run_batch(visits / "list.csv", study)
    assert lung(folder) == lung(study) == before


def test_limits_of_normal_come_from_enough_like_controls():
    def numbers(vdp, rule="a"):
        return Numbers([], [{"lobe": "lung", "vdp_percent": vdp, "rule": rule}], [])

    controls = [numbers(vdp) for vdp in (1, 2, 3, 4, 5)]
    # Student's t at 95% with 4 degrees of freedom is 2.132.
    limit = round(3 + 2.132 * np.std([1, 2, 3, 4, 5], ddof=1) * np.sqrt(1.2), 1)
    found = find_limits(numbers(30), [*controls, numbers(50, "b")])
    assert found == ({"lung": {"vdp_percent": limit}}, 5)
    assert find_limits(numbers(30), controls[:4]) == ({}, 4)
    zeros = [numbers(0) for _ in range(5)]
    for each in zeros:
        each.function_rows[0]["vdp_scatter"] = 1.2
    assert find_limits(numbers(0.1), zeros)[0] == {"lung": {"vdp_percent": 1.2}}
    groups = [cases.Case("", None, columns={"group": g}) for g in ("Healthy control", "control")]
    assert [is_control(case, "") for case in groups] == [True, False]
    assert [is_control(case, "Control") for case in groups] == [False, True]


def test_one_exam_listed_as_two_visits_is_no_change(tmp_path):
    write_stills(tmp_path, a=0.7)
    run(tmp_path, "subject,visit,path\nS1,pre,a.nii\nS1,post,a.nii")
    [row, *_] = rows_in(tmp_path / "out" / "changes.csv")
    assert (row["comparable"], row["notes"]) == ("no", "Both visits are the same exam.")


def test_a_header_that_the_export_stumbles_over_costs_only_the_dicom(tmp_path, monkeypatch):
    dicom(tmp_path / "exams" / "A", "A1")
    monkeypatch.setattr("lobemr.reports.dicom_report.write_dicom", lambda *_: int("Smith"))
    entries, said = run(tmp_path, dicom=True)
    assert said[-1] == "A1_2024-01-01: No DICOM was written: Unexpected ValueError."
    assert (entries["A1_2024-01-01"].folder / "report.pdf").exists()
    assert volumes_by_subject(tmp_path)["A1"]


def test_a_second_visit_does_not_send_the_first_to_the_pacs_again(visits):
    def first_visits_dicom(text):
        entries, _ = run(visits, text, dicom=True)
        return {f.name: f.read_bytes() for f in next(iter(entries.values())).folder.glob("*.dcm")}

    first = "subject,visit,path\n007,pre,earlier\n"
    sent = first_visits_dicom(first)
    assert sent and first_visits_dicom(first + "007,post,later") == sent


def test_maps_that_get_no_successor_are_kept(visits):
    folder = visits / "out" / "cases" / "007_first"
    before = [(folder / name).read_bytes() for name in ("maps.npz", "function.csv")]
    run(visits, "case,path\n007_first,earlier", options=Request(frames=30, function=None))
    assert [
        next(folder.glob(f"{name}-kept-1.*")).read_bytes() for name in ("maps", "function")
    ] == before


def test_five_healthy_controls_give_the_report_its_limits(visits, monkeypatch):
    # Exams as short as these are of limited quality.
    monkeypatch.setattr(exam_reports, "GOOD", "limited")
    study = json.loads((visits / "out" / "study.json").read_text())
    for name in "ABCDE":
        shutil.copytree(visits / "out/cases/007_3-4", visits / "out/cases" / name)
        healthy = {"name": name, "subject": name, "columns": {"group": "healthy"}}
        study["cases"].append(study["cases"][0] | healthy)
    (visits / "out" / "study.json").write_text(json.dumps(study))
    drawings = study_pages._list_drawings(visits / "out", (), dicom=False)
    exam_reports.draw_case(drawings[1])
    page = (visits / "out/cases/007_first/report.html").read_text("utf-8")
    assert "5 controls" in page and "The limit is exceeded in the right upper lobe" in page


def test_a_report_that_cannot_be_drawn_leaves_the_tables(tmp_path, monkeypatch):
    write_stills(tmp_path, a=0.7)
    monkeypatch.setattr("lobemr.analysis.folder.write_reports", lambda *_, dicom: int("Smith"))
    _, said = run(tmp_path, "subject,path\nS1,a.nii")
    assert "S1: No report: Unexpected ValueError." in said and volumes_by_subject(tmp_path)["S1"]


def test_an_older_folder_follows_its_exam_however_its_position_was_rounded(tmp_path):
    image = chest(slices=6, pixels=48).image
    affine = image.grid.affine.copy()
    affine[1, 3] = 59.535001  # NIfTI's 32 bits make this 59.5349998.
    write_volume(Volume(image.voxels, Grid(image.grid.shape, affine)), tmp_path / "exams/a.nrrd")
    [entry] = run(tmp_path)[0].values()
    review.accept(review.open_case(tmp_path / "out", entry.case.name), "Reader")
    (entry.folder / "analysis.json").unlink()
    entry.folder.rename(entry.folder.with_name("older"))
    assert run(tmp_path)[0][entry.case.name].reader == "Reader"


def test_a_series_that_arrives_later_adds_nothing_to_the_pacs(tmp_path):
    def exported():
        [entry] = run(tmp_path, dicom=True)[0].values()
        return {file.name: file.read_bytes() for file in entry.folder.glob("*.dcm")}

    dicom(tmp_path / "exams" / "A", "A1")
    sent = exported()
    late = pydicom.dcmread(next((tmp_path / "exams" / "A").iterdir()))
    late.update({"SeriesNumber": 30, "SeriesDescription": "localizer"})
    late.SeriesInstanceUID, late.SOPInstanceUID = "1.2.3", "1.2.3.4"
    late.save_as(tmp_path / "exams" / "A" / "late.dcm")
    assert sent and exported() == sent
    assert "Left out" in rows_in(tmp_path / "out" / "lobes.csv")[0]["notes"]


def test_an_exam_that_cannot_go_to_the_pacs_is_named(tmp_path, capsys):
    write_stills(tmp_path / "exams", a=0.7)
    assert main(["batch", "exams", "-o", "out", "--dicom"]) == 0
    assert "not exported: a\n" in capsys.readouterr().out


def test_no_dicom_stays_under_a_patient_id_that_was_put_right(tmp_path):
    for identifier in ("WRONG1", "RIGHT1"):
        dicom(tmp_path / "exams" / "A", identifier)
        run(tmp_path, dicom=True)
    assert {pydicom.dcmread(f).PatientID for f in (tmp_path / "out").rglob("*.dcm")} == {"RIGHT1"}


@pytest.mark.parametrize(("absent", "lung_only"), [("RM", False), ("", True)])
def test_lungs_that_are_divided_anew_keep_their_maps(visits, absent, lung_only):
    text = f"case,path,absent\n007_first,earlier,{absent}"
    entries, _ = run(visits, text, options=Request(lung_only=lung_only))
    assert entries["007_first"].numbers.by_lobe["lung"]["vdp_percent"] > 10
