from pathlib import Path

import pytest

from lobemr.datasets.cases import Case
from lobemr.datasets.visit_order import order_visits


def order(names, dates=(), listed=False):
    dates = dates or [""] * len(names)
    cases = [
        Case(name, Path(), "s", name, date, line=line * listed)
        for line, (name, date) in enumerate(zip(names, dates, strict=True), 2)
    ]
    ordered, known = order_visits(cases)
    return [case.visit for case in ordered] if known else None


@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.parametrize(
    "names",
    [
        ["28/02/2024", "15/08/2024"],
        ["scan_28_02_2024", "scan_15_08_2024"],
        ["15 Feb 2024", "3 Aug 2024"],
        ["20231130", "20240301"],
        ["11/2023", "03/2024"],
        ["2023-11", "2024-03"],
        ["V1 pre", "V1 post"],
        ["Before", "after"],
        ["V2", "v10"],
        ["ses-1", "ses-02"],
        ["Day -14", "Day -7", "Day 1"],
    ],
)
def test_names_that_tell_the_order_overrule_the_order_given(names, listed):
    assert order(names, listed=listed) == order(names[::-1], listed=listed) == names


@pytest.mark.parametrize(
    "names",
    [
        ["Screening", "Baseline"],
        ["spring", "autumn"],
        ["6 months", "1 year"],
        ["1.25", "1.5"],
        ["280224", "150824"],
        ["05/03/2024", "04/06/2024"],
        ["14 days before", "7 days before"],
        ["V1 pre", "V1 post", "V2 pre"],
    ],
)
def test_other_names_go_by_the_list_and_are_else_in_no_known_order(names):
    assert order(names, listed=True) == names
    assert order(names) is None


def test_distinct_dates_go_first_and_names_settle_one_day():
    assert order(["V1", "V2"], ["2024-08-01", "2024-02-01"]) == ["V2", "V1"]
    dates = ["2024-08-01", "2024-02-01", "2024-02-01"]
    assert order(["late", "post", "pre"], dates) == ["pre", "post", "late"]
    assert order(["late", "a", "b"], dates) is None


def test_an_order_that_contradicts_the_dates_there_are_is_unknown():
    assert order(["V1", "V2", "V3"], ["2024-02-01", "", "2024-08-01"]) == ["V1", "V2", "V3"]
    assert order(["V1", "V2", "V3"], ["2024-08-01", "", "2024-02-01"]) is None
