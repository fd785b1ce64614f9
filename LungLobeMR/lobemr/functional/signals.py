"""Small operations on signals in time, indexed [frame, ...]."""

from functools import reduce

import numpy as np


def leading_courses(series: np.ndarray, count: int) -> np.ndarray:
    """The strongest time courses of [frame, pixel] values, as orthonormal columns.

    Subspace iteration keeps the cost proportional to the number of frames.
    """
    width = min(count + 4, *series.shape)
    courses = np.random.default_rng(0).standard_normal((len(series), width), dtype=np.float32)
    for _ in range(2):
        courses = np.linalg.qr(series @ (courses.T @ series).T)[0]
    patterns = courses.T @ series
    return (courses @ np.linalg.eigh(patterns @ patterns.T)[1][:, ::-1])[:, :count]


def fit_columns(design: np.ndarray, series: np.ndarray, used: np.ndarray) -> np.ndarray:
    """Least-squares weights [column, pixel] of `design` [frame, column], from the `used` frames."""
    return np.linalg.pinv(design * used[:, None], rcond=1e-5).astype(np.float32) @ series


def quarter_turn_later(signal: np.ndarray) -> np.ndarray:
    """The signal with each frequency delayed by a quarter of its period (Hilbert transform)."""
    count = len(signal)
    padded = np.pad(signal - signal.mean(), count, mode="reflect")
    return np.fft.irfft(-1j * np.fft.rfft(padded), len(padded))[count:-count]


def robust_spread(values: np.ndarray) -> float:
    """The standard deviation that the median absolute deviation implies."""
    return 1.4826 * float(np.median(np.abs(values - np.median(values))))


def pool_pixels(pictures: np.ndarray, size: int) -> np.ndarray:
    """Means over square blocks of the last two axes. What is left over at the ends is dropped."""
    height, width = (length - length % size for length in pictures.shape[-2:])
    rows = reduce(np.add, (pictures[..., start:height:size, :width] for start in range(size)))
    return reduce(np.add, (rows[..., start::size] for start in range(size))) / size**2


def even_slots(times: np.ndarray) -> tuple[np.ndarray, float]:
    """Place frames on an even clock, and give its step. A long gap is cut to 30 steps."""
    gaps = np.diff(times)
    steps = np.clip(np.rint(gaps / max(np.median(gaps), 1e-9)), 1, 30).astype(int)
    return np.r_[0, np.cumsum(steps)], float(gaps[steps == 1].mean())
