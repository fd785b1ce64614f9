import base64
import csv
import re
import shutil

import numpy as np
import pytest

from evaluation_cases import as_lungs, block_lobes, lobe_masks, renumbered, write_cohort
from lobemr import phantom
from lobemr.anatomy.anatomy import Anatomy
from lobemr.cli.main import main
from lobemr.images.image_files import read_volume, write_volume
from lobemr.results.result import Result


@pytest.fixture
def cohort(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_cohort(tmp_path)


def evaluate(words, status=0):
    arguments = f"evaluate --reference reference -o out.csv --prediction {words}"
    assert main(arguments.split()) == status


def rows(path, **wanted):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [row for row in csv.DictReader(file) if wanted.items() <= row.items()]


def plots_in(page):
    return [base64.b64decode(each).decode() for each in re.findall('base64,([^"]+)', page)]


def numbers(path, column, **wanted):
    return np.array([float(row[column]) for row in rows(path, **wanted)])


def test_two_files_give_a_row_for_each_structure(cohort, capsys):
    evaluate("good/001.nrrd --reference reference/000.nii.gz")
    found = rows(cohort / "out.csv")
    assert [row["structure"] for row in found] == ["LU", "LL", "RU", "RM", "RL", "lung"]
    columns = "case dice xor hd_mm hd95_mm avg_hd_mm slice_hd_median_mm slice_hd_q3_mm reference_ml"
    assert {*columns.split(), "prediction_ml"} <= set(found[0])
    assert found[0]["case"] == "000"
    assert f"Mean Dice of 001: LUL {float(found[0]['dice']):.3f}, LLL" in capsys.readouterr().out


def test_files_of_one_name_are_told_apart_by_their_folders(cohort):
    evaluate("good/000.nrrd fair/000.nrrd --reference reference/000.nii.gz")
    assert [row["method"] for row in rows(cohort / "out.csv", structure="lung")] == ["good", "fair"]


def test_files_of_one_folder_are_told_apart_by_their_names(cohort):
    for name in ("lobes.nii.gz", "lung.nii.gz"):
        write_volume(block_lobes(), cohort / "exam" / name)
    evaluate("exam/lung.nii.gz --reference exam/lobes.nii.gz")
    assert {(row["case"], row["method"]) for row in rows(cohort / "out.csv")} == {("exam", "lung")}


def test_accents_match_however_they_are_stored(cohort):
    write_volume(block_lobes(), cohort / "reference" / "cafe\u0301.nii.gz")
    write_volume(block_lobes(), cohort / "good" / "caf\xe9.nii.gz")
    text = "case,group\n0,l\xe9ger\ncaf\xe9,le\u0301ger\n"
    (cohort / "groups.csv").write_text(text, encoding="utf-8")
    evaluate("good --groups groups.csv")
    assert len(rows(cohort / "out.csv", structure="lung", group="l\xe9ger")) == 2


def test_the_cohort_tables_follow_from_the_rows(cohort):
    evaluate("good B=fair poor --groups groups.csv --tables t")
    out, tables = cohort / "out.csv", cohort / "t"
    keys = ("LU", "LL", "RU", "RM", "RL")
    dice = 100 * np.array([numbers(out, "dice", method="B", structure=key) for key in keys])
    (row,) = rows(tables / "table1.csv", measure="Dice (%)", method="B")
    assert row["RM"] == f"{dice[3].mean():.1f} ± {dice[3].std(ddof=1):.1f}"
    pooled = np.sqrt(dice.var(axis=1, ddof=1).mean())
    assert row["all lobes"] == f"{dice.mean():.1f} ± {dice.mean(1).std(ddof=1):.1f} ({pooled:.1f})"

    where = {"method": "poor", "structure": "LL"}
    xor = numbers(out, "xor", group="CF", **where)
    (row,) = rows(tables / "table4.csv", group="CF", **where)
    assert (row["n"], row["XOR"]) == ("3", f"{np.median(xor):.3f} ({min(xor):.3f}, {max(xor):.3f})")

    volumes = [numbers(out, f"{side}_ml", **where) for side in ("prediction", "reference")]
    r = numbers(tables / "table1.csv", "LL", measure="Pearson r of volumes", method="poor")
    assert r == pytest.approx(np.corrcoef(*volumes)[0, 1], abs=1e-3)
    difference = volumes[0] - volumes[1]
    upper = numbers(tables / "bland-altman.csv", "upper_limit_ml", group="all cases", **where)
    assert upper == pytest.approx(difference.mean() + 1.96 * difference.std(ddof=1), rel=1e-4)

    tests = rows(tables / "tests.csv", structure="lung", metric="dice")
    assert {(row["between"], row["within"]) for row in tests} == {
        *(("methods", group) for group in ("all cases", "CF", "Healthy")),
        *(("groups", method) for method in ("good", "B", "poor")),
    }


@pytest.mark.parametrize("option", ["", "--consensus"])
@pytest.mark.parametrize("damage", [lambda labels: renumbered(labels, {4: 0}), as_lungs])
def test_a_missing_lobe_makes_the_summary_worse(cohort, damage, option):
    shutil.copytree("good", "lossy")
    write_volume(damage(read_volume(cohort / "good/002.nrrd")), cohort / "lossy/002.nrrd")
    evaluate(f"good lossy --tables t --report r.html {option}")
    summary = cohort / "t/summary.csv"
    assert list(numbers(summary, "n", structure="RM", metric="dice")) == [6, 6]
    good, lossy = numbers(summary, "mean", structure="RM", metric="dice")
    assert lossy < good - 0.1
    assert numbers(summary, "mean", structure="RM", metric="hd_mm")[1] == np.inf
    page = (cohort / "r.html").read_text(encoding="utf-8")
    assert "1 × ∞" in plots_in(page)[1]
    assert not re.search(r"\bnan\b", re.sub('base64,[^"]+', "", page))


def test_a_lobe_absent_from_both_is_in_no_summary(cohort):
    for path in ("reference/000.nii.gz", "good/000.nrrd"):
        write_volume(renumbered(block_lobes(), {4: 3}), cohort / path)
    evaluate("good --tables t")
    assert rows(cohort / "out.csv", structure="RM")[0]["note"] == "absent from both"
    assert numbers(cohort / "t/summary.csv", "n", structure="RM", metric="dice") == 5


def test_a_method_that_only_gives_lungs_is_scored_on_the_lung(cohort, capsys):
    for path in (cohort / "fair").iterdir():
        write_volume(as_lungs(read_volume(path)), path)
    evaluate("good fair --tables t --report r.html")
    assert {row["structure"] for row in rows(cohort / "out.csv", method="fair")} == {"lung"}
    assert {row["structure"] for row in rows(cohort / "t/tests.csv")} == {"lung"}
    assert "Scored on the whole lung only" in capsys.readouterr().err


def test_cases_without_a_partner_and_refused_ones_are_listed(cohort, capsys):
    (cohort / "good/001.nrrd").rename("good/stray.nrrd")
    evaluate("good")
    assert "001, good: no prediction\nstray, good: no reference" in capsys.readouterr().err
    (cohort / "good/002.nrrd").write_text("broken")
    evaluate("good --tables t", status=1)
    assert [row["case"] for row in rows(cohort / "t/left-out.csv")] == ["001", "stray", "002"]
    assert len(rows(cohort / "out.csv", structure="lung")) == 4


def test_cases_are_found_in_batch_output_and_in_a_file_for_each_lobe(cohort):
    labels = read_volume(cohort / "reference/000.nii.gz")
    write_volume(labels, cohort / "batch/cases/000/lobes.nii.gz")
    write_volume(as_lungs(labels), cohort / "batch/cases/000/lung.nii.gz")
    write_volume(labels, cohort / "suffixed/0_pred.mha")
    for lobe, mask in lobe_masks(labels).items():
        side, height, _ = lobe.name.lower().split()
        name = f"total/000/lung_{height}_lobe_{side}.nii.gz"
        write_volume(labels.with_voxels(mask.astype(np.uint8)), cohort / name)
    evaluate("batch suffixed total")
    assert list(numbers(cohort / "out.csv", "dice")) == [1] * 18


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffOur study;;\r\n\r\nCase;Age;GROUP\r\n0;7,5;CF\r\n;;\r\n1;9; cf \r\n",
        "Subject ID\tGroup name\n000.nii.gz\tCF\n'001\tCF\n",
    ],
)
def test_groups_are_read_as_a_spreadsheet_saves_them(cohort, text, capsys):
    (cohort / "groups.csv").write_bytes(text.encode())
    evaluate("good --groups groups.csv")
    found = [row["group"] for row in rows(cohort / "out.csv", structure="lung")]
    assert found == ["CF", "CF", *["no group"] * 4]
    assert "In no group: 002" in capsys.readouterr().err


