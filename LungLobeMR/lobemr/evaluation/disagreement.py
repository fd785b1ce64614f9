"""Where a prediction and its reference differ in one structure."""

from typing import NamedTuple

import numpy as np

from lobemr.anatomy.structures import Structure
from lobemr.evaluation.comparison import compared_pair
from lobemr.evaluation.lobe_masks import Masks, bit_of
from lobemr.images.masks import large_parts
from lobemr.images.volume import Volume

MISSED, EXTRA, AGREED = 1, 2, 3


class Disagreement(NamedTuple):
    """`focus` is a RAS point in the largest connected error; None if there is nothing to see."""

    labels: Volume
    reference_lung: Volume
    focus: np.ndarray | None


def disagreement(
    reference: Masks, prediction: Masks, structure: Structure, *, consensus: bool = False
) -> Disagreement:
    pair, *_ = compared_pair(reference, prediction, consensus=consensus)
    first, second = (bits & bit_of(structure) != 0 for bits in (pair.reference, pair.prediction))
    labels = first * np.uint8(MISSED) + second * np.uint8(EXTRA)
    wrong = first ^ second
    places = np.argwhere(large_parts(wrong) if wrong.any() else first)
    focus = None
    if len(places):
        # The centre of a curved error lies outside it, so take the voxel nearest to that.
        points = pair.grid.to_ras(places)
        focus = points[np.square(points - points.mean(axis=0)).sum(axis=1).argmin()]
    lung = (pair.reference != 0).astype(np.uint8)
    return Disagreement(Volume(labels, pair.grid), Volume(lung, pair.grid), focus)
