"""Moving a fissure that exists to a stroke, and leaving the rest as it was.

The target is the present fissure, bent to pass through the stroke. Each voxel weighs its
distance from the target against its distance from the present border: the target alone decides
on the stroke's slice, and counts for less and less away from it.
"""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from lobemr.fissures.borders import border_points, lobes_continued
from lobemr.fissures.kinds import any_of
from lobemr.fissures.placement import labels_at
from lobemr.fissures.reach import REACH_MM, Reach
from lobemr.fissures.splitting import positions_of
from lobemr.fissures.strokes import Stroke, evenly_spaced
from lobemr.fissures.surface import Surface
from lobemr.images.masks import bounding_box
from lobemr.images.volume import Volume


def corrected(labels: Volume, stroke: Stroke, earlier: Sequence[Stroke] = ()) -> Volume:
    """`labels` with the fissure moved to `stroke`. It stays put on the `earlier` strokes."""
    fissure = stroke.fissure
    beside = (*fissure.above, *fissure.below)
    line = evenly_spaced(stroke.points, 1.0)
    if not any_of(labels_at(labels, line), beside).any():
        return labels
    box = bounding_box(any_of(labels.voxels, beside))
    lobes = labels.cropped(box)
    rising, sinking = _changing_sides(lobes, stroke, line, earlier)

    voxels = labels.voxels.copy()
    voxels[box][sinking] = fissure.below[0]
    voxels[box][rising] = fissure.above[0]
    if len(fissure.above) > 1 and rising.any():
        grown = lobes_continued(lobes, fissure.lung, positions_of(rising, lobes), fissure.above)
        if grown is not None:
            voxels[box][rising] = grown
    return labels.with_voxels(voxels)


def _changing_sides(
    lobes: Volume, stroke: Stroke, line: np.ndarray, earlier: Sequence[Stroke]
) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the voxels that go to the upper and to the lower side of the fissure."""
    fissure = stroke.fissure
    border = border_points(lobes, fissure)
    surface = Surface(fissure, border if len(border) else line)
    reach = Reach(stroke, lobes, border, earlier)
    above = any_of(lobes.voxels, fissure.above)
    # A fissure that is missing altogether has nothing to blend into: the stroke defines it.
    everywhere = not len(border) and not stroke.one_slice
    tried = above | any_of(lobes.voxels, fissure.below)
    if not everywhere:
        tried &= reach.slab()

    cells, ras, is_above = np.flatnonzero(tried), positions_of(tried, lobes), above[tried]
    height, lift = surface.height_of(ras), surface.height_of(line)
    carried = reach.lift_past_ends(ras, line, lift)
    height -= carried
    # Most voxels are on the right side of the target wherever it runs; spare them the search.
    doubtful = np.where(is_above, height < lift.max(), height >= lift.min())
    cells, ras, is_above, height = (each[doubtful] for each in (cells, ras, is_above, height))
    distance, nearest = KDTree(line).query(ras)
    target = height - lift[nearest]
    # The last factor matters where the fissure runs almost within the slice.
    weight = reach.weight(ras) * np.clip(3 - (distance - 2 * np.abs(lift).max()) / REACH_MM, 0, 1)
    if everywhere:
        weight[:] = 1

    wrong = ((target >= 0) != is_above) & (weight > 0)
    wrong[wrong] = _joined_to_target(lobes, cells[wrong], target[wrong])
    blended = wrong & (weight < 1)
    if len(border):
        present = KDTree(border, balanced_tree=False).query(ras[blended], eps=0.05)[0]
        wrong[blended] = weight[blended] * np.abs(target[blended]) > (1 - weight[blended]) * present
    changed = np.zeros(lobes.grid.shape, bool)
    changed.flat[cells[wrong]] = True
    return changed & ~above, changed & above


def _joined_to_target(lobes: Volume, cells: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Which of the cells lie between the fissure and its target, and not in a painted island."""
    if not len(cells):
        return np.zeros(0, bool)
    wrong = np.zeros(lobes.grid.shape, bool)
    wrong.flat[cells] = True
    box, spacing = bounding_box(wrong, margin=1), lobes.grid.spacing
    wrong = wrong[box]
    on_target = np.abs(target) < 2 * np.median(spacing)
    parts = ndimage.label(wrong)[0][wrong]
    joined = np.isin(parts, parts[on_target])
    if spacing.max() > 2 * np.median(spacing):
        # An island on a thick slice may touch the moving fissure of the next slice by chance.
        in_slice = ndimage.generate_binary_structure(3, 1)
        np.moveaxis(in_slice, int(spacing.argmax()), 0)[::2] = False
        at_pleura = ndimage.binary_dilation(lobes.voxels[box] == 0, in_slice)[wrong]
        parts = ndimage.label(wrong, in_slice)[0][wrong]
        joined &= np.isin(parts, parts[on_target | at_pleura])
    return joined