def test_names_stay_text_in_the_table_and_the_report(cohort):
    for folder in ("reference", "good"):
        write_volume(block_lobes(), cohort / folder / "=1+1.nii.gz")
    evaluate("<script>$x$=good --report r.html")
    assert rows(cohort / "out.csv")[-1]["case"] == "'=1+1"
    page = (cohort / "r.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert len(plots := plots_in(page)) == 3 + 6
    assert "&lt;script&gt;$x$" in plots[-1]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("nowhere", "no file or folder nowhere"),
        ("good --prediction-labels 1=LU", "unknown labels: 2, 3, 4, 5"),
        ("good fair poor --prediction-labels lobes lobes", "one for each"),
        ("good --groups groups.csv --group-by site", "column 'site'"),
        ("good --absent RM", "contradicts"),
        ("good --situs inversus", "contradicts"),
        ("good --groups groups.csv -o groups.csv", "is an input"),
        ("good -o reference/000.nii.gz", "must end in .csv"),
        ("good -o t/tests.csv --tables t", "another name"),
        ("good/000.nrrd --reference groups.csv", "column 'path'"),
    ],
)
def test_bad_input_names_its_cause_and_writes_nothing(cohort, capsys, words, cause):
    before = {path: path.read_bytes() for path in cohort.rglob("*.*")}
    evaluate(words, status=1)
    assert cause in capsys.readouterr().err
    assert {path: path.read_bytes() for path in cohort.rglob("*.*")} == before


