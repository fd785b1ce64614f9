"""Mucus, consolidation and collapse: bright patches that are still lung."""

import numpy as np

from lobemr.synthesis.fields import centred_axis, log_uniform, smooth_field


def lesion_share(lung: np.ndarray, pixel_mm: float, rng: np.random.Generator) -> np.ndarray:
    """How far each pixel of a 2D `lung` (0 to 1) has turned solid, at the pleura too."""
    share = np.zeros(lung.shape, np.float32)
    places = np.argwhere(lung > 0.9)
    if len(places) * pixel_mm**2 < 2000:
        return share
    axes = [centred_axis(size, pixel_mm) for size in lung.shape]
    ragged = smooth_field(rng, axes, rng.uniform(15, 50))[0] * rng.uniform(0, 0.25)
    for row, column in places[rng.integers(len(places), size=rng.integers(1, 6))]:
        down, across = axes[0][:, None] - axes[0][row], axes[1] - axes[1][column]
        angle, radius = rng.uniform(0, np.pi), log_uniform(rng, 5, 26)
        stretch = log_uniform(rng, 1, 1.8)
        along = (down * np.cos(angle) + across * np.sin(angle)) / stretch
        athwart = (across * np.cos(angle) - down * np.sin(angle)) * stretch
        depth = 1 + ragged - np.hypot(along, athwart) / radius
        share = np.maximum(share, np.clip(depth * rng.uniform(2, 12), 0, 1) * rng.uniform(0.4, 1))
    return (share * lung).astype(np.float32)
