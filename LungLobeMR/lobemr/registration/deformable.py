"""Deforming the exam's lungs onto those of another image, with SimpleITK's demons."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from lobemr.images.grid import Grid
from lobemr.images.volume import Volume
from lobemr.registration.alignment import Alignment, centres, grid_around, sample
from lobemr.registration.outline_fit import LungShape

# No piece of lung shrinks to less than this share of what the whole lung does.
_LEAST_SHARE = 0.25


def deform(
    scan: LungShape, exam: LungShape, matrix: np.ndarray, images: tuple[Volume, ...] = ()
) -> Alignment:
    """Refine an affine alignment until the two lung masks agree.

    With the scan's and the exam's `images`, of one contrast, the vessels are matched as well.
    """
    size = max(np.ptp(scan.ends, axis=0).max() / 260, 0.5)
    affine = alignment = Alignment("anatomy", matrix)
    back = Alignment(matrix=np.linalg.inv(matrix))
    for step_mm, pair in [(8, ()), *[(6, images)] * bool(images), (4.5, images)]:
        grid = grid_around(scan.points, step_mm * size, 13)
        here = centres(grid)
        # Beyond the slices that both have, the last of them is repeated, and so pulls no other way.
        there = _clamped(exam.view, affine.to_exam(_clamped(scan.view, here)))
        fixed = _features(scan, back.to_exam(there), grid, *pair[:1])
        moving = _features(exam, there, grid, *pair[1:])
        start = [sample(shift, here) for shift in alignment.shifts] or [0 * here[:, 0]] * 3
        # In voxels, and in ITK's order of the axes.
        field = np.stack(start[::-1], -1).reshape(*grid.shape, 3) / grid.spacing[0]
        demons = sitk.FastSymmetricForcesDemonsRegistrationFilter()
        demons.SetNumberOfIterations(20 if pair and step_mm < 5 else 35)
        demons.SetStandardDeviations(1.1 if images else 0.8)
        demons.SetMaximumRMSError(0)
        arrays = (fixed, moving, field)
        found = demons.Execute(*(sitk.GetImageFromArray(a, a.ndim == 4) for a in arrays))
        field = (sitk.GetArrayFromImage(found) * grid.spacing[0]).astype(np.float32)
        shifts = _unfolded(tuple(Volume(field[..., axis], grid) for axis in (2, 1, 0)))
        alignment = Alignment("anatomy", matrix, shifts)
    return alignment


def volume_ratio(alignment: Alignment) -> Volume:
    """Map how many times as large each piece of the scan is in the exam; if folded, below 0."""
    grid = alignment.shifts[0].grid
    slopes = np.array([np.gradient(shift.voxels, *grid.spacing) for shift in alignment.shifts])
    a, b, c = slopes + np.eye(3, dtype=np.float32)[..., None, None, None]
    ratio = (a * np.cross(b, c, axis=0)).sum(0) * np.linalg.det(alignment.matrix)
    return Volume(ratio.astype(np.float32), grid)


def _clamped(view: Grid, points: np.ndarray) -> np.ndarray:
    return view.to_ras(np.clip(view.to_indices(points), -0.49, np.subtract(view.shape, 0.51)))


def _unfolded(shifts: tuple[Volume, ...]) -> tuple[Volume, ...]:
    """Smooth the shifts wherever they come near to folding."""
    for _ in range(30):
        tight = volume_ratio(Alignment(shifts=shifts)).voxels < _LEAST_SHARE
        if not tight.any():
            break
        near = ndimage.gaussian_filter(ndimage.maximum_filter(tight, 5).astype(np.float32), 1)
        shifts = tuple(
            s.with_voxels(s.voxels + near * (ndimage.gaussian_filter(s.voxels, 1) - s.voxels))
            for s in shifts
        )
    return shifts


def _features(
    lung: LungShape, points: np.ndarray, grid: Grid, image: Volume | None = None
) -> np.ndarray:
    """Give the distance to the lung's surface, or with an image the vessels inside that surface.

    The chest wall is left out, as the lung slides along it.
    """
    distance = sample(lung.distance, points).reshape(grid.shape)
    if image is None:
        return np.clip(distance, -20, 20)
    blur = np.sqrt(np.maximum((grid.spacing[0] / image.grid.spacing) ** 2 - 1, 0)) / 2
    smooth = ndimage.gaussian_filter(np.nan_to_num(image.voxels.astype(np.float32)), blur)
    values = sample(image.with_voxels(smooth), points).reshape(grid.shape)
    inner, sigma = np.clip(-distance / 4 - 0.5, 0, 1), 12 / grid.spacing
    detail = values - local_mean(values, inner, sigma)
    detail /= np.sqrt(local_mean(detail**2, inner, sigma)) + 1e-20
    return (inner * np.clip(detail, -2, 3) + 4 * np.tanh(distance / 4)).astype(np.float32)


def local_mean(values: np.ndarray, weights: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    """Average with a Gaussian of `sigma` voxels, in which each voxel counts by its weight."""
    total, weight = (ndimage.gaussian_filter(a, sigma) for a in (values * weights, weights))
    return total / np.maximum(weight, 1e-12)
