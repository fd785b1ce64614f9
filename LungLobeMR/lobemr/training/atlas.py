"""Averages the training shapes into the lobe atlas.

python -m lobemr.training.atlas DATA_FOLDER ATLAS.npy
"""

import argparse
from pathlib import Path

import numpy as np
from scipy import ndimage

from lobemr.anatomy.lobe_frame import OUTPUT_SHAPE, LobeFrame
from lobemr.anatomy.structures import LOBES
from lobemr.images.image_files import read_volume
from lobemr.images.orientation import reorient
from lobemr.images.resample import respace
from lobemr.images.separable import stretch_axes
from lobemr.images.volume import Volume
from lobemr.segmentation.lobes import chances_by_lung
from lobemr.storage.staging import staged_file
from lobemr.training.subjects import subjects_of

_SPACING = np.full(3, 4.5)
_CELLS = (24, 24, 24)


def average_atlas(data: Path) -> np.ndarray:
    """Each lobe's chance among the lobes of its lung, from 0 to 255, across the lobe frame."""
    shapes = subjects_of(data / "shapes", "train", "lobes.nii.gz")
    counts = stretch_axes(np.sum([_framed(read_volume(shape.file)) for shape in shapes], 0), _CELLS)
    # A faint wide blur decides where no training lung reached.
    halo = ndimage.gaussian_filter(counts, (0, 3, 3, 3))
    return np.rint(255 * chances_by_lung(np.log(counts + 0.02 * halo + 1e-9))).astype(np.uint8)


def _framed(lobes: Volume) -> np.ndarray:
    labels = respace(reorient(lobes), _SPACING, linear=False).voxels
    cells = np.meshgrid(*LobeFrame(labels, _SPACING).positions(OUTPUT_SHAPE), indexing="ij")
    framed = ndimage.map_coordinates(labels, cells, order=0)
    return np.stack([framed == lobe.label for lobe in LOBES])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    with staged_file(arguments.output) as scratch:
        np.save(scratch, average_atlas(arguments.data))
