"""Overlap of two masks on one grid. Any value but 0 is inside."""

import math

import numpy as np


def dice(reference: np.ndarray, prediction: np.ndarray) -> float:
    """1 when both are empty, 0 when one is."""
    sizes, shared = _counts(reference, prediction)
    return 2 * shared / sum(sizes) if any(sizes) else 1.0


def xor(reference: np.ndarray, prediction: np.ndarray) -> float:
    """Wrong voxels for each voxel of the reference: infinite if it is empty and any are wrong."""
    sizes, shared = _counts(reference, prediction)
    wrong = sum(sizes) - 2 * shared
    if not sizes[0]:
        return math.inf if wrong else 0.0
    return wrong / sizes[0]


def _counts(reference: np.ndarray, prediction: np.ndarray) -> tuple[tuple[int, int], int]:
    if reference.shape != prediction.shape:
        raise ValueError(f"Masks of shapes {reference.shape} and {prediction.shape} differ.")
    sizes = int(np.count_nonzero(reference)), int(np.count_nonzero(prediction))
    return sizes, int(np.count_nonzero(np.logical_and(reference, prediction)))
