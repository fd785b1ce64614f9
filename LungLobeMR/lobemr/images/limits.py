"""What an image may be: how large, and with one grey value in a voxel."""

import math
from collections.abc import Sequence

import numpy as np

from lobemr.errors import InputError

# A real exam has about 100 million voxels in all its frames.
MAX_VOXELS_A_FRAME = 500_000_000
MAX_VOXELS_IN_ALL = 2_000_000_000
# More values than red, green, blue and opacity can only be frames.
LARGEST_VECTOR = 4


def check_size(shape: Sequence[int], subject: str, frames: int = 1) -> None:
    """Refuse an image that is too large, from its header and before any voxel is read."""
    voxels = math.prod(int(size) for size in shape)
    if voxels > MAX_VOXELS_A_FRAME or voxels * frames > MAX_VOXELS_IN_ALL:
        sizes = " × ".join(str(size) for size in (*shape, frames) if size != 1)
        raise InputError(
            f"{subject} is too large: {sizes} voxels. The limit is {MAX_VOXELS_A_FRAME:,} in "
            f"one frame and {MAX_VOXELS_IN_ALL:,} in all frames. Crop it or resample it."
        )


def drop_channels(voxels: np.ndarray, name: str) -> np.ndarray:
    """Drop the last axis, of channels, if it only repeats one grey value."""
    if np.iscomplexobj(voxels):
        raise InputError(f"{name} holds complex numbers. Export the magnitude image.")
    grey = voxels[..., 0]
    channels = voxels.shape[-1]
    if channels == 1:
        return grey
    if channels in (3, LARGEST_VECTOR) and all((voxels[..., n] == grey).all() for n in (1, 2)):
        return grey.copy()
    raise InputError(
        f"{name} is a colour or vector image, with {channels} values in a voxel. "
        "Export it with one grey value in a voxel."
    )
