"""Resampling along an array's own axes, as one small matrix product for each axis."""

from collections.abc import Sequence

import numpy as np


def axis_weights(size: int, positions: np.ndarray, width: float = 1.0) -> np.ndarray:
    """Build the matrix that interpolates `size` values at fractional indices `positions`.

    A `width` above 1 averages over about that many values, which shrinking needs to avoid
    aliasing. Positions beyond either end take the end's value.
    """
    offsets = np.clip(positions, 0, size - 1)[:, None] - np.arange(size)
    weights = np.maximum(1 - np.abs(offsets) / max(width, 1.0), 0)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def within_axis(size: int, positions: np.ndarray) -> np.ndarray:
    """Tell which of the fractional indices `positions` fall inside one of `size` voxels."""
    return (positions >= -0.5) & (positions <= size - 0.5)


def resample_axes(values: np.ndarray, matrices: Sequence[np.ndarray]) -> np.ndarray:
    """Apply one matrix to each of the last two or three axes of `values`."""
    *slices, rows, columns = matrices
    result = np.asarray(values, dtype=np.float32)
    if slices:
        *leading, depth, height, width = result.shape
        result = slices[0] @ result.reshape(*leading, depth, height * width)
        result = result.reshape(*leading, -1, height, width)
    return rows @ (result @ columns.T)


def stretch_axes(values: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Resize the last axes of `values` to `shape`, keeping the field of view."""
    matrices = [
        axis_weights(old, (np.arange(new) + 0.5) * old / new - 0.5, old / new)
        for old, new in zip(values.shape[-len(shape) :], shape, strict=True)
    ]
    return resample_axes(values, matrices)
