import os
import warnings

import pytest
from pydicom import dcmread

from exam_folders import dicom, touch
from lobemr.datasets.cases import Case, files_of, hide_paths
from lobemr.datasets.finding import find_cases
from lobemr.errors import InputError
from lobemr.images.image_files import write_volume
from lobemr.images.volume import Volume
from lobemr.phantom import chest, write_exam


def found(source, output=None):
    root = source if source.is_dir() else source.parent
    cases = find_cases(source, output or root / "out", say=lambda message: None)
    return {case.name: case.path.relative_to(root).as_posix() for case in cases}


def paths(source):
    return sorted(found(source).values())


def subjects(source):
    return [case.subject for case in find_cases(source)]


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
    assert paths(tmp_path) == ["flat", "nested/DICOM", "twice/2023", "twice/2024"]
    assert paths(tmp_path / "flat") == ["."]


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
    assert paths(tmp_path / "exam") == ["."]


def test_copies_of_an_exam_and_other_patients_are_not_taken_for_its_series(tmp_path):
    dicom(tmp_path / "group" / "a")
    dicom(tmp_path / "group" / "copy")
    assert paths(tmp_path / "group") == ["a", "copy"]
    dicom(tmp_path / "group" / "b", PatientID="other", SeriesInstanceUID="1.2")
    assert paths(tmp_path) == ["group/a", "group/b", "group/copy"]


def test_one_series_that_is_spread_over_folders_is_one_case(tmp_path):
    dicom(tmp_path / "p1" / "0")
    (tmp_path / "p1" / "1").mkdir()
    file = next((tmp_path / "p1" / "0").iterdir())
    file.rename(tmp_path / "p1" / "1" / file.name)
    dicom(tmp_path / "p2", PatientID="other")
    assert paths(tmp_path) == ["p1", "p2"]


def test_image_files_beside_one_patients_series_are_cases_too(tmp_path):
    for number in range(2):
        dicom(tmp_path / "study" / f"p1_{number}", SeriesInstanceUID=f"1.{number}")
    touch(tmp_path, "study/p2/image.nii", "study/viewer/start.exe")
    assert paths(tmp_path / "study") == [".", "p2/image.nii"]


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
    assert paths(tmp_path) == ["c1.nii.gz", "c2_image.nii", "c3", "c4_lung.nii"]


def patient(folder, name, identifier="9", day="20230105", **attributes):
    dicom(
        folder,
        PatientName=name,
        PatientID=identifier,
        StudyDate=day,
        StudyInstanceUID="1." + str(int.from_bytes(str(folder)[-12:].encode())),
        **attributes,
    )


@pytest.mark.parametrize("name", ["FAMILY_GIVEN_19800101", "Family^Given2", "Other^Spelling", ""])
def test_dicom_is_named_by_patient_id_and_study_date_and_never_by_its_folder(tmp_path, name):
    patient(tmp_path / "Family_Given", name, "007")
    [case] = find_cases(tmp_path)
    assert (case.name, case.subject, case.date) == ("007_2023-01-05", "007", "2023-01-05")


def test_one_patient_id_is_one_subject_whose_visits_are_counted_by_date(tmp_path):
    patient(tmp_path / "a", "Weber^Hans", day="20240105")
    patient(tmp_path / "b", "WEBER HANS", day="20230105")
    assert [(c.subject, c.visit) for c in find_cases(tmp_path)] == [("9", "2"), ("9", "1")]


@pytest.mark.parametrize(
    ("identifier", "names"),
    [
        ("", ("Weber", "Weber")),
        ("ANONYMOUS", ("Weber", "Weber")),
        ("0000", ("", "")),
        ("12345", ("Weber", "Smith")),
        ("12345", ("Anonymous", "Anonymous")),
        ("STUDY1", ("STUDY1", "STUDY1")),
    ],
)
def test_an_id_that_an_anonymiser_emptied_or_gave_to_everyone_joins_nobody(
    tmp_path, identifier, names
):
    patient(tmp_path / "Weber" / "2023", names[0], identifier)
    patient(tmp_path / "Weber" / "2024", names[0], identifier, "20240105")
    patient(tmp_path / "Smith", names[1], identifier)
    smith, first, second = subjects(tmp_path)
    assert smith != first == second
    assert smith.startswith("anon-") and first.startswith("anon-")


