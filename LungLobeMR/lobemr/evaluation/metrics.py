"""Overlap of two masks, and distances between their boundaries in mm between voxel centres."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from lobemr.images.grid import Grid

# Set this far apart, no slice holds the nearest point of another.
_SLICES_APART_MM = 1e7


def dice(reference: np.ndarray, prediction: np.ndarray) -> float:
    """Compute Dice's coefficient: 1 when both are empty, 0 when one is."""
    sizes, shared = _counts(reference, prediction)
    return 2 * shared / sum(sizes) if any(sizes) else 1.0


def xor(reference: np.ndarray, prediction: np.ndarray) -> float:
    """Count wrong voxels per voxel of the reference: infinite if it is empty and any are wrong."""
    sizes, shared = _counts(reference, prediction)
    wrong = sum(sizes) - 2 * shared
    if not sizes[0]:
        return math.inf if wrong else 0.0
    return wrong / sizes[0]


def _counts(reference: np.ndarray, prediction: np.ndarray) -> tuple[tuple[int, int], int]:
    if reference.shape != prediction.shape:
        raise ValueError(f"Masks of shapes {reference.shape} and {prediction.shape} differ.")
    sizes = int(np.count_nonzero(reference)), int(np.count_nonzero(prediction))
    return sizes, int(np.count_nonzero(np.logical_and(reference, prediction)))


class Distances(NamedTuple):
    hd: float
    hd95: float
    average: float
    pooled_average: float


class Boundaries:
    """The boundary voxels of up to eight masks, each held in one bit of `bits`.

    A boundary voxel has a face neighbour along `axes` that is outside its mask or the array.
    """

    def __init__(self, bits: np.ndarray, axes: Iterable[int]) -> None:
        inner = bits.copy()
        for axis in axes:
            kept, source = np.moveaxis(inner, axis, 0), np.moveaxis(bits, axis, 0)
            kept[1:] &= source[:-1]
            kept[:-1] &= source[1:]
            kept[0] = kept[-1] = 0
        inner ^= bits
        self._places = np.flatnonzero(inner != 0)
        self._bits = inner.ravel()[self._places]

    def of(self, bit: int) -> np.ndarray:
        """Return one mask's boundary as ascending flat indices."""
        return self._places[self._bits & bit != 0]


def boundary_distances(first: np.ndarray, second: np.ndarray, grid: Grid) -> Distances:
    """Measure the distances between two boundaries: 0 if both are empty, infinite if one is."""
    if not first.size or not second.size:
        return Distances(*[math.inf if first.size or second.size else 0.0] * 4)
    directed = _both_ways(first, second, grid.shape, grid.affine[:3, :3])
    return Distances(
        hd=float(max(way.max() for way in directed)),
        hd95=float(max(np.percentile(way, 95) for way in directed)),
        average=float(max(way.mean() for way in directed)),
        pooled_average=float(np.concatenate(directed).mean()),
    )


def hausdorff_by_slice(first: np.ndarray, second: np.ndarray, grid: Grid, axis: int) -> np.ndarray:
    """Measure the Hausdorff distance in each slice along `axis` that holds either boundary.

    It is infinite for a slice that holds only one.
    """
    slices = [np.unravel_index(places, grid.shape)[axis] for places in (first, second)]
    in_first, in_second = (np.bincount(each, minlength=grid.shape[axis]) > 0 for each in slices)
    in_both = in_first & in_second
    worst = np.where(in_both, 0, math.inf)
    if in_both.any():
        in_plane = [other for other in range(3) if other != axis]
        to_mm = np.zeros((3, 3))
        to_mm[:2, in_plane] = np.linalg.qr(grid.affine[:3, in_plane], mode="r")
        to_mm[2, axis] = _SLICES_APART_MM
        kept = [in_both[each] for each in slices]
        directed = _both_ways(first[kept[0]], second[kept[1]], grid.shape, to_mm)
        for each, keep, way in zip(slices, kept, directed, strict=True):
            np.maximum.at(worst, each[keep], way)
    return worst[in_first | in_second]


def _both_ways(
    first: np.ndarray, second: np.ndarray, shape: tuple[int, ...], to_mm: np.ndarray
) -> list[np.ndarray]:
    """Measure from each voxel of one boundary to the nearest of the other, and back."""
    places = first, second
    points = [np.column_stack(np.unravel_index(each, shape)) @ to_mm.T for each in places]
    directed = []
    for start, goal in ((0, 1), (1, 0)):
        lengths = np.zeros(len(places[start]))
        # Voxels on both boundaries need no search, and in a good result they are many.
        apart = ~np.isin(places[start], places[goal], assume_unique=True, kind="sort")
        if apart.any():
            tree = KDTree(points[goal], leafsize=32, balanced_tree=False, compact_nodes=False)
            lengths[apart] = tree.query(points[start][apart])[0]
        directed.append(lengths)
    return directed
