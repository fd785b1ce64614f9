"""Putting parallel slices, each with its own place, onto one even and rectangular grid."""

from collections.abc import Sequence

import numpy as np

from lobemr.errors import InputError
from lobemr.images.grid import Grid
from lobemr.images.limits import check_size
from lobemr.images.resample import resample
from lobemr.images.volume import Volume

# Sine of the largest angle between planes that count as parallel: 1 mm across 400 mm.
PARALLEL = 0.0025
# Headers round positions, so slices this close are at one place.
SAME_PLACE_MM = 0.05
# Positions also jitter. A slice this near its place on the grid is put there as it is.
_JITTER_MM = 0.5
# A slice may miss the nearest plane of the grid by this share of the smallest distance.
_LARGEST_MISS = 0.1
# The grid is at most this many times finer than the usual distance between slices.
_FINEST = 5


def normal_of(grid: Grid) -> np.ndarray:
    """Return the direction of slice order: front to back for ordinary coronal slices."""
    normal = np.cross(grid.directions[:, 2], grid.directions[:, 1])
    return normal / np.linalg.norm(normal)


def are_parallel(grid: Grid, other: Grid) -> bool:
    return bool(np.linalg.norm(np.cross(normal_of(grid), normal_of(other))) < PARALLEL)


def slice_order(grids: Sequence[Grid]) -> list[int]:
    """Return the indices that sort one-slice grids along their normal."""
    if not all(are_parallel(grids[0], grid) for grid in grids):
        raise InputError("The slices are not parallel. Choose series with one orientation.")
    heights = _heights(grids, normal_of(grids[0]))
    if (np.diff(np.sort(heights)) < SAME_PLACE_MM).any():
        raise InputError("Two series show the same slice. Choose one series for each slice.")
    return [int(number) for number in np.argsort(heights)]


def stack_slices(slices: Sequence[Volume], *, as_map: bool = False) -> tuple[Volume, list[str]]:
    """Stack (1, rows, columns) slices given in `slice_order`. Also return notes on interpolation.

    The spacing is the distance between slices, not their thickness, so volumes include gaps.
    With `as_map`, values are only ever copied, and are NaN where nothing was measured.
    """
    if len(slices) == 1:
        return slices[0], []
    notes = []
    first = slices[0].grid
    normal = normal_of(first)
    heights = _heights([picture.grid for picture in slices], normal)
    normal, heights = normal * np.sign(heights[-1]), np.abs(heights)
    planes = _even_planes(heights)
    canvas = _canvas([picture.grid for picture in slices], normal)
    check_size((len(planes), *canvas.shape[1:]), "The stack")

    grids = [_translate(canvas, normal * height) for height in heights]
    # Thickness is no part of a slice's place, so each is given the canvas's before comparing.
    slices = [_flatten(picture, normal) for picture in slices]
    if not all(_lies_on(picture.grid, grid) for grid, picture in zip(grids, slices, strict=True)):
        notes.append("The slices are shifted against each other, and were resampled to one grid.")
        slices = [_shift_onto(s, grid, as_map) for s, grid in zip(slices, grids, strict=True)]
    voxels = np.concatenate([picture.voxels for picture in slices])

    step = planes[1] - planes[0]
    slack = max(0.02 * step + SAME_PLACE_MM, min(0.05 * step, _JITTER_MM))
    if len(planes) != len(heights) or np.abs(planes - heights).max() > slack:
        gaps = np.diff(heights)
        uneven = f"The {len(heights)} slices lie {gaps.min():.1f} to {gaps.max():.1f} mm apart"
        if as_map:
            notes.append(f"{uneven}; what lies in the wider gaps has no value.")
            voxels = _copy_nearest(voxels, heights, planes)
        else:
            notes.append(
                f"{uneven} and were interpolated to {len(planes)} slices, {step:.1f} mm apart."
            )
            voxels = _interpolate(voxels, heights, planes)
    affine = _translate(canvas, normal * planes[0]).affine.copy()
    affine[:3, 0] = normal * step
    return Volume(voxels, Grid(voxels.shape, affine)), notes


