"""Statistical tests, and Astley's choice among them.

Infinite values are never normal, and rank as the worst.
"""

import itertools
import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
from scipy import stats

ALPHA = 0.05
FEWEST_CASES = 3
# Up to these sizes, p comes from the arrangements of the data and not from an approximation.
_MOST_PAIRS_COUNTED, _MOST_VALUES_COUNTED = 100, 100
_MOST_CASES_PERMUTED, _SMALL_GROUP = 12, 8
_PERMUTATIONS = 9999


@dataclass(frozen=True)
class Outcome:
    """A test's result. `pairs` has the `post_hoc` test's adjusted p for each two samples."""

    test: str
    statistic: float
    p: float
    post_hoc: str = ""
    pairs: dict[tuple[int, int], float] = field(default_factory=dict)


def normality_p(samples: list[np.ndarray]) -> float:
    """Find the smallest Shapiro–Wilk p; 0 if any sample is constant or not finite."""
    if not all(np.isfinite(each).all() and np.ptp(each) > 1e-12 for each in samples):
        return 0.0
    return min(float(stats.shapiro(each).pvalue) for each in samples)


def between_methods(samples: list[np.ndarray]) -> Outcome:
    """Test whether methods differ. Their samples are of the same cases, in the same order."""
    table = np.column_stack(samples)
    # Methods that differ by the same amount in every case leave no error to test against.
    if normality_p(samples) >= ALPHA and np.ptp(np.diff(table), axis=0).max() > 1e-9:
        return _repeated_measures_anova(table)
    return wilcoxon(*samples) if len(samples) == 2 else _friedman(table)


def between_groups(samples: list[np.ndarray]) -> Outcome:
    """Test whether groups of different cases differ."""
    if len(samples) > 2:
        return _kruskal_wallis(samples)
    if normality_p(samples) < ALPHA:
        return mann_whitney(*samples)
    found = stats.ttest_ind(*samples, equal_var=False)
    return Outcome("Welch t", float(found.statistic), float(found.pvalue))


def mean_with_interval(
    *samples: np.ndarray,
) -> tuple[float, float | None, float | None, float | None]:
    """Give a sample's mean, or the first's less the second's, with its 95% interval and p.

    They are Student's for one sample and Welch's for two, and None where nothing varies.
    """
    mean = float(samples[0].mean() - sum(each.mean() for each in samples[1:]))
    if min(map(len, samples)) < 2 or max(map(np.ptp, samples)) < 1e-9:
        return mean, None, None, None
    sizes = np.array([len(each) for each in samples])
    variances = np.array([each.var(ddof=1) for each in samples]) / sizes
    error = math.sqrt(variances.sum())
    freedom = error**4 / (variances**2 / (sizes - 1)).sum()
    margin = float(stats.t.isf(ALPHA / 2, freedom)) * error
    return mean, mean - margin, mean + margin, 2 * float(stats.t.sf(abs(mean) / error, freedom))


def spearman(first: np.ndarray, second: np.ndarray) -> Outcome | None:
    """Correlate by rank. None for fewer than three pairs, or where one side never varies."""
    if len(first) < FEWEST_CASES or min(np.ptp(first), np.ptp(second)) < 1e-9:
        return None
    x, y = stats.zscore(stats.rankdata([first, second], axis=1), axis=1)
    rho = float(np.clip(x @ y / len(x), -1, 1))
    if len(x) <= _SMALL_GROUP:
        p = np.mean(np.abs(y[_arrangements(len(x))] @ x) / len(x) >= abs(rho) - 1e-9)
    else:
        ratio = abs(rho) * math.sqrt((len(x) - 2) / max(1 - rho**2, 1e-12))
        # The approximation must not claim more than all arrangements could show.
        p = max(2 * stats.t.sf(ratio, len(x) - 2), 2 * math.exp(-math.lgamma(len(x) + 1)))
    return Outcome("Spearman", rho, float(p))


def holm(values: Sequence[float]) -> list[float]:
    """Correct p values for being one family of tests, by Holm's method."""
    order = np.argsort(values)
    adjusted = np.empty(len(values))
    adjusted[order] = np.maximum.accumulate(np.sort(values) * np.arange(len(values), 0, -1))
    return [min(float(p), 1.0) for p in adjusted]


@lru_cache
def _arrangements(count: int) -> np.ndarray:
    return np.array(list(itertools.permutations(range(count))))


def _repeated_measures_anova(table: np.ndarray) -> Outcome:
    cases, methods = table.shape
    means = table.mean(axis=0)
    freedom = (cases - 1) * (methods - 1)
    residuals = table - means - table.mean(axis=1, keepdims=True) + table.mean()
    error = float(np.square(residuals).sum()) / freedom
    ratio = float(cases * means.var(ddof=1) / error)
    p = float(stats.f.sf(ratio, methods - 1, freedom))
    if methods == 2:
        return Outcome("paired t", math.copysign(math.sqrt(ratio), means[0] - means[1]), p)
    pairs = {}
    for a, b in itertools.combinations(range(methods), 2):
        spread = abs(means[a] - means[b]) / math.sqrt(error / cases)
        with warnings.catch_warnings(action="ignore"):  # of slow convergence where p is near 0
            pairs[a, b] = float(stats.studentized_range.sf(spread, methods, freedom))
    return Outcome("repeated-measures ANOVA", ratio, p, "Tukey", pairs)


