"""The three fissures, and the labels on either side of each."""

from dataclasses import dataclass

import numpy as np

from lobemr.anatomy.structures import (
    LEFT_LOWER,
    LEFT_LUNG,
    LEFT_UPPER,
    LOBES_OF,
    RIGHT_LOWER,
    RIGHT_LUNG,
    RIGHT_MIDDLE,
    RIGHT_UPPER,
    Structure,
)

# While fissures are drawn, a label map holds lobes 1 to 5 and these for lung in no lobe yet.
UNDIVIDED = {LEFT_LUNG: 6, RIGHT_LUNG: 7}


@dataclass(frozen=True)
class Fissure:
    """`key` names it in options and files. `normal` is its usual upward direction, in RAS."""

    key: str
    name: str
    lung: Structure
    above: tuple[int, ...]
    below: tuple[int, ...]
    normal: tuple[float, float, float]


LEFT_OBLIQUE = Fissure(
    "left-oblique",
    "left oblique fissure",
    LEFT_LUNG,
    (LEFT_UPPER.label,),
    (LEFT_LOWER.label,),
    (0.0, 0.8, 0.6),
)
RIGHT_OBLIQUE = Fissure(
    "right-oblique",
    "right oblique fissure",
    RIGHT_LUNG,
    (RIGHT_UPPER.label, RIGHT_MIDDLE.label),
    (RIGHT_LOWER.label,),
    (0.0, 0.7, 0.7),
)
HORIZONTAL = Fissure(
    "horizontal",
    "horizontal fissure",
    RIGHT_LUNG,
    (RIGHT_UPPER.label,),
    (RIGHT_MIDDLE.label,),
    (0.0, 0.15, 1.0),
)

FISSURES = {fissure.key: fissure for fissure in (LEFT_OBLIQUE, RIGHT_OBLIQUE, HORIZONTAL)}
# In the order in which they divide it.
FISSURES_OF = {LEFT_LUNG: (LEFT_OBLIQUE,), RIGHT_LUNG: (RIGHT_OBLIQUE, HORIZONTAL)}


def lobe_labels(lung: Structure) -> tuple[int, ...]:
    return tuple(lobe.label for lobe in LOBES_OF[lung])


def lung_labels(lung: Structure) -> tuple[int, ...]:
    return (*lobe_labels(lung), UNDIVIDED[lung])


def any_of(voxels: np.ndarray, labels: tuple[int, ...]) -> np.ndarray:
    """Like `np.isin`, but many times faster for a few labels."""
    mask = voxels == labels[0]
    for label in labels[1:]:
        mask |= voxels == label
    return mask


def mark_undivided(sides: np.ndarray) -> np.ndarray:
    """A map of 1 (left) and 2 (right), relabelled as lung that is in no lobe yet."""
    return np.array([0, UNDIVIDED[LEFT_LUNG], UNDIVIDED[RIGHT_LUNG]], np.uint8)[sides]


def is_undivided(voxels: np.ndarray, lung: Structure) -> bool:
    """Whether most of the lung is in no lobe, so that strokes define its fissures."""
    in_lobes = np.count_nonzero(any_of(voxels, lobe_labels(lung)))
    return bool(np.count_nonzero(voxels == UNDIVIDED[lung]) > in_lobes)
