"""Telling which fissure a stroke is meant for, from where it lies."""

from collections.abc import Iterable

import numpy as np
from scipy.spatial import KDTree

from lobemr.anatomy.structures import LUNGS
from lobemr.errors import InputError
from lobemr.fissures.borders import border_points
from lobemr.fissures.kinds import Fissure, any_of, lung_labels
from lobemr.fissures.placement import labels_at
from lobemr.fissures.strokes import evenly_spaced
from lobemr.images.masks import bounding_box
from lobemr.images.volume import Volume

# A stroke this far above the oblique fissure is a horizontal one that is yet to be drawn.
_NEW_FISSURE_MM = 30.0


def guess_fissure(labels: Volume, fissures: Iterable[Fissure], path: np.ndarray) -> Fissure:
    """Return the nearest of `fissures` in the lung that holds most of a mouse path."""
    line = evenly_spaced(path, 1.0)
    under = labels_at(labels, line)
    lung = max(LUNGS, key=lambda lung: any_of(under, lung_labels(lung)).sum())
    inside = any_of(under, lung_labels(lung))
    if not inside.any():
        raise InputError("That stroke lies outside the lungs. Draw it across a lung.")
    own = [fissure for fissure in fissures if fissure.lung == lung]
    if not own:
        raise InputError(f"The {lung.name.lower()} has only one lobe, and so no fissure.")
    if len(own) == 1 or any_of(under[inside], own[1].beside).mean() < 0.5:
        return own[0]
    labels = labels.cropped(bounding_box(any_of(labels.voxels, lung_labels(lung))))

    def distance_to(fissure: Fissure) -> float:
        if not len(border := border_points(labels, fissure)):
            return _NEW_FISSURE_MM
        return float(KDTree(border, balanced_tree=False).query(line[inside])[0].mean())

    return min(own, key=distance_to)