def test_a_shared_id_is_noticed_by_birth_date_and_a_respelled_name_is_not_one(tmp_path):
    patient(tmp_path / "a", "Anonymous", "1", PatientBirthDate="20150304")
    patient(tmp_path / "b", "Anonymous", "1", PatientBirthDate="20160304")
    patient(tmp_path / "c", "Mueller", "2", PatientBirthDate="20150304")
    patient(tmp_path / "d", "Muller", "2", PatientBirthDate="20150304")
    a, b, c, d = subjects(tmp_path)
    assert a != b and c == d == "2"


def test_a_folder_around_all_exams_without_an_id_does_not_make_them_one_person(tmp_path):
    patient(tmp_path / "export" / "a", "", "")
    patient(tmp_path / "export" / "b", "", "")
    assert len(set(subjects(tmp_path))) == 2


def test_the_subject_of_an_image_file_is_its_top_folder(tmp_path):
    touch(tmp_path, "CF012/2023/image.nii", "CF012/2024/image.nii", "CF013.nii")
    touch(tmp_path, "imagesTr/a.nii", "imagesTr/b.nii")
    expected = [("CF013", "1"), ("CF012", "2023"), ("CF012", "2024"), ("a", "1"), ("b", "1")]
    assert [(case.subject, case.visit) for case in find_cases(tmp_path)] == expected
    rows = "CF013.nii\nCF012/2023/image.nii\nCF012/2024/image.nii\n"
    (tmp_path / "list.csv").write_text(f"path\n{rows}")
    assert subjects(tmp_path / "list.csv") == ["CF013", "CF012", "CF012"]


def test_nothing_beside_dicom_is_named_after_its_folder(tmp_path):
    patient(tmp_path / "Weber_Hans" / "2023", "Weber^Hans")
    touch(tmp_path, "Weber_Hans/nifti/thorax.nii", "converted/weber_hans.nii", "converted/x.nii")
    touch(tmp_path, "Smith_John/exam.zip", "Okafor.zip", "Novak/notes.txt")
    cases = find_cases(tmp_path)
    shown = " ".join(f"{case.name} {case.subject} {case.visit}" for case in cases).lower()
    assert len(cases) == 7
    assert not any(name in shown for name in ("weber", "smith", "okafor", "novak"))
    assert [case.subject for case in cases].count("9") == 3


def test_paths_are_taken_out_of_messages(tmp_path):
    case = Case("9", tmp_path / "MUELLER")
    error = PermissionError(13, "Denied", str(case.path / "MullerH.1.IMA"))
    assert hide_paths(f"MUELLER: {error}", case) == "<exam>: [Errno 13] Denied: '<exam>'"


def test_a_dicomdir_stands_for_its_folder(tmp_path):
    for number, name in enumerate(("Weber", "Smith"), 1):
        patient(tmp_path / name / "DICOM", name, str(number))
        touch(tmp_path, f"{name}/DICOMDIR")
    (tmp_path / "list.csv").write_text("path\nWeber/DICOMDIR\nSmith/DICOMDIR\n")
    assert list(found(tmp_path / "list.csv")) == ["1_2023-01-05", "2_2023-01-05"]


@pytest.mark.skipif(os.name == "nt", reason="links need special rights on Windows")
def test_links_are_followed_but_none_leads_to_another_patient(tmp_path):
    study = tmp_path / "study"
    patient(study / "Adams", "Adams", "1")
    (study / "Weber").mkdir()
    (study / "Weber" / "0").symlink_to(study)
    for number in (1, 2):
        dicom(tmp_path / str(number), PatientID="2", SeriesInstanceUID=f"1.{number}")
        (study / "Weber" / str(number)).symlink_to(tmp_path / str(number))
    assert subjects(study) == ["1", "2"]


def test_a_list_gives_subject_visit_and_date_before_dicom_does(tmp_path):
    patient(tmp_path / "a", "Weber", day="20200130")
    patient(tmp_path / "b", "Weber", day="20240105")
    rows = "Subject;Visit;Scan date;path\n007;before;31.01.2020;a\n007;;;b\n"
    (tmp_path / "list.csv").write_text(rows)
    assert [(c.name, c.subject, c.visit, c.date) for c in find_cases(tmp_path / "list.csv")] == [
        ("007_before", "007", "before", "2020-01-31"),
        ("007_2024-01-05", "007", "2", "2024-01-05"),
    ]


