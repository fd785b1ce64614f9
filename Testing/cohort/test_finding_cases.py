import os
import re

import pytest

from lobemr.datasets.cases import Case
from lobemr.datasets.privacy import without_paths
from lobemr.errors import InputError
from lobemr.phantom import write_exam
from lobemr.study.batch import find_cases


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def dicom(folder, seed=0, **attributes):
    write_exam(folder, slices=1, frames=2, pixels=8, seed=seed, edit=lambda d: d.update(attributes))


def found(source, output=None):
    root = source if source.is_dir() else source.parent
    cases = find_cases(source, output or root / "out", say=lambda message: None)
    return {case.name: case.path.relative_to(root).as_posix() for case in cases}


def test_image_files_are_exams_but_label_maps_and_strays_are_not(tmp_path):
    touch(
        tmp_path, "a.nii.gz", "a_mask.nii.gz", "b_lung.NRRD", "notes.txt", "._a.nii.gz", "out/c.nii"
    )
    assert found(tmp_path) == {"a": "a.nii.gz", "b_lung": "b_lung.NRRD"}


def test_a_sub_folder_with_one_exam_gives_it_its_name(tmp_path):
    touch(tmp_path, "p1/image.nii.gz", "p1/lung.nii.gz", "p1/xenon.nii.gz", "p2/anat/t1.mha")
    touch(tmp_path, "p3/spring.nii", "p3/autumn.nii", "p4/readme.txt")
    assert found(tmp_path) == {
        "p1": "p1/image.nii.gz",
        "p2": "p2/anat/t1.mha",
        "p3/autumn": "p3/autumn.nii",
        "p3/spring": "p3/spring.nii",
        "p4": "p4",
    }


def test_nested_dicom_is_one_exam_for_each_study(tmp_path):
    dicom(tmp_path / "flat")
    dicom(tmp_path / "nested" / "DICOM" / "1")
    dicom(tmp_path / "nested" / "DICOM" / "2", SeriesInstanceUID="1.2")
    dicom(tmp_path / "twice" / "2023", seed=1)
    dicom(tmp_path / "twice" / "2024", seed=2)
    assert list(found(tmp_path)) == ["flat", "nested", "twice/2023", "twice/2024"]
    assert found(tmp_path)["nested"] == "nested/DICOM"
    assert found(tmp_path / "flat") == {"flat": "."}


def test_repeated_names_are_told_apart_even_on_windows(tmp_path):
    touch(tmp_path, "A.nrrd", "a (2).nii", "a.nii.gz")
    assert sorted(found(tmp_path)) == ["A", "a (2)", "a (3)"]


def test_any_case_name_gives_a_folder_name_of_its_own(tmp_path):
    names = ["../x", "a/b", "a:b", "CON", "x.", "..", "y" * 300]
    folders = [Case(name, tmp_path).folder_name for name in names]
    assert len(set(folders)) == len(names)
    assert all(f.replace("-", "_").isidentifier() and len(f) < 60 and f != "CON" for f in folders)
    assert Case("Müller 肺, 1", tmp_path).folder_name == "Müller 肺, 1"


def test_one_exam_with_a_folder_for_each_series_is_one_case(tmp_path):
    for number in range(3):
        dicom(tmp_path / "exam" / f"slice{number}", SeriesInstanceUID=f"1.{number}")
    assert found(tmp_path / "exam") == {"exam": "."}


def test_copies_of_an_exam_and_other_patients_are_not_taken_for_its_series(tmp_path):
    dicom(tmp_path / "group" / "a")
    dicom(tmp_path / "group" / "copy")
    assert list(found(tmp_path / "group")) == ["a", "copy"]
    dicom(tmp_path / "group" / "b", PatientID="other", SeriesInstanceUID="1.2")
    assert list(found(tmp_path)) == ["group/a", "group/b", "group/copy"]


def test_one_series_that_is_spread_over_folders_is_one_case(tmp_path):
    dicom(tmp_path / "p1" / "0")
    (tmp_path / "p1" / "1").mkdir()
    file = next((tmp_path / "p1" / "0").iterdir())
    file.rename(tmp_path / "p1" / "1" / file.name)
    dicom(tmp_path / "p2", PatientID="other")
    assert list(found(tmp_path)) == ["p1", "p2"]


def test_image_files_beside_one_patients_series_are_cases_too(tmp_path):
    for number in range(2):
        dicom(tmp_path / "study" / f"p1_{number}", SeriesInstanceUID=f"1.{number}")
    touch(tmp_path, "study/p2/image.nii", "study/viewer/start.exe")
    assert list(found(tmp_path / "study")) == ["study", "p2"]


