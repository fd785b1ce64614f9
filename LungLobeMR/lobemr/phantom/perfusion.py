"""A map to try numbers by lobe on."""

import numpy as np
from scipy import ndimage

from lobemr.anatomy.structures import RIGHT_UPPER
from lobemr.images.volume import Volume

_DEFECT_RADIUS_MM = 40


def perfusion_map(lobes: Volume, seed: int = 0) -> Volume:
    """About 100 in the lung, but for a round defect in the right upper lobe."""
    grid = lobes.grid
    centre = grid.to_ras(ndimage.center_of_mass(lobes.voxels == RIGHT_UPPER.label))
    points = grid.to_ras(np.moveaxis(np.indices(grid.shape), 0, -1))
    near = np.linalg.norm(points - centre, axis=-1) < _DEFECT_RADIUS_MM
    flow = np.where(near & (lobes.voxels == RIGHT_UPPER.label), 30, 100) * (lobes.voxels > 0)
    noise = np.random.default_rng(seed).normal(1, 0.08, grid.shape)
    return lobes.with_voxels((flow * noise).astype(np.float32))
