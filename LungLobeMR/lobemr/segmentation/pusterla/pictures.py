"""The square coronal pictures that Pusterla's networks see, in training and in use."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from lobemr.images.masks import bounding_box
from lobemr.images.separable import axis_weights, resample_axes, within_axis
from lobemr.segmentation.masked_pictures import (
    CHILD_LUNG_AREA_CM2,
    MATRIX,
    child_scale_pixel_mm,
    is_normalised,
    mask_and_normalise,
)

# Thinner slices are averaged into slabs, as thick as those of ufSSFP.
_THINNEST_MM, _SLAB_MM = 8.0, 12.0
_HIGH_PASS_SIGMA = 5


@dataclass(frozen=True)
class PictureSettings:
    matrix: int
    high_pass: bool
    lung_area_cm2: float = CHILD_LUNG_AREA_CM2

    def __post_init__(self) -> None:
        if self.matrix not in range(1, MATRIX + 1) or not self.lung_area_cm2 > 0:
            raise ValueError("The matrix or the lung area is out of range.")


class PictureFrame:
    """Maps between a stack in coronal order and slices of MATRIX × MATRIX."""

    def __init__(
        self, shape: tuple[int, ...], spacing: np.ndarray, middle: np.ndarray, side_mm: float
    ) -> None:
        """`middle` is the row and column at the pictures' centre."""
        self._shape, self._middle, self._sides = shape, middle, side_mm / spacing[1:]
        thin = spacing[0] < _THINNEST_MM
        self._slab = _SLAB_MM / spacing[0] if thin else 1.0
        self._stride = _THINNEST_MM / spacing[0] if thin else 1.0

    @classmethod
    def whole(cls, shape: tuple[int, ...], spacing: np.ndarray) -> "PictureFrame":
        """The field of view, so that the paper's 256 × 256 ufSSFP stays as it is."""
        return cls(shape, spacing, (np.array(shape[1:]) - 1) / 2, (spacing * shape)[1:].max())

    @classmethod
    def child_scale(cls, lung: np.ndarray, spacing: np.ndarray, area_cm2: float) -> "PictureFrame":
        """Centred on the lungs, and scaled as pseudo-MR is."""
        first, stop = np.array([(part.start, part.stop) for part in bounding_box(lung)[1:]]).T
        fitting_mm = 1.05 * ((stop - first) * spacing[1:]).max()
        side_mm = max(MATRIX * child_scale_pixel_mm(lung, spacing, area_cm2), fitting_mm)
        return cls(lung.shape, spacing, (first + stop - 1) / 2, side_mm)

    def pictures(self, voxels: np.ndarray) -> np.ndarray:
        """Zero beyond the stack."""
        widths = (self._slab, *self._sides / MATRIX)
        matrices = [
            axis_weights(size, at, width) * within_axis(size, at)[:, None]
            for size, (at, _), width in zip(self._shape, self._axes(MATRIX), widths, strict=True)
        ]
        return resample_axes(voxels, matrices)

    def masked_pictures(self, image: np.ndarray, lung: np.ndarray) -> np.ndarray:
        """Network-1's input, from an MR or from a pseudo-MR that is on this scale already."""
        pictures, share = self.pictures(image), self.pictures(lung)
        inside = share > 0.5
        if not image[~lung].any():
            # The zeros around an image that came masked must not darken its rim.
            pictures /= np.maximum(share, 0.5)
            if is_normalised(image[lung]):
                return pictures * inside
        return np.stack(list(map(mask_and_normalise, pictures, inside)))

    def to_stack(self, matrix: int) -> list[np.ndarray]:
        """By axis, the matrix from pictures of this size back to the stack."""
        return [
            axis_weights(len(at), (np.arange(size) - at[0]) / step)
            for size, (at, step) in zip(self._shape, self._axes(matrix), strict=True)
        ]

    def _axes(self, matrix: int) -> list[tuple[np.ndarray, float]]:
        """By axis, the stack's fractional indices of the pictures' cells, and their step."""
        counts = (max(round(self._shape[0] / self._stride), 1), matrix, matrix)
        middles = ((self._shape[0] - 1) / 2, *self._middle)
        steps = (self._stride, *self._sides / matrix)
        return [
            (middle + step * (np.arange(count) - (count - 1) / 2), step)
            for count, middle, step in zip(counts, middles, steps, strict=True)
        ]


def network_input(layers: np.ndarray, *, high_pass: bool) -> np.ndarray:
    """Layers of one picture as MD-GRU's own loader gives them: each with mean 0 and SD 1."""
    if high_pass:
        sigma = _HIGH_PASS_SIGMA * layers.shape[-1] / MATRIX
        layers = np.concatenate(
            [layers, layers - ndimage.gaussian_filter(layers, (0, sigma, sigma))]
        )
    spread = layers.std(axis=(1, 2), keepdims=True)
    return (layers - layers.mean(axis=(1, 2), keepdims=True)) / np.where(spread > 0, spread, 1)