def test_what_cannot_be_read_among_exams_is_a_case_with_the_cause(tmp_path):
    touch(tmp_path, "site/p1/image.nii", "site/p2/image.nii", "site/p3/exam.ZIP", "site/p4/x.txt")
    touch(tmp_path, "p5/2023/image.nii", "p5/2024/exam.tar.gz", "p6.7z")
    # These hide no exam.
    touch(tmp_path, "site.zip", "p7/image.nii", "p7/dicom.zip", "p7/notes/x.txt")
    problems = {case.name: case.problem for case in find_cases(tmp_path, tmp_path / "out", print)}
    assert {name for name in problems if not problems[name]} == {"site/p1", "site/p2", "p5", "p7"}
    assert {name for name in problems if "Unpack" in problems[name]} == {
        "site/p3",
        "p5/2024",
        "p6.7z",
    }
    assert "no DICOM" in problems["site/p4"]
    assert len(problems) == 8


def test_a_label_map_named_after_the_exam_beside_it_is_no_exam(tmp_path):
    touch(tmp_path, "c1.nii.gz", "c1_lung.nii.gz", "C1-lungs.nrrd", "c1_gt.nii", "c1_lung_gt.nii")
    touch(tmp_path, "c2_image.nii", "c2_lung.nii", "c3_lung.nii", "c4_lung.nii", "c4_lung_gt.nii")
    dicom(tmp_path / "c3")
    assert set(found(tmp_path)) == {"c1", "c2_image", "c3", "c4_lung"}


def patient(folder, name, identifier="9", seed=0):
    dicom(folder, seed, SpecificCharacterSet="ISO_IR 192", PatientName=name, PatientID=identifier)


@pytest.mark.parametrize(
    ("folder", "name"),
    [
        ("MUELLER", "Müller^Hans"),
        ("SMITHJ", "Smith^John"),
        ("MariaDeLaCruz", "De La Cruz^Maria"),
        ("Okafor", "Okafor"),
        ("山田太郎", "Yamada^Taro=山田^太郎"),
        ("김민수", "김^민수"),
        ("LIW", "Li^Wei"),
        ("ONEIL", "O'Neil^Pat"),
        ("Weber", "Weber^Hans 1980"),
    ],
)
def test_a_folder_named_after_its_patient_is_reported_by_id(tmp_path, folder, name):
    patient(tmp_path / folder, name)
    assert found(tmp_path) == {"id-9": folder}


@pytest.mark.parametrize(
    ("folder", "name", "identifier"),
    [
        ("P007", "P007", "9"),
        ("CF012_visit", "CF012^Visit", "9"),
        ("COPD_12", "COPD^12", "9"),
        ("ALPHA", "Alpha", "ALPHA"),
        ("baseline", "Li^Wei", "9"),
    ],
)
def test_a_pseudonym_is_kept(tmp_path, folder, name, identifier):
    patient(tmp_path / folder, name, identifier)
    assert list(found(tmp_path)) == [folder]


def test_a_name_is_hidden_in_the_cases_beside_the_one_that_shows_it(tmp_path):
    patient(tmp_path / "Weber_Hans" / "2023", "Weber^Hans")
    touch(tmp_path, "Weber_Hans/nifti/thorax.nii", "converted/weber_hans.nii", "converted/x.nii")
    assert set(found(tmp_path)) == {"id-9/2023", "id-9/nifti", "converted/id-9", "converted/x"}


def test_a_case_without_a_header_is_put_down_to_neither_of_two_namesakes(tmp_path):
    patient(tmp_path / "Weber" / "a", "Weber^Hans", "1", seed=1)
    patient(tmp_path / "Weber" / "b", "Weber^Anna", "2", seed=2)
    touch(tmp_path, "Weber/c/image.nii")
    assert list(found(tmp_path)) == ["id-1/a", "id-2/b", "id-unknown/c"]


@pytest.mark.parametrize("joint", ["/", "_"])
def test_visits_keep_their_names_when_an_earlier_one_is_added(tmp_path, joint):
    for year in (2023, 2024):
        patient(tmp_path / f"Weber_Hans{joint}{year}", "Weber^Hans", seed=year)
    before = found(tmp_path)
    patient(tmp_path / f"Weber_Hans{joint}2022", "Weber^Hans")
    assert before.items() < found(tmp_path).items()
    assert all(re.fullmatch(r"id-9(/202\d|-\w{4})", name) for name in found(tmp_path))


