"""Vessel trees grown inside lobes, so that they thin out toward the fissures as real ones do."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from lobemr.anatomy.structures import LEFT_LUNG, LOBES_OF

_POINTS_PER_ML = 3.0


class _Branches(NamedTuple):
    starts: np.ndarray
    ends: np.ndarray
    radii: np.ndarray


def vessel_density(lobes: np.ndarray, spacing: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The share of each voxel that is blood, for a lobe map in coronal order."""
    voxel_ml = float(np.prod(spacing)) / 1000
    inside = np.flatnonzero(lobes)
    chosen = rng.choice(inside, int(len(inside) * voxel_ml * _POINTS_PER_ML))
    points = np.column_stack(np.unravel_index(chosen, lobes.shape)) * spacing
    point_labels = lobes.ravel()[chosen]
    # Trees stop at different depths, as images resolve small vessels to different degrees.
    smallest_ml = rng.choice([1.0, 1.5, 2.5, 4.0, 7.0])
    trunk_mm, taper = rng.uniform(3.6, 5.8), rng.uniform(0.33, 0.41)
    trees = []
    for lung, lung_lobes in LOBES_OF.items():
        in_lung = np.isin(point_labels, [lobe.label for lobe in lung_lobes])
        if in_lung.sum() < 20:
            continue
        hilum = _hilum(points[in_lung], medial=-1 if lung is LEFT_LUNG else 1)
        # Arteries enter above and behind the veins.
        for offset in ((4, -12, 0), (-6, 14, 0)):
            root = hilum + offset + rng.normal(0, 6, 3)
            trees += _grow(
                points[in_lung], point_labels[in_lung], root, smallest_ml, trunk_mm, taper, rng
            )
    branches = _Branches(*(np.concatenate(part) for part in zip(*trees, strict=True)))
    return _drawn(branches, lobes.shape, spacing, rng)


def _hilum(points: np.ndarray, medial: int) -> np.ndarray:
    """On the lung's inner face, level with its centroid and a little above it."""
    centre = points.mean(axis=0) + np.array([-4, -8, 0])
    level = np.argsort(np.linalg.norm((points - centre)[:, :2], axis=1))[: len(points) // 12 + 2]
    return np.array([*centre[:2], medial * (np.percentile(medial * points[level, 2], 97) + 3)])


def _grow(
    points: np.ndarray,
    lobe_labels: np.ndarray,
    root: np.ndarray,
    smallest_ml: float,
    trunk_mm: float,
    taper: float,
    rng: np.random.Generator,
) -> list[_Branches]:
    """Volume halving: a branch heads for the middle of the tissue it feeds, then divides it."""
    _, territory = np.unique(lobe_labels, return_inverse=True)
    starts = np.tile(root, (territory.max() + 1, 1))
    generations = []
    while len(points):
        counts = np.bincount(territory)
        centres = _sums(points, territory) / counts[:, None]
        volumes_ml = counts / _POINTS_PER_ML
        last = volumes_ml < 2 * smallest_ml
        reach = np.where(last, 0.95, rng.uniform(0.2, 0.5, len(counts)))
        ends = starts + reach[:, None] * (centres - starts)
        generations.append(_Branches(starts, ends, trunk_mm * (volumes_ml / 1000) ** taper))

        offsets = points - centres[territory]
        normals = _dividing_normals(offsets, territory, centres - starts, rng)
        beyond = np.einsum("ij,ij->i", offsets, normals[territory])
        spread = np.sqrt(np.bincount(territory, beyond**2) / counts)
        half = beyond > (spread * rng.uniform(-0.5, 0.5, len(counts)))[territory]
        growing = ~last[territory]
        points = points[growing]
        children, territory = np.unique((2 * territory + half)[growing], return_inverse=True)
        starts = ends[children // 2]
    return generations


def _dividing_normals(
    offsets: np.ndarray, territory: np.ndarray, headings: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Each territory's longest axis, leaning across its branch so that the tree fans out."""
    headings = headings / (np.linalg.norm(headings, axis=1, keepdims=True) + 1e-6)
    along = np.einsum("ij,ij->i", offsets, headings[territory])
    flattening = rng.uniform(0.4, 0.95, len(headings))
    offsets = offsets - (along * flattening[territory])[:, None] * headings[territory]
    scatter = _sums((offsets[:, :, None] * offsets[:, None, :]).reshape(-1, 9), territory)
    return np.linalg.eigh(scatter.reshape(-1, 3, 3))[1][:, :, -1] + rng.normal(
        0, 0.2, headings.shape
    )


def _sums(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return np.column_stack([np.bincount(groups, column) for column in values.T])


def _drawn(
    branches: _Branches, shape: tuple[int, ...], spacing: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Scatter equal droplets of blood through every branch, and count them by voxel."""
    droplet_mm3 = 0.4
    spans = branches.ends - branches.starts
    lengths = np.linalg.norm(spans, axis=1)
    droplets = np.ceil(np.pi * branches.radii**2 * lengths / droplet_mm3).astype(int)
    owner = np.repeat(np.arange(len(lengths)), droplets)
    along = ((np.arange(len(owner)) - (np.cumsum(droplets) - droplets)[owner]) / droplets[owner])[
        :, None
    ]
    bends = rng.normal(0, 0.18, spans.shape) * lengths[:, None]
    positions = branches.starts[owner] + along * (spans[owner] + (1 - along) * bends[owner])
    positions += rng.uniform(-0.85, 0.85, positions.shape) * branches.radii[owner, None]
    cells = np.ravel_multi_index(tuple(np.rint(positions / spacing).astype(int).T), shape, "clip")
    counts = np.bincount(cells, minlength=int(np.prod(shape))).reshape(shape).astype(np.float32)
    blood = counts * np.float32(droplet_mm3 / np.prod(spacing))
    return np.minimum(ndimage.gaussian_filter(blood, (0, 0.4, 0.4), truncate=2), 1)
