"""Some voxels of a label map and their values."""

from dataclasses import dataclass

import numpy as np

from lobemr.images.grid import Grid
from lobemr.images.masks import bounding_box
from lobemr.images.volume import Volume

KEEP = 255


@dataclass(frozen=True, eq=False)
class Patch:
    """Voxels that another tool set. `values` is KEEP where the patch says nothing."""

    values: Volume
    # Set if these are lung that is to be handed to the lobes next to it.
    shared_out: bool = False
    # Set if these are painted voxels that give way to the stroke with this ID.
    yields_to: str = ""

    @classmethod
    def of(
        cls, labels: Volume, mask: np.ndarray, *, shared_out: bool = False, yields_to: str = ""
    ) -> "Patch | None":
        """The labels under `mask`; None if it is empty."""
        if not mask.any():
            return None
        box = bounding_box(mask)
        part = labels.cropped(box)
        values = part.with_voxels(np.where(mask[box], part.voxels, np.uint8(KEEP)))
        return cls(values, shared_out, yields_to)

    def on(self, grid: Grid) -> np.ndarray:
        """The values on the whole of `grid`."""
        whole = Volume(np.full(grid.shape, KEEP, np.uint8), grid)
        self.paste_into(whole)
        return whole.voxels

    def fits(self, grid: Grid) -> bool:
        """Whether `grid` has the same voxels, though it may start and end elsewhere."""
        own = self.values.grid
        affine = grid.affine.copy()
        affine[:3, 3] = grid.to_ras(self._start_in(grid))
        return own.matches(Grid(own.shape, affine))

    def paste_into(self, labels: Volume) -> None:
        start = self._start_in(labels.grid)
        first = np.maximum(start, 0)
        last = np.maximum(np.minimum(start + self.values.grid.shape, labels.grid.shape), first)
        values = self.values.voxels[tuple(map(slice, first - start, last - start))]
        np.copyto(labels.voxels[tuple(map(slice, first, last))], values, where=values != KEEP)

    def _start_in(self, grid: Grid) -> np.ndarray:
        return np.rint(grid.to_indices(self.values.grid.affine[:3, 3])).astype(int)
