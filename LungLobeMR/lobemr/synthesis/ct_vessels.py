"""Real vessels for the lobe model: those of a CT's lobes, moved into other people's lobes."""

from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from lobemr.anatomy.structures import LOBES_OF
from lobemr.images.masks import bounding_box, nearest_labels
from lobemr.images.orientation import reorient
from lobemr.images.resample import resample, respace
from lobemr.images.volume import Volume
from lobemr.segmentation.lobes import find_lobes
from lobemr.segmentation.models import Network
from lobemr.synthesis.ct_lungs import label_ct
from lobemr.synthesis.reshaping import warp_body

_FINE_MM, _OUTLINE_MM = 1.5, 2.5
# The lobe model's fissures may be moved this far.
_LEEWAY_MM = 12
_BLOOD_HU = 40
# A smaller lobe has no shape to warp by.
_LEAST_VOXELS = 2000


def lobes_and_blood(ct: Volume, source: Network | Volume, spacing: np.ndarray) -> np.ndarray:
    """Stack a CT's lobes, given or model-labelled, and its share of blood as bytes at `spacing`."""
    coarse, fine = (
        respace(reorient(ct), np.full(3, mm), linear=True) for mm in (_OUTLINE_MM, _FINE_MM)
    )
    outline = source if isinstance(source, Volume) else coarse.with_voxels(label_ct(coarse).sides)
    outline = resample(outline, fine.grid, linear=False)
    box = bounding_box(outline.voxels > 0, 4)
    fine, lobes = fine.cropped(box), outline.voxels[box]
    blood = _blood_share(fine.voxels.astype(np.float32), lobes > 0)
    if isinstance(source, Network):
        picture = fine.with_voxels(np.where(lobes > 0, blood, 1))
        lobes = _between_vessels(find_lobes(picture, lobes, source).labels, blood)
    return np.stack(
        [
            respace(fine.with_voxels(lobes), spacing, linear=False).voxels,
            255 * respace(fine.with_voxels(blood), spacing, linear=True).voxels,
        ]
    ).astype(np.uint8)


def moved_vessels(
    lobes: np.ndarray, donors: Sequence[np.ndarray], rng: np.random.Generator
) -> np.ndarray:
    """Fill each lung of `lobes` with the blood of one of `donors`, warped lobe by lobe."""
    moved = np.zeros(lobes.shape, np.uint8)
    for lung_lobes in LOBES_OF.values():
        their_lobes, blood = donors[int(rng.integers(len(donors)))]
        for lobe in lung_lobes:
            source, target = their_lobes == lobe.label, lobes == lobe.label
            if min(source.sum(), target.sum()) > _LEAST_VOXELS:
                here, there = bounding_box(source, 8), bounding_box(target, 8)
                warped = warp_body((blood * source)[here], source[here], target[there], stretch=1)
                moved[there] += warped * target[there]
    return moved


def _blood_share(hu: np.ndarray, lung: np.ndarray) -> np.ndarray:
    """How far each voxel rises above the parenchyma around it, without the pleura's rim."""
    clear = lung & (hu < np.percentile(hu[lung], 70))
    total, count = (ndimage.uniform_filter(each, 15) for each in (hu * clear, clear.astype("f")))
    # Dependent lung is denser, which is no vessel.
    parenchyma = np.where(count > 0.02, total / np.maximum(count, 0.02), np.median(hu[lung]))
    share = (ndimage.gaussian_filter(hu, 0.5) - parenchyma - 20) / (_BLOOD_HU - parenchyma)
    return np.clip(share, 0, 1) * ndimage.binary_erosion(lung, iterations=2)


def _between_vessels(lobes: np.ndarray, blood: np.ndarray) -> np.ndarray:
    """Move each fissure into the gap between the lobes' vessels, by flooding from their cores."""
    vessels = ndimage.gaussian_filter(blood, 0.6) > 0.06
    gap = ndimage.distance_transform_edt(~vessels).astype(np.float32)
    reach = 2 * round(_LEEWAY_MM / _FINE_MM / 1.4) + 1
    moved = np.zeros_like(lobes)
    for lung_lobes in LOBES_OF.values():
        lung = np.isin(lobes, [lobe.label for lobe in lung_lobes])
        continued = nearest_labels(lobes * lung, np.ones(3))
        far = ndimage.minimum_filter(continued, reach) == ndimage.maximum_filter(continued, reach)
        height = np.where(lung, ndimage.gaussian_filter(gap, 0.7), gap[lung].max())
        flooded = sitk.MorphologicalWatershedFromMarkers(
            *map(sitk.GetImageFromArray, (height, continued * (far & lung))),
            markWatershedLine=False,
        )
        flooded = sitk.GetArrayFromImage(flooded)
        votes = [
            ndimage.gaussian_filter((flooded == lobe.label) * lung * 1.0, 2.5)
            for lobe in lung_lobes
        ]
        moved[lung] = lung_lobes[0].label + np.argmax(votes, axis=0)[lung]
    return moved
