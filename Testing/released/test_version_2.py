"""What commit 3a5a02f stored opens whole.

That commit wrote version-2.tar.xz from generated exams, less its pages and workbook: the folder of
one time series, and a study. In the study, a was corrected and accepted, b excluded, c declared to
lack its middle lobe, d given a map, and e drawn after segmenting was refused.
"""

import tarfile
from pathlib import Path

import numpy as np
import pytest

from csv_rows import rows_in
from lobemr.analysis.folder import read_folder
from lobemr.cli.main import main
from lobemr.images.image_files import read_volume
from lobemr.study import review
from lobemr.study.study_pages import update_pages

STUDY = Path("study")
STATE = ("case", "lobe", "edited", "reviewed", "reader", "excluded", "situs")


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("version-2.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def cells(path, *keys):
    return [[row[key] for key in keys] for row in rows_in(path)]


def numbers(rows, key):
    return [float(row[key]) for row in rows]


def test_the_folder_of_one_exam_gives_its_numbers_and_is_replaced_cleanly():
    analysis, before = read_folder(Path("single")), rows_in(Path("single/function.csv"))
    assert analysis.request.rule.name == "basel"
    for key in ("volume_ml", "ventilation", "vdp_percent", "qdp_percent"):
        assert numbers(analysis.rows, key) == pytest.approx(numbers(before, key), rel=1e-4)
    assert main(["function", "exams/a.nii", "-o", "single"]) == 0
    assert not [*Path("single").glob("*-kept-*"), *Path("single").glob("function.json")]


def test_a_study_is_reviewed_and_redrawn_without_its_exams():
    Path("exams").rename("away")
    tables = {
        "lobes.csv": (*STATE, "volume_ml"),
        "function.csv": (*STATE[:-1], "vdp_percent", "qdp_percent"),
        "maps.csv": ("case", "map", "lobe", "mean"),
    }
    before = {name: cells(STUDY / name, *keys) for name, keys in tables.items()}
    assert [entry.failure for entry in review.list_cases(STUDY)] == [""] * 5
    assert review.open_case(STUDY, "a").maps and review.open_case(STUDY, "d").analysis.map_rows
    update_pages(STUDY, workers=1)
    assert {name: cells(STUDY / name, *keys) for name, keys in tables.items()} == before
    assert review.open_case(STUDY, "c").analysis.declared.absent == {"RM"}
    assert (STUDY / "cases/a/report.pdf").exists() and not list(STUDY.rglob("*-kept-*"))


@pytest.mark.parametrize("way", ["shares", "no hidden files"])
def test_a_readers_work_follows_its_exams_to_new_names(way):
    before = cells(STUDY / "lobes.csv", *STATE[1:])
    corrected = read_volume(STUDY / "cases/a/lobes.nii.gz").voxels
    heading, *lines = Path("list.csv").read_text().splitlines()
    # Each exam takes the name of the next.
    lines = [name + line[1:] for name, line in zip("bcdea", lines, strict=True)]
    Path("list.csv").write_text("\n".join([heading, *lines]))
    command = ["batch", "list.csv", "-o", "study", "--jobs", "1"]
    if way == "shares":
        assert [main([*command, "--share", share]) for share in ("2/2", "1/2")] == [0, 0]
    else:
        for hidden in list(STUDY.rglob(".*")):
            hidden.unlink()
    assert main(command) == 0
    assert cells(STUDY / "lobes.csv", *STATE[1:]) == before
    assert np.array_equal(read_volume(STUDY / "cases/b/lobes.nii.gz").voxels, corrected)
    assert ["d", "RM", ""] in cells(STUDY / "lobes.csv", "case", "lobe", "volume_ml")
