"""Smoothing a map as far as its noise requires, without blurring the border of a defect."""

import functools

import numpy as np

_RADIUS = 4
_SPREAD = 2.8
# Neighbours that differ by this many times the noise are of another region.
_OTHER_REGION = 1.5


def fill_in(values: np.ndarray, trust: np.ndarray, spread: float) -> np.ndarray:
    """The Gaussian mean of the trusted neighbours, and of farther ones where there are none."""
    total, weight = np.zeros_like(values), np.zeros_like(trust)
    for widening, share in ((1, 1), (2.5, 0.15), (7, 1e-3)):
        total += share * blur(values * trust, widening * spread)
        weight += share * blur(trust, widening * spread)
    return total / np.maximum(weight, 1e-20)


def blur(picture: np.ndarray, spread: float) -> np.ndarray:
    """Convolve with a Gaussian of `spread` pixels, taking all beyond the picture as zero."""
    if np.iscomplexobj(picture):
        return blur(picture.real.copy(), spread) + 1j * blur(picture.imag.copy(), spread)
    return _gaussian(picture.shape[-2], spread) @ picture @ _gaussian(picture.shape[-1], spread)


@functools.lru_cache(maxsize=64)
def _gaussian(size: int, spread: float) -> np.ndarray:
    """Smoothing along one axis as a matrix, which on pictures this small is the fastest way."""
    distances = np.abs(np.arange(size)[:, None] - np.arange(size)) / spread
    bell = np.exp(-0.5 * distances**2) * (distances < 4) / (spread * np.sqrt(2 * np.pi))
    return bell.astype(np.float32)


def denoise(values: np.ndarray, trust: np.ndarray, noise: float, where: np.ndarray) -> np.ndarray:
    """Average each pixel of `where` with its trusted neighbours of a like complex value.

    Pixels with no trust take the value of the region beside them. `noise` is the standard
    deviation of one pixel's real part.
    """
    guide = fill_in(values, trust, 0.8)
    width = values.shape[1] + 2 * _RADIUS
    at = np.flatnonzero(np.pad(where, _RADIUS))
    offsets = np.indices((2 * _RADIUS + 1,) * 2).reshape(2, -1) - _RADIUS
    offsets = offsets[:, (offsets**2).sum(axis=0) <= _RADIUS**2 + 1]
    around = at + (offsets[0] * width + offsets[1])[:, None]
    nearness = np.exp(-(offsets**2).sum(axis=0) / (2 * _SPREAD**2)).astype(np.float32)[:, None]
    unlike = np.abs(np.pad(guide, _RADIUS).take(around) - guide[where])
    weights = np.exp(-0.5 * (unlike / np.float32(_OTHER_REGION * noise + 1e-12)) ** 2)
    weights *= nearness * np.pad(trust, _RADIUS).take(around)
    total = (weights * np.pad(values, _RADIUS).take(around)).sum(axis=0)
    guide[where] = (total + 0.05 * guide[where]) / (weights.sum(axis=0) + 0.05)
    return guide
