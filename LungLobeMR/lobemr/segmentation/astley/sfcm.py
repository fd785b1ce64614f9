"""Spatial fuzzy c-means after a bilateral filter: the conventional method of the comparison.

In the paper a person picks the clusters. Here the darkest inside the body are taken for lung.
"""

import itertools

import numpy as np
from scipy import ndimage

from lobemr.images.brightness import brightness_range, normalise_brightness
from lobemr.images.resample import resample, respace
from lobemr.images.volume import Volume
from lobemr.segmentation.astley.windows import otsu_threshold

WINDOW = 5
_MOST_ITERATIONS, _LEAST_CHANGE = 20, 0.02
_FINEST_PIXEL_MM, _THINNEST_SLICE_MM = 2.0, 4.0
_SPACE_SIGMA, _RANGE_SIGMA = 1.5, 0.1
_BRIDGE_MM = 12
_MOST_OUTSIDE_SHARE = 0.1


def lung_by_clusters(image: Volume, clusters: int) -> np.ndarray:
    """Each voxel's membership of the lung."""
    thickness = np.where(np.array(image.grid.shape) == 1, np.inf, image.grid.spacing)
    across = 1 if thickness[1] > 1.5 * thickness[0] else 0
    least = np.where(np.arange(3) == across, _THINNEST_SLICE_MM, _FINEST_PIXEL_MM)
    coarse = respace(image, np.maximum(image.grid.spacing, least), linear=True)
    slices = coarse.voxels.swapaxes(0, across)
    if _is_noise(slices):
        return np.zeros(image.grid.shape, np.float32)
    pictures = bilateral(np.minimum(normalise_brightness(slices, *brightness_range(slices)), 1))
    centres, memberships = spatial_fuzzy_c_means(pictures, clusters)
    dark = memberships[centres <= max(otsu_threshold(pictures), centres.min())].sum(axis=0)
    lung = dark * _enclosed(dark > 0.5, coarse.grid.spacing[2])
    return resample(coarse.with_voxels(lung.swapaxes(0, across)), image.grid, linear=True).voxels


def bilateral(pictures: np.ndarray) -> np.ndarray:
    """Within each slice, the mean of neighbours that are near in both place and brightness."""
    reach = WINDOW // 2
    padded = np.pad(pictures, ((0, 0), (reach, reach), (reach, reach)), mode="edge")
    total, weights = np.zeros((2, *pictures.shape), np.float32)
    for row, column in itertools.product(range(WINDOW), repeat=2):
        other = padded[:, row : row + pictures.shape[1], column : column + pictures.shape[2]]
        distance = ((row - reach) ** 2 + (column - reach) ** 2) / _SPACE_SIGMA**2
        weight = np.exp(-(distance + ((other - pictures) / _RANGE_SIGMA) ** 2) / 2)
        total += weight * other
        weights += weight
    return total / weights


def spatial_fuzzy_c_means(pictures: np.ndarray, clusters: int) -> tuple[np.ndarray, np.ndarray]:
    """The centres, and memberships as (clusters, slices, rows, columns). m = 2 and p = q = 1."""
    centres = np.linspace(pictures.min(), pictures.max(), 2 * clusters + 1, dtype=np.float32)[1::2]
    memberships = memberships_of(pictures, centres)
    for _ in range(_MOST_ITERATIONS):
        weights = (memberships**2).reshape(clusters, -1)
        centres = weights @ pictures.ravel() / np.maximum(weights.sum(axis=1), 1e-30)
        former, memberships = memberships, memberships_of(pictures, centres)
        if np.abs(memberships - former).max() < _LEAST_CHANGE:
            break
    return centres, memberships


def memberships_of(pictures: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """By closeness to each centre, reweighted by the memberships in the window around."""
    own = 1 / np.maximum((pictures - centres[:, None, None, None]) ** 2, 1e-12)
    own /= own.sum(axis=0)
    own *= ndimage.uniform_filter(own, (1, 1, WINDOW, WINDOW))
    return own / own.sum(axis=0)


def _is_noise(slices: np.ndarray) -> bool:
    """Clustering finds dark patches in anything, but in noise no pixel is like those near it."""
    return bool(np.mean((slices[..., 3:] - slices[..., :-3]) ** 2) > 1.4 * slices.var())


def _enclosed(dark: np.ndarray, pixel_mm: float) -> np.ndarray:
    """The dark regions of each slice that have tissue to their left and right, and their rim."""
    tissue = ndimage.grey_opening(~dark, (1, 2, 2))
    between = (
        np.maximum.accumulate(tissue, 2) & np.maximum.accumulate(tissue[..., ::-1], 2)[..., ::-1]
    )
    # Airways and ribs are thin bridges from the lung to the air outside.
    bridge = 2 * max(round(_BRIDGE_MM / pixel_mm / 2), 1) + 1
    in_plane = np.zeros((3, 3, 3), bool)
    in_plane[1] = ndimage.generate_binary_structure(2, 1)
    parts, _ = ndimage.label(ndimage.grey_opening(dark, (1, bridge, bridge)), in_plane)
    outside = np.bincount(parts.ravel(), ~between.ravel()) / np.maximum(
        np.bincount(parts.ravel()), 1
    )
    cores = (outside < _MOST_OUTSIDE_SHARE)[parts] & (parts > 0)
    grown = ndimage.binary_dilation(cores, in_plane, bridge // 2 + 1, mask=dark & between)
    return ndimage.binary_dilation(grown, in_plane)
