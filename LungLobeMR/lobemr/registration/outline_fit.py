"""Fitting a scan's outline to the lung mask, where part of the lung may be missing from it."""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import cdist

from lobemr.images.grid import Grid
from lobemr.images.masks import bounding_box
from lobemr.images.resample import respace
from lobemr.images.volume import Volume
from lobemr.registration.alignment import Alignment, centres, grid_around, in_view, sample

_STEP_MM = 3.0
_MOST_POINTS = 2500
_SLAB_MM = 70
# An edge that lies much deeper than this inside the lung is a defect's, and pulls at nothing.
_DEEP_MM = 5.0
# The cost of each term in mm² for each unit squared, for shifts to the right, front and head.
# The terms are x, y, z, 1 and, as the lung's base moves more than its apex, xz, yz and a ramp.
_STIFFNESS = np.array(
    [
        [10, 100, 100, 1e-3, 20, 1e4, 1e4],
        [100, 10, 100, 1e-3, 1e4, 20, 300],
        [100, 100, 10, 1e-3, 100, 20, 10],
    ]
)
# Of each local bend.
_BUMP_STIFFNESS = 0.003
# The centres of smooth local bends, as shares of the lung's size from its middle.
_BUMPS = np.array(
    list(itertools.product((-0.45, -0.15, 0.15, 0.45), (-0.3, 0, 0.3), (-0.45, -0.15, 0.15, 0.45)))
)


class LungShape:
    """The lung mask as `distance` in mm from its surface, negative inside."""

    def __init__(self, lung: Volume) -> None:
        self.view = lung.grid
        margin = round(45 / lung.grid.spacing.min())
        lung = lung.cropped(bounding_box(lung.voxels > 0, margin))
        lung = lung.with_voxels(lung.voxels > 0)
        share = respace(lung, np.maximum(lung.grid.spacing, _STEP_MM), linear=True)
        # Interpolating distances, and not the mask, takes the steps out of thick slices.
        coarse = _signed_distance(share.with_voxels(share.voxels >= share.voxels.max() / 2))
        fine = respace(coarse, np.full(3, _STEP_MM), linear=True)
        distance = _signed_distance(fine.with_voxels(fine.voxels < 0)).voxels
        self.distance = fine.with_voxels(ndimage.gaussian_filter(distance, 0.6))
        self.points = fine.grid.to_ras(np.argwhere(fine.voxels < 0))
        self.centre, self.ml = self.points.mean(0), len(self.points) * fine.grid.voxel_ml
        self.ends = np.percentile(self.points, [1, 99], axis=0)

    def slopes(self, points: np.ndarray, distance: np.ndarray) -> np.ndarray:
        """Find the direction out of the lung at points whose distance is known."""
        return np.column_stack([sample(self.distance, points + mm) - distance for mm in np.eye(3)])

    def near_main_airways(self, points: np.ndarray) -> np.ndarray:
        """Tell which points lie where the trachea and the main bronchi may run."""
        low, high = self.ends
        right, front, up = ((points - (low + high) / 2) / np.maximum(high - low, 1)).T
        return (up > 0.5) | ((up > -0.05) & (np.abs(right) < 0.15) & (np.abs(front) < 0.25))


@dataclass(frozen=True)
class OutlineFit:
    """The share of an outline that is `matched` to within 5 mm of the lung's surface, and the
    share further `outside` of all that is not deep inside.
    """

    outside: float
    matched: float
    cost: float


def find_outline(values: Volume, level: float) -> np.ndarray:
    """Find RAS points where the values cross a level, spread evenly over that surface."""
    points, areas, voxels = [], [], values.voxels.astype(np.float32)
    for axis, step in enumerate(np.eye(3, dtype=int)):
        at = np.argwhere(np.diff(voxels > level, axis=axis))
        before, after = voxels[*at.T], voxels[*(at + step).T]
        points.append(at + np.outer((level - before) / (after - before), step))
        areas.append(np.full(len(at), 1 / values.grid.spacing[axis]))
    total = np.cumsum(np.concatenate(areas))
    if not len(total):
        return np.empty((0, 3))
    chosen = np.searchsorted(total, np.random.default_rng(0).uniform(0, total[-1], _MOST_POINTS))
    return values.grid.to_ras(np.concatenate(points)[chosen])


