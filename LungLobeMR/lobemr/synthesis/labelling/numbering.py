"""Which of a label map's numbers are lobes."""

from collections.abc import Set

import numpy as np

from lobemr.anatomy.structures import LOBES, LUNGS
from lobemr.errors import InputError
from lobemr.images.volume import Volume

NUMBERING = "Number them 1 left upper, 2 left lower, 3 right upper, 4 right middle, 5 right lower."
WHOLE_LUNGS = (
    "The segmentation holds whole lungs, not lobes. Give five lobes, or have the CT labelled."
)
_OURS = {lobe.label: lobe.label for lobe in LOBES}
# Among a hundred other organs.
_TOTALSEGMENTATOR = {lobe.label + 9: lobe.label for lobe in LOBES}


def lobe_labels(numbers: Set[float]) -> dict[int, int]:
    """Our label for each number that is a lobe, given all the numbers but 0 that occur."""
    if len(numbers) == 1 or numbers == {lung.label for lung in LUNGS}:
        raise InputError(WHOLE_LUNGS)
    if numbers <= _OURS.keys():
        return _OURS
    # One lobe may have been removed.
    if numbers <= set(range(256)) and len(numbers & _TOTALSEGMENTATOR.keys()) >= len(LOBES) - 1:
        return _TOTALSEGMENTATOR
    raise InputError(
        f"The lobes are not a label map with values from 0 to 5. {NUMBERING} "
        "TotalSegmentator's 10 to 14 are known too."
    )


def lobes_by_number(labels: Volume) -> Volume:
    numbers = set(np.unique(labels.voxels[labels.voxels != 0]).tolist())
    table = np.zeros(256, np.uint8)
    for number, label in lobe_labels(numbers).items():
        table[number] = label
    return labels.with_voxels(table[labels.voxels.astype(np.uint8, copy=False)])
