import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import openpyxl
import pytest

from exam_folders import dicom, touch
from lobemr.datasets.finding import find_cases
from lobemr.datasets.pseudonyms import PSEUDONYMS
from lobemr.datasets.visit_order import order_visits
from lobemr.errors import InputError


def listed(root, text, **options):
    (root / "list.csv").write_text(text, "utf-8")
    return find_cases(root / "list.csv", root / "out", **options)


def pseudonyms(root, *people):
    rows = "".join(f"{name},{name.split()[0].lower()}/a.nii\n" for name in people)
    cases = listed(root, f"patient,path\n{rows}")
    return dict(zip(people, (case.subject for case in cases), strict=True))


def test_a_pseudonym_stays_with_its_person_and_is_never_given_to_another(tmp_path):
    touch(tmp_path, "ann/a.nii", "bob/a.nii")
    assert pseudonyms(tmp_path, "Ann A", "Bob B") == {"Ann A": "person-1", "Bob B": "person-2"}
    shutil.rmtree(tmp_path / "ann")
    assert pseudonyms(tmp_path, "BOB  B", "Ann A") == {"Ann A": "person-1", "BOB  B": "person-2"}
    assert pseudonyms(tmp_path, "Bob C") == {"Bob C": "person-3"}
    assert "bob" not in (tmp_path / "out" / PSEUDONYMS).read_text().lower()


def test_shares_that_start_together_agree_on_the_pseudonyms(tmp_path):
    for number in range(4):
        rows = "".join(f"Child {'abcd'[(number + n) % 4]},x.nii\n" for n in range(4))
        (tmp_path / f"{number}.csv").write_text(f"patient,path\n{rows}")
    with ThreadPoolExecutor(4) as pool:
        runs = pool.map(lambda n: find_cases(tmp_path / f"{n}.csv", tmp_path / "out"), range(4))
    assert len({cases[-number].subject for number, cases in enumerate(runs)}) == 1


@pytest.mark.parametrize("moved", [False, True])
def test_a_study_with_no_record_of_its_pseudonyms_keeps_them_by_their_exams(tmp_path, moved):
    touch(tmp_path, "ann/a.nii", "bob/a.nii", "cy/a.nii", "out/.batch")
    index = [{"name": f"person-{n}", "subject": f"person-{n}"} for n in (1, 2, 3)]
    (tmp_path / "out/.batch").write_text(
        json.dumps({"format": "lobemr batch", "format_version": 2, "cases": index})
    )
    old = tmp_path / "elsewhere" if moved else tmp_path
    rows = [f"person-{n},{old / name / 'a.nii'}" for n, name in enumerate(("ann", "bob", "di"), 1)]
    (tmp_path / "out/IDENTIFYING-paths.csv").write_text("\n".join(["case,path", *rows]))
    if moved:
        (tmp_path / "out/.batch").unlink()
        rows = [f"person-{n},person-{n}" for n in (1, 2, 3)]
        (tmp_path / "out/lobes.csv").write_text("\n".join(["case,subject", *rows]))
    found = pseudonyms(tmp_path, "Cy C", "Bob B", "Ann A")
    assert found == {"Ann A": "person-1", "Bob B": "person-2", "Cy C": "person-4"}


def test_an_anonymous_subject_keeps_its_code_when_an_earlier_visit_is_added(tmp_path):
    dicom(tmp_path / "export/a/2024", PatientID="", StudyDate="20240105")
    dicom(tmp_path / "export/b", seed=1, PatientID="")
    first, other = (case.subject for case in find_cases(tmp_path / "export", tmp_path / "out"))
    dicom(tmp_path / "export/a/2023", seed=2, PatientID="", StudyDate="20230105")
    cases = find_cases(tmp_path / "export", tmp_path / "out")
    assert [case.subject for case in cases] == [first, first, other] and first != other


def test_only_an_exam_whose_subject_cannot_be_read_is_unidentified(tmp_path):
    touch(tmp_path, "here.nii")
    cases = listed(tmp_path, "subject,path\nA,gone\n,gone too\n,here.nii\n")
    assert [case.unidentified for case in cases] == [False, True, False]


@pytest.mark.parametrize("raw", ["rawdata/", ""])
def test_bids_is_read_as_bids(tmp_path, raw):
    scans = ["sub-01_ses-2_T2w", "sub-01_ses-10_T2w", "sub-02_ses-2_T2w"]
    for scan in scans:
        path = "{}/{}/anat/".format(*scan.split("_")) + f"{scan}.nii.gz"
        touch(tmp_path, raw + path, f"derivatives/tool/{path}", f"sourcedata/{path}", "code/a.py")
    expected = sorted((scan, *scan.split("_")[:2]) for scan in scans)
    assert sorted((c.name, c.subject, c.visit) for c in find_cases(tmp_path)) == expected
    assert {case.subject for case in find_cases(tmp_path / raw / "sub-01")} == {"sub-01"}


def test_bids_source_data_with_one_patient_id_for_all_goes_by_its_folders(tmp_path):
    for seed, folder in enumerate(("sub-a/ses-pre", "sub-a/ses-post", "sub-b/ses-pre")):
        dicom(tmp_path / "sourcedata" / folder, seed, PatientBirthDate="20150304")
    found = [(case.subject, case.visit) for case in find_cases(tmp_path)]
    assert found == [("sub-a", "ses-post"), ("sub-a", "ses-pre"), ("sub-b", "ses-pre")]


