"""The generated chest as a scanner would slice it: an MR stack, a CT, or a map."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from lobemr.anatomy.structures import RIGHT_UPPER
from lobemr.images.grid import Grid
from lobemr.images.orientation import AXIAL, coronal_grid, reorient
from lobemr.images.volume import Volume
from lobemr.phantom.contrast import signal_at
from lobemr.phantom.solids import Points
from lobemr.phantom.thorax import lobes_at

# A slice is this share of the distance to the next; the rest is a gap.
THICKNESS_SHARE = 0.7
_FIELD_MM = 400
_DEPTH_MM = 168
_FULL_SIGNAL = 1000
_NOISE = 0.018
_DEFECT_RADIUS_MM = 40


@dataclass(frozen=True)
class Chest:
    """A uint16 image, and its true lobes on the same grid."""

    image: Volume
    lobes: Volume


def chest(
    *,
    slices: int = 8,
    pixels: int = 128,
    size: float = 1.0,
    breath: float = 0.0,
    seed: int = 0,
    grid: Grid | None = None,
) -> Chest:
    """Coronal slices through both lungs, or the same chest on any `grid` with slices on axis 0.

    The lungs are centred on the origin. `size` scales the body and the default field of view:
    1 is an adult, 0.6 a small child. `breath` runs from -1 (out) to 1 (in). `seed` sets the noise.
    """
    grid = grid or chest_grid(slices, pixels, size)
    numbers = range(grid.shape[0])
    clean = np.stack([_clean_slice(grid, number, size, breath) for number in numbers])
    lobes = np.stack([lobes_at(_plane(grid, number, size), breath) for number in numbers])
    return Chest(Volume(with_noise(clean, np.random.default_rng(seed)), grid), Volume(lobes, grid))


def chest_grid(slices: int, pixels: int, size: float) -> Grid:
    step = _DEPTH_MM / slices if slices > 1 else 15
    spacing = size * np.array([step, _FIELD_MM / pixels, _FIELD_MM / pixels])
    return coronal_grid((slices, pixels, pixels), spacing)


def _clean_slice(grid: Grid, number: int, size: float, breath: float) -> np.ndarray:
    """One slice without noise, averaged through its thickness."""
    offsets = [-1 / 3, 0, 1 / 3] if grid.spacing[0] > 6 * size else [0]
    planes = [_plane(grid, number + THICKNESS_SHARE * offset, size) for offset in offsets]
    return ndimage.gaussian_filter(np.mean([signal_at(at, breath) for at in planes], axis=0), 0.5)


def with_noise(clean: np.ndarray, random: np.random.Generator, noise: float = _NOISE) -> np.ndarray:
    """The magnitude of the signal plus complex noise, as the scanner stores it."""
    real, imaginary = noise * random.standard_normal((2, *clean.shape), dtype=np.float32)
    return (_FULL_SIGNAL * np.sqrt((clean + real) ** 2 + imaginary**2)).astype(np.uint16)


def _plane(grid: Grid, number: float, size: float) -> Points:
    rows, columns = np.ogrid[: grid.shape[1], : grid.shape[2]]
    coordinates = []
    for by_slice, by_row, by_column, origin in grid.affine[:3] / size:
        along = np.full((1, 1), origin + by_slice * number)
        # Leaving out zero terms keeps an upright plane's coordinates one row or column each.
        for step, indices in ((by_row, rows), (by_column, columns)):
            if step:
                along = along + step * indices
        coordinates.append(along.astype(np.float32))
    return Points(*coordinates)


def chest_ct(voxel_mm: float = 5.0, size: float = 1.0, seed: int = 0) -> Chest:
    """Axial slices in Hounsfield units, and their true lobes."""
    shape = tuple(round(length * size / voxel_mm) for length in (280, 320, 400))
    mr = chest(size=size, seed=seed, grid=coronal_grid(shape, (voxel_mm,) * 3))
    signal = mr.image.voxels
    lung = np.interp(signal, (0, 90, 900), (-900, -850, 40))
    rest = np.interp(signal, (50, 170, 550, 800), (-1000, 30, 50, -90))
    hu = mr.image.with_voxels(np.where(mr.lobes.voxels > 0, lung, rest).astype(np.int16))
    return Chest(reorient(hu, AXIAL), reorient(mr.lobes, AXIAL))


def perfusion_map(lobes: Volume, seed: int = 0) -> Volume:
    """About 100 in the lung, but for a round defect in the right upper lobe."""
    grid = lobes.grid
    centre = grid.to_ras(ndimage.center_of_mass(lobes.voxels == RIGHT_UPPER.label))
    points = grid.to_ras(np.moveaxis(np.indices(grid.shape), 0, -1))
    near = np.linalg.norm(points - centre, axis=-1) < _DEFECT_RADIUS_MM
    flow = np.where(near & (lobes.voxels == RIGHT_UPPER.label), 30, 100) * (lobes.voxels > 0)
    noise = np.random.default_rng(seed).normal(1, 0.08, grid.shape)
    return lobes.with_voxels((flow * noise).astype(np.float32))
