"""Images with several values in a voxel."""

import numpy as np

from lobemr.errors import InputError

# More values than red, green, blue and opacity can only be frames.
LARGEST_VECTOR = 4


def grey_of(voxels: np.ndarray, name: str) -> np.ndarray:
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
