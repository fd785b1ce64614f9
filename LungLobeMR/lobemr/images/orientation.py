"""Reordering and flipping axes, which moves no voxel in the patient."""

import itertools

import numpy as np

from lobemr.images.grid import Grid
from lobemr.images.volume import Volume

# Slices run front to back, rows head to foot, and columns from the patient's right to left:
# `voxels[n]` is a coronal picture as a radiologist views it. Columns are RAS directions.
CORONAL = np.array([[0.0, 0.0, -1.0], [-1.0, 0.0, 0.0], [0.0, -1.0, 0.0]])
# Slices run foot to head, rows front to back, and columns from right to left, as in a CT.
AXIAL = np.array([[0.0, 0.0, -1.0], [0.0, -1.0, 0.0], [1.0, 0.0, 0.0]])


def reorient(volume: Volume, directions: np.ndarray = CORONAL) -> Volume:
    """Reorder and flip the axes to point most nearly along `directions`' columns."""
    cosines = directions.T @ volume.grid.directions
    order = max(
        itertools.permutations(range(3)),
        key=lambda axes: np.abs(cosines[range(3), axes]).sum(),
    )
    voxels = volume.voxels.transpose(order)
    transposed = Volume(voxels, Grid(voxels.shape, volume.grid.affine[:, [*order, 3]]))
    signs = np.where(cosines[range(3), order] < 0, -1, 1)
    return transposed.cropped(tuple(slice(None, None, int(sign)) for sign in signs))


def coronal_grid(shape: tuple[int, ...], spacing: tuple[float, ...] | np.ndarray) -> Grid:
    """Make an upright grid in CORONAL order, centred on the origin."""
    affine = np.eye(4)
    affine[:3, :3] = CORONAL * np.asarray(spacing)
    affine[:3, 3] = -affine[:3, :3] @ ((np.array(shape) - 1) / 2)
    return Grid(shape, affine)