def test_a_list_shows_neither_names_in_a_patient_column_nor_folders_that_it_renames(tmp_path):
    touch(tmp_path, "Weber/a.nii", "Weber/b.nii", "Smith/c.nii")
    (tmp_path / "list.csv").write_text("Patient,path\nHans W,Weber/a.nii\nHans W,Weber/b.nii\n")
    cases = find_cases(tmp_path / "list.csv")
    assert [(case.subject, case.columns) for case in cases] == [("person-1", {})] * 2
    (tmp_path / "list.csv").write_text("id,path\nx,Weber/a.nii\ny,Weber/b.nii\nz,Smith/c.nii\n")
    assert subjects(tmp_path / "list.csv") == ["x", "x", "z"]


def test_a_mistyped_path_is_reported_by_its_line(tmp_path):
    (tmp_path / "list.csv").write_text("path\nWeber_Hans_\n")
    assert list(found(tmp_path / "list.csv")) == ["line 2"]


@pytest.mark.parametrize("header", ["case,image_path,mask_path", "Patient ID,image,lung"])
def test_columns_go_by_other_names_and_the_rest_are_kept(tmp_path, header):
    (tmp_path / "list.csv").write_text(f"{header},Age\nCF01,a.nii,b.nii,7\n")
    [case] = find_cases(tmp_path / "list.csv")
    assert (case.name, case.lung_mask) == ("CF01", tmp_path / "b.nii")
    assert case.columns == {"age": "7"}


def test_a_patient_id_yields_to_the_case_and_is_completed_where_it_repeats(tmp_path):
    touch(tmp_path, "a.nii", "b.nii", "c.nii")
    (tmp_path / "list.csv").write_text("ID,PatientID,path\nx,1,a.nii\n,2,b.nii\n,2,c.nii\n")
    assert list(found(tmp_path / "list.csv")) == ["x", "2_1", "2_2"]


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


def flat_export(folder, *visits):
    for number, (identifier, day) in enumerate(visits):
        header = {"PatientID": identifier, "StudyDate": day}
        write_exam(
            folder / "x",
            slices=3,
            frames=9,
            pixels=8,
            seed=number,
            edit=lambda d, h=header: d.update(h),
        )
        for file in list((folder / "x").iterdir()):
            file.rename(folder / f"{file.stem}-{number}.dcm")
    (folder / "x").rmdir()


def test_visits_and_patients_in_one_flat_export_are_cases_of_their_own(tmp_path):
    flat_export(tmp_path / "export", ("7", "20240819"), ("7", "20240212"), ("8", "20240212"))
    cases = find_cases(tmp_path / "export")
    assert [(case.name, case.visit) for case in cases] == [
        ("7_2024-02-12", "1"),
        ("8_2024-02-12", "1"),
        ("7_2024-08-19", "2"),
    ]
    assert [{file.stem[-1] for file in case.files} for case in cases] == [{"1"}, {"2"}, {"0"}]


def test_a_row_picks_its_visit_from_a_flat_export_by_date(tmp_path):
    flat_export(tmp_path / "export", ("7", "20240819"), ("7", "20240212"))
    (tmp_path / "list.csv").write_text("case,path,date\na,export,2024-08-19\nb,export,\n")
    dated, undated = find_cases(tmp_path / "list.csv")
    assert {file.stem[-1] for file in dated.files} == {"0"}
    assert "2 visits" in undated.problem


def test_a_list_names_maps_by_their_endings_or_the_columns_name(tmp_path):
    rows = "path,xenon,T1 map,MAP,site,absent\na.nii,x.nii.gz,t1,80,a/b,rm\n"
    (tmp_path / "list.csv").write_text(rows)
    [case] = find_cases(tmp_path / "list.csv")
    assert case.maps == {"xenon": tmp_path / "x.nii.gz", "t1_map": tmp_path / "t1"}
    assert (case.columns, case.declared.absent) == ({"map": "80"}, {"RM"})


