"""Lobes of a CT from our own lobe model, inside lungs that are found by rule."""

import numpy as np

from lobemr.images.resample import respace
from lobemr.images.volume import Volume
from lobemr.segmentation.models import Models
from lobemr.segmentation.pipeline import segment_volume
from lobemr.synthesis.ct_lungs import label_ct
from lobemr.synthesis.pusterla.preparation import AIR_HU, in_hu_range, upright

_SPACING = np.full(3, 2.5)
_BLOOD_HU = 60


def working_copy(ct: Volume) -> Volume:
    """The CT as the labelling by rule wants it."""
    ct = upright(ct, linear=True)
    return respace(ct.with_voxels(in_hu_range(ct.voxels)), _SPACING, linear=True)


def model_lobes(ct: Volume, models: Models) -> Volume:
    """On a grid of 2.5 mm."""
    ct = working_copy(ct)
    lungs = ct.with_voxels(label_ct(ct).sides)
    # As in bSSFP, air is black and nothing is brighter than blood.
    like_mr = ct.with_voxels(np.minimum(ct.voxels, _BLOOD_HU) - AIR_HU)
    return segment_volume(like_mr, lung_mask=lungs, models=models).labels
