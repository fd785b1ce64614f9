"""The tests against pingouin, scikit-posthocs, statsmodels, and counting every arrangement."""

import itertools
import math

import numpy as np
import pytest
from scipy import stats

from lobemr.evaluation.paper_tables import all_lobes
from lobemr.tables.statistics import between_groups, between_methods

RANDOM = np.random.default_rng(1)
NORMAL = list(RANDOM.normal(size=14) + RANDOM.normal([[0], [0.3], [0.9]], 0.5, (3, 14)))
# Rounded, so that there are ties.
SKEWED = [np.round(np.exp(2 * each), 0) for each in NORMAL]


def peer(name):
    return pytest.importorskip(name, reason="needs the 'peers' extra")


def long_form(samples):
    rows = [(y, at, case) for at, each in enumerate(samples) for case, y in enumerate(each)]
    return peer("pandas").DataFrame(rows, columns=["y", "sample", "case"])


def p_of(frame):
    return frame.filter(regex="^p.unc$").iloc[0, 0]


def test_pusterlas_all_lobe_dice_follows_from_its_lobes():
    mean, sd, pooled = all_lobes([97.0, 96.7, 96.6, 88.3, 96.3], [1.2, 1.3, 1.4, 5.6, 2.1])
    assert (mean, sd, pooled) == pytest.approx((95.0, 3.7, 2.8), abs=0.06)


def test_normal_methods_get_repeated_measures_anova_and_tukey():
    found = between_methods(NORMAL)
    assert (found.test, found.post_hoc) == ("repeated-measures ANOVA", "Tukey")
    data = long_form(NORMAL)
    anova = peer("statsmodels.stats.anova").AnovaRM(data, "y", "case", ["sample"]).fit()
    assert [found.statistic, found.p] == pytest.approx(list(anova.anova_table.iloc[0, [0, 3]]))
    # Tukey's q is root 2 times the t of a contrast in the model with a term for each case.
    model = peer("statsmodels.formula.api").ols("y ~ C(sample) + C(case)", data).fit()
    for other in (1, 2):
        q = math.sqrt(2) * abs(model.tvalues[f"C(sample)[T.{other}]"])
        tabulated = peer("statsmodels.stats.libqsturng").psturng(q, 3, model.df_resid)
        assert found.pairs[0, other] == pytest.approx(float(np.ravel(tabulated)[0]), abs=2e-3)


def test_skewed_methods_get_friedman_and_dunn():
    found = between_methods(SKEWED)
    assert (found.test, found.post_hoc) == ("Friedman", "Dunn")
    theirs = peer("pingouin").friedman(long_form(SKEWED), "y", "sample", "case")
    assert (found.statistic, found.p) == pytest.approx((theirs["Q"].iloc[0], p_of(theirs)))
    dunn = peer("scikit_posthocs").posthoc_siegel_friedman
    pairs = dunn(np.column_stack(SKEWED), p_adjust="bonferroni").to_numpy()
    assert found.pairs == pytest.approx({pair: pairs[pair] for pair in found.pairs})


def test_three_groups_get_kruskal_wallis_and_dunn():
    samples = [each[:size] for each, size in zip(SKEWED, (14, 9, 11), strict=True)]
    found, data = between_groups(samples), long_form(samples)
    theirs = peer("pingouin").kruskal(data, "y", "sample")
    assert (found.statistic, found.p) == pytest.approx((theirs["H"].iloc[0], p_of(theirs)))
    pairs = peer("scikit_posthocs").posthoc_dunn(data, "y", "sample", "bonferroni").to_numpy()
    assert found.pairs == pytest.approx({pair: pairs[pair] for pair in found.pairs})


def test_two_normal_groups_get_welch_and_two_normal_methods_a_paired_t():
    weighted = peer("statsmodels.stats.weightstats")
    found = between_groups([NORMAL[0], 2 * NORMAL[2][:9]])
    welch = weighted.ttest_ind(NORMAL[0], 2 * NORMAL[2][:9], usevar="unequal")
    assert found.test == "Welch t"
    assert (found.statistic, found.p) == pytest.approx(welch[:2])
    found = between_methods(NORMAL[:2])
    paired = weighted.DescrStatsW(NORMAL[0] - NORMAL[1]).ttest_mean()
    assert found.test == "paired t"
    assert (found.statistic, found.p) == pytest.approx(paired[:2])


def test_mann_whitney_equals_counting_every_split():
    values = [1, 2, 3, 5, 400, 4, 6, 7, 8, 9, math.inf]

    def wins(first):
        return sum(a > b for a in first for b in values if b not in first)

    as_extreme = [wins(split) <= wins(values[:5]) for split in itertools.combinations(values, 5)]
    found = between_groups([np.array(values[:5]), np.array(values[5:])])
    assert found.test == "Mann-Whitney U"
    assert found.p == pytest.approx(2 * np.mean(as_extreme))


def test_wilcoxon_equals_counting_every_change_of_sign():
    second = np.array([1, -2, 3, 4, -5, 6, 7, math.inf])
    ranks = stats.rankdata(np.abs(second))
    sums = np.array(list(itertools.product((0, 1), repeat=8))) @ ranks
    found = between_methods([np.zeros(8), second])
    assert found.test == "Wilcoxon signed-rank"
    assert found.p == pytest.approx(2 * np.mean(sums <= ranks[second < 0].sum()))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("sample", [NORMAL[0], np.ones(5), np.full(5, math.inf)])
@pytest.mark.parametrize("test", [between_methods, between_groups])
@pytest.mark.parametrize("count", [2, 3])
def test_identical_samples_do_not_differ(sample, test, count):
    found = test([sample] * count)
    assert [found.p, *found.pairs.values()] == pytest.approx([1] * (1 + len(found.pairs)))


@pytest.mark.parametrize("start", [np.zeros(4), NORMAL[0][:4]])
def test_four_equal_differences_are_as_likely_as_four_heads(start):
    found = between_methods([start, start + 0.1])
    assert (found.test, found.p) == ("Wilcoxon signed-rank", 0.125)


def test_wilcoxon_with_ties_and_zeros_equals_counting_every_change_of_sign():
    second = np.array([1, -1, 1, 2, 2, -3, 3, 3, 0, 50])
    ranks = stats.rankdata(np.abs(second[second != 0]))
    sums = np.array(list(itertools.product((0, 1), repeat=9))) @ ranks
    expected = 2 * np.mean(sums <= ranks[second[second != 0] < 0].sum())
    assert between_methods([np.zeros(10), second]).p == pytest.approx(expected)


def test_mann_whitney_with_ties_equals_counting_every_split():
    values = np.array([0, 0, 1, 1, 1, 2, 2, 2, 2.0])
    ranks = stats.rankdata(values)
    sums = np.array([sum(split) for split in itertools.combinations(ranks, 4)])
    expected = 2 * np.mean(sums <= ranks[:4].sum())
    assert between_groups([values[:4], values[4:]]).p == pytest.approx(expected)


def test_three_small_samples_in_perfect_order_get_the_chance_of_that_order():
    samples = [np.full(3, value) for value in (1.0, 2.0, 3.0)]
    assert between_methods(samples).p == pytest.approx(6 / 6**3)
    assert between_groups(samples).p == pytest.approx(6 / 1680)