def test_a_list_pairs_files_that_are_named_differently(cohort, capsys):
    (cohort / "good/001.nrrd").rename("Smith.nrrd")
    evaluate("Smith.nrrd", status=1)
    assert "give either as a list" in capsys.readouterr().err
    (cohort / "theirs.csv").write_text("case,path\n001,Smith.nrrd\n")
    evaluate("theirs.csv")
    assert {(row["case"], row["method"]) for row in rows(cohort / "out.csv")} == {("001", "theirs")}


def test_255_alone_is_lung(cohort):
    lobes = read_volume(cohort / "reference" / "000.nii.gz")
    write_volume(lobes.with_voxels((lobes.voxels > 0) * np.uint8(255)), cohort / "mask.nrrd")
    evaluate("mask.nrrd --reference reference/000.nii.gz")
    assert [(row["structure"], row["dice"]) for row in rows(cohort / "out.csv")] == [("lung", "1")]


def test_a_mistyped_input_leaves_every_older_table_and_says_that_they_are_older(cohort, capsys):
    evaluate("good --tables t")
    (cohort / "r.html").write_text("my notes")
    before = {path: path.read_bytes() for path in cohort.rglob("*.*")}
    evaluate("goood --tables t --report r.html", status=1)
    assert {path: path.read_bytes() for path in cohort.rglob("*.*")} == before
    assert "left as it is: out.csv, r.html, t" in capsys.readouterr().err


def test_a_table_that_someone_changed_is_kept_under_another_name(cohort):
    (cohort / "out.csv").write_text("my notes")
    evaluate("good")
    assert (cohort / "out-kept-1.csv").read_text() == "my notes"


def test_a_result_that_someone_edited_says_so_in_every_table(cohort, capsys):
    for case in ("000", "001"):
        Result(block_lobes()).save(cohort / "ours" / case / "lobes.nii.gz")
    write_volume(block_lobes(1), cohort / "ours" / "001" / "lobes.nii.gz")
    evaluate("ours --tables t")
    assert [row["edited"] for row in rows(cohort / "out.csv", structure="lung")] == ["no", "yes"]
    for name in ("table1", "table4", "summary", "bland-altman"):
        assert {row["edited"] for row in rows(cohort / f"t/{name}.csv", method="ours")} == {"1"}
    assert "not the method's own: 001." in capsys.readouterr().err