def fit_outline(outline: np.ndarray, lung: LungShape, view: Grid) -> tuple[Alignment, OutlineFit]:
    """Find the alignment that leaves least of the outline outside the lung. `view` is the scan's.

    An outline outside the lung costs, and lung without an outline does not, so that the lobes do
    not slide away from a defect. The fit is rated after shifting, turning and stretching: the
    bends that follow would make any person's lungs fit.
    """
    middle, free, fits = outline.mean(0), np.eye(3), []
    for grid in (view, lung.view):
        # A few slices would fit at many depths, so their header decides that.
        if (grid.spacing * grid.shape)[grid.slice_axis] < _SLAB_MM:
            free = np.eye(3) - np.outer(*[grid.directions[:, grid.slice_axis]] * 2)
    extent = np.ptp(lung.ends, axis=0)
    basis = _terms(outline - middle, extent)
    # Start where the header says, and on the lung's middle as if after breaths of several depths.
    centred = middle + free @ (lung.centre - middle)
    for place, stretch in [
        (middle, 1),
        (middle, 0.85),
        *((centred, s) for s in (0.8, 1, 1.15, 1.3)),
    ]:
        start = np.eye(3, 7)
        start[:, :3] += free @ np.diag([0, (stretch - 1) / 2, stretch - 1])
        start[:, 3] = place
        start[:, 6] = free @ (0, 0, (stretch - 1) / 2)
        fits.append(_refine(basis[::4, :7], lung, start, free))
    weights = _refine(basis[:, :7], lung, min(fits, key=lambda fit: fit[0])[1], free)[1]
    fit = rate_fit(basis[:, :7] @ weights.T, lung)
    weights = _refine(basis, lung, np.pad(weights, [(0, 0), (0, len(_BUMPS))]), free)[1]
    matrix = np.eye(4)
    matrix[:3] = np.column_stack([weights[:, :3], weights[:, 3] - weights[:, :3] @ middle])
    back = np.linalg.inv(matrix[:3, :3])
    grid = grid_around((lung.ends - matrix[:3, 3]) @ back.T, 12)
    bends = back @ weights[:, 4:] @ _terms(centres(grid) - middle, extent)[:, 4:].T
    shifts = tuple(Volume(bend.reshape(grid.shape), grid) for bend in bends.astype(np.float32))
    return Alignment("outline", matrix, shifts), fit


def rate_fit(points: np.ndarray, lung: LungShape) -> OutlineFit:
    """Measure how well an outline's points lie on the lung's surface."""
    distance = sample(lung.distance, points)
    judged = _judged(points, distance, lung)
    if judged.sum() < 20:
        return OutlineFit(1, 0, np.inf)
    points, distance = points[judged], distance[judged]
    # Across thick slices, the lung's surface is known only to within one of them.
    across = np.abs(lung.slopes(points, distance) @ lung.view.affine[:3, lung.view.slice_axis])
    leeway = np.maximum(5, min(lung.view.spacing.max() / 40, 0.7) * across + 3)
    ratio = (distance / _DEEP_MM) ** 2
    loss = _DEEP_MM**2 * np.where(distance < 0, ratio / (1 + ratio), np.log1p(ratio))
    # What is pushed out of view must not come free.
    cost = loss.mean() + 5 * (1 - judged.mean())
    outside = np.sum(distance > leeway) / max(np.sum(distance >= -5), 1)
    return OutlineFit(outside, np.mean(np.abs(distance) <= 5), cost)


def _signed_distance(mask: Volume) -> Volume:
    outer, inner = (
        ndimage.distance_transform_edt(part, mask.grid.spacing)
        for part in (~mask.voxels, mask.voxels)
    )
    # The surface lies between two voxels' centres.
    half = np.where(mask.voxels, -0.5, 0.5) * mask.grid.spacing.min()
    return mask.with_voxels((outer - inner - half).astype(np.float32))


def _judged(points: np.ndarray, distance: np.ndarray, lung: LungShape) -> np.ndarray:
    """Leave out the airways, and whatever lies beyond the slices that were segmented."""
    return in_view(lung.view, points) & ~((distance > 0) & lung.near_main_airways(points))


def _terms(points: np.ndarray, extent: np.ndarray) -> np.ndarray:
    bumps = np.exp(-cdist(points / max(extent), _BUMPS, "sqeuclidean") / (2 * 0.18**2))
    base = 100 * np.clip(-4 * points[:, 2] / extent[2], 0, 1)
    return np.column_stack(
        [points, np.ones(len(points)), points[:, :2] * points[:, 2:] / 100, -base, bumps]
    )


def _refine(
    basis: np.ndarray, lung: LungShape, weights: np.ndarray, free: np.ndarray
) -> tuple[float, np.ndarray]:
    """Take reweighted Gauss-Newton steps on the cost of `rate_fit`, and give the cost reached."""
    rest = np.eye(*weights.shape)
    stiffness = np.pad(
        _STIFFNESS, [(0, 0), (0, basis.shape[1] - 7)], constant_values=_BUMP_STIFFNESS
    )
    for _ in range(25):
        points = basis @ weights.T
        distance = sample(lung.distance, points)
        slopes = lung.slopes(points, distance)
        judged = _judged(points, distance, lung)
        trust = judged / (1 + (distance / _DEEP_MM) ** 2) ** np.where(distance < 0, 2, 1)
        design = ((slopes @ free)[:, :, None] * basis[:, None]).reshape(-1, weights.size)
        trusted = design.T * trust / max(judged.sum(), 1)
        rest[:, 3] = weights[:, 3]
        strain = weights - rest
        pull = trusted @ distance + (stiffness * strain).ravel()
        step = np.linalg.solve(trusted @ design + np.diag(stiffness.ravel()), pull)
        weights = weights - step.reshape(weights.shape)
    return rate_fit(basis @ weights.T, lung).cost + (stiffness * strain**2).sum(), weights
