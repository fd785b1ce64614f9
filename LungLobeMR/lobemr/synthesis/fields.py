"""Smooth random fields, the raw material of warps, shading and invented tissue."""

from collections.abc import Sequence

import numpy as np

from lobemr.images.separable import resample_axes


def smooth_field(
    rng: np.random.Generator, axes_mm: Sequence[np.ndarray], wavelength_mm: float, count: int = 1
) -> np.ndarray:
    """`count` independent fields of unit variance on the grid that `axes_mm` span."""
    return RandomField(rng, axes_mm, wavelength_mm, count).on(axes_mm)


class RandomField:
    """Smooth fields that can be read on several grids within the span of `axes_mm`."""

    def __init__(
        self,
        rng: np.random.Generator,
        axes_mm: Sequence[np.ndarray],
        wavelength_mm: float,
        count: int = 1,
    ) -> None:
        self._step = wavelength_mm / 2
        self._knots = [
            np.arange(axis.min() - self._step, axis.max() + 2 * self._step, self._step)
            - rng.uniform(0, self._step)
            for axis in axes_mm
        ]
        self._values = rng.standard_normal((count, *map(len, self._knots)), dtype=np.float32)

    def on(self, axes_mm: Sequence[np.ndarray]) -> np.ndarray:
        matrices = []
        for axis, knots in zip(axes_mm, self._knots, strict=True):
            offsets = (np.clip(axis, knots[0], knots[-1])[:, None] - knots) / self._step
            weights = np.exp(-np.minimum(offsets**2, 30), dtype=np.float32)
            matrices.append(weights / np.linalg.norm(weights, axis=1, keepdims=True))
        return resample_axes(self._values, matrices)


def centred_axis(size: int, spacing_mm: float) -> np.ndarray:
    return ((np.arange(size) - (size - 1) / 2) * spacing_mm).astype(np.float32)


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))
