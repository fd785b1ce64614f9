"""Warping a CT onto another person's lungs, so that a few CTs give many anatomies."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from lobemr.images.masks import centre_and_spread
from lobemr.images.separable import stretch_axes

# The warp is found on every fourth voxel, which keeps it smooth and quick.
_COARSENESS = 4
_REACH = 4
# Lungs differ by their breath as much as by their owner's size, so a body stretches part way.
_STRETCH = 0.7
# In coarse voxels, for each step: first the lungs as a whole, then their domes and recesses.
_SMOOTHINGS = (4.0,) * 6 + (2.5,) * 8 + (1.5,) * 10


def warp_body(
    codes: np.ndarray, source: np.ndarray, target: np.ndarray, stretch: float = _STRETCH
) -> np.ndarray:
    """`codes`, warped smoothly so that the mask `source` takes about the shape of `target`."""
    moving, fixed = _depth(source), _depth(target)
    cells = np.indices(fixed.shape, np.float32)
    shifts = stretch_axes(
        _places(moving, fixed, cells, stretch) - cells, _COARSENESS * np.array(fixed.shape)
    )
    places = np.indices(target.shape, np.float32)
    places += _COARSENESS * shifts[:, *map(slice, target.shape)]
    nearest = zip(places, codes.shape, strict=True)
    return codes[tuple(np.clip(at + 0.5, 0, size - 1).astype(np.int16) for at, size in nearest)]


def _depth(mask: np.ndarray) -> np.ndarray:
    """Measure the mask's signed depth on coarse voxels."""
    mask = np.pad(mask, [(0, -size % _COARSENESS) for size in mask.shape])
    coarse = stretch_axes(mask, np.array(mask.shape) // _COARSENESS) > 0.5
    return signed_depth(coarse, _REACH)


def signed_depth(mask: np.ndarray, reach: float) -> np.ndarray:
    """Measure how deep each voxel lies in the mask, up to `reach` voxels; negative outside."""
    if not mask.any():
        return np.full(mask.shape, -reach, np.float32)
    depth = ndimage.distance_transform_edt(mask) - ndimage.distance_transform_edt(~mask)
    return np.clip(depth, -reach, reach).astype(np.float32)


def _places(moving: np.ndarray, fixed: np.ndarray, cells: np.ndarray, stretch: float) -> np.ndarray:
    """Where `cells` of `fixed` lie in `moving`: a stretch by axis, then a smooth warp."""
    (origin, size), (centre, spread) = (
        np.reshape(centre_and_spread(depth > 0, np.ones(3)), (2, 3, 1, 1, 1))
        for depth in (moving, fixed)
    )
    places = (origin + (cells - centre) * (size / spread) ** stretch).astype(np.float32)
    return match_depths(moving[None], fixed[None], places, _SMOOTHINGS)


def match_depths(
    moving: np.ndarray, fixed: np.ndarray, places: np.ndarray, smoothings: Sequence[float]
) -> np.ndarray:
    """Move `places` in `moving` until its layers match those of `fixed`, by Thirion's demons."""
    for smoothing in smoothings:
        moved = np.stack(
            [ndimage.map_coordinates(layer, places, order=1, mode="nearest") for layer in moving]
        )
        slope, gap = np.array(np.gradient(moved, axis=(1, 2, 3))), fixed - moved
        stiffness = ((slope**2).sum(axis=0) + 0.25 * gap**2).sum(axis=0) + 0.01
        step = (1.5 * slope * gap).sum(axis=1) / stiffness
        places += ndimage.gaussian_filter(step, (0, *[smoothing] * 3), truncate=2.5)
    return places
