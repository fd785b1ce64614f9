"""Lung that was painted on to the outline with whichever lobe happened to be selected."""

import numpy as np
from scipy import ndimage

from lobemr.anatomy.structures import LUNGS
from lobemr.fissures.kinds import UNDIVIDED, any_of, lobe_labels
from lobemr.images.masks import bounding_box

# A blob with this share outside the outline was meant to add lung; the rest is the brush's overlap.
_OUTSIDE_SHARE = 0.25


def with_added_lung_undivided(
    voxels: np.ndarray, painted: np.ndarray, outside: np.ndarray
) -> np.ndarray:
    """`voxels` with the `painted` lobes that lie `outside` the first outline put in no lobe.

    Paint that touches only the other lung becomes part of that lung.
    """
    voxels = voxels.copy()
    if not (painted & outside).any():
        return voxels
    box = bounding_box(painted, margin=1)
    part, painted, outside = voxels[box], painted[box], outside[box]
    blobs, count = ndimage.label(painted)

    def by_blob(mask: np.ndarray) -> np.ndarray:
        return np.bincount(blobs[mask & painted], minlength=count + 1)

    is_addition = by_blob(outside) >= _OUTSIDE_SHARE * by_blob(painted)
    added = painted & (outside | is_addition[blobs])
    lobes = [any_of(part, lobe_labels(lung)) for lung in LUNGS]
    touches = [by_blob(ndimage.binary_dilation(each & ~painted)) > 0 for each in lobes]
    for own, other in ((0, 1), (1, 0)):
        is_astray = (touches[other] & ~touches[own])[blobs]
        part[added & lobes[own]] = UNDIVIDED[LUNGS[own]]
        part[added & lobes[own] & is_astray] = UNDIVIDED[LUNGS[other]]
    return voxels
