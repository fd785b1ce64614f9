"""Descriptive statistics in which an infinite distance stays infinite and never becomes NaN."""

import math
from collections.abc import Sequence

import numpy as np

Values = Sequence[float] | np.ndarray


def mean(values: Values) -> float | None:
    return float(np.mean(values)) if len(values) else None


def sd(values: Values) -> float | None:
    """Compute the sample standard deviation."""
    if len(values) < 2:
        return None
    return float(np.std(values, ddof=1)) if np.isfinite(values).all() else math.inf


def pooled_sd(sds: Values) -> float | None:
    """Compute the root of the mean variance."""
    return math.sqrt(np.mean(np.square(sds))) if len(sds) else None


def median(values: Values) -> float | None:
    return float(np.median(values)) if len(values) else None


def quartile(values: Values, which: int) -> float | None:
    """Take A quartile by nearest rank, since interpolating next to infinity gives NaN."""
    return float(np.quantile(values, which / 4, method="inverted_cdf")) if len(values) else None


def pearson(first: Values, second: Values) -> float | None:
    """Compute Pearson's r; None for fewer than three pairs, or where one side never varies."""
    if len(first) < 3 or min(np.ptp(first), np.ptp(second)) < 1e-9:
        return None
    return float(np.corrcoef(first, second)[0, 1])
