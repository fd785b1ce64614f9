"""Whether labels 1 and 2 alone are the lungs, or the left lobes of a result that lost the rest."""

from dataclasses import replace

import numpy as np

from lobemr.anatomy.structures import LEFT_LOWER, LEFT_UPPER
from lobemr.evaluation.alignment import Pair
from lobemr.evaluation.lobe_masks import LUNG_BIT, Content, bit_of

_LEFT_LOBES = bit_of(LEFT_UPPER) | bit_of(LEFT_LOWER)


def settled(pair: Pair, reference: Content, prediction: Content) -> tuple[Pair, Content, Content]:
    """The pair and its contents with "unclear" decided, and the lobes of lung masks removed."""
    if reference == "unclear" and prediction != "lobes":
        reference = _by_shape(pair.reference, pair)
    elif reference == "unclear":
        reference = _by_partner(pair.reference, pair.prediction)
    if prediction == "unclear" and reference != "lobes":
        prediction = _by_shape(pair.prediction, pair)
    elif prediction == "unclear":
        prediction = _by_partner(pair.prediction, pair.reference)
    if reference == "lungs":
        pair = replace(pair, reference=pair.reference & LUNG_BIT)
    if prediction == "lungs":
        pair = replace(pair, prediction=pair.prediction & LUNG_BIT)
    return pair, reference, prediction


def _by_shape(bits: np.ndarray, pair: Pair) -> Content:
    """One label is a lung mask. Two are lungs if they lie side by side."""
    places = [np.argwhere(bits & bit_of(lobe)) for lobe in (LEFT_UPPER, LEFT_LOWER)]
    if not all(map(len, places)):
        return "lungs"
    first, second = pair.grid.to_ras([each.mean(axis=0) for each in places])
    return "lungs" if np.abs(first - second).argmax() == 0 else "lobes"


def _by_partner(bits: np.ndarray, lobes: np.ndarray) -> Content:
    """Lungs cover much of the partner's lung, and not just its left lobes."""
    shared = lobes[(bits != 0) & (lobes != 0)]
    covers_much = shared.size > np.count_nonzero(lobes) / 4
    mostly_left = np.count_nonzero(shared & _LEFT_LOBES) > shared.size * 3 / 4
    return "lungs" if covers_much and not mostly_left else "lobes"
