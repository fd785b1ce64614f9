import copy
import re
import shutil
import subprocess
from dataclasses import replace
from datetime import datetime
from operator import methodcaller

import numpy as np
import openpyxl
import pytest

from csv_rows import rows_in
from lobemr.analysis import lobes_step, steps
from lobemr.analysis.folder import read_folder
from lobemr.analysis.request import Request
from lobemr.cli.main import main
from lobemr.datasets.cases import Case
from lobemr.errors import InputError
from lobemr.functional.defects import DefectRule
from lobemr.images.image_files import read_volume, write_volume
from lobemr.phantom import chest, write_exam
from lobemr.storage.locking import locked
from lobemr.study.batch import run_batch
from lobemr.study.changes import group_visits, list_changes
from lobemr.study.entries import read_entries
from lobemr.study.subject_page import _share_ranges, draw_subject
from lobemr.tables.pages import write_page


def table(root, name, **wanted):
    rows = rows_in(root / "out" / f"{name}.csv")
    return [row for row in rows if wanted.items() <= row.items()]


def test_every_row_has_its_subject_visit_date_folder_and_the_lists_columns(finished_study):
    for name in ("function", "lobes"):
        [row] = table(finished_study, name, case="007_3-4", lobe="RU")
        assert (row["subject"], row["visit"], row["date"]) == ("007", "3-4", "2024-08-19")
        assert (row["group"], row["age_y"], row["list_notes"]) == ("treated", "7.5", "'=1+1")
        assert (row["edited"], row["reviewed"]) == ("no", "no")
    files = {file.name for file in (finished_study / "out" / row["folder"]).iterdir()}
    maps = {f"{name}.nii.gz" for name in ("image", "lobes", "ventilation", "perfusion", "defects")}
    assert files >= {*maps, "lobes.json", "function.csv", "report.html"}
    assert table(finished_study, "lobes", case="008")[0]["age_y"] == "-1"
    assert not table(finished_study, "function", case="008")


def test_no_name_in_a_list_or_a_maps_path_reaches_a_table(finished_study):
    for name in ("function.csv", "lobes.csv", "maps.csv", "changes.csv", "study.json"):
        assert not re.search("Weber|Smith", (finished_study / "out" / name).read_text("utf-8"))


def test_a_map_made_elsewhere_is_measured_by_lobe(finished_study):
    rows = {row["lobe"]: row for row in table(finished_study, "maps", case="008", map="xenon")}
    assert float(rows["RU"]["mean"]) < 0.9 * float(rows["RL"]["mean"])


def test_the_lobe_that_got_better_shows_in_the_changes(finished_study):
    rows = {row["lobe"]: row for row in table(finished_study, "changes")}
    upper = rows["RU"]
    assert (upper["previous_visit"], upper["visit"], upper["days"]) == ("first", "3-4", "189")
    for name in ("vdp", "qdp"):
        assert float(upper[f"{name}_change"]) < -30 - 3 * float(upper[f"{name}_change_scatter"])
        assert abs(float(rows["LU"][f"{name}_change"])) < 10
    later, earlier = (float(r["vdp_percent"]) for r in table(finished_study, "function", lobe="RU"))
    assert float(upper["vdp_change"]) == pytest.approx(later - earlier, abs=0.01)
    assert (upper["comparable"], upper["group"]) == ("yes", "treated")


def test_the_workbook_keeps_text_as_text_and_numbers_as_numbers(finished_study):
    book = openpyxl.load_workbook(finished_study / "out" / "study.xlsx")
    assert book.sheetnames == ["function", "lobes", "changes", "maps"]
    header, first = list(book["function"].rows)[:2]
    cells = {name.value: cell for name, cell in zip(header, first, strict=True)}
    texts = [cells[name] for name in ("subject", "visit", "list_notes")]
    assert [(c.value, c.data_type) for c in texts] == [("007", "s"), ("3-4", "s"), ("=1+1", "s")]
    assert (cells["age_y"].value, cells["date"].value) == (7.5, datetime(2024, 8, 19))
    assert cells["volume_ml"].data_type == "n"


