"""Painting disease on the generated chest."""

import numpy as np
from scipy import ndimage

from lobemr.results.flags import flag_codes


def filled(chest, region):
    """The image with `region`, and the dark rim around it, as bright as the chest wall."""
    voxels, lung = chest.image.voxels, chest.lobes.voxels > 0
    wall = np.median(voxels[ndimage.maximum_filter(lung, (1, 9, 9)) & ~lung])
    tissue = wall * np.random.default_rng(0).normal(1.1, 0.05, voxels.shape)
    rim = ndimage.maximum_filter(region, 3) & ~lung
    return chest.image.with_voxels(np.where(region | (rim & (voxels < wall)), tissue, voxels))


def codes(result):
    return flag_codes(result.flags).split()
