"""Running each kind of model in the way it was trained. All take an image in coronal order."""

import numpy as np

from lobemr.images.volume import Volume
from lobemr.segmentation.astley.sfcm import lung_by_clusters
from lobemr.segmentation.astley.windows import lung_by_windows
from lobemr.segmentation.lobes import Division, find_lobes
from lobemr.segmentation.lungs import find_lungs
from lobemr.segmentation.model_folder import LOBE_FRAME, SLICES, WINDOWS
from lobemr.segmentation.models import FuzzyClusters, Network
from lobemr.segmentation.outlines import sides_from_chances
from lobemr.segmentation.pusterla.predicting import lobes_by_pictures, lung_by_pictures


def lungs_by(image: Volume, model: Network | FuzzyClusters) -> tuple[np.ndarray, float]:
    """Side labels, and the model's certainty."""
    if isinstance(model, FuzzyClusters):
        chances = lung_by_clusters(image, model.clusters)
    elif model.preprocessing == SLICES:
        return find_lungs(image, model)
    elif model.preprocessing == WINDOWS:
        chances = lung_by_windows(image, model)
    else:
        chances = lung_by_pictures(image, model)
    return sides_from_chances(image.with_voxels(chances))


def lobes_by(image: Volume, sides: np.ndarray, model: Network) -> Division:
    if model.preprocessing == LOBE_FRAME:
        return find_lobes(image, sides, model)
    return lobes_by_pictures(image, sides, model)