def _heights(grids: Sequence[Grid], normal: np.ndarray) -> np.ndarray:
    return np.array([(grid.affine[:3, 3] - grids[0].affine[:3, 3]) @ normal for grid in grids])


def _lies_on(own: Grid, grid: Grid) -> bool:
    slack = min(_JITTER_MM, grid.spacing[1:].min() / 4)
    near = own.shape == grid.shape and np.abs(own.corners() - grid.corners()).max() < slack
    return bool(near) or grid.matches(own)


def _even_planes(heights: np.ndarray) -> np.ndarray:
    """Find the fewest evenly spaced planes that pass close to every slice and cover as much."""
    gaps = np.diff(heights)
    most = min(int(np.ceil(_FINEST * heights[-1] / np.median(gaps))), 100 * len(heights))
    for count in range(len(gaps), most + 1):
        step = heights[-1] / count
        if np.abs(heights - step * np.round(heights / step)).max() <= _LARGEST_MISS * gaps.min():
            break
    # An outer slice stands for half the usual distance beyond it, however fine the grid.
    beyond = max(int((np.median(gaps) / step - 1) / 2 + 0.49), 0)
    return step * np.arange(-beyond, count + beyond + 1)


def _canvas(grids: Sequence[Grid], normal: np.ndarray) -> Grid:
    """Widen the first slice's plane, 1 mm thick, until every slice fits over it."""
    affine = grids[0].affine.copy()
    affine[:3, 0] = normal
    plane = Grid(grids[0].shape, affine)
    corners = np.concatenate(
        [
            plane.to_indices(grid.to_ras([0, row, column]))[None, 1:]
            for grid in grids
            for row in (0, grid.shape[1] - 1)
            for column in (0, grid.shape[2] - 1)
        ]
    )
    low, high = np.round(corners.min(axis=0)), np.round(corners.max(axis=0))
    affine[:3, 3] = plane.to_ras([0, *low])
    return Grid((1, *(high - low + 1)), affine)


def _translate(grid: Grid, offset: np.ndarray) -> Grid:
    affine = grid.affine.copy()
    affine[:3, 3] += offset
    return Grid(grid.shape, affine)


def _flatten(picture: Volume, normal: np.ndarray) -> Volume:
    """Make the slice 1 mm thick, and put it exactly in the plane across `normal`."""
    affine = picture.grid.affine.copy()
    affine[:3, 1:3] -= np.outer(normal, normal @ affine[:3, 1:3])
    affine[:3, 0] = normal
    return Volume(picture.voxels, Grid(picture.grid.shape, affine))


def _shift_onto(picture: Volume, grid: Grid, as_map: bool) -> Volume:
    if not as_map:
        return resample(picture, grid, linear=True)
    values = picture.with_voxels(picture.voxels.astype(np.float32))
    return resample(values, grid, linear=False, outside=np.nan)


def _copy_nearest(voxels: np.ndarray, heights: np.ndarray, planes: np.ndarray) -> np.ndarray:
    """Give each plane the nearest slice, or NaN beyond half the usual distance between slices."""
    distances = np.abs(planes[:, None] - heights)
    result = voxels[distances.argmin(axis=1)].astype(np.float32)
    result[distances.min(axis=1) > np.median(np.diff(heights)) / 2 + SAME_PLACE_MM] = np.nan
    return result


def _interpolate(voxels: np.ndarray, heights: np.ndarray, planes: np.ndarray) -> np.ndarray:
    result = np.empty((len(planes), *voxels.shape[1:]), np.float32)
    # Rounding leaves a slice as it is when only a header's last digit parts it from its plane.
    positions = np.interp(planes, heights, np.arange(len(heights))).round(2)
    for plane, position in zip(result, positions, strict=True):
        share = position % 1
        plane[:] = (1 - share) * voxels[int(position)] + share * voxels[int(np.ceil(position))]
    return result