def wilcoxon(first: np.ndarray, second: np.ndarray) -> Outcome:
    differ = first != second
    # Rounding in the subtraction must not break a tie, nor make a difference of none.
    differences = np.round(first[differ] - second[differ], 12)
    differences = differences[differences != 0]
    ranks = stats.rankdata(np.abs(differences))
    statistic = min(ranks[differences > 0].sum(), ranks[differences < 0].sum())
    if len(ranks) <= _MOST_PAIRS_COUNTED:
        p = _two_sided_p(_count_rank_sums(*sorted(ranks)).sum(axis=0), statistic)
    else:
        p = stats.wilcoxon(np.sign(differences) * ranks, method="approx").pvalue
    return Outcome("Wilcoxon signed-rank", float(statistic), float(p))


def mann_whitney(first: np.ndarray, second: np.ndarray) -> Outcome:
    first, second = _rank_together([first, second])
    statistic, p = stats.mannwhitneyu(first, second, method="asymptotic")
    if len(first) + len(second) <= _MOST_VALUES_COUNTED:
        counts = _count_rank_sums(*sorted([*first, *second]))[len(first)]
        p = _two_sided_p(counts, first.sum())
    return Outcome("Mann-Whitney U", float(statistic), float(p))


# Samples of one size have the same ranks, unless there are ties.
@lru_cache(4)
def _count_rank_sums(*ranks: float) -> np.ndarray:
    """Count the subsets of `ranks` by size and by twice their sum, which is whole with ties too."""
    doubled = np.rint(2 * np.array(ranks)).astype(int)
    counts = np.zeros((len(ranks) + 1, doubled.sum() + 1))
    counts[0, 0] = 1
    for size, (rank, total) in enumerate(zip(doubled, doubled.cumsum(), strict=True), 1):
        counts[1 : size + 1, rank : total + 1] += counts[:size, : total + 1 - rank]
    return counts


def _two_sided_p(counts: np.ndarray, rank_sum: float) -> float:
    at = round(2 * rank_sum)
    return min(1.0, 2 * min(counts[: at + 1].sum(), counts[at:].sum()) / counts.sum())


def _friedman(table: np.ndarray) -> Outcome:
    cases, methods = table.shape
    ranks = stats.rankdata(table, axis=1)
    statistic, p = stats.friedmanchisquare(*ranks.T) if np.ptp(ranks) else (0, 1)
    if cases <= _MOST_CASES_PERMUTED:
        p = _permutation_p(list(ranks.T), "samples")
    pairs = _dunn(ranks.mean(axis=0), [cases] * methods, methods * (methods + 1) / 12)
    return Outcome("Friedman", float(statistic), float(p), "Dunn", pairs)


def _kruskal_wallis(samples: list[np.ndarray]) -> Outcome:
    ranks = _rank_together(samples)
    # The variance of the ranks themselves includes the correction for ties.
    variance = float(np.concatenate(ranks).var(ddof=1))
    statistic, p = stats.kruskal(*ranks) if variance else (0, 1)
    if min(map(len, ranks)) <= _SMALL_GROUP:
        p = _permutation_p(ranks, "independent")
    means = np.array([each.mean() for each in ranks])
    pairs = _dunn(means, [len(each) for each in ranks], variance or 1)
    return Outcome("Kruskal-Wallis", float(statistic), float(p), "Dunn", pairs)


def _permutation_p(ranks: list[np.ndarray], kind: str) -> float:
    """Try every arrangement of the ranks if there are few, and else a fixed random choice."""

    def spread(*samples: np.ndarray, axis: int) -> np.ndarray:
        """Compute the one term on which the Friedman and Kruskal–Wallis statistics depend."""
        return np.sum([each.sum(axis) ** 2 / each.shape[axis] for each in samples], axis=0)

    options = {"n_resamples": _PERMUTATIONS, "alternative": "greater", "random_state": 0}
    return stats.permutation_test(
        ranks, spread, permutation_type=kind, batch=1000, **options
    ).pvalue


def _dunn(means: np.ndarray, sizes: list[int], variance: float) -> dict[tuple[int, int], float]:
    """Compute the two-sided p of each difference in mean rank, with Bonferroni's correction."""
    pairs = list(itertools.combinations(range(len(means)), 2))
    adjusted = {}
    for a, b in pairs:
        z = abs(means[a] - means[b]) / math.sqrt(variance * (1 / sizes[a] + 1 / sizes[b]))
        adjusted[a, b] = min(1.0, len(pairs) * 2 * float(stats.norm.sf(z)))
    return adjusted


def _rank_together(samples: list[np.ndarray]) -> list[np.ndarray]:
    ends = np.cumsum([len(each) for each in samples])
    return np.split(stats.rankdata(np.concatenate(samples)), ends[:-1])
