"""Refusing an image in which the lung network, which has learnt what is no chest, finds none."""

import numpy as np

from lobemr.anatomy.structures import LUNGS
from lobemr.errors import InputError

NO_LUNGS = (
    "No lungs were found. The image should be an MR of the chest that shows both lungs;"
    " this looks like another part of the body, or like noise."
)

_LEAST_AREA_CM2, _LEAST_CERTAINTY = 15, 0.875


def check_certainty(chances: np.ndarray, sides: np.ndarray, pixel_mm: float) -> float:
    """Return the mean chance of lung over `sides`, from `chances` of the left and the right lung.

    The network wavers where a lung is removed or airless, so one that it is sure of is enough.
    """
    for lungs in ([0, 1], [0], [1]):
        found = np.isin(sides, [LUNGS[index].label for index in lungs])
        if found.sum(axis=(1, 2)).max() * pixel_mm**2 / 100 >= _LEAST_AREA_CM2:
            certainty = float(chances[:, found][lungs].sum(axis=0).mean())
            if certainty >= _LEAST_CERTAINTY:
                return certainty
    raise InputError(NO_LUNGS)
