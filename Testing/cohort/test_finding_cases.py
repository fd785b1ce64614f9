import pytest

from lobemr.cohort.batch import find_cases
from lobemr.cohort.cases import Case
from lobemr.cohort.privacy import without_paths
from lobemr.errors import InputError
from lobemr.phantom import write_exam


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
    dicom(tmp_path / "nested" / "DICOM" / "2")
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


def test_a_folder_named_after_its_patient_is_reported_by_id_but_a_pseudonym_is_kept(tmp_path):
    person = {"SpecificCharacterSet": "ISO_IR 192", "PatientName": "Müller^Hans", "PatientID": "42"}
    dicom(tmp_path / "MUELLER_2024", **person)
    dicom(tmp_path / "CF012", PatientName="CF012^Visit")
    assert found(tmp_path) == {"CF012": "CF012", "id-42": "MUELLER_2024"}
    case = Case("id-42", tmp_path / "MUELLER_2024")
    assert without_paths(f"{case.path}: Muller.MR.1.IMA is cut.", case) == "<exam>: <name> is cut."


def test_a_list_names_its_cases_or_leaves_that_to_the_paths(tmp_path):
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
