"""One segmentation as it is compared: a bit for each lobe and for the lung, so they may overlap."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from lobemr.anatomy.anatomy import Anatomy
from lobemr.anatomy.structures import LUNG_OF, WHOLE_LUNG, Structure
from lobemr.images.grid import Grid
from lobemr.images.masks import bounding_box
from lobemr.images.orientation import reorient
from lobemr.images.volume import Volume
from lobemr.labels.parts import Parts

STRUCTURES = (*LUNG_OF, WHOLE_LUNG)
LUNG_BIT = 1
_USUAL = Anatomy()
# Labels 1 and 2 alone are "unclear": two lungs, or the two left lobes.
Content = Literal["lobes", "lungs", "unclear", "nothing"]


def bit_of(structure: Structure) -> int:
    return 1 << structure.label if structure in LUNG_OF else LUNG_BIT


@dataclass(frozen=True)
class Masks:
    """A segmentation as bits, cropped from `field`, in CORONAL order."""

    bits: Volume
    field: Grid
    content: Content
    ignored: tuple[str, ...] = ()
    # Whether a person changed what a model made; None if nothing tells.
    edited: bool | None = None
    # What its record says.
    recorded: Anatomy = _USUAL


def masks_of(parts: Parts, *, edited: bool | None = None, recorded: Anatomy = _USUAL) -> Masks:
    bits = np.zeros(parts.grid.shape, np.uint8)
    lobes = []
    for lobe in filter(parts.segments.__contains__, LUNG_OF):
        if (mask := parts.mask(lobe)).any():
            bits |= mask * np.uint8(bit_of(lobe) | LUNG_BIT)
            lobes.append(lobe)
    # A lung segment lying over lobes must not hide what they leave out.
    divided = {part for lobe in lobes for part in (LUNG_OF[lobe], WHOLE_LUNG)}
    for lung in parts.segments.keys() - LUNG_OF.keys() - divided:
        bits |= parts.mask(lung)
    whole = reorient(Volume(bits, parts.grid))
    filled = whole.voxels.any()
    content: Content = "lobes" if lobes else "lungs" if filled else "nothing"
    box = bounding_box(whole.voxels > 0) if filled else (slice(0, 1),) * 3
    content = "unclear" if parts.unclear else content
    return Masks(whole.cropped(box), whole.grid, content, parts.ignored, edited, recorded)
