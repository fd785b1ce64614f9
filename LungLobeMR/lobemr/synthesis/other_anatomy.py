"""Pictures with no lung in them, from which the lung model learns to find none.

They need not be right, only varied: heads, limbs, bellies and test objects, with air around them,
between them and inside them.
"""

import numpy as np

from lobemr.synthesis.fields import centred_axis, log_uniform, smooth_field


def lungless_slices(
    depths_mm: np.ndarray, size: int, pixel_mm: float, rng: np.random.Generator
) -> np.ndarray:
    """Draw square slices at these depths through a few random bodies. Bright tissue is near 1."""
    axis = centred_axis(size, pixel_mm)
    axes = (depths_mm, axis, axis)
    dents, organs, folds, gas = (
        smooth_field(rng, axes, log_uniform(rng, *span))[0]
        for span in ((60, 250), (40, 160), (12, 50), (20, 70))
    )
    levels = rng.uniform(0.1, 1.1, 8).astype(np.float32)
    inside = levels[np.clip(rng.uniform(0, 2) * organs + 4, 0, 7).astype(int)]
    inside *= 1 + rng.uniform(0, 0.4) * np.tanh(3 * folds)
    if rng.random() < 0.6:
        inside *= gas < rng.uniform(0.9, 2.2)
    pictures = np.zeros(inside.shape, np.float32)
    down, across = axis[:, None], axis
    count = rng.choice([1, 1, 2, 3])
    for _ in range(count):
        radii = log_uniform(rng, 45, 190 if count == 1 else 110) * rng.lognormal(0, 0.25, 2)
        radii[0] *= 1 if rng.random() < 0.7 else 3
        centre = rng.normal(0, 20 if count == 1 else 75, 2)
        reach = np.hypot((down - centre[0]) / radii[0], (across - centre[1]) / radii[1])
        depth = (1 - reach + rng.uniform(0, 0.15) * dents) * radii.min()
        np.copyto(pictures, _in_layers(inside, depth, rng), where=depth > 0)
        if rng.random() < 0.4:
            # Ventricles, orbits and sinuses come in pairs, as lungs do, but are smaller.
            place, span = (
                rng.uniform((-0.6, 0.1), (0.6, 0.4)) * radii,
                rng.uniform((6, 4), (35, 16)),
            )
            pair = (down - centre[0] - place[0], np.abs(across - centre[1]) - place[1])
            hollow = np.hypot(pair[0] / span[0], pair[1] / span[1]) < 1 + 0.2 * folds
            pictures[hollow & (depth > 0)] = rng.choice([0, 0.1, 1.2])
    return pictures


def _in_layers(inside: np.ndarray, depth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Wrap tissue in fat, and at times in dark bone, by its `depth` below the skin in mm."""
    fat_mm, bone_mm = rng.uniform(0, 14), max(rng.uniform(-10, 14), 0)
    wrapped = np.where(depth < fat_mm + bone_mm, np.float32(rng.uniform(0, 0.12)), inside)
    return np.where(depth < fat_mm, np.float32(log_uniform(rng, 0.15, 1.4)), wrapped)
