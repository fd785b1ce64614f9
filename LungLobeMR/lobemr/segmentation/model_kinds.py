"""Running each kind of model in the way it was trained. All take an image in coronal order."""

import numpy as np

from lobemr.anatomy.sides import label_sides
from lobemr.errors import InputError
from lobemr.images.masks import large_parts, profiles
from lobemr.images.volume import Volume
from lobemr.segmentation.astley.sfcm import lung_by_clusters
from lobemr.segmentation.astley.windows import lung_by_windows
from lobemr.segmentation.lobes import Division, find_lobes
from lobemr.segmentation.lungs import find_lungs
from lobemr.segmentation.model_folder import LOBE_FRAME, SLICES, WINDOWS
from lobemr.segmentation.models import SHIPPED_MODELS, FuzzyClusters, Network
from lobemr.segmentation.pusterla.predicting import lobes_by_pictures, lung_by_pictures

_STRAY_SHARE = 0.15
_LEAST_AREA_CM2 = 15
_BEYOND_DOUBT = 0.96
_NO_LUNGS = (
    "The chosen model found no pair of lungs. Check that this is a chest MR of the kind that it "
    "was made for, or use the shipped models."
)


def lungs_by(image: Volume, model: Network | FuzzyClusters) -> tuple[np.ndarray, float]:
    """Side labels, and the model's certainty."""
    if isinstance(model, FuzzyClusters):
        chances = lung_by_clusters(image, model.clusters)
    elif model.preprocessing == SLICES:
        sides, certainty = find_lungs(image, model)
        if certainty < _BEYOND_DOUBT and model.folder != SHIPPED_MODELS / "lung":
            # An older network never learnt what is no chest, so the shipped one may refuse.
            find_lungs(image, Network(SHIPPED_MODELS / "lung"))
        return sides, certainty
    elif model.preprocessing == WINDOWS:
        chances = lung_by_windows(image, model)
    else:
        chances = lung_by_pictures(image, model)
    return sides_from_chances(image.with_voxels(chances))


def lobes_by(image: Volume, sides: np.ndarray, model: Network) -> Division:
    if model.preprocessing == LOBE_FRAME:
        return find_lobes(image, sides, model)
    return lobes_by_pictures(image, sides, model)


def sides_from_chances(chances: Volume) -> tuple[np.ndarray, float]:
    """Side labels, which go by position alone, and the mean chance of what was kept."""
    lung = large_parts(chances.voxels > 0.5, _STRAY_SHARE)
    spacing = chances.grid.spacing
    largest_section = max(
        profile.max() * spacing.prod() / step
        for profile, step in zip(profiles(lung), spacing, strict=True)
    )
    if largest_section < 100 * _LEAST_AREA_CM2:
        raise InputError(_NO_LUNGS)
    try:
        sides = label_sides(chances.with_voxels(lung)).voxels
    except InputError as error:
        raise InputError(_NO_LUNGS) from error
    return sides, float(chances.voxels[lung].mean())
