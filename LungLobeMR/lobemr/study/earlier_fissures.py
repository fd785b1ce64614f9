"""Carrying the fissures of one visit into the lungs of another."""

import numpy as np
from scipy import ndimage

from lobemr.anatomy.anatomy import Anatomy
from lobemr.images.masks import bounding_box
from lobemr.images.volume import Volume

# Below this share of a lung that lands in the earlier one, the two are too unlike.
_LEAST_OVERLAP = 0.75


def carry_fissures(earlier: Volume, labels: Volume, anatomy: Anatomy) -> Volume | None:
    """Divide the lungs of `labels` as those of `earlier` are, and keep their outline.

    Each lung is moved and stretched along the body's axes to fit the earlier one, which allows
    for position, growth and depth of breath. Returns None if they still do not fit.
    """
    voxels = labels.voxels.copy()
    for lung in anatomy.lungs:
        lobes = [lobe.label for lobe in anatomy.lobes_of(lung)]
        old_mask, mask = (np.isin(each.voxels, lobes) for each in (earlier, labels))
        if not mask.any():
            continue
        if not old_mask.any():
            return None
        old = earlier.cropped(bounding_box(old_mask))
        inside = np.isin(old.voxels, lobes)
        _, old_centre, old_spread = _measure_extent(inside, old)
        points, centre, spread = _measure_extent(mask, labels)
        at = old.grid.to_indices((points - centre) * old_spread / spread + old_centre).T
        landed = ndimage.map_coordinates(inside.view(np.uint8), at, order=0, mode="grid-constant")
        if landed.mean() < _LEAST_OVERLAP:
            return None
        depths = [
            ndimage.map_coordinates(_depth_in(old, lobe, inside), at, order=1, mode="nearest")
            for lobe in lobes
        ]
        voxels[mask] = np.take(lobes, np.argmax(depths, axis=0))
    return labels.with_voxels(voxels)


def _measure_extent(mask: np.ndarray, volume: Volume) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the positions of a mask's voxels, their centre, and their spread along each axis."""
    points = volume.grid.to_ras(np.argwhere(mask))
    # A thick slice has an extent of its own.
    within_voxel = (volume.grid.affine[:3, :3] ** 2).sum(axis=1) / 12
    return points, points.mean(axis=0), np.sqrt(points.var(axis=0) + within_voxel)


def _depth_in(labels: Volume, lobe: int, lung: np.ndarray) -> np.ndarray:
    """Measure how much nearer each voxel is to this lobe than to the others, in millimetres.

    Unlike labels, that can be interpolated between thick slices.
    """
    own = labels.voxels == lobe
    others = lung & ~own
    if not own.any() or not others.any():
        return np.full(own.shape, 1e6 if own.any() else -1e6)
    to_own, to_others = (
        ndimage.distance_transform_edt(~part, sampling=labels.grid.spacing)
        for part in (own, others)
    )
    return to_others - to_own
