"""A generated chest, and strokes on its true fissures, for the tests of the Fissure effect."""

from functools import cache

import numpy as np
from scipy.spatial import ConvexHull

from lobemr.anatomy.structures import LUNG_LABEL_OF_LOBE
from lobemr.fissures.kinds import FISSURES, LEFT_OBLIQUE, any_of
from lobemr.fissures.splitting import positions_of
from lobemr.fissures.strokes import Stroke
from lobemr.images.orientation import coronal_grid
from lobemr.phantom import chest

FRONT = np.array([0.0, 1.0, 0.0])


@cache
def stack():
    """Fourteen coronal slices, 12 mm apart, with pixels of 3 mm."""
    made = chest(grid=coronal_grid((14, 100, 100), (12, 3, 3)))
    made.lobes.voxels.flags.writeable = False
    return made


def sides_in(lobes):
    return lobes.with_voxels(np.array([*LUNG_LABEL_OF_LOBE, 1, 0, 1, 2], np.uint8)[lobes.voxels])


def line_on(lobes, fissure, number):
    """The fissure on a coronal slice, as a point for each column that it crosses."""
    picture = lobes.voxels[number]
    meet = any_of(picture, fissure.above)[:-1] & any_of(picture, fissure.below)[1:]
    columns = np.flatnonzero(meet.any(axis=0))
    rows = meet[:, columns].argmax(axis=0) + 0.5
    return lobes.grid.to_ras(np.c_[np.full(len(columns), number), rows, columns])


def height_on(lobes, fissure, number):
    return np.median(line_on(lobes, fissure, number)[:, 2])


def raised(lobes, fissure, number, mm):
    return line_on(lobes, fissure, number) + np.array([0, 0, mm])


def true_strokes(lobes, every=3):
    strokes = []
    for fissure in FISSURES.values():
        lines = [line_on(lobes, fissure, number) for number in range(lobes.grid.shape[0])]
        shown = [line for line in lines if len(line) > 9]
        strokes += [Stroke(fissure, line[::3], FRONT) for line in shown[::every]]
    return strokes


def missed_piece(lobes):
    """A ball of lung at the left pleura, and a line around it on its middle slice."""
    centre = raised(lobes, LEFT_OBLIQUE, 7, 0)[-3]
    missed = lobes.voxels > 0
    missed[missed] = np.linalg.norm(positions_of(missed, lobes) - centre, axis=1) < 30
    inside = np.argwhere(missed[7])
    corners = inside[ConvexHull(inside).vertices]
    return missed, lobes.grid.to_ras(np.c_[np.full(len(corners), 7), corners])


def mirrored(lobes):
    """The same chest in situs inversus."""
    return lobes.with_voxels(np.uint8([0, 3, 5, 1, 6, 2])[lobes.voxels[:, :, ::-1]])


def worst_dice(voxels, truth):
    pairs = [(voxels == label, truth == label) for label in range(1, 6)]
    return min(2 * (one & other).sum() / (one.sum() + other.sum()) for one, other in pairs)
