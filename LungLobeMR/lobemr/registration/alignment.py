"""Where each point of another scan lies in the exam that was segmented."""

from dataclasses import dataclass, field

import numpy as np
from scipy import ndimage

from lobemr.images.grid import Grid
from lobemr.images.masks import bounding_box
from lobemr.images.separable import axis_weights, resample_axes
from lobemr.images.volume import Volume


@dataclass(frozen=True, eq=False)
class Alignment:
    """A point of the scan is shifted by `shifts`, and then taken to the exam by `matrix`, in RAS.

    `method` is "outline" or "anatomy"; else the scan stays, as "fits" or unchecked as "header".
    """

    method: str = "header"
    matrix: np.ndarray = field(default_factory=lambda: np.eye(4))
    # Millimetres to the right, front and head, on one coarse grid; none for an affine alignment.
    shifts: tuple[Volume, ...] = ()

    @property
    def moves(self) -> bool:
        return self.method in ("outline", "anatomy")

    def to_exam(self, points: np.ndarray) -> np.ndarray:
        """Find where the scan's (n, 3) points lie in the exam."""
        if self.shifts:
            points = points + np.column_stack([sample(shift, points) for shift in self.shifts])
        return points @ self.matrix[:3, :3].T + self.matrix[:3, 3]

    def move(self, labels: Volume, grid: Grid) -> Volume:
        """Move labels onto the voxels of the scan's grid, continued as far as the lung reaches."""
        if not self.moves:
            return labels
        labels = labels.cropped(bounding_box(labels.voxels > 0))
        corners = Grid(labels.grid.shape, np.linalg.inv(self.matrix) @ labels.grid.affine).corners()
        ends = grid.to_indices(corners)
        margin = min(max(np.abs(shift.voxels).max() for shift in self.shifts), 30) / grid.spacing
        first, last = np.floor(ends.min(0) - margin), np.ceil(ends.max(0) + margin)
        affine = grid.affine.copy()
        affine[:3, 3] = grid.to_ras(first)
        wider = Grid(tuple(last - first + 1), affine)
        # The alignment is smooth, so a fine grid is filled in from points some millimetres apart.
        strides = np.maximum(4 // grid.spacing, 1)
        nodes = Grid(tuple(np.ceil(wider.shape / strides) + 1), affine * [*strides, 1])
        places = labels.grid.to_indices(self.to_exam(centres(nodes))).T.reshape(3, *nodes.shape)
        axes = zip(nodes.shape, wider.shape, strides, strict=True)
        between = [axis_weights(few, np.arange(many) / stride, 1) for few, many, stride in axes]
        padded, index = np.pad(labels.voxels, 1), np.zeros(wider.shape, np.int32)
        for place, size in zip(places, padded.shape, strict=True):
            nearest = np.clip(resample_axes(place + 1.5, between), 0, size - 1).astype(np.int32)
            index = index * size + nearest
        return Volume(padded.take(index), wider)

    def then(self, second: "Alignment") -> "Alignment":
        """Chain this alignment, which leads to another scan, with that scan's own."""
        if not (self.moves and second.moves):
            return self if self.moves else second
        matrix = second.matrix @ self.matrix
        grid = grid_around(self.shifts[0].grid.corners(), 5, 0)
        points, back = centres(grid), Alignment(matrix=np.linalg.inv(matrix))
        shifts = back.to_exam(second.to_exam(self.to_exam(points))) - points
        volumes = tuple(Volume(s.reshape(grid.shape), grid) for s in shifts.T.astype(np.float32))
        return Alignment("outline", matrix, volumes)

    def moved_mm(self, points: np.ndarray) -> float:
        """Measure how far the exam's lung moved to reach these points, on average."""
        return float(np.linalg.norm(self.to_exam(points) - points, axis=1).mean())


def sample(volume: Volume, points: np.ndarray, order: int = 1) -> np.ndarray:
    """Read a volume at (n, 3) RAS points."""
    indices = volume.grid.to_indices(points).T
    return ndimage.map_coordinates(volume.voxels, indices, order=order, mode="nearest")


def centres(grid: Grid) -> np.ndarray:
    """List the RAS position of every voxel."""
    return grid.to_ras(np.indices(grid.shape).reshape(3, -1).T)


def grid_around(points: np.ndarray, step_mm: float, margin_mm: float = 30) -> Grid:
    """Make a grid along the patient's axes that holds these RAS points."""
    low, high = points.min(0) - margin_mm, points.max(0) + margin_mm
    affine = np.diag([step_mm, step_mm, step_mm, 1.0])
    affine[:3, 3] = low
    return Grid(tuple(np.ceil((high - low) / step_mm) + 1), affine)


def in_view(grid: Grid, points: np.ndarray) -> np.ndarray:
    """Tell which RAS points lie inside a grid's field of view."""
    return (np.abs(grid.to_indices(points) + 0.5 - np.divide(grid.shape, 2)) * 2 <= grid.shape).all(
        1
    )