def test_a_failed_exam_names_its_patient_neither_as_the_case_nor_in_the_cause(tmp_path):
    patient(tmp_path / "MUELLER", "Müller^Hans")
    for file in (tmp_path / "MUELLER").iterdir():
        whole = file.read_bytes()
        file.write_bytes(whole[: whole.index(b"\x28\x00\x02\x00US")])
    assert list(found(tmp_path)) == ["id-9"]
    case = Case("id-9", tmp_path / "MUELLER")
    assert without_paths(f"{case.path}: MullerH.MR.1.IMA is cut.", case) == "<exam>: <name> is cut."


def test_an_unreadable_exam_is_not_named_where_the_others_bear_names(tmp_path):
    patient(tmp_path / "Weber_Hans", "Weber^Hans")
    touch(tmp_path, "Smith_John/exam.zip", "Okafor.zip", "Novak/notes.txt")
    names = sorted(found(tmp_path))
    assert names[0] == "id-9"
    assert [bool(re.fullmatch(r"id-unknown-\w{4}", name)) for name in names[1:]] == [True] * 3


def test_a_name_is_found_behind_a_dicomdir(tmp_path):
    for seed, name in enumerate(("Weber", "Smith")):
        patient(tmp_path / name / "DICOM", name, str(seed), seed)
        touch(tmp_path, f"{name}/DICOMDIR")
    (tmp_path / "list.csv").write_text("path\nWeber/DICOMDIR\nSmith/DICOMDIR\n")
    assert list(found(tmp_path / "list.csv")) == ["id-0", "id-1"]


@pytest.mark.skipif(os.name == "nt", reason="links need special rights on Windows")
def test_a_name_is_found_behind_links_but_no_link_leads_to_another_patient(tmp_path):
    study = tmp_path / "study"
    patient(study / "Adams", "Adams", "1", seed=1)
    (study / "Weber").mkdir()
    (study / "Weber" / "0").symlink_to(study)
    for number in (1, 2):
        dicom(
            tmp_path / str(number),
            PatientName="Weber",
            PatientID="2",
            SeriesInstanceUID=f"1.{number}",
        )
        (study / "Weber" / str(number)).symlink_to(tmp_path / str(number))
    assert list(found(study)) == ["id-1", "id-2"]


def test_a_mistyped_path_is_reported_by_its_line(tmp_path):
    (tmp_path / "list.csv").write_text("path\nWeber_Hans_\n")
    assert list(found(tmp_path / "list.csv")) == ["line 2"]


@pytest.mark.parametrize("header", ["case,image_path,mask_path", "Patient ID,image,lung"])
def test_columns_go_by_other_names_and_ignored_ones_are_named(tmp_path, header):
    (tmp_path / "list.csv").write_text(f"{header},Age\nCF01,a.nii,b.nii,7\n")
    said = []
    [case] = find_cases(tmp_path / "list.csv", tmp_path, said.append)
    assert (case.name, case.lung_mask) == ("CF01", tmp_path / "b.nii")
    assert "ignored: age." in said[0]


def test_a_patient_id_yields_to_the_case_and_is_completed_where_it_repeats(tmp_path):
    touch(tmp_path, "a.nii", "b.nii", "c.nii")
    (tmp_path / "list.csv").write_text("ID,PatientID,path\nx,1,a.nii\n,2,b.nii\n,2,c.nii\n")
    assert list(found(tmp_path / "list.csv")) == ["x", "2/b", "2/c"]


def test_a_list_names_its_cases_or_leaves_that_to_the_paths(tmp_path):
    touch(tmp_path, "p1/image.nii", "p2/image.nii")
    rows = "Study\nCase ID;Folder;Frames\n007;x\\a.nii;3, 4\n;p1/image.nii;7.0\n;p2/image.nii;\n"
    (tmp_path / "list.csv").write_text(rows)
    assert found(tmp_path / "list.csv") == {
        "007": "x/a.nii",
        "p1": "p1/image.nii",
        "p2": "p2/image.nii",
    }
    assert [case.frames for case in find_cases(tmp_path / "list.csv", tmp_path, print)] == [
        (3, 4),
        (7,),
        None,
    ]


def test_a_senseless_row_is_a_case_with_a_problem(tmp_path):
    (tmp_path / "list.csv").write_text("case,path,frame\na,,\nb,b.nii,1.5\n")
    problems = [case.problem for case in find_cases(tmp_path / "list.csv", tmp_path, print)]
    assert "Line 2" in problems[0]
    assert "whole numbers" in problems[1]


def test_an_empty_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match="no exams"):
        found(tmp_path)
