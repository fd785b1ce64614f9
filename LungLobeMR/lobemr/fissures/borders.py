"""The fissures that a label map already has, and carrying them on into more lung."""

from collections.abc import Iterable

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from lobemr.anatomy.structures import Structure
from lobemr.fissures.kinds import Fissure, any_of, fissures_between, lobe_labels
from lobemr.fissures.splitting import lobes_by, positions_of
from lobemr.fissures.surface import Surface
from lobemr.images.masks import bounding_box
from lobemr.images.volume import Volume

# Further than this from the lobes, the nearest voxel says less than the fissures' planes do.
_EDIT_REACH_MM = 20.0


def border_points(labels: Volume, fissure: Fissure) -> np.ndarray:
    """Find the RAS centres of the voxel faces at which the lobes beside `fissure` meet."""
    above, below = any_of(labels.voxels, fissure.above), any_of(labels.voxels, fissure.below)
    return faces_between(above, below, labels, range(3))


def faces_between(
    above: np.ndarray, below: np.ndarray, labels: Volume, axes: Iterable[int]
) -> np.ndarray:
    """Find the RAS centres of the faces at which two masks of `labels` meet along `axes`."""
    faces = []
    for axis in axes:
        this, following = ((slice(None),) * axis + (part,) for part in np.s_[:-1, 1:])
        meet = above[this] & below[following] | below[this] & above[following]
        faces.append(positions_of(meet, labels) + labels.grid.affine[:3, axis] / 2)
    return np.vstack(faces)


def continue_lobes(
    labels: Volume, lung: Structure, ras: np.ndarray, among: tuple[int, ...] = ()
) -> np.ndarray | None:
    """Find the lobe that would reach each position if the lung's lobes, or those `among`, grew.

    None if there are no such lobes.
    """
    among = among or lobe_labels(lung)
    donors = any_of(labels.voxels, among)
    if not donors.any():
        return None
    box = bounding_box(donors)
    labels, donors = labels.cropped(box), donors[box]
    surfaces = {
        fissure: Surface(fissure, border)
        for fissure in fissures_between(lung, [n for n in among if (labels.voxels == n).any()])
        if len(border := border_points(labels, fissure))
    }
    rim = donors & ~ndimage.binary_erosion(donors)
    rim_ras = positions_of(rim, labels)
    # The tolerance saves most of the search, which is slow from far off a dense sheet of points.
    distance, nearest = KDTree(rim_ras, balanced_tree=False).query(ras, eps=0.2)
    neighbour = labels.voxels[rim][nearest]
    if not surfaces:
        return neighbour
    # Where the smooth surfaces misjudge the lobe next door, someone has edited it: follow them.
    trusted = lobes_by(surfaces, rim_ras[nearest]) == neighbour
    trusted |= distance > _EDIT_REACH_MM
    return np.where(trusted, lobes_by(surfaces, ras), neighbour)
