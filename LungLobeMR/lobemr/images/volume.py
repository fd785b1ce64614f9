"""An image or label map together with its grid."""

from dataclasses import dataclass

import numpy as np

from lobemr.images.grid import Grid


@dataclass(frozen=True, eq=False)
class Volume:
    """3D voxels and where they lie. A lone slice has one axis of length 1."""

    voxels: np.ndarray
    grid: Grid

    def __post_init__(self) -> None:
        if self.voxels.shape != self.grid.shape:
            raise ValueError(f"Voxels {self.voxels.shape} do not fit the grid {self.grid.shape}.")

    def with_voxels(self, voxels: np.ndarray) -> "Volume":
        """Put other values on the same grid."""
        return Volume(voxels, self.grid)

    def cropped(self, box: tuple[slice, ...]) -> "Volume":
        """Crop to a box, which keeps its place in the patient."""
        ranges = [range(size)[part] for size, part in zip(self.grid.shape, box, strict=True)]
        steps = np.diag([*(float(part.step) for part in ranges), 1.0])
        steps[:3, 3] = [part.start for part in ranges]
        voxels = self.voxels[box]
        return Volume(voxels, Grid(voxels.shape, self.grid.affine @ steps))