def test_a_reference_in_a_dicom_folder_is_not_named_after_it(cohort, capsys):
    truth = phantom.write_exam(cohort / "exams/Family_Given", slices=2, pixels=32, frames=2).truth
    write_volume(truth.lobes, cohort / "exams/Family_Given/lobes.nii.gz")
    write_volume(truth.lobes, cohort / "other/Family_Given.nii.gz")
    for words in ("other --reference exams", "exams --reference other"):
        evaluate(f"{words} --tables t --report r.html")
        written = [p.read_text("utf-8") for p in (*cohort.glob("t/*.csv"), cohort / "r.html")]
        assert "Family" not in "".join([*written, *capsys.readouterr()])
        assert list(numbers(cohort / "out.csv", "dice")) == [1] * 6


def test_no_other_column_is_taken_for_the_group_unless_it_is_named(cohort, capsys):
    (cohort / "groups.csv").write_text("case,age\n0,7\n1,9\n")
    evaluate("good --groups groups.csv", status=1)
    assert "no column 'group'" in capsys.readouterr().err
    evaluate("good --groups groups.csv --group-by Age")
    assert len(rows(cohort / "out.csv", structure="lung", group="7")) == 1


@pytest.mark.parametrize("how", ["option", "column", "record"])
def test_a_lobe_that_was_removed_is_absent_and_no_miss(cohort, capsys, how):
    operated, words = renumbered(block_lobes(), {4: 3}), ""
    if how == "record":
        Result(operated, Anatomy(absent=frozenset({"RM"}))).save(cohort / "one/000.nii.gz")
    else:
        write_volume(operated, cohort / "one/000.nii.gz")
        (cohort / "groups.csv").write_text("case,absent\n0,RM\n")
        words = "--absent rm" if how == "option" else "--groups groups.csv"
    evaluate(f"good --reference one --tables t {words}")
    (row,) = rows(cohort / "out.csv", structure="RM")
    assert (row["dice"], row["hd_mm"], row["note"]) == ("", "", "absent; the prediction draws it")
    assert not rows(cohort / "t/summary.csv", structure="RM")
    assert rows(cohort / "t/table1.csv")[0]["RM"] == "absent"
    assert "scores worst" not in capsys.readouterr().err


def test_a_method_cannot_excuse_a_miss_by_calling_the_lobe_absent(cohort):
    operated = renumbered(block_lobes(), {4: 3})
    Result(operated, Anatomy(absent=frozenset({"RM"}))).save(cohort / "ours/000.nii.gz")
    evaluate("ours")
    assert rows(cohort / "out.csv", structure="RM")[0]["dice"] == "0"


def test_a_lone_left_lung_is_scored_by_its_lobes(cohort):
    write_volume(renumbered(block_lobes(), {3: 0, 4: 0, 5: 0}), cohort / "left.nii.gz")
    evaluate("left.nii.gz --reference left.nii.gz --absent right")
    assert [row["dice"] for row in rows(cohort / "out.csv")] == ["1", "1", "", "", "", "1"]


def test_mirrored_lobes_are_scored_as_such_and_the_usual_five_miss_one(cohort):
    mirrored = renumbered(block_lobes(), {1: 3, 2: 5, 3: 1, 4: 6, 5: 2})
    write_volume(mirrored.with_voxels(mirrored.voxels[:, :, ::-1]), cohort / "mirror.nii.gz")
    evaluate("mirror.nii.gz usual=reference/000.nii.gz --reference mirror.nii.gz --tables t")
    found = {row["structure"]: row["dice"] for row in rows(cohort / "out.csv", method="mirror")}
    assert found == dict.fromkeys(["LU", "LM", "LL", "RU", "RL", "lung"], "1")
    wrong = rows(cohort / "out.csv", method="usual", dice="0", situs="inversus")
    assert [row["structure"] for row in wrong] == ["LM", "RM"]