def test_a_subjects_page_shows_both_visits_on_one_scale_and_says_what_the_scatter_leaves_out(
    finished_study,
):
    page = (finished_study / "out" / "subjects" / "007.html").read_text("utf-8")
    assert re.findall("<h2>Visit (.*?),", page) == ["first", "3-4"]
    scales = re.findall('on each slice, from (.*?)"', page)
    assert len(scales) == 4 and scales[:2] == scales[2:]
    assert "day-to-day" in page
    cohort = (finished_study / "out" / "report.html").read_text("utf-8")
    assert cohort.index("summary.html") < cohort.index("<table") < cohort.index("<article")
    assert 'href="subjects/007.html"' in cohort


def test_after_a_correction_or_with_another_rule_no_exam_is_read_or_registered_again(
    visits, in_this_process, monkeypatch
):
    for module, name in ((steps, "read_exam"), (steps, "compute_maps"), (lobes_step, "segment")):
        monkeypatch.setattr(module, name, None)
    path = visits / "out" / "cases" / "007_first" / "lobes.nii.gz"
    labels = read_volume(path)
    write_volume(labels.with_voxels(np.uint8([0, 1, 2, 3, 3, 5])[labels.voxels]), path)
    [before] = table(visits, "function", case="007_first", lobe="RU")
    entries = run_batch(visits / "list.csv", visits / "out")
    assert [(e.failure, e.resumed) for e in entries] == [("", True), ("", False), ("", True)]
    [after] = table(visits, "function", case="007_first", lobe="RU")
    assert float(after["vdp_percent"]) < float(before["vdp_percent"]) and after["edited"] == "yes"
    assert "Only one visit" in table(visits, "changes")[0]["notes"]
    run_batch(visits / "list.csv", visits / "out", Request(rule=DefectRule.named("xenon")))
    assert {row["rule"].split(":")[0] for row in table(visits, "function")} == {"xenon"}


def test_lung_that_a_correction_adds_is_mapped_once(visits, in_this_process):
    path = visits / "out" / "cases" / "007_first" / "lobes.nii.gz"
    lobes = read_volume(path)
    # As where the models missed a consolidated lobe, and a reader then drew it.
    for voxels in (lobes.voxels * (lobes.voxels != 3), lobes.voxels):
        write_volume(lobes.with_voxels(voxels), path)
        run_batch(visits / "list.csv", visits / "out")
    [row] = table(visits, "function", case="007_first", lobe="RU")
    assert float(row["vdp_percent"]) > 30 and row["edited"] == "yes"
    assert "outside the maps" not in row["notes"]
    entries = run_batch(visits / "list.csv", visits / "out")
    assert all(entry.resumed for entry in entries if not entry.failure)


@pytest.mark.parametrize(
    ("change", "word"),
    [
        (lambda numbers: numbers.protocol.update({"flip angle": 35}), "flip angle 35 to 65"),
        (lambda numbers: numbers.function_rows[0].update(rule="other"), "rule"),
        (lambda numbers: numbers.lobe_rows[0].update(model_hash="other"), "models"),
        (lambda numbers: numbers.lobe_rows[0].update(covered="in part"), "covered"),
        (lambda numbers: numbers.function_rows[0].update(perfusion_covered_percent=5), "cover"),
    ],
)
def test_visits_that_were_not_measured_alike_are_not_compared_silently(
    finished_study, change, word
):
    before, after = group_visits(read_entries(finished_study / "out"))["007"]
    change(before.numbers)
    row = list_changes([before, after])[after.case.name][0]
    assert not row["comparable"] and word in row["notes"]


@pytest.mark.parametrize(
    ("names", "line", "known"),
    [(("autumn", "spring"), 0, False), (("autumn", "spring"), 1, True), (("V2", "V10"), 0, True)],
)
def test_a_change_is_not_comparable_if_only_the_alphabet_orders_its_visits(
    finished_study, names, line, known
):
    visits = group_visits(read_entries(finished_study / "out"))["007"]
    for number, (entry, name) in enumerate(zip(visits, names, strict=True), 1):
        assert entry.numbers  # Read before the case gets another name.
        vars(entry)["case"] = Case(name, finished_study, visit=name, line=line * number)
    assert list_changes(visits)[names[1]][0]["comparable"] == known


