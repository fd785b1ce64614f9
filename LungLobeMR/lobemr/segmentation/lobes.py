"""Dividing two labelled lungs into five lobes, and saying how sure that division is."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from lobemr.anatomy import LOBES, LOBES_OF
from lobemr.images.masks import bounding_box
from lobemr.images.separable import transformed
from lobemr.images.volume import Volume
from lobemr.segmentation.lobe_frame import LobeFrame
from lobemr.segmentation.models import Network


class Division(NamedTuple):
    labels: np.ndarray
    # By voxel, the percent chance that it belongs to another lobe.
    doubt: np.ndarray
    # By lobe key, the Dice to expect if the outline is right.
    confidence: dict[str, float]


def find_lobes(image: Volume, sides: np.ndarray, network: Network) -> Division:
    """The lobes of an image in coronal order. Each lung keeps exactly its own voxels."""
    frame = LobeFrame(sides, image.grid.spacing)
    scores = network.scores(frame.network_input(image.voxels)[None])[0]
    return divided(sides, scores, frame.to_stack())


def divided(sides: np.ndarray, scores: np.ndarray, to_stack: list[np.ndarray]) -> Division:
    """Share out the lungs by five lobes' logits, which a matrix by axis brings onto `sides`."""
    lobes, doubt = np.zeros((2, *sides.shape), np.uint8)
    confidence = dict.fromkeys((lobe.key for lobe in LOBES), 0.0)
    for side, its_lobes in LOBES_OF.items():
        lung = sides == side.label
        if not lung.any():
            continue
        box = bounding_box(lung)
        inside = lung[box]
        labels = np.array([lobe.label for lobe in its_lobes], np.uint8)
        chances = transformed(
            softmax(scores[labels - 1], axis=0),
            [matrix[part] for matrix, part in zip(to_stack, box, strict=True)],
        )[:, inside]
        chosen = chances.argmax(axis=0)
        lobes[box][inside] = labels[chosen]
        doubt[box][inside] = np.rint(100 * np.abs(1 - chances.max(axis=0)))
        for index, lobe in enumerate(its_lobes):
            confidence[lobe.key] = _expected_dice(chances[index], chosen == index)
    return Division(lobes, doubt, confidence)


def _expected_dice(chances: np.ndarray, chosen: np.ndarray) -> float:
    """Of the `chosen` voxels with a true lobe that holds each voxel with these chances."""
    return float(2 * chances[chosen].sum() / max(chosen.sum() + chances.sum(), 1))
