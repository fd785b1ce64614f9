"""Made-up people for the benchmarks of training, each around the real lobes of a lobe map."""

from pathlib import Path

import numpy as np
from cases import Case, in_slabs

from lobemr.anatomy.structures import LOBES_OF
from lobemr.images.image_files import read_volume
from lobemr.images.masks import nearest_labels
from lobemr.images.orientation import coronal_grid, reorient
from lobemr.images.resample import respace
from lobemr.images.volume import Volume
from lobemr.synthesis import canvas, tissues
from lobemr.synthesis.bodies import body_reshaped
from lobemr.synthesis.chest_samples import lobes_on_canvas
from lobemr.synthesis.ct_vessels import moved_vessels
from lobemr.synthesis.lobe_samples import SPACING, lobe_anatomy, lobes_of
from lobemr.synthesis.pusterla.preparation import PreparedCt, prepare
from lobemr.synthesis.random_contrast import scan_body, slab_weights
from lobemr.synthesis.reshaping import warp_body
from lobemr.synthesis.vessels import vessel_density

_PARENCHYMA_HU, _BLOOD_HU = (-880, -760), 40
_PIXELS, _DEPTH_MM = 144, 270
_BENT_FIELD_MM = np.array([264, 432, 432])


def made_up_ct(
    lobe_map: Path, donors: list[np.ndarray], area_cm2: float, rng: np.random.Generator
) -> PreparedCt:
    """Lungs in plain soft tissue. Half have grown vessels, and half those of real CTs."""
    lobes = lobes_of(lobe_anatomy(read_volume(lobe_map), 0, rng))
    grown = rng.random() < 0.5
    blood = (
        vessel_density(lobes, SPACING, rng) if grown else moved_vessels(lobes, donors, rng) / 255
    )
    parenchyma = rng.uniform(*_PARENCHYMA_HU)
    lung = parenchyma + (_BLOOD_HU - parenchyma) * blood * rng.uniform(0, 1.2)
    hu = np.where(lobes > 0, lung + rng.normal(0, rng.uniform(5, 60), lobes.shape), _BLOOD_HU)
    grid = coronal_grid(lobes.shape, SPACING)
    return prepare(Volume(hu, grid), Volume(lobes, grid), area_cm2)


def made_up_mr(lobe_map: Path, body: np.ndarray, rng: np.random.Generator) -> Volume:
    """A CT's body, bent around the lobe map, in slices of 6 to 14 mm and a random contrast."""
    wanted = lobes_on_canvas(read_volume(lobe_map))
    body = body_reshaped(body, (wanted > 0) * np.uint8(tissues.LEFT))
    thickness, pixel = rng.uniform(6, 14), rng.uniform(390, 500) / _PIXELS
    shape = (round(_DEPTH_MM / thickness), _PIXELS, _PIXELS)
    grid = coronal_grid(shape, np.array([thickness, pixel, pixel]))
    corner = rng.normal((0, 20, 0), (3, 15, 6)) - grid.spacing * (np.array(shape) - 1) / 2
    slabs = slab_weights(grid, canvas.LUNG_CENTRE + corner / canvas.SPACING_MM, thickness)
    return Volume(scan_body(body, slabs, pixel, *rng.spawn(3)), grid)


def bent_mr(lobe_map: Path, real: Case, voxel_mm: float, rng: np.random.Generator) -> Case:
    """A real MR, bent around the lobe map, in 12 mm slabs. Its lungs hold only noise."""
    spacing = np.full(3, float(voxel_mm))
    image = respace(real.image, spacing, linear=True).voxels
    sides = respace(real.lungs, spacing, linear=False).voxels
    wanted = respace(reorient(read_volume(lobe_map)), spacing, linear=False).voxels
    wanted = _centred(wanted.astype(np.uint8), tuple(_BENT_FIELD_MM // voxel_mm))
    image, sides = (warp_body(each, sides > 0, wanted > 0, stretch=1) for each in (image, sides))
    lobes = _fill_lungs([sides == lung.label for lung in LOBES_OF], wanted)
    parenchyma = np.median(image[lobes > 0])
    image = np.where(lobes > 0, parenchyma * rng.normal(1, 0.25, lobes.shape), image)
    grid = coronal_grid(lobes.shape, spacing)
    labels = Volume(lobes, grid)
    return in_slabs(Case(lobe_map.parent.name, Volume(image, grid), labels, labels))


def _fill_lungs(lungs: list[np.ndarray], lobes: np.ndarray) -> np.ndarray:
    """Give each voxel of the left and the right lung the nearest of that lung's `lobes`."""
    filled, coarse = np.zeros_like(lobes), lobes[::2, ::2, ::2]
    cells = np.ix_(*(np.arange(size) // 2 for size in lobes.shape))
    for lung, its_lobes in zip(lungs, LOBES_OF.values(), strict=True):
        labels = [lobe.label for lobe in its_lobes]
        continued = nearest_labels(coarse * np.isin(coarse, labels), np.ones(3))[cells]
        filled[lung] = np.where(np.isin(lobes, labels), lobes, continued)[lung]
    return filled


def _centred(labels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    centre = np.rint(np.argwhere(labels).mean(axis=0)).astype(int)
    padded = np.pad(labels, [(size // 2, size // 2) for size in shape])
    return padded[tuple(map(slice, centre, centre + shape))]