def test_shares_work_side_by_side_and_a_last_run_joins_them(tmp_path, in_this_process):
    for number, size in enumerate((0.7, 0.8, 0.9)):
        write_volume(chest(slices=6, pixels=48, size=size).image, tmp_path / "in" / f"{number}.nii")
    source, output = tmp_path / "in", tmp_path / "out"
    with locked(output / "shares" / "2-of-2"):
        assert [e.case.name for e in run_batch(source, output, share=(1, 2))] == ["0", "2"]
        for share in ((2, 2), None):
            with pytest.raises(InputError, match="in use"):
                run_batch(source, output, share=share)
    assert not (output / "lobes.csv").exists()
    assert main(["batch", str(source), "-o", str(output), "--share", "2/2"]) == 0
    assert (output / "shares" / "2-of-2" / "done.txt").exists()
    assert [entry.resumed for entry in run_batch(source, output)] == [True] * 3
    assert len(table(tmp_path, "lobes")) == 15


def test_a_list_declares_anatomy_and_a_bad_map_costs_only_its_own_rows(tmp_path, in_this_process):
    write_volume(chest(slices=6, pixels=48).image, tmp_path / "a.nii")
    rows = "case,path,situs,absent,xenon\na,a.nii,,RM,Weber.nii\nb,a.nii,sideways,,\n"
    (tmp_path / "list.csv").write_text(rows)
    run_batch(tmp_path / "list.csv", tmp_path / "out")
    [middle] = table(tmp_path, "lobes", case="a", lobe="RM")
    assert middle["volume_ml"] == "" and middle["notes"].startswith("Absent.")
    assert "Line 3" in table(tmp_path, "lobes", case="b")[0]["notes"]
    assert table(tmp_path, "maps")[0]["notes"].startswith("Not measured: <map> does not exist")


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_a_subjects_page_prints_on_one_sheet_even_with_six_visits(finished_study, tmp_path):
    visits = group_visits(read_entries(finished_study / "out"))["007"]
    days = [f"202{year}-01-01" for year in range(6)]
    six = [copy.copy(entry) for entry in 3 * visits]
    for entry, day in zip(six, days, strict=True):
        vars(entry)["case"] = replace(entry.case, date=day, visit=day[:4])
    write_page(tmp_path / "page.html", "Subject", draw_subject(six, None))
    options = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    options += [
        f"--user-data-dir={tmp_path / 'profile'}",
        f"--print-to-pdf={tmp_path / 'page.pdf'}",
    ]
    subprocess.run(["chromium", *options, tmp_path / "page.html"], capture_output=True, check=True)
    assert len(re.findall(rb"/Type /Page\b", (tmp_path / "page.pdf").read_bytes())) == 1


def test_two_visits_in_one_flat_export_are_segmented_apart(tmp_path, in_this_process):
    (tmp_path / "in").mkdir()
    for seed, (day, size) in enumerate({"20240212": 0.7, "20240819": 0.9}.items()):
        edit = methodcaller("update", {"StudyDate": day})
        write_exam(tmp_path / day, slices=6, frames=1, pixels=48, size=size, seed=seed, edit=edit)
        for file in (tmp_path / day).iterdir():
            shutil.copy(file, tmp_path / "in" / f"{file.stem}{seed}")
    run_batch(tmp_path / "in", tmp_path / "out")
    rows = table(tmp_path, "changes", subject="PHANTOM", date="2024-08-19")
    assert len(rows) == 5 and all(float(row["volume_change_ml"]) > 50 for row in rows)


@pytest.mark.parametrize(("covered", "change"), [(95, -10), (60, None)])
def test_another_maps_change_needs_the_same_part_of_the_lobe(finished_study, covered, change):
    visits = group_visits(read_entries(finished_study / "out"))["007"]
    for entry, share, vdp in zip(visits, (100, covered), (30, 20), strict=True):
        row = {"map": "xe", "lobe": "LU", "covered_percent": share, "xenon_vdp_percent": vdp}
        entry.numbers.map_rows.append(row)
    assert list_changes(visits)["007_3-4"][0].get("xe_xenon_vdp_change") == change


def test_the_noise_around_the_lungs_does_not_set_another_maps_colours(finished_study):
    [measured] = read_folder(finished_study / "out" / "cases" / "008").measured_maps
    values = measured.values.with_voxels(np.where(measured.values.voxels > 0, 250.0, 2.0))
    assert _share_ranges([measured._replace(values=values, rows=[{}])]) == {"xenon": (0, 300)}
    assert "xenon_vdp_percent" in measured.rows[-1] and not _share_ranges([measured])
