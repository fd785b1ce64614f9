"""Disease painted into test images. None of it shares code with the painting for training."""

from dataclasses import replace

import numpy as np
from cases import Case
from scipy import ndimage

from lobemr.anatomy.structures import LUNG_OF, LUNGS, Structure
from lobemr.images.masks import nearest_labels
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
    wall = _wall_brightness(case)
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


def with_solid_lobe(case: Case, label: int, rng: np.random.Generator) -> Case:
    return _filled(case, case.lobes.voxels == label, case.lobes.voxels, rng)


def with_collapsed_middle_lobe(case: Case, rng: np.random.Generator) -> Case:
    """The lobe as a wedge of a quarter to a half of its volume, with its base on the heart."""
    lobes, spacing = case.lobes.voxels, case.lobes.grid.spacing
    cells = np.argwhere(lobes == 4)
    back, down, left = (cells * spacing - (cells * spacing).mean(axis=0)).T
    height = np.abs(down - np.polyfit(back, down, 1)[0] * back / 2)
    narrowness = height - rng.uniform(0.2, 0.4) * left
    wedge = np.zeros(lobes.shape, bool)
    wedge[tuple(cells[narrowness < np.quantile(narrowness, rng.uniform(0.25, 0.5))].T)] = True
    neighbours = nearest_labels(lobes * np.isin(lobes, (3, 5)), spacing)
    return _filled(case, wedge, np.where((lobes == 4) & ~wedge, neighbours, lobes), rng)


def with_effusion(case: Case, side: int, rng: np.random.Generator) -> Case:
    """Fluid in a fifth to a half of one lung's space, behind and below a tilted level."""
    tilt = rng.uniform(0.1, 1.2)
    cells = np.argwhere(case.lungs.voxels == side)
    depth = cells * case.lungs.grid.spacing @ (np.cos(tilt), np.sin(tilt), 0)
    fluid = np.zeros(case.lungs.grid.shape, bool)
    fluid[tuple(cells[depth > np.quantile(depth, rng.uniform(0.5, 0.8))].T)] = True
    return _filled(case, fluid, case.lobes.voxels * ~fluid, rng)


def without_lung(case: Case, side: int, rng: np.random.Generator) -> Case:
    gone = case.lungs.voxels == side
    return _filled(case, gone, case.lobes.voxels * ~gone, rng)


def resected(case: Case, lobe: Structure, lost: float) -> Volume:
    """The lobes, with the base of one lung raised by the share `lost` of that lobe's volume."""
    lobes = case.lobes.voxels.copy()
    cells = np.argwhere(case.lungs.voxels == LUNG_OF[lobe].label)
    lowest = np.argsort(-cells[:, 1])[: round(lost * np.count_nonzero(lobes == lobe.label))]
    lobes[tuple(cells[lowest].T)] = 0
    return case.lobes.with_voxels(lobes)


def _filled(case: Case, region: np.ndarray, lobes: np.ndarray, rng: np.random.Generator) -> Case:
    """Paint `region` from 0.7 to 1.4 times as bright as the wall, evenly or mottled."""
    voxels, spacing = case.image.voxels.astype(np.float32), case.image.grid.spacing
    mottle = ndimage.gaussian_filter(rng.normal(size=region.shape), rng.uniform(2, 8) / spacing)
    tissue = 1 + rng.uniform(0.02, 0.15) * mottle / mottle.std()
    tissue *= _wall_brightness(case) * rng.uniform(0.7, 1.4)
    # Voxels at the pleura are partly lung, and must not be left as a dark seam.
    rim = ndimage.maximum_filter(region, 3) & (case.lungs.voxels == 0)
    voxels = np.where(region, tissue, np.where(rim, np.maximum(voxels, 0.85 * tissue), voxels))
    return replace(
        case,
        image=case.image.with_voxels(voxels),
        lungs=case.lungs.with_voxels(case.lungs.voxels * (lobes > 0)),
        lobes=case.lobes.with_voxels(lobes),
    )


def _wall_brightness(case: Case) -> float:
    outside_mm = ndimage.distance_transform_edt(case.lungs.voxels == 0, case.image.grid.spacing)
    return np.median(case.image.voxels[(outside_mm > 5) & (outside_mm < 20)].astype(np.float32))
