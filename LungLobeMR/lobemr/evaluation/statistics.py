"""Astley's choice of tests. Infinite values are never normal, and rank as the worst."""

import itertools
import math
import warnings
from dataclasses import dataclass, field

import numpy as np
from scipy import stats

ALPHA = 0.05
FEWEST_CASES = 3


@dataclass(frozen=True)
class Outcome:
    """A test's result. `pairs` has the `post_hoc` test's adjusted p for each two samples."""

    test: str
    statistic: float
    p: float
    post_hoc: str = ""
    pairs: dict[tuple[int, int], float] = field(default_factory=dict)


def normality_p(samples: list[np.ndarray]) -> float:
    """The smallest Shapiro–Wilk p; 0 if any sample is constant or not finite."""
    if not all(np.isfinite(each).all() and np.ptp(each) > 1e-12 for each in samples):
        return 0.0
    return min(float(stats.shapiro(each).pvalue) for each in samples)


def between_methods(samples: list[np.ndarray]) -> Outcome:
    """Test whether methods differ. Their samples are of the same cases, in the same order."""
    table = np.column_stack(samples)
    if normality_p(samples) >= ALPHA:
        return _repeated_measures_anova(table)
    return _wilcoxon(*samples) if len(samples) == 2 else _friedman(table)


def between_groups(samples: list[np.ndarray]) -> Outcome:
    """Test whether groups of different cases differ."""
    if len(samples) > 2:
        return _kruskal_wallis(samples)
    if normality_p(samples) >= ALPHA:
        name, found = "Welch t", stats.ttest_ind(*samples, equal_var=False)
    else:
        name, found = "Mann-Whitney U", stats.mannwhitneyu(*_ranked(samples))
    return Outcome(name, float(found.statistic), float(found.pvalue))


def _repeated_measures_anova(table: np.ndarray) -> Outcome:
    cases, methods = table.shape
    means = table.mean(axis=0)
    freedom = (cases - 1) * (methods - 1)
    residuals = table - means - table.mean(axis=1, keepdims=True) + table.mean()
    # The floor keeps identical methods at p = 1 instead of dividing rounding by rounding.
    error = max(float(np.square(residuals).sum()) / freedom, 1e-20)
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


def _wilcoxon(first: np.ndarray, second: np.ndarray) -> Outcome:
    differ = first != second
    if not differ.any():
        return Outcome("Wilcoxon signed-rank", 0.0, 1.0)
    differences = first[differ] - second[differ]
    ranks = np.sign(differences) * stats.rankdata(np.abs(differences))
    # Chosen here because SciPy's own choice differs between the versions that Slicer bundles.
    exact = len(ranks) <= 50 and len(np.unique(np.abs(ranks))) == len(ranks)
    with warnings.catch_warnings(action="ignore"):  # of small samples, in SciPy 1.13
        statistic, p = stats.wilcoxon(ranks, method="exact" if exact else "approx")
    return Outcome("Wilcoxon signed-rank", float(statistic), float(p))


def _friedman(table: np.ndarray) -> Outcome:
    cases, methods = table.shape
    ranks = stats.rankdata(table, axis=1)
    statistic, p = stats.friedmanchisquare(*ranks.T) if np.ptp(ranks) else (0, 1)
    pairs = _dunn(ranks.mean(axis=0), [cases] * methods, methods * (methods + 1) / 12)
    return Outcome("Friedman", float(statistic), float(p), "Dunn", pairs)


def _kruskal_wallis(samples: list[np.ndarray]) -> Outcome:
    ranks = _ranked(samples)
    # The variance of the ranks themselves includes the correction for ties.
    variance = float(np.concatenate(ranks).var(ddof=1))
    statistic, p = stats.kruskal(*ranks) if variance else (0, 1)
    means = np.array([each.mean() for each in ranks])
    pairs = _dunn(means, [len(each) for each in ranks], variance or 1)
    return Outcome("Kruskal-Wallis", float(statistic), float(p), "Dunn", pairs)


def _dunn(means: np.ndarray, sizes: list[int], variance: float) -> dict[tuple[int, int], float]:
    """Two-sided p of each difference in mean rank, with Bonferroni's correction."""
    pairs = list(itertools.combinations(range(len(means)), 2))
    adjusted = {}
    for a, b in pairs:
        z = abs(means[a] - means[b]) / math.sqrt(variance * (1 / sizes[a] + 1 / sizes[b]))
        adjusted[a, b] = min(1.0, len(pairs) * 2 * float(stats.norm.sf(z)))
    return adjusted


def _ranked(samples: list[np.ndarray]) -> list[np.ndarray]:
    ends = np.cumsum([len(each) for each in samples])
    return np.split(stats.rankdata(np.concatenate(samples)), ends[:-1])
