"""Mucus, consolidation and collapse: bright patches that are still lung."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from lobemr.synthesis.fields import centred_axis, log_uniform, smooth_field

_LEAST_REGION_MM2 = 2000


def lesion_share(
    lung: np.ndarray, pixel_mm: float, rng: np.random.Generator, at_pleura: float = 0.35
) -> np.ndarray:
    """How far each pixel of a 2D `lung` (0 to 1) has turned solid, at the pleura too."""
    inside = lung > 0.9
    near_pleura = inside & ~ndimage.minimum_filter(inside, 7, mode="constant")
    return lung * _patches(inside, near_pleura, at_pleura, pixel_mm, rng)


def lookalike_share(lung: np.ndarray, pixel_mm: float, rng: np.random.Generator) -> np.ndarray:
    """The same patches against the outside of the pleura, where they are not lung."""
    near, beside = ((lung < 0.1) & ndimage.maximum_filter(lung > 0.9, size) for size in (11, 7))
    return (1 - lung) * _patches(near, beside, 0.5, pixel_mm, rng)


def _patches(
    region: np.ndarray, rim: np.ndarray, on_rim: float, pixel_mm: float, rng: np.random.Generator
) -> np.ndarray:
    """A few patches, centred in `region` or, with the chance `on_rim`, in its `rim`."""
    share = np.zeros(region.shape, np.float32)
    if region.sum() * pixel_mm**2 < _LEAST_REGION_MM2 or not rim.any():
        return share
    axes = [centred_axis(size, pixel_mm) for size in region.shape]
    ragged = smooth_field(rng, axes, rng.uniform(15, 50))[0] * max(rng.uniform(-0.08, 0.25), 0)
    for _ in range(rng.integers(1, 6)):
        place = rng.choice(np.argwhere(rim if rng.random() < on_rim else region))
        offsets = np.ix_(*(axis - axis[at] for axis, at in zip(axes, place, strict=True)))
        depth = ragged + (_wedge if rng.random() < 0.08 else _oval)(offsets, rng)
        solidity = min(rng.uniform(0.4, 1.5), 1)
        share = np.maximum(share, np.clip(depth * log_uniform(rng, 2, 25), 0, 1) * solidity)
    return share.astype(np.float32)


def _oval(offsets: Sequence[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """A plug or a patch of consolidation: 1 at its centre, 0 at its edge."""
    along, athwart = _turned(offsets, rng)
    stretch = log_uniform(rng, 1, 1.6)
    return 1 - np.hypot(along / stretch, athwart * stretch) / rng.uniform(4, 26)


def _wedge(offsets: Sequence[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """A collapsed segment or lobe, which fans out from a point."""
    along, athwart = _turned(offsets, rng)
    within_flanks = along * rng.uniform(0.15, 0.55) - np.abs(athwart)
    return np.minimum(within_flanks, rng.uniform(40, 100) - along) / 15


def _turned(
    offsets: Sequence[np.ndarray], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    (down, across), angle = offsets, rng.uniform(0, 2 * np.pi)
    cosine, sine = np.cos(angle), np.sin(angle)
    return down * cosine + across * sine, across * cosine - down * sine
