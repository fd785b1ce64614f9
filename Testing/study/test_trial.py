import csv
import re

import numpy as np
import pytest

from lobemr.study.trial import write_summary
from lobemr.study.trial_data import Trial, add_listed_changes
from lobemr.study.trial_statistics import summarize_trial
from trial_rows import LISTED, LOBES, make_trial


def summary(tables, listed=()):
    return summarize_trial(Trial(tables, listed))


def pick(rows, **wanted):
    wanted = {"measure": "vdp_percent", "lobe": "LU"} | wanted
    return [row for row in rows if all(v in (..., row.get(k)) for k, v in wanted.items())]


def edit(tables, case, only=("function", "lobes", "changes"), **cells):
    for name in only:
        for row in tables[name][1]:
            if re.fullmatch(case, row["case"]):
                row.update(cells)


def column(tables, visit, group=..., lobe="LU", key="vdp_percent"):
    rows = pick(tables["function"][1], measure=None, visit=visit, group=group, lobe=lobe)
    return np.array([row[key] for row in rows])


def test_changes_and_differences_equal_those_of_statsmodels():
    weights = pytest.importorskip("statsmodels.stats.weightstats")
    multitest = pytest.importorskip("statsmodels.stats.multitest")
    tables = make_trial(13)
    rows, p_values = summary(tables), {"change": [], "difference": []}
    for lobe in LOBES:
        treated, control = (
            weights.DescrStatsW(
                column(tables, "post", group, lobe) - column(tables, "pre", group, lobe), ddof=1
            )
            for group in ("treated", "control")
        )
        [row] = pick(rows, statistic="change", group="treated", lobe=lobe)
        found = [row[key] for key in ("n", "estimate", "sd", "ci_low", "ci_high", "p")]
        p = treated.ttest_mean()[1]
        assert found == pytest.approx([7, treated.mean, treated.std, *treated.tconfint_mean(), p])
        p_values["change"].append(p)
        both = weights.CompareMeans(treated, control)
        [row] = pick(rows, statistic="difference", since="pre", lobe=lobe)
        p = both.ttest_ind(usevar="unequal")[1]
        expected = [treated.mean - control.mean, *both.tconfint_diff(usevar="unequal"), p]
        assert [row[k] for k in ("estimate", "ci_low", "ci_high", "p")] == pytest.approx(expected)
        assert (row["group"], row["versus"], row["n_versus"]) == ("treated", "control", 6)
        p_values["difference"].append(p)
    for statistic, own in p_values.items():
        *lobes, lung = pick(rows, statistic=statistic, group="treated", since="pre", lobe=...)
        expected = multitest.multipletests(own, method="holm")[1]
        assert [row["p_holm"] for row in lobes] == pytest.approx(expected)
        assert lung["p_holm"] == lung["p"]


def test_rank_tests_and_correlations_equal_those_of_pingouin():
    pingouin = pytest.importorskip("pingouin")
    tables = make_trial(14)
    rows = summary(tables, LISTED)

    def p_of(result):
        return result.filter(regex="^p.val").iloc[0, 0]

    def change(**which):
        return column(tables, "post", **which) - column(tables, "pre", **which)

    [row] = pick(rows, statistic="change", group="control")
    assert row["p_rank"] == pytest.approx(p_of(pingouin.wilcoxon(change(group="control"))))
    [row] = pick(rows, statistic="difference", visit="pre")
    groups = (column(tables, "pre", group) for group in ("treated", "control"))
    assert row["p_rank"] == pytest.approx(p_of(pingouin.mwu(*groups)))
    [row] = pick(rows, statistic="correlation", group="all", versus="fev1", since="pre")
    peer = pingouin.corr(change(), change(key="fev1"), method="spearman")
    assert (row["n"], row["estimate"], row["p"]) == pytest.approx(
        (14, peer["r"].iloc[0], p_of(peer))
    )


def test_a_perfect_correlation_of_three_is_no_certainty():
    tables = make_trial(3, ["pre"], ["a"])
    for row in pick(tables["function"][1], measure=None):
        edit(tables, row["case"], fev1=-row["vdp_percent"])
    [row] = pick(summary(tables, ["fev1"]), statistic="correlation", group="all")
    assert (row["estimate"], row["p"]) == pytest.approx((-1, 1 / 3))


