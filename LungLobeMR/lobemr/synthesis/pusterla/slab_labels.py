"""The labels of one thick slice."""

import numpy as np
from scipy import ndimage

from lobemr.anatomy.structures import LOBES

MEDIAN_SIZE = 7


def weighted_mode(planes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """At each pixel the label, background included, whose planes weigh most."""
    pixels = planes.reshape(len(planes), -1)
    votes = [weights @ (pixels == label).astype(np.float32) for label in range(len(LOBES) + 1)]
    return np.argmax(votes, axis=0).astype(np.uint8).reshape(planes.shape[1:])


def median_filtered(labels: np.ndarray) -> np.ndarray:
    """The 7 × 7 median, by counting: it is at least n where most of the window is at least n."""
    at_least = (labels >= np.arange(1, len(LOBES) + 1)[:, None, None]).astype(np.float32)
    shares = ndimage.uniform_filter(at_least, (1, MEDIAN_SIZE, MEDIAN_SIZE), mode="constant")
    return (shares > 0.5).sum(axis=0, dtype=np.uint8)
