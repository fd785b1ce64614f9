"""Putting any MR's arbitrary intensities on the scale that the lung network learnt."""

import numpy as np


def brightness_range(voxels: np.ndarray) -> tuple[float, float]:
    """Find the values that stand for black and for bright tissue."""
    dark, bright = np.percentile(voxels, [0.5, 99])
    return float(dark), float(bright if bright > dark else voxels.max())


def normalise_brightness(voxels: np.ndarray, dark: float, bright: float) -> np.ndarray:
    """Scale black to 0 and bright tissue to 1. The root spreads the dark end, where lung is."""
    return np.sqrt(np.clip((voxels - dark) / max(bright - dark, 1e-30), 0, 2), dtype=np.float32)
