import csv

import numpy as np
import pytest

from lobemr.errors import InputError
from lobemr.tables.cells import read_dates, read_numbers
from lobemr.tables.csv_reading import read_csv
from lobemr.tables.csv_writing import write_csv


def read(tmp_path, content):
    path = tmp_path / "list.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return [(row["case"], row["path"]) for row in read_csv(path, ["path"], {"file": "path"})]


def written(tmp_path, *values):
    path = tmp_path / "out.csv"
    write_csv(path, ["value", "other"], [{"value": value} for value in values])
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [row["value"] for row in csv.DictReader(file)]


@pytest.mark.parametrize(
    "content",
    [
        'case,path\n007,"Müller 肺, 1"\n',
        "\ufeffCase;Path\r\n007;Müller 肺, 1\r\n;\r\n",
        "sep=;\ncase;path\n007;Müller 肺, 1",
        "case\tFILE\r007\tMüller 肺, 1\r",
        'Spring study,,\n,,\n Case , Path ,\n\n007, "Müller 肺, 1",\n',
        'Exam:,ufSSFP\nFile:,scans\ndate,2024\n,\ncase,path\n007,"Müller 肺, 1"\n',
        "Spring study, file\n\ncase;path\n007;Müller 肺, 1\n",
        'File,\ncase,path\n007,"Müller 肺, 1"\n',
        'case,path,remark\n007,"Müller 肺, 1","two\nlines"\n',
        "path;age, years;case\nMüller 肺, 1;4,5;'007\n",
    ],
)
def test_a_list_reads_the_same_however_it_was_saved(tmp_path, content):
    assert read(tmp_path, content) == [("007", "Müller 肺, 1")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("case,age\na,4\n", "no header row with the column 'path'"),
        ("case,path\na,Müller, 1\n", "line 2 has more cells"),
        ('case,path,remark\na,a,"see apex\nb,b,\nc,c,\n', "line 2: a quote is not closed"),
        ('case,path,remark\na,a,"see apex\nb,b,5" tall\n', "line 2: a quote is not closed"),
        ("path,Path\na,b\n", "two columns both mean 'path'"),
        (b"\x81\x8d\xff\x00\x90", "CSV UTF-8"),
    ],
)
def test_an_ambiguous_list_is_refused_with_the_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, content)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8", "utf-8-sig"])
@pytest.mark.parametrize(
    "path", ["Müller", "é", "Größe/Zoë Ångström – 5 µm.nii", "Søren_Çelik", "a"]
)
def test_a_list_reads_in_each_encoding_that_excel_saves(tmp_path, encoding, path):
    for case in ("1", "12"):
        assert read(tmp_path, f"case\tpath\r\n{case}\t{path}\r\n".encode(encoding)) == [
            (case, path)
        ]


def test_a_row_that_looks_like_a_header_is_data(tmp_path):
    assert read(tmp_path, "file\nfirst\npath\n") == [("", "first"), ("", "path")]


def test_ordinary_names_are_written_unchanged(tmp_path):
    names = ["case1", "17", "uva2d-0003", "Müller 肺, 1", 'a "b"', "marie2", "0.1.0-x", "01_a"]
    names += ["007", "1.10", "3-4", "1e5", "MAR1", "-1.5", "2024-03-31", "'t Hart"]
    assert written(tmp_path, *names) == names


@pytest.mark.parametrize("text", ["=1+1", " =A1", "+a", "-a", "@SUM(A1)", "-1+2", "'7"])
def test_text_that_a_spreadsheet_would_run_is_guarded_and_reads_back(tmp_path, text):
    assert written(tmp_path, text) == [f"'{text}"]
    assert read_csv(tmp_path / "out.csv", ["value"])[0]["value"] == text


def test_numbers_stay_numbers_and_missing_ones_are_empty(tmp_path):
    values = [-1.5, np.float32(0.25), 3, float("nan"), None]
    assert written(tmp_path, *values) == ["-1.5", "0.25", "3", "", ""]


def test_only_a_table_beyond_ascii_gets_the_mark_that_excel_needs(tmp_path):
    written(tmp_path, "case1")
    assert (tmp_path / "out.csv").read_bytes().startswith(b"value")
    written(tmp_path, "Müller")
    assert (tmp_path / "out.csv").read_bytes().startswith(b"\xef\xbb\xbfvalue")


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-03-04", "2024-03-31"],
        ["20240304.0", "2024/3/31 00:00:00"],
        ["45355", "45382.5"],
        ["4.3.24", "31.03.2024"],
        ["04/03/2024", "31/03/2024"],
        ["3/4/24", "3/31/24"],
        ["04-Mar-24", "March 31, 2024"],
    ],
)
def test_dates_are_read_however_a_spreadsheet_spells_them(cells):
    assert read_dates([*cells, ""]) == ["2024-03-04", "2024-03-31", ""]


@pytest.mark.parametrize("cells", [["03/04/2024"], ["31/03/2024", "03/31/2024"], ["spring"]])
def test_dates_that_are_not_clear_are_refused(cells):
    with pytest.raises(InputError, match="2024-03-31"):
        read_dates(cells)


def test_the_first_releases_apostrophes_are_taken_off(tmp_path):
    rows = read(tmp_path, "case,path\n'007,'3-4\n'MAR1,'TRUE\n")
    assert rows == [("007", "3-4"), ("MAR1", "TRUE")]


def test_a_column_becomes_numbers_only_if_nothing_is_lost():
    assert read_numbers(["7,5", "", "-1", "NA", "1.1E+01"]) == [7.5, None, -1, None, 11]
    for cells in (["007", "8"], ["1,234"], ["3-4"], ["123456789012"]):
        assert read_numbers(cells) == cells
