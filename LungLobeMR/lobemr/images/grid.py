"""Where the voxels of an array lie in the patient."""

import itertools
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from lobemr.errors import InputError

# SimpleITK and Slicer number axes i, j, k but hand out arrays indexed [k, j, i].
_REVERSE_AXES = [2, 1, 0, 3]
# From the LPS of DICOM and ITK to RAS, and back.
LPS_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])


@dataclass(frozen=True, eq=False)
class Grid:
    """A 3D array's shape, and the 4 × 4 `affine` from its indices to RAS millimetres.

    Everything here is in array order: column n of `affine` and `spacing[n]` belong to axis n.
    """

    shape: tuple[int, ...]
    affine: np.ndarray

    def __post_init__(self) -> None:
        affine = np.array(self.affine, dtype=float)
        if len(self.shape) != 3 or affine.shape != (4, 4):
            raise ValueError("A grid needs three axes and a 4 × 4 affine.")
        if not np.isfinite(affine).all() or abs(np.linalg.det(affine[:3, :3])) < 1e-9:
            raise InputError(
                "The image's spacing or orientation is zero or not a number. Export it again."
            )
        affine.flags.writeable = False
        object.__setattr__(self, "affine", affine)
        object.__setattr__(self, "shape", tuple(int(size) for size in self.shape))

    @classmethod
    def from_ijk_to_ras(cls, shape: tuple[int, ...], ijk_to_ras: ArrayLike) -> "Grid":
        """Make a grid from a [k, j, i] array's shape and Slicer's IJK-to-RAS matrix."""
        return cls(shape, np.asarray(ijk_to_ras)[:, _REVERSE_AXES])

    @property
    def ijk_to_ras(self) -> np.ndarray:
        return self.affine[:, _REVERSE_AXES]

    @property
    def spacing(self) -> np.ndarray:
        """Millimetres between voxel centres, so including any gap between slices."""
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def directions(self) -> np.ndarray:
        """Unit RAS vectors of the array's axes, as columns."""
        return self.affine[:3, :3] / self.spacing

    @property
    def slice_axis(self) -> int:
        """The axis that runs from slice to slice.

        That is a lone slice's, else one with clearly the widest spacing, else the array's first.
        """
        if 1 in self.shape:
            return self.shape.index(1)
        return int(np.argmax(self.spacing * [1.2, 1, 1]))

    @property
    def has_thick_slices(self) -> bool:
        """Whether this is a lone slice or a stack of thick ones, and not a 3D scan."""
        return 1 in self.shape or bool(self.spacing.max() > max(5, 1.5 * self.spacing.min()))

    @property
    def voxel_ml(self) -> float:
        return abs(float(np.linalg.det(self.affine[:3, :3]))) / 1000

    def to_ras(self, indices: ArrayLike) -> np.ndarray:
        """Convert (..., 3) array indices, which may be fractional, to RAS positions."""
        return np.asarray(indices) @ self.affine[:3, :3].T + self.affine[:3, 3]

    def to_indices(self, ras: ArrayLike) -> np.ndarray:
        """Convert (..., 3) RAS positions to fractional array indices."""
        return (np.asarray(ras) - self.affine[:3, 3]) @ np.linalg.inv(self.affine[:3, :3]).T

    def corners(self) -> np.ndarray:
        """Return the RAS positions of the eight outer corners of the field of view."""
        return self.to_ras(list(itertools.product(*((-0.5, size - 0.5) for size in self.shape))))

    def plane(self, axis: int, index: int) -> "Grid":
        """Return the grid of one slice across `axis`, of shape (1, rows, columns)."""
        others = [other for other in range(3) if other != axis]
        affine = self.affine[:, [axis, *others, 3]]
        affine[:, 3] += index * affine[:, 0]
        return Grid((1, *np.take(self.shape, others)), affine)

    def matches(self, other: "Grid") -> bool:
        """Tell whether the two are the same grid, but for rounding in a header."""
        if self.shape != other.shape:
            return False
        drift = self.to_indices(other.corners()) - self.to_indices(self.corners())
        return bool(np.abs(drift).max() < 0.05)
