"""A chest in three dimensions as MR sees it, made from a CT or from the generated chest."""

import functools
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from lobemr.anatomy.structures import LOBES_OF, RIGHT_LUNG
from lobemr.images.grid import Grid
from lobemr.images.orientation import coronal_grid, reorient
from lobemr.images.resample import resample, respace
from lobemr.images.volume import Volume
from lobemr.phantom.contrast import BLOOD, BONE, FAT, LUNG, MUSCLE, signal_at
from lobemr.phantom.solids import Points
from lobemr.phantom.thorax import aorta, great_vessels, lobes_at

# How bright parenchyma, fat, muscle, blood and bone are in each sequence.
SEQUENCES = {"bssfp": (0.12, FAT, MUSCLE, BLOOD, BONE), "spgr": (0.09, 0.9, 0.5, 0.7, 0.25)}
_CT_VOXEL_MM = 2.5


@dataclass(frozen=True, eq=False)
class Body:
    """A chest at mid-breath. The arrays lie on `grid`, which is upright and in coronal order."""

    grid: Grid
    lobes: np.ndarray
    signal: np.ndarray
    # The share of each voxel that is blood in a visible vessel or in the heart.
    blood: np.ndarray
    # 1 is an adult.
    size: float = 1.0

    def scaled(self, size: float) -> "Body":
        """Shrink an adult to a child: 0.7 is about six years old."""
        grid = Grid(self.grid.shape, np.diag([size, size, size, 1]) @ self.grid.affine)
        return replace(self, grid=grid, size=self.size * size)

    @property
    def positions(self) -> list[np.ndarray]:
        """Millimetres backwards, footwards and to the left, from the middle of the lungs."""
        middle = [at.mean() for at in self.lobes.nonzero()]
        axes = zip(np.ogrid[tuple(map(slice, self.grid.shape))], middle, strict=True)
        return [
            ((at - mid) * self.grid.spacing[n]).astype("f4") for n, (at, mid) in enumerate(axes)
        ]


def body_from_ct(ct: Volume, lobes: Volume, sequence: str = "bssfp") -> Body:
    """Render a CT in HU in one of SEQUENCES. The lung keeps its own vessels and texture."""
    parenchyma, fat, muscle, blood, bone = SEQUENCES[sequence]
    ct = reorient(ct.with_voxels(np.clip(ct.voxels, -1000, 400)))
    ct = respace(ct, np.full(3, _CT_VOXEL_MM), linear=True)
    hu, labels = ct.voxels, resample(lobes, ct.grid, linear=False).voxels.astype(np.uint8)
    lung = labels > 0
    usual = float(np.median(hu[lung]))
    # Whatever soft tissue lies between the lungs is heart or vessel, but for the liver's dome.
    right = np.isin(labels, [lobe.label for lobe in LOBES_OF[RIGHT_LUNG]])
    central = between(lung, 2) & ~lung & ~np.maximum.accumulate(right, axis=1)
    spine, apex, base = np.percentile(lung.nonzero()[:2], (65, 10, 92), axis=1)[range(3), (0, 1, 1)]
    central[int(spine) :] = central[:, : int(apex)] = central[:, int(base) :] = False
    pool = ndimage.gaussian_filter(np.float32(central & (hu > 0)), 0.8)
    by_hu = {-900: 0, -350: muscle, -130: fat, -60: fat, 10: muscle, 150: muscle, 350: bone}
    wall = np.interp(hu, list(by_hu), list(by_hu.values()))
    inside = np.interp(hu, (-1000, usual, 40), (0.3 * parenchyma, parenchyma, blood))
    signal = np.where(lung, inside, wall + pool * (blood - wall))
    vessels = np.clip((signal - 1.3 * parenchyma) / (blood - 1.3 * parenchyma), 0, 1)
    # Beyond a tight field of view lies air.
    arrays = labels, signal.astype("f4"), np.where(lung, vessels, pool).astype("f4")
    labels, signal, blood_share = [np.pad(each, [(3, 3), (0, 0), (3, 3)]) for each in arrays]
    return Body(coronal_grid(labels.shape, ct.grid.spacing), labels, signal, blood_share)


@functools.cache
def generated_body() -> Body:
    """Sample the generated chest, which holds no person's data."""
    grid = coronal_grid((56, 100, 100), (4, 4, 4))
    back, down, left = np.ogrid[tuple(map(slice, grid.shape))]
    x, y, z = grid.affine[:3, 3]
    at = Points(*(along.astype("f4") for along in (x - 4 * left, y - 4 * back, z - 4 * down)))
    lobes, signal = lobes_at(at, 0), signal_at(at, 0)
    vessels = np.clip((signal - 1.5 * LUNG) / (BLOOD - 1.5 * LUNG), 0, 1)
    blood = np.where(lobes > 0, vessels, aorta(at) | great_vessels(at))
    return Body(grid, lobes, signal.astype("f4"), blood.astype("f4"))


def between(mask: np.ndarray, axis: int) -> np.ndarray:
    """Fill a mask from its first voxel to its last along one axis."""
    backwards = np.flip(np.maximum.accumulate(np.flip(mask, axis), axis), axis)
    return np.maximum.accumulate(mask, axis) & backwards
