"""Model-labelling the lungs of a CT by rule: air in the body, less airways, plus vessels."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from lobemr.anatomy.sides import label_sides
from lobemr.anatomy.structures import LUNGS
from lobemr.errors import InputError
from lobemr.images.masks import large_parts
from lobemr.images.volume import Volume

_AIR_BELOW_HU = -400
_LARGEST_AIRWAY_ML = 110
_CLOSING_RADIUS_MM = 7.0


@dataclass(frozen=True)
class CtLabels:
    body: np.ndarray
    airways: np.ndarray
    sides: np.ndarray


def label_ct(ct: Volume) -> CtLabels:
    """Label a chest CT in HU that is in coronal order, with voxels of 2 to 3 mm."""
    spacing = ct.grid.spacing
    body = body_of(ct.voxels)
    air = body & (ct.voxels < _AIR_BELOW_HU)
    # Bowel gas can touch the lung through a thin diaphragm, but not with its core.
    cores = large_parts(ndimage.binary_erosion(air & (ct.voxels < -550)), 0.2)
    airways = _airways(ct, air, body) if cores.any() else cores
    air = ndimage.binary_dilation(cores, mask=air, iterations=4)
    if air.sum() * ct.grid.voxel_ml < 200:
        raise InputError("No lungs were found. Is this a chest CT in Hounsfield units?")
    lung = large_parts(air & ~ndimage.binary_dilation(airways), 0.05)
    sides = label_sides(ct.with_voxels(lung)).voxels.copy()
    for side in LUNGS:
        closed = _closed(sides == side.label, spacing)
        sides[closed & (sides == 0) & ~airways] = side.label
    return CtLabels(body, airways, sides)


def body_of(hu: np.ndarray) -> np.ndarray:
    solid = hu > _AIR_BELOW_HU
    filled = np.stack([ndimage.binary_fill_holes(axial) for axial in solid.swapaxes(0, 1)], axis=1)
    # Opening cuts off the table and blankets; it works within axial slices to spare the ends.
    return large_parts(ndimage.binary_opening(filled, np.ones((3, 1, 3)), iterations=2))


def _airways(ct: Volume, air: np.ndarray, body: np.ndarray) -> np.ndarray:
    """Grow from the top of the trachea at the loosest threshold that does not leak."""
    seed = _trachea_seed(ct.voxels, air, body)
    for threshold in range(-700, -1000, -20):
        lumen = ndimage.binary_opening(air & (ct.voxels < threshold))
        parts, _ = ndimage.label(lumen)
        reached = np.isin(parts, np.unique(parts[seed & lumen]))
        if reached.sum() * ct.grid.voxel_ml < _LARGEST_AIRWAY_ML:
            return ndimage.binary_dilation(reached, mask=air)
    return np.zeros_like(air)


def _trachea_seed(hu: np.ndarray, air: np.ndarray, body: np.ndarray) -> np.ndarray:
    """The pocket of air nearest the midline, a little below the top of the lungs."""
    areas = air.sum(axis=(0, 2))
    row = int(np.argmax(areas > 0.15 * areas.max()))
    pockets, count = ndimage.label(ndimage.binary_opening(air[:, row] & (hu[:, row] < -800)))
    seed = np.zeros_like(air)
    if not count:
        return seed
    columns = np.array(ndimage.center_of_mass(pockets > 0, pockets, range(1, count + 1)))[:, 1]
    middle = ndimage.center_of_mass(body[:, row])[1]
    seed[:, row] = pockets == 1 + np.argmin(np.abs(columns - middle))
    return seed


def _closed(mask: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    padded = np.pad(mask, 5)
    grown = ndimage.distance_transform_edt(~padded, spacing) <= _CLOSING_RADIUS_MM
    grown = ndimage.binary_fill_holes(grown)
    return (ndimage.distance_transform_edt(grown, spacing) > _CLOSING_RADIUS_MM)[5:-5, 5:-5, 5:-5]
