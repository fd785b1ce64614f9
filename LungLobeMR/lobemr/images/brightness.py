"""Putting any MR's arbitrary intensities on the scale that the lung network learnt."""

import numpy as np


def brightness_range(voxels: np.ndarray) -> tuple[float, float]:
    """The values that stand for black and for bright tissue."""
    dark, bright = np.percentile(voxels, [0.5, 99])
    return float(dark), float(bright if bright > dark else voxels.max())


def normalise_brightness(voxels: np.ndarray, dark: float, bright: float) -> np.ndarray:
    """0 for black and 1 for bright tissue. The root spreads out the dark end, where lung is."""
    return np.sqrt(np.clip((voxels - dark) / max(bright - dark, 1e-30), 0, 2), dtype=np.float32)
