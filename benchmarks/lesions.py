"""Bright balls painted into real MR, as mucus and consolidation would show."""

import numpy as np
from cases import Case
from scipy import ndimage

from lobemr.anatomy.structures import LUNGS
from lobemr.images.volume import Volume

DIAMETERS_MM = (10, 40)


def with_lesions(
    case: Case, at_pleura: bool, rng: np.random.Generator
) -> tuple[Volume, np.ndarray]:
    """The image with a ball in each lung, cut to the lung, and the mask of the two balls.

    A ball lies anywhere in the lung, or is centred within 8 mm of the pleura. It is between as
    bright as the tissue around the lungs and as bright as the brightest twentieth of the image.
    """
    voxels, spacing = case.image.voxels.astype(np.float32), case.image.grid.spacing
    lung = case.lungs.voxels > 0
    outside_mm = ndimage.distance_transform_edt(~lung, spacing)
    wall = np.median(voxels[(outside_mm > 5) & (outside_mm < 20)])
    near_pleura = ndimage.distance_transform_edt(lung, spacing) <= 8
    painted = np.zeros_like(lung)
    for side in LUNGS:
        inside = case.lungs.voxels == side.label
        if not inside.any():
            continue
        centre = rng.choice(np.argwhere(inside & near_pleura if at_pleura else inside))
        offsets = np.ix_(*map(np.subtract, map(np.arange, lung.shape), centre))
        squared = sum((offset * step) ** 2 for offset, step in zip(offsets, spacing, strict=True))
        ball = inside & (squared <= (rng.uniform(*DIAMETERS_MM) / 2) ** 2)
        brightness = rng.uniform(wall, max(wall, np.percentile(voxels, 95)))
        voxels[ball] = brightness * rng.normal(1, 0.05, ball.sum())
        painted |= ball
    return case.image.with_voxels(voxels), painted
