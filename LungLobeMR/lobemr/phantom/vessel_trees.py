"""A tree of vessels in each lobe, so that none crosses a fissure."""

import functools
from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from lobemr.anatomy.structures import LOBES
from lobemr.phantom.solids import Points
from lobemr.phantom.thorax import lobes_at

_HALF_BOX_MM = 140
_VOXEL_MM = 2.5
_HILUM = np.array([34.0, -8.0, 12.0])
_GENERATIONS = 8


def blood_share(at: Points) -> np.ndarray:
    """How much of the lung around each mid-breath point is blood, from 0 to 1."""
    indices = [(along + _HALF_BOX_MM) / _VOXEL_MM for along in np.broadcast_arrays(*at)]
    return ndimage.map_coordinates(_vessel_map(), indices, order=1)


@functools.cache
def _vessel_map() -> np.ndarray:
    steps = np.arange(-_HALF_BOX_MM, _HALF_BOX_MM, 7, dtype=np.float32)
    lobes = lobes_at(Points(*np.meshgrid(steps, steps, steps, indexing="ij", sparse=True)), 0)
    blood = np.zeros((int(2 * _HALF_BOX_MM / _VOXEL_MM),) * 3, np.float32)
    for lobe in LOBES:
        territory = steps[np.argwhere(lobes == lobe.label)]
        hilum = _HILUM * (np.sign(territory[:, 0].mean()), 1, 1)
        for start, end, radius in _branches(hilum, territory, 0):
            # Each millimetre of the branch leaves its volume of blood in the nearest voxel.
            path = np.linspace(start, end, int(np.linalg.norm(end - start)) + 1)
            voxels = np.rint((path + _HALF_BOX_MM) / _VOXEL_MM).astype(int)
            np.add.at(blood, tuple(voxels.T), np.pi * radius**2 / _VOXEL_MM**3)
    return np.minimum(ndimage.gaussian_filter(blood, 0.75), 1)


def _branches(
    start: np.ndarray, territory: np.ndarray, generation: int
) -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
    """Grow towards the territory's centre, then give half of it to each of two branches."""
    if generation == _GENERATIONS or len(territory) < 2:
        return
    end = start + (0.35 + 0.05 * generation) * (territory.mean(axis=0) - start)
    yield start, end, 5.0 * 0.78**generation
    longest = np.linalg.eigh(np.cov(territory.T))[1][:, -1]
    for half in np.array_split(territory[np.argsort(territory @ longest)], 2):
        yield from _branches(end, half, generation + 1)
