"""Dividing two labelled lungs into five lobes."""

import numpy as np
from scipy.special import softmax

from lobemr.anatomy import LOBES_OF
from lobemr.images.masks import bounding_box
from lobemr.images.separable import transformed
from lobemr.images.volume import Volume
from lobemr.segmentation.lobe_frame import LobeFrame
from lobemr.segmentation.models import Network


def find_lobes(image: Volume, sides: np.ndarray, network: Network) -> np.ndarray:
    """Lobe labels for an image in coronal order. Each lung keeps exactly its own voxels."""
    frame = LobeFrame(sides, image.grid.spacing)
    scores = network.scores(frame.network_input(image.voxels)[None])[0]
    to_stack = frame.to_stack()
    lobes = np.zeros(sides.shape, np.uint8)
    for side, its_lobes in LOBES_OF.items():
        lung = sides == side.label
        if not lung.any():
            continue
        box = bounding_box(lung)
        labels = np.array([lobe.label for lobe in its_lobes], np.uint8)
        probabilities = transformed(
            softmax(scores[labels - 1], axis=0),
            [matrix[part] for matrix, part in zip(to_stack, box, strict=True)],
        )
        lobes[box][lung[box]] = labels[probabilities[:, lung[box]].argmax(axis=0)]
    return lobes
