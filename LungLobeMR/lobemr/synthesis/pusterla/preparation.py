"""A CT and its lobes as coronal planes of 256 × 256, at the scale of a child's MR."""

from dataclasses import dataclass

import numpy as np

from lobemr.errors import InputError
from lobemr.images.grid import Grid
from lobemr.images.masks import bounding_box, centre_and_spread
from lobemr.images.orientation import CORONAL, coronal_grid, reorient
from lobemr.images.resample import resample, respace
from lobemr.images.separable import axis_weights, within_axis
from lobemr.images.volume import Volume
from lobemr.segmentation.masked_pictures import CHILD_LUNG_AREA_CM2, MATRIX, child_scale_pixel_mm

AIR_HU, DENSEST_HU = -1024, 3071
PLANE_MM = 2.0
_DEPTH_MM = 340
LUNG_AREA_RANGE_CM2 = (20, 400)
_STRAIGHTENED_MM = 1.5
LABEL_IN_MIRROR = np.array([0, 3, 5, 1, 6, 2, 4], np.uint8)


@dataclass(frozen=True)
class PreparedCt:
    """HU and lobes on one upright grid, in the CT's own millimetres, so it overlays the CT."""

    ct: Volume
    lobes: Volume


def check_lung_area(area_cm2: float) -> None:
    least, most = LUNG_AREA_RANGE_CM2
    if not least <= area_cm2 <= most:
        raise InputError(f"The lung area is {area_cm2:g}. Give {least} to {most} cm².")


def prepare(ct: Volume, lobes: Volume, lung_area_cm2: float = CHILD_LUNG_AREA_CM2) -> PreparedCt:
    """Scale and resample a CT and its non-empty lobes, which may each have any grid."""
    check_lung_area(lung_area_cm2)
    lobes = make_upright(lobes, linear=False)
    grid = _field_of_view(lobes, lung_area_cm2)
    labels = resample(lobes, grid, linear=False)
    return PreparedCt(_resample_cubic(make_upright(ct, linear=True), grid), labels)


def make_upright(volume: Volume, *, linear: bool) -> Volume:
    """Turn to coronal order, and resample only what is oblique or sheared by a tilted gantry."""
    volume = reorient(volume)
    if np.allclose(volume.grid.directions, CORONAL, atol=1e-4):
        return volume
    if linear:
        volume = volume.with_voxels(clip_hu(volume.voxels))
        volume = respace(volume, np.maximum(volume.grid.spacing, _STRAIGHTENED_MM), linear=True)
    corners = volume.grid.corners() @ CORONAL
    shape = tuple(np.ceil(np.ptp(corners, axis=0) / _STRAIGHTENED_MM).astype(int))
    grid = _grid_around(CORONAL @ corners.mean(axis=0), shape, np.full(3, _STRAIGHTENED_MM))
    return resample(volume, grid, linear=linear, outside=AIR_HU if linear else 0)


def mirror_volume(volume: Volume) -> Volume:
    """Return the mirror image, in which the patient's left and right have changed places."""
    return Volume(
        volume.voxels, Grid(volume.grid.shape, np.diag([-1, 1, 1, 1]) @ volume.grid.affine)
    )


def mirror_lobes(lobes: Volume) -> Volume:
    """Mirror a label map, and give each lobe the label of its new side."""
    return mirror_volume(lobes.with_voxels(LABEL_IN_MIRROR[lobes.voxels]))


def clip_hu(hu: np.ndarray) -> np.ndarray:
    """Clip to float32 HU, so that the scanner's padding becomes air, and metal bone."""
    values = hu.astype(np.float32)
    # Unlike `clip`, these also replace NaN.
    return np.fmin(np.fmax(values, AIR_HU, out=values), DENSEST_HU, out=values)


def _field_of_view(lobes: Volume, lung_area_cm2: float) -> Grid:
    lung, spacing = lobes.voxels > 0, lobes.grid.spacing
    first, stop = np.array([(part.start, part.stop) for part in bounding_box(lung)]).T
    # However small their area, the lungs must fit.
    fitting_mm = 1.05 * ((stop - first) * spacing)[1:].max() / MATRIX
    pixel_mm = max(child_scale_pixel_mm(lung, spacing, lung_area_cm2), fitting_mm)
    middle = (first + stop - 1) / 2
    # The centroid, unlike the middle, puts no plane exactly between two voxels.
    middle[0] = centre_and_spread(lung, np.ones(3))[0][0]
    shape = (round(_DEPTH_MM / PLANE_MM), MATRIX, MATRIX)
    return _grid_around(lobes.grid.to_ras(middle), shape, np.array([PLANE_MM, pixel_mm, pixel_mm]))


def _grid_around(centre: np.ndarray, shape: tuple[int, ...], spacing: np.ndarray) -> Grid:
    affine = coronal_grid(shape, spacing).affine.copy()
    affine[:3, 3] += centre
    return Grid(shape, affine)


def _resample_cubic(ct: Volume, grid: Grid) -> Volume:
    """Resample: cubic within the coronal plane, averaged across it, and air beyond the CT."""
    starts = ct.grid.to_indices(grid.to_ras([0, 0, 0]))
    matrices = []
    for axis, step in enumerate(grid.spacing / ct.grid.spacing):
        size, at = ct.grid.shape[axis], starts[axis] + step * np.arange(grid.shape[axis])
        weights = (_cubic_weights if axis else axis_weights)(size, at, step)
        matrices.append(weights * within_axis(size, at)[:, None])
    planes, rows, columns = matrices
    # One axial slice at a time, so that the CT is never held as floats.
    axial = np.stack(
        [planes @ (clip_hu(part) - AIR_HU) @ columns.T for part in ct.voxels.swapaxes(0, 1)],
        axis=1,
    )
    return Volume(np.rint(clip_hu(rows @ axial + AIR_HU)).astype(np.int16), grid)


def _cubic_weights(size: int, positions: np.ndarray, width: float) -> np.ndarray:
    """Keys' kernel, widened when shrinking so that CT noise is averaged and not aliased."""
    x = np.abs(np.clip(positions, 0, size - 1)[:, None] - np.arange(size)) / max(width, 1.0)
    weights = np.where(x < 1, (1.5 * x - 2.5) * x**2 + 1, -0.5 * (x - 1) * (x - 2) ** 2) * (x < 2)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
