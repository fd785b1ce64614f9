import pytest

from lobemr.datasets.cases import hide_paths
from lobemr.datasets.finding import find_cases
from lobemr.errors import InputError


def listed(tmp_path, columns, subjects="AABBCD", **options):
    lines = [";".join(["subject", "path", *columns])]
    for number, subject in enumerate(subjects):
        cells = [cells.split("|")[number] for cells in columns.values()]
        lines.append(";".join([subject.strip(), f"{number}.nii", *cells]))
    (tmp_path / "list.csv").write_text("\n".join(lines), "utf-8")
    return find_cases(tmp_path / "list.csv", **options)


def test_numbers_group_and_shared_categories_are_carried(tmp_path):
    columns = {
        "FEV1 (%)": "81|85,5|n/a|90|#DIV/0!|NA",
        "Group": "a|a|b|b|c|d",
        "Sex": "F|F|M|M|f|M",
        "Cells": "120345|130100|99000|101000|88000|91000",
    }
    cases = listed(tmp_path, columns)
    assert cases[2].columns == {"fev1": "", "group": "b", "sex": "M", "cells": "99000"}


@pytest.mark.parametrize(
    "cells",
    [
        "Emma|Emma|Emma|Emma|Noah|Mia",
        "ok|ok|ok|ok|ok|Mrs Smith rang",
        "Noah|Noah||||",
        "4711234|4711234|4799876|4799876|4755555|4766666",
        "2024-01-05|2024-07-05|2024-01-05|2024-07-05|2024-01-05|2024-07-05",
    ],
)
def test_any_other_column_is_carried_only_when_asked_for(tmp_path, cells):
    said = []
    assert listed(tmp_path, {"Any name": cells}, say=said.append)[0].columns == {}
    assert "any_name" in said[0] and "--keep-columns" in said[0]
    [case, *_] = listed(tmp_path, {"Any name": cells}, keep=["Any Name"])
    assert case.columns == {"any_name": cells.split("|")[0]}


@pytest.mark.parametrize(
    "cell",
    [
        *("04/03/2015", "20150304", "4032015", "42067", "4 März 2015", "born 4.3.15"),
        *("Smith_John.pdf", r"D:\Smith John"),
    ],
)
def test_a_date_of_birth_or_a_file_is_never_carried_even_if_twins_share_it(tmp_path, cell):
    for keep in ([], ["x"]):
        assert listed(tmp_path, {"x": f"{cell}|{cell}"}, "AB", keep=keep)[0].columns == {}


def test_a_name_on_two_visits_is_no_category_where_the_list_has_no_subjects(tmp_path):
    for number in range(2):
        (tmp_path / f"{number}.nii").touch()
    assert listed(tmp_path, {"Preferred name": "Johnny|Johnny"}, "  ")[0].columns == {}


def test_a_row_of_units_leaves_a_column_of_numbers_one(tmp_path):
    (tmp_path / "list.csv").write_text("path,fev1\n,percent\na.nii,80\n")
    assert find_cases(tmp_path / "list.csv")[1].columns == {"fev1": "80"}


def test_a_mistyped_column_to_keep_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"no column 'genotyp'.*genotype"):
        listed(tmp_path, {"Genotype": "a"}, "A", keep=["genotyp"])


def test_a_row_gives_the_pulse_and_may_exclude_its_case(tmp_path):
    cases = listed(tmp_path, {"Pulse": "85|72,5|NA|||", "Exclude": "Coughed|x|YES|no|0|"})
    assert [case.pulse for case in cases[:3]] == [85, 72.5, None]
    assert [case.excluded for case in cases] == [
        "Coughed",
        *["Excluded in the list"] * 2,
        *[""] * 3,
    ]
    assert cases[0].columns == {}


def test_every_path_of_a_row_is_hidden_in_messages(tmp_path):
    columns = {
        "xe": "a.nii",
        "xe_anatomy": "b.nii",
        "expiration": "c.nii",
        "corrected_lobes": "d.nii",
    }
    [case] = listed(tmp_path, columns, "A")
    assert (
        hide_paths("a.nii b.nii c.nii d.nii", case) == "<map> <map's anatomy> <expiration> <labels>"
    )


def test_a_row_gives_a_maps_anatomy_and_a_second_inflation(tmp_path):
    [case] = listed(tmp_path, {"xenon": "x.nii", "Xenon anatomy": "h.nii", "Expiration": "e"}, "A")
    assert case.maps == {"xenon": tmp_path / "x.nii"}
    assert (case.map_anatomies, case.expiration) == ({"xenon": tmp_path / "h.nii"}, tmp_path / "e")
    assert case.columns == {}


@pytest.mark.parametrize("order", ["ymd", "dmy", "mdy"])
def test_a_birthday_in_three_columns_is_not_carried(tmp_path, order):
    parts = {"y": "2015|2015|2011|2011|2009|2016", "m": "3|3|11|11|7|3", "d": "4|4|28|28|4|19"}
    columns = {"cm": "120|120|150|150|160|110"} | {key: parts[key] for key in order}
    assert [*listed(tmp_path, columns)[0].columns] == ["cm"]
    assert [*listed(tmp_path, columns, keep=["y"])[0].columns] == ["cm", "y"]


def test_an_empty_column_is_not_said_to_identify_anyone(tmp_path):
    listed(tmp_path, {"xenon": "|||||"}, say=pytest.fail)
