"""Moving values from one grid to another in patient space."""

import numpy as np
from scipy import ndimage

from lobemr.images.grid import Grid
from lobemr.images.orientation import reorient
from lobemr.images.separable import axis_weights, resample_axes
from lobemr.images.volume import Volume


def same_voxels_on(volume: Volume, grid: Grid) -> Volume | None:
    """Put `volume` on `grid` if they differ only in axis order and rounding; else return None."""
    turned = reorient(volume, grid.directions)
    return Volume(turned.voxels, grid) if grid.matches(turned.grid) else None


def resample(volume: Volume, grid: Grid, *, linear: bool, outside: float = 0) -> Volume:
    """Resample `volume` onto `grid`: by nearest voxel (for labels), or `linear` as float32.

    A voxel reaches half its spacing each way, so the outer slices of a thick stack keep
    their whole thickness. Beyond that the value is `outside`.
    """
    if linear:
        volume = volume.with_voxels(volume.voxels.astype(np.float32, copy=False))
    if (unchanged := same_voxels_on(volume, grid)) is not None:
        return unchanged
    to_source = np.linalg.inv(volume.grid.affine) @ grid.affine

    def sample(voxels: np.ndarray, order: int, mode: str, fill: float = 0) -> np.ndarray:
        return ndimage.affine_transform(
            voxels, to_source, output_shape=grid.shape, order=order, mode=mode, cval=fill
        )

    if not linear:
        return Volume(sample(volume.voxels, 0, "grid-constant", outside), grid)
    values = sample(volume.voxels, 1, "nearest")
    values[sample(np.ones(volume.grid.shape, np.uint8), 0, "grid-constant") == 0] = outside
    return Volume(values, grid)


def respace(volume: Volume, spacing: np.ndarray, *, linear: bool) -> Volume:
    """Resample to another spacing along the same axes: by nearest voxel, or averaged as float32."""
    steps = spacing / volume.grid.spacing
    shape = np.maximum(np.rint(volume.grid.shape / steps), 1).astype(int)
    to_source = np.diag([*steps, 1.0])
    to_source[:3, 3] = (np.array(volume.grid.shape) - 1 - (shape - 1) * steps) / 2
    axes = [
        (old, to_source[axis, 3] + steps[axis] * np.arange(new))
        for axis, (old, new) in enumerate(zip(volume.grid.shape, shape, strict=True))
    ]
    if linear:
        matrices = [axis_weights(*axis, step) for axis, step in zip(axes, steps, strict=True)]
        voxels = resample_axes(volume.voxels, matrices)
    else:
        nearest = (np.clip(np.rint(at), 0, size - 1).astype(int) for size, at in axes)
        voxels = volume.voxels[np.ix_(*nearest)]
    return Volume(voxels, Grid(voxels.shape, volume.grid.affine @ to_source))
