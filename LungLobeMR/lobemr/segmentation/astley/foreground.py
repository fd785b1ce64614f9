"""Telling tissue from air by brightness."""

import numpy as np
from scipy import ndimage


def otsu_threshold(values: np.ndarray) -> float:
    """The value that parts a histogram into the two classes furthest apart."""
    counts, edges = np.histogram(values, 256)
    below = np.cumsum(counts, dtype=float)[:-1]
    sums = np.cumsum(counts * np.arange(256.0))
    between = (sums[-1] * below / values.size - sums[:-1]) ** 2
    return float(edges[1 + np.argmax(between / np.maximum(below * (values.size - below), 1))])


def z_scored(voxels: np.ndarray) -> np.ndarray:
    """By the mean and SD of the body: above Otsu's threshold, dilated twice, its holes filled."""
    body = ndimage.binary_dilation(voxels > otsu_threshold(voxels), iterations=2)
    values = voxels[ndimage.binary_fill_holes(body)]
    return ((voxels - values.mean()) / (values.std() or 1)).astype(np.float32)
