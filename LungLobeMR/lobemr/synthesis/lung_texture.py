"""How the inside of a lung looks on MR, from vessel-rich bSSFP to gradient echo's bare noise."""

from collections.abc import Sequence

import numpy as np

from lobemr.images.separable import stretch_axes
from lobemr.synthesis.fields import log_uniform, smooth_field
from lobemr.synthesis.lesions import lesion_share


def lung_signal(
    lung: np.ndarray,
    blood: np.ndarray | None,
    axes: Sequence[np.ndarray],
    pixel_mm: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Brightness of a stack's parenchyma, vessels and disease; the chest wall's is near 1."""
    signal = np.full(lung.shape, log_uniform(rng, 0.03, 0.35), np.float32)
    if rng.random() < 0.7:
        signal *= 1 + rng.uniform(0, 0.2) * smooth_field(rng, axes, rng.uniform(40, 160))[0]
    if blood is not None:
        # A power above 1 hides the smallest vessels first.
        blood = 0.3 * (blood / 0.3) ** np.float32(rng.uniform(0.85, 1.6))
        signal += blood * (log_uniform(rng, 0.35, 1.4) if rng.random() < 0.88 else 0.15)
    if rng.random() < 0.15:
        for index in rng.integers(len(lung), size=1 + len(lung) // 3):
            signal[index] += 0.7 * lesion_share(lung[index], pixel_mm, rng)
    return signal


def acquired(
    stack: np.ndarray, axes: Sequence[np.ndarray], spacing: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """`stack` with a scanner's shading, noise, ghosts and blur."""
    stack = stack * np.exp(smooth_field(rng, axes, 300)[0] * (0.3 * rng.random() ** 2))
    if rng.random() < 0.3:
        stack *= rng.lognormal(0, 0.12, (len(stack), 1, 1)).astype(np.float32)
    if rng.random() < 0.92:
        stack += rng.standard_normal(stack.shape, np.float32) * log_uniform(rng, 0.004, 0.05)
    if rng.random() < 0.4:
        # Ghosts and ringing lie in blotches and streaks, which must not be taken for vessels.
        grain_mm = rng.permutation([log_uniform(rng, 4, 9), log_uniform(rng, 5, 30)])
        cells = _coarser(stack.shape[1:], spacing[1:], grain_mm)
        ghosts = rng.standard_normal((len(stack), *cells), np.float32)
        stack += stretch_axes(ghosts, stack.shape[1:]) * log_uniform(rng, 0.006, 0.045)
    return blurred(stack, spacing, rng.uniform(3, 6.5)) if rng.random() < 0.5 else stack


def blurred(stack: np.ndarray, spacing: np.ndarray, resolution_mm: float) -> np.ndarray:
    """Each slice as if it had been taken with pixels of this size."""
    shape = stack.shape[-2:]
    return stretch_axes(stretch_axes(stack, _coarser(shape, spacing[1:], resolution_mm)), shape)


def _coarser(shape: Sequence[int], spacing: np.ndarray, cell_mm: np.ndarray | float) -> list[int]:
    return np.ceil(np.minimum(spacing / cell_mm, 1) * shape).astype(int).tolist()
