"""The defect distribution index, which rises as defects cluster (after Valk et al. 2021).

Only the lung within a disc counts. XIPline counts the whole disc, which gives about half as much.
"""

import numpy as np
from scipy import fft

from lobemr.functional.signals import pool_pixels

_PIXEL_MM = 5
_RADIUS_GROWTH = 1.25


def distribution_index(
    defect: np.ndarray, lung: np.ndarray, spacing: np.ndarray, mean_lung_pixels: float
) -> np.ndarray:
    """The index at each defect pixel of one slice, in the order of `defect.nonzero()`.

    A disc grows around the pixel while more than half of the lung in it is defect. Each ring
    adds 100 (2p - 1) times its lung area over a slice's mean, where p is the disc's defect share.
    """
    rows, columns = defect.nonzero()
    if not len(rows):
        return np.zeros(0)
    size = max(round(_PIXEL_MM / float(spacing.mean())), 1)
    (top, bottom), (left, right) = ((at.min(), at.max() + 1) for at in lung.nonzero())
    both = np.pad(
        np.array([defect, lung])[:, top:bottom, left:right], ((0, 0), (0, size), (0, size))
    )
    both = pool_pixels(both.astype(np.float32), size)
    at = (slice(None), (rows - top) // size, (columns - left) // size)
    shape = [fft.next_fast_len(2 * length, real=True) for length in both.shape[1:]]
    down, across = (
        np.minimum(np.arange(length), length - np.arange(length)) * step / spacing.min()
        for length, step in zip(shape, spacing, strict=True)
    )
    distance = np.hypot(down[:, None], across)
    spectra = fft.rfft2(both, shape)
    index, covered, growing = np.zeros(len(rows)), np.zeros(len(rows)), np.ones(len(rows), bool)
    radius = 0.5
    while growing.any() and radius < _RADIUS_GROWTH * distance.max():
        disc = fft.rfft2((distance <= radius).astype(np.float32))
        defects, lungs = fft.irfft2(spectra * disc, shape)[at]
        growing &= defects > 0.5 * lungs
        index += growing * (2 * defects / lungs - 1) * (lungs - covered)
        covered, radius = lungs, max(radius + 0.5, radius * _RADIUS_GROWTH)
    return 100 * index * size**2 / mean_lung_pixels
