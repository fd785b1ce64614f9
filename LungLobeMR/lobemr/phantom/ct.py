"""The generated chest as a CT."""

import numpy as np

from lobemr.images.orientation import AXIAL, coronal_grid, reorient
from lobemr.phantom.stack import Chest, chest


def chest_ct(voxel_mm: float = 5.0, size: float = 1.0, seed: int = 0) -> Chest:
    """Axial slices in Hounsfield units, and their true lobes."""
    shape = tuple(round(length * size / voxel_mm) for length in (280, 320, 400))
    mr = chest(size=size, seed=seed, grid=coronal_grid(shape, (voxel_mm,) * 3))
    signal = mr.image.voxels
    lung = np.interp(signal, (0, 90, 900), (-900, -850, 40))
    rest = np.interp(signal, (50, 170, 550, 800), (-1000, 30, 50, -90))
    hu = mr.image.with_voxels(np.where(mr.lobes.voxels > 0, lung, rest).astype(np.int16))
    return Chest(reorient(hu, AXIAL), reorient(mr.lobes, AXIAL))
