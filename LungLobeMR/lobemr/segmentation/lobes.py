"""Dividing two labelled lungs into five lobes, and saying how sure that division is."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.special import softmax

from lobemr.anatomy.lobe_frame import LobeFrame, linear_contrast
from lobemr.anatomy.structures import LOBES, LOBES_OF
from lobemr.images.masks import bounding_box
from lobemr.images.separable import resample_axes
from lobemr.images.volume import Volume
from lobemr.segmentation.average_lobes import atlas_chances, cross_section_chances, is_cross_section
from lobemr.segmentation.models import Network

# Noise alone is near 0, breath-hold gradient echo below 0.9, and clear vessels above 1.2.
_SKEW_FROM_NONE_TO_CLEAR = (0.85, 1.35)
_LEAST_CELLS = 200


class Division(NamedTuple):
    labels: np.ndarray
    # By voxel, the percent chance that it belongs to another lobe.
    doubt: np.ndarray
    # By lobe key, the Dice to expect if the outline is right.
    confidence: dict[str, float]


@dataclass(frozen=True)
class FrameSettings:
    """How a lobe network is run. Each pair is for an image with no vessels, and with clear ones."""

    # The atlas steadies the network where that has little to go on, as in a few slices.
    atlas_shares: tuple[float, float] = (0.3, 0.3)
    # The answer sways with where the cells fall, so a second pass shifts them by one.
    passes: tuple[int, int] = (2, 1)
    # Vessels then count only as far as the image clearly shows them.
    hides_faint_vessels: bool = True

    def __post_init__(self) -> None:
        (none, clear), (first, second) = self.atlas_shares, self.passes
        if not (0 <= none <= 1 and 0 <= clear <= 1 and {first, second} <= {1, 2}):
            raise ValueError("The atlas's shares or the passes are out of range.")


def find_lobes(image: Volume, sides: np.ndarray, network: Network) -> Division:
    """The lobes of an image in coronal order. Each lung keeps exactly its own voxels."""
    if is_cross_section(image.grid):
        # The network has only ever seen coronal slices alone.
        chances = cross_section_chances(sides > 0, image.grid)
        return divide_into_lobes(
            sides, np.log(chances), [np.eye(n, dtype=np.float32) for n in sides.shape]
        )
    frame = LobeFrame(sides, image.grid.spacing)
    chances = predict_chances(frame.network_input(image.voxels), network)
    return divide_into_lobes(sides, np.log(chances + 1e-9), frame.to_stack())


def predict_chances(inputs: np.ndarray, network: Network) -> np.ndarray:
    """Predict each lobe's chance in the frame."""
    settings = network.settings(FrameSettings)
    trust = vessel_visibility(linear_contrast(inputs[-1]), inputs[0] + inputs[1])
    if settings.hides_faint_vessels:
        inputs = np.concatenate([inputs[:-1], trust * inputs[-1:]])
    chances = chances_by_lung(network.scores(inputs[None])[0])
    if settings.passes[trust == 1] == 2:
        shifted = chances_by_lung(network.scores(np.roll(inputs, (1, 2, 2), (1, 2, 3))[None])[0])
        chances = (chances + np.roll(shifted, -1, (1, 2, 3))) / 2
    vote = float(np.interp(trust, (0, 1), settings.atlas_shares))
    return (1 - vote) * chances + vote * atlas_chances()


def chances_by_lung(scores: np.ndarray) -> np.ndarray:
    """From five lobes' logits, each lobe's chance among the lobes of its lung."""
    by_lung = ([lobe.label - 1 for lobe in lobes] for lobes in LOBES_OF.values())
    return np.concatenate([softmax(scores[channels], axis=0) for channels in by_lung])


def divide_into_lobes(
    sides: np.ndarray, scores: np.ndarray, to_stack: list[np.ndarray]
) -> Division:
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
        chances = resample_axes(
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


def vessel_visibility(contrast: np.ndarray, lung_share: np.ndarray) -> float:
    """From 0 to 1, for a picture in the lobe frame.

    Noise strays as far below its surroundings as above, while vessels are only ever brighter.
    """
    whole = lung_share > 0.95
    # A thin stack has no cell with lung before and behind it.
    for box in ((3, 5, 5), (1, 7, 7)):
        core = ndimage.minimum_filter(whole, box)
        if core.sum() >= _LEAST_CELLS:
            detail = (contrast - ndimage.uniform_filter(contrast, (1, 7, 7)))[core]
            skew = np.mean((detail - detail.mean()) ** 3) / (detail.std() + 1e-4) ** 3
            return float(np.interp(skew, _SKEW_FROM_NONE_TO_CLEAR, (0, 1)))
    return 0.0