def test_a_study_date_that_is_no_date_is_left_out(tmp_path):
    with warnings.catch_warnings(action="ignore"):
        patient(tmp_path / "a", "Weber", day="00000000")
    assert [(case.name, case.date) for case in find_cases(tmp_path)] == [("9", "")]


def test_a_path_is_found_however_its_accents_are_stored(tmp_path):
    touch(tmp_path, "Zo\u00eb.nii")
    (tmp_path / "list.csv").write_text("path\nZoe\u0308.nii\n", encoding="utf-8")
    assert find_cases(tmp_path / "list.csv")[0].path.exists()


def test_a_listed_subject_whose_exams_are_of_two_people_is_told(tmp_path):
    for folder, born in (("a", "20150304"), ("b", "20150304"), ("c", "20160304")):
        dicom(tmp_path / folder, PatientBirthDate=born)
    (tmp_path / "list.csv").write_text("subject,path\nCF1,a\nCF1,b\nCF2,b\nCF2,c\n")
    said = []
    find_cases(tmp_path / "list.csv", say=said.append)
    assert [line.split()[3] for line in said if "differ" in line] == ["CF2"]


def test_visits_that_lost_their_dates_are_not_counted_by_the_time_of_day(tmp_path):
    dicom(tmp_path / "a", StudyDate="", StudyTime="160000")
    dicom(tmp_path / "b", seed=1, StudyDate="", StudyTime="080000")
    (tmp_path / "list.csv").write_text("subject,path\nCF1,a\nCF1,b\n")
    assert [case.visit for case in find_cases(tmp_path / "list.csv")] == ["1", "2"]


@pytest.mark.parametrize("in_folders", [False, True])
def test_an_export_with_a_study_for_each_frame_is_one_visit(tmp_path, in_folders):
    def edit(data):
        data.StudyInstanceUID = f"1.{data.InstanceNumber}.{data.SeriesNumber * in_folders}"

    write_exam(tmp_path / "exam", slices=3, frames=20, pixels=8, edit=edit)
    for file in list(tmp_path.glob("exam/**/*.dcm")) if in_folders else ():
        folder = tmp_path / "exam" / str(dcmread(file).SeriesNumber)
        folder.mkdir(exist_ok=True)
        file.rename(folder / file.name)
    assert [(case.path.name, case.files) for case in find_cases(tmp_path)] == [("exam", ())]


def test_a_folder_with_a_nifti_file_for_each_slice_is_one_exam(tmp_path):
    image = chest(slices=4, pixels=16).image
    for number in range(4):
        plane = Volume(image.voxels[number : number + 1], image.grid.plane(0, number))
        write_volume(plane, tmp_path / f"CF01/pre/scan_{number}.nii.gz")
    write_volume(image, tmp_path / "CF01/post/scan.nii.gz")
    post, pre = find_cases(tmp_path)
    assert [(c.subject, c.visit) for c in (pre, post)] == [("CF01", "pre"), ("CF01", "post")]
    assert len(files_of(pre.path)) == 4 and paths(pre.path) == ["."]


def test_the_series_column_takes_what_the_option_takes(tmp_path):
    (tmp_path / "list.csv").write_text("path,series\na,2.0\nb,dicom:4-11\nc,t2*cor\nd,dicom:x\n")
    *good, bad = find_cases(tmp_path / "list.csv")
    assert [case.series for case in good] == [(2,), "dicom:4-11", "t2*cor"]
    assert "Line 5" in bad.problem


def test_a_rerun_recalls_a_folders_visits_until_its_files_change(tmp_path, monkeypatch):
    flat_export(tmp_path / "in/a", ("7", "20240819"), ("7", "20240212"))
    flat_export(tmp_path / "in/b", ("8", "20240819"))
    (tmp_path / "out").mkdir()
    first = find_cases(tmp_path / "in", tmp_path / "out")
    with monkeypatch.context() as patch:
        patch.setattr("lobemr.datasets.visits.identify", None)
        assert find_cases(tmp_path / "in", tmp_path / "out") == first and len(first) == 3
    flat_export(tmp_path / "in/b", ("8", "20240819"), ("8", "20250101"))
    assert len(find_cases(tmp_path / "in", tmp_path / "out")) == 4