@pytest.mark.parametrize("day", ["00010101", "19000101", "20200202"])
@pytest.mark.parametrize(("folders", "known"), [(("pre", "post"), True), (("S2", "S1"), False)])
def test_an_anonymisers_dates_and_times_order_no_visits(tmp_path, day, folders, known):
    for seed, folder in enumerate(folders):
        dicom(tmp_path / "CF01" / folder, seed, StudyDate=day, StudyTime=f"1{5 - seed}0000")
    ordered, is_known = order_visits(find_cases(tmp_path))
    assert is_known == known
    assert [case.visit for case in ordered] == (["1", "2"] if known else ["a", "b"])
    assert not known or ordered[0].path.name == "pre"


@pytest.mark.parametrize("cell", ["n/a", "NA", "00010101", "00000000", "1900-01-01", "not yet"])
def test_a_cell_that_is_no_date_costs_no_other_row_its_date(tmp_path, cell):
    cases = listed(tmp_path, f"date,path\n1800-08-15,a\n2024-02-28,b\n{cell},c\n")
    assert [case.date for case in cases] == ["1800-08-15", "2024-02-28", ""]


@pytest.mark.parametrize("header", ["case", "subject"])
def test_no_files_name_is_shown_for_an_exam_that_the_list_names(tmp_path, header):
    touch(tmp_path, "CF01/Smith_John.nii.gz", "CF01/Smith_John_2.nii.gz", "CF02/Weber.nii.gz")
    rows = "CF01_a,CF01/Smith_John.nii.gz\nCF01_a,CF01/Smith_John_2.nii.gz\nCF02,CF02/Weber.nii.gz"
    cases = listed(tmp_path, f"{header},path\n{rows}")
    shown = " ".join(f"{case.name} {case.subject} {case.visit}" for case in cases)
    assert "Smith" not in shown and "Weber" not in shown
    assert cases[0].subject == cases[1].subject != cases[2].subject


def test_one_exam_that_is_listed_for_two_subjects_is_named(tmp_path):
    touch(tmp_path, "a.nii")
    dicom(tmp_path / "b")
    shutil.copytree(tmp_path / "b", tmp_path / "copy")
    said = []
    listed(tmp_path, "subject,path\nA,a.nii\nB,./a.nii\nC,b\nD,copy\n", say=said.append)
    assert [line.split(" for ")[1][:7] for line in said] == ["A and B", "C and D"]


def test_a_workbook_is_read_as_it_is_shown(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Instructions"])
    sheet = book.create_sheet()
    for row in (["Our study"], [], ["Subject", "Scan date", "Path", "FEV1", "Exclude"]):
        sheet.append(row)
    sheet.append([7, datetime(2024, 4, 3), "a.nii", 81.5, False, None, "a remark"])
    sheet["A4"].number_format = "000"
    book.save(tmp_path / "list.xlsx")
    [case] = find_cases(tmp_path / "list.xlsx")
    assert (case.subject, case.date, case.line, case.excluded) == ("007", "2024-04-03", 4, "")
    assert (case.path, case.columns) == (tmp_path / "a.nii", {"fev1": "81.5"})
    book.copy_worksheet(sheet)
    book.save(tmp_path / "list.xlsx")
    with pytest.raises(InputError, match="2 sheets"):
        find_cases(tmp_path / "list.xlsx")
    (tmp_path / "list.xlsx").write_text("path\na.nii")
    with pytest.raises(InputError, match="cannot be read as a workbook"):
        find_cases(tmp_path / "list.xlsx")


@pytest.mark.parametrize("rows", [4, 300])
def test_a_list_over_the_limit_is_refused_before_any_exam_is_looked_at(tmp_path, monkeypatch, rows):
    monkeypatch.setattr("lobemr.datasets.finding.MAX_CASES", 3)
    monkeypatch.setattr("lobemr.datasets.finding.cases_from_rows", None)
    with pytest.raises(InputError, match="limit of 3 rows"):
        listed(tmp_path, "path\n" + "a.nii\n" * rows)


@pytest.mark.parametrize(
    ("paths", "people"),
    [
        ("pre/c1 pre/c2 post/c1 post/c2", [("c1", "post"), ("c2", "post"), ("c1", "pre")]),
        ("controls/01 controls/02 patients/01", [("controls_01", "1"), ("controls_02", "1")]),
        ("nifti/CF01 nifti/CF02", [("CF01", "1"), ("CF02", "1")]),
        ("V1/pre V1/post V2/pre", [("V1", "post"), ("V1", "pre"), ("V2", "pre")]),
    ],
)
def test_children_in_the_folder_of_one_group_or_visit_are_not_joined(tmp_path, paths, people):
    touch(tmp_path, *(f"{path}.nii" for path in paths.split()))
    cases = find_cases(tmp_path)
    assert [(case.subject, case.visit) for case in cases][: len(people)] == people
    assert len({(case.subject, case.visit) for case in cases}) == len(cases)


@pytest.mark.parametrize(("first", "second"), [("20240301", "2024-09-01"), ("20200301", "")])
def test_a_headers_date_fills_a_gap_in_the_list_only_if_the_two_agree(tmp_path, first, second):
    dicom(tmp_path / "a", StudyDate=first)
    dicom(tmp_path / "b", seed=1, StudyDate=first[:4] + "0901")
    cases = listed(tmp_path, "subject,visit,date,path\nA,pre,2024-03-01,a\nA,post,n/a,b")
    assert cases[1].date == second and order_visits(cases) == (cases, True)
