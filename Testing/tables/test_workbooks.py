from datetime import datetime

import openpyxl

from lobemr.tables.workbooks import write_workbook


def test_what_xml_or_excel_cannot_hold_leaves_the_workbook_right(tmp_path):
    rows = [{"a": "x\ufffey\ud800z\x00", "date": day} for day in ("1800-02-03", "2024-02-03", "")]
    write_workbook(tmp_path / "a.xlsx", {"s": (["a", "date"], rows)}, dates=["date"])
    _, *found = openpyxl.load_workbook(tmp_path / "a.xlsx")["s"].values
    assert found == [("x y z ", day) for day in ("1800-02-03", datetime(2024, 2, 3), None)]
