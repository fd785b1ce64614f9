"""Laying an earlier visit's slices beside those of the present one. Plain NumPy."""

import numpy as np

from lobemr.images.grid import Grid
from lobemr.images.masks import centre_and_spread
from lobemr.images.volume import Volume


class SliceMatch:
    """Pair each present slice with the earlier one that is as far from its lungs' centre.

    `planes` has the earlier plane for each present one along `axis`, or -1 if there is none.
    """

    def __init__(self, present: Volume, present_axis: int, earlier: Volume) -> None:
        now, then = present.grid, earlier.grid
        centre, old_centre = (
            centre_and_spread(each.voxels > 0, np.ones(3))[0] for each in (present, earlier)
        )
        normal = now.directions[:, present_axis]
        cosines = then.directions.T @ normal
        self.axis = axis = int(np.abs(cosines).argmax())
        step = np.sign(cosines[axis]) * now.spacing[present_axis] / then.spacing[axis]
        offsets = np.arange(now.shape[present_axis]) - centre[present_axis]
        planes = np.rint(old_centre[axis] + step * offsets).astype(int)
        self.planes = np.where((planes >= 0) & (planes < then.shape[axis]), planes, -1)

        # The earlier slices keep their pixels, and are only moved and tilted into place.
        flat = then.directions - np.outer(normal, cosines)
        flat[:, axis] = normal
        affine, shape = np.eye(4), list(then.shape)
        affine[:3, :3] = flat / np.linalg.norm(flat, axis=0) * then.spacing
        affine[:3, axis], shape[axis] = now.affine[:3, present_axis], len(planes)
        old_centre[axis] = centre[present_axis]
        affine[:3, 3] = now.to_ras(centre) - affine[:3, :3] @ old_centre
        self._grid = Grid(tuple(shape), affine)

    def place(self, earlier: Volume) -> Volume:
        """Move a volume on the earlier visit's grid into the present visit's planes."""
        voxels = np.take(earlier.voxels, self.planes, self.axis)
        voxels.swapaxes(0, self.axis)[self.planes < 0] = np.nan if voxels.dtype.kind == "f" else 0
        return Volume(voxels, self._grid)
