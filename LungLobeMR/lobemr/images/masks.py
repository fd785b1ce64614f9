"""Measures of, and small operations on, boolean arrays."""

import numpy as np
from scipy import ndimage


def bounding_box(mask: np.ndarray, margin: int = 0) -> tuple[slice, ...]:
    """Find the smallest box around a non-empty mask, plus `margin` voxels where there is room."""
    filled = (np.flatnonzero(profile) for profile in profiles(mask))
    return tuple(
        slice(max(int(at[0]) - margin, 0), min(int(at[-1]) + 1 + margin, size))
        for at, size in zip(filled, mask.shape, strict=True)
    )


def profiles(mask: np.ndarray) -> list[np.ndarray]:
    """Sum a 3D mask over the other two axes, for each axis."""
    by_slice_and_row = mask.sum(axis=2)
    return [by_slice_and_row.sum(axis=1), by_slice_and_row.sum(axis=0), mask.sum(axis=(0, 1))]


def centre_and_spread(mask: np.ndarray, spacing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Measure a non-empty mask's centroid and SD by axis, in mm from the first voxel."""
    centre, variance = np.zeros(3), np.zeros(3)
    for axis, profile in enumerate(profiles(mask)):
        at = np.arange(len(profile))
        centre[axis] = np.average(at, weights=profile)
        # A twelfth is the variance within one voxel, which counts on thick slices.
        variance[axis] = np.average((at - centre[axis]) ** 2, weights=profile) + 1 / 12
    return centre * spacing, np.sqrt(variance) * spacing


def large_parts(mask: np.ndarray, share_of_largest: float = 1.0) -> np.ndarray:
    """Keep the connected parts of `mask` that have at least this share of the largest's size."""
    parts, count = ndimage.label(mask)
    if count < 2:
        return mask
    sizes = np.bincount(parts[mask])
    return (sizes >= share_of_largest * sizes.max())[parts]


def nearest_labels(labels: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Replace every zero by the nearest label."""
    nearest = ndimage.distance_transform_edt(
        labels == 0, sampling=spacing, return_distances=False, return_indices=True
    )
    return labels[tuple(nearest)]


def grow_in_slices(mask: np.ndarray, pixels: int) -> np.ndarray:
    """Dilate each slice by a square, several times as fast as a maximum filter does."""
    grown = mask.astype(bool)
    for _ in range(pixels):
        for view in (grown, grown.swapaxes(-1, -2)):
            before = view.copy(order="K")
            view[..., 1:] |= before[..., :-1]
            view[..., :-1] |= before[..., 1:]
    return grown
