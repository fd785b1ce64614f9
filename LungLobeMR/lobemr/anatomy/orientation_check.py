"""Whether the lungs' shape agrees with the header's orientation. Nothing is ever flipped.

A template scores how upright a coarse lung mask looks. The mask is scored in all eight
mirrorings, and the header is flagged when those that mirror an axis clearly win.
"""

import itertools
import json
from functools import cache
from pathlib import Path

import numpy as np
from scipy.special import softmax

from lobemr.anatomy.lobe_frame import LobeFrame
from lobemr.anatomy.structures import LUNGS
from lobemr.images.masks import centre_and_spread
from lobemr.images.orientation import reorient
from lobemr.images.separable import axis_weights, resample_axes, within_axis
from lobemr.images.volume import Volume

AXES = ("front-back", "head-foot", "left-right")
MIRRORINGS = np.array(list(itertools.product((False, True), repeat=3)))
TEMPLATE_FILE = Path(__file__).parents[1] / "models" / "pose" / "templates.json"

_CELLS = (10, 14, 16)
# A few slices say less than a whole stack, and one is often odd, so they must be surer.
_CONTRADICTED_ABOVE = {"stack": 0.9, "slice": 0.99}
# In log odds.
_EXCHANGED_BY = 3


def contradicted_axes(lungs: Volume) -> tuple[str, ...]:
    """List those of AXES along which lungs labelled 1 (left) and 2 (right) look mirrored."""
    coronal = reorient(lungs)
    sides, spacing = coronal.voxels, coronal.grid.spacing
    if not all((sides == side.label).any() for side in LUNGS):
        return ()
    _, height, width = centre_and_spread(sides > 0, spacing)[1]
    if height < 0.3 * width:
        return ()
    limit = _CONTRADICTED_ABOVE[coverage(sides, spacing)]
    chances = mirrored_chances(sides, spacing)
    return tuple(axis for axis, chance in zip(AXES, chances, strict=True) if chance > limit)


def lies_on_its_back(lungs: Volume) -> bool:
    """Tell whether the lungs look far more like lungs with their height and depth exchanged.

    A coronal stack that was saved without its orientation has a header that says axial.
    """
    coronal = reorient(lungs)
    sides, spacing = coronal.voxels, coronal.grid.spacing
    both = (sides, spacing), (sides.swapaxes(0, 1), spacing[[1, 0, 2]])
    if any(coverage(*each) == "slice" for each in both):
        return False
    as_said, exchanged = ((mirrored_outlines(*each) @ _templates()["stack"]).max() for each in both)
    return bool(exchanged - as_said > _EXCHANGED_BY)


def mirrored_chances(sides: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Estimate, for each of AXES, the probability that lungs in coronal order are mirrored."""
    template = np.array(_templates()[coverage(sides, spacing)])
    return softmax(mirrored_outlines(sides, spacing) @ template) @ MIRRORINGS


def coverage(sides: np.ndarray, spacing: np.ndarray) -> str:
    """Choose the template: "stack" if the slices span the lungs' depth, else "slice"."""
    depth, _, width = centre_and_spread(sides > 0, spacing)[1]
    return "stack" if depth > 0.3 * width else "slice"


def mirrored_outlines(sides: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Sample the lung mask coarsely in each of MIRRORINGS, one to a row."""
    matrices = [
        axis_weights(size, at, at[1] - at[0]) * within_axis(size, at)[:, None]
        for size, at in zip(sides.shape, LobeFrame(sides, spacing).positions(_CELLS), strict=True)
    ]
    if coverage(sides, spacing) == "slice":
        filled = sides.any(axis=(1, 2))
        matrices[0] = (filled / filled.sum()).astype(np.float32)[None]
    outline = resample_axes(sides > 0, matrices)
    return np.stack(
        [np.flip(outline, tuple(np.flatnonzero(flips))).ravel() for flips in MIRRORINGS]
    )


@cache
def _templates() -> dict[str, list[float]]:
    return json.loads(TEMPLATE_FILE.read_bytes())
