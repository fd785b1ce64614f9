"""The fissures that a person has, and the labels on either side of each."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from lobemr.anatomy.anatomy import Anatomy
from lobemr.anatomy.structures import LEFT_LUNG, LUNG_OF, LUNGS, RIGHT_LUNG, Structure

# While fissures are drawn, a label map holds its lobes, and these for lung in no lobe yet.
UNDIVIDED = {LEFT_LUNG: 8, RIGHT_LUNG: 9}


@dataclass(frozen=True)
class Fissure:
    """`key` names it in options and files. `normal` is its usual upward direction, in RAS."""

    key: str
    lung: Structure
    above: tuple[int, ...]
    below: tuple[int, ...]
    normal: tuple[float, ...]

    @property
    def name(self) -> str:
        return f"{self.key.replace('-', ' ')} fissure"

    @property
    def beside(self) -> tuple[int, ...]:
        return (*self.above, *self.below)


def lobe_labels(lung: Structure) -> tuple[int, ...]:
    """Return the labels of the upper, middle and lower lobe that this side can have."""
    return tuple(lobe.label for lobe, side in LUNG_OF.items() if side == lung)


def fissures_between(lung: Structure, labels: Collection[int]) -> list[Fissure]:
    """Return the fissures between those lobes of `lung` that are in `labels`, oblique first."""
    upper, middle, lower = ((label,) * (label in labels) for label in lobe_labels(lung))
    tilt = (0.0, 0.7, 0.7) if middle else (0.0, 0.8, 0.6)
    oblique = Fissure(f"{lung.key}-oblique", lung, upper + middle, lower, tilt)
    horizontal = Fissure("horizontal", lung, upper, middle, (0.0, 0.15, 1.0))
    return [fissure for fissure in (oblique, horizontal) if fissure.above and fissure.below]


def fissures_of(anatomy: Anatomy) -> dict[str, Fissure]:
    """Return a person's fissures by key. In situs inversus the horizontal one is on the left."""
    labels = [lobe.label for lung in LUNGS for lobe in anatomy.lobes_of(lung)]
    return {fissure.key: fissure for lung in LUNGS for fissure in fissures_between(lung, labels)}


# The usual ones. Their keys are all that anyone's fissures can have.
FISSURES = fissures_of(Anatomy())
LEFT_OBLIQUE, RIGHT_OBLIQUE, HORIZONTAL = FISSURES.values()


def lung_labels(lung: Structure) -> tuple[int, ...]:
    return (*lobe_labels(lung), UNDIVIDED[lung])


def any_of(voxels: np.ndarray, labels: tuple[int, ...]) -> np.ndarray:
    """Mark the voxels that have any of a few labels, many times faster than `np.isin`."""
    mask = voxels == labels[0]
    for label in labels[1:]:
        mask |= voxels == label
    return mask


def mark_undivided(sides: np.ndarray) -> np.ndarray:
    """Relabel a map of 1 (left) and 2 (right) as lung that is in no lobe yet."""
    return np.array([0, UNDIVIDED[LEFT_LUNG], UNDIVIDED[RIGHT_LUNG]], np.uint8)[sides]


def is_undivided(voxels: np.ndarray, lung: Structure) -> bool:
    """Tell whether most of the lung is in no lobe, so that strokes define its fissures."""
    in_lobes = np.count_nonzero(any_of(voxels, lobe_labels(lung)))
    return bool(np.count_nonzero(voxels == UNDIVIDED[lung]) > in_lobes)
