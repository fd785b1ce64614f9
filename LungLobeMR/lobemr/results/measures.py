"""The volumes in a label map, and whether its field of view holds the whole lung."""

from dataclasses import dataclass

import numpy as np

from lobemr.anatomy.anatomy import Anatomy
from lobemr.anatomy.structures import Structure
from lobemr.images.masks import profiles
from lobemr.images.orientation import reorient
from lobemr.images.volume import Volume

# The two ends of each axis in CORONAL order.
_EDGES = (("front", "back"), ("top", "bottom"), ("patient's right", "patient's left"))
# A lung is cut off where its area in the outermost plane passes this part of its largest area.
_CUT_AREA = 0.25
# Thick stacks are planned to end inside the lung, and their outer slices reach deep into it,
# most of all at the back, where it is blunt.
_CUT_AREA_THICK = 0.7
_CUT_AREA_THICK_BACK = 0.85


@dataclass(frozen=True)
class LobeVolume:
    structure: Structure
    ml: float
    share_percent: float


def measure_volumes(labels: Volume, anatomy: Anatomy) -> tuple[LobeVolume, ...]:
    """Measure each structure that is not absent. A slice counts with the gap next to it."""
    counts = [int(np.count_nonzero(labels.voxels == part.label)) for part in anatomy.structures]
    total = max(sum(counts), 1)
    return tuple(
        LobeVolume(structure, count * labels.grid.voxel_ml, 100 * count / total)
        for structure, count in zip(anatomy.structures, counts, strict=True)
    )


def count_lung_slices(lungs: Volume) -> int:
    """Count the slices that hold lung, in the direction that has fewest."""
    return min(int(np.count_nonzero(areas)) for areas in profiles(lungs.voxels > 0))


def has_gap(lungs: Volume) -> bool:
    """Tell whether a coronal or axial plane without lung has a twentieth of it on each side."""
    if 1 in lungs.grid.shape:
        return False
    for areas in profiles(reorient(lungs).voxels > 0)[:2]:
        passed = np.cumsum(areas) / areas.sum()
        if ((areas == 0) & (passed > 0.05) & (passed < 0.95)).any():
            return True
    return False


def find_cut_edges(lungs: Volume) -> list[str]:
    """Name the edges of the field of view that run through a lung."""
    upright = reorient(lungs)
    thick = upright.grid.slice_axis if upright.grid.has_thick_slices else None
    return [
        edge
        for axis, areas in enumerate(profiles(upright.voxels > 0))
        for edge, area in zip(_EDGES[axis], areas[[0, -1]], strict=True)
        if len(areas) > 1 and area > _limit(edge, axis == thick) * areas.max()
    ]


def _limit(edge: str, thick: bool) -> float:
    if not thick:
        return _CUT_AREA
    return _CUT_AREA_THICK_BACK if edge == "back" else _CUT_AREA_THICK
