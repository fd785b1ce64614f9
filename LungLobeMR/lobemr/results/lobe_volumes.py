"""The volume of each lobe, and its share of the lung."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lobemr.anatomy.structures import Structure
from lobemr.images.volume import Volume


@dataclass(frozen=True)
class LobeVolume:
    structure: Structure
    ml: float
    share_percent: float


def lobe_volumes(labels: Volume, structures: Sequence[Structure]) -> tuple[LobeVolume, ...]:
    """One entry for each structure, empty or not. A slice counts with the gap next to it."""
    counts = [int(np.count_nonzero(labels.voxels == part.label)) for part in structures]
    total = max(sum(counts), 1)
    return tuple(
        LobeVolume(structure, count * labels.grid.voxel_ml, 100 * count / total)
        for structure, count in zip(structures, counts, strict=True)
    )