def test_a_subject_with_a_repeated_exam_or_two_groups_counts_once():
    tables = make_trial(6, ["pre", "again", "post"])
    before = (column(tables, "pre", "control") + column(tables, "again", "control")) / 2
    edit(tables, ".*again", visit="PRE")
    edit(tables, "S0_post", group="control")
    edit(tables, "S1_post", group="")
    rows = pick(summary(tables), statistic="change")
    assert [(row["group"], row["n"]) for row in rows] == [
        ("control", 3),
        ("treated", 2),
        ("treated, then control", 1),
    ]
    assert rows[0]["estimate"] == pytest.approx((column(tables, "post")[1::2] - before).mean())


def test_what_is_excluded_failed_or_not_comparable_is_left_out():
    tables = make_trial(6, ["V1", "V2", "V3"], ["a"])
    edit(tables, "S0_V1", excluded="Coughed")
    edit(tables, "S1_V2", comparable=False)
    edit(tables, "S2_V3", quality="failed", only=["function"])
    edit(tables, "S3_V1", covered="in part")
    rows = summary(tables)
    assert [row["n"] for row in pick(rows, statistic="mean")] == [5, 6, 5]
    assert [row["n"] for row in pick(rows, statistic="change")] == [4, 3]
    [lung] = pick(rows, measure="volume_ml", lobe="lung", visit="V1")
    assert (lung["n"], lung["estimate"]) == (4, pytest.approx(2000, rel=0.1))


def test_changes_count_from_baseline_and_visits_named_by_day_are_matched_by_turn():
    tables = make_trial(4, ["Screening", "Baseline", "Week 4"], ["a"])
    assert [(r["since"], r["visit"]) for r in pick(summary(tables), statistic="change")] == [
        ("Baseline", "Week 4")
    ]
    tables = make_trial(4, groups=["a"])
    for number in range(4):
        edit(tables, f"S{number}_pre", visit=f"2{number}/11/2023")
        edit(tables, f"S{number}_post", visit=f"1{number + 3}/03/2024")
    [row] = pick(summary(tables), statistic="change")
    assert (row["since"], row["visit"], row["n"]) == ("1", "2", 4)


def test_other_maps_are_summarised_but_never_across_units():
    tables = make_trial(4, ["pre"], ["a"])
    maps = [row | {"map": "t1", "median": 1200, "unit": "ms"} for row in tables["function"][1]]
    tables["maps"] = [*maps[0]], maps
    edit(tables, "S0_pre", ["maps"], median=1.2, unit="s")
    [row] = pick(summary(tables), measure="t1_median (ms)")
    assert (row["n"], row["estimate"], row["ci_low"]) == (3, 1200, None)


def test_the_table_of_changes_gains_those_of_the_lists_numbers():
    tables = make_trial(2)
    edit(tables, "S0_pre", lci=9, vdp=3)
    edit(tables, "S0_post", lci=7.5, vdp=4)
    edit(tables, "S1_pre", lci=None)
    columns, rows = add_listed_changes(tables, ["group", "lci", "vdp"])
    assert [*columns][-2:] == ["lci_change", "list_vdp_change"]
    assert (rows[0]["lci_change"], rows[0]["list_vdp_change"]) == (-1.5, 1)
    assert "lci_change" not in rows[-1]


def test_the_files_are_written_once_for_the_same_rows_and_none_is_left_outdated(tmp_path):
    tables = make_trial(6, groups=["<b>$x^$", "control"])
    for row in tables["function"][1]:
        row.update(dict.fromkeys(["qdp_percent", "ventilation", "perfusion"]))
    edit(tables, "S5_post", excluded="Coughed")
    write_summary(tmp_path, tables, ["group", "fev1"])
    page = (tmp_path / "summary.html").read_text("utf-8")
    figures = {f"figures/{path.name}" for path in tmp_path.glob("figures/[!.]*")}
    assert set(re.findall('href="(fig.*?)"', page)) == figures and len(figures) == 10
    assert "&lt;b&gt;$x^$" in page and "excluded (1): S5_post" in page
    assert "below 75% of the lung" in page and "mrm.27803" in page and "Welch" in page
    with (tmp_path / "summary.csv").open() as file:
        assert {row["statistic"] for row in csv.DictReader(file)} == {
            *("mean", "change", "difference", "correlation")
        }
    written = (tmp_path / "summary.html").stat().st_ino
    write_summary(tmp_path, tables, ["group", "fev1"])
    assert (tmp_path / "summary.html").stat().st_ino == written
    edit(tables, ".*", excluded="Withdrawn")
    write_summary(tmp_path, tables, ["group", "fev1"])
    assert not [*tmp_path.glob("figures/[!.]*")]
    assert len((tmp_path / "summary.csv").read_text().splitlines()) == 1
