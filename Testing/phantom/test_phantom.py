import numpy as np
import pytest
from scipy import ndimage

from lobemr.anatomy.structures import LOBES
from lobemr.phantom import chest


def lung_ml(**options):
    lobes = chest(pixels=64, **options).lobes
    return np.count_nonzero(lobes.voxels) * lobes.grid.voxel_ml


def test_the_lobes_lie_as_in_a_person():
    lobes = chest().lobes
    lu, ll, ru, rm, rl = (
        lobes.grid.to_ras(ndimage.center_of_mass(lobes.voxels == lobe.label)) for lobe in LOBES
    )
    assert max(lu[0], ll[0]) < 0 < min(ru[0], rm[0], rl[0])
    assert ll[1] < lu[1] and rl[1] < ru[1] < rm[1]
    assert ll[2] < lu[2] and max(rm[2], rl[2]) < ru[2]


def test_breathing_in_fills_the_lungs_and_size_scales_them():
    adult = lung_ml()
    assert 3000 < lung_ml(breath=-1) < adult < lung_ml(breath=1) < 5000
    assert lung_ml(size=0.5) == pytest.approx(adult / 8, rel=0.01)


def test_the_seed_sets_the_noise_alone():
    first, again, other = (chest(slices=2, pixels=32, seed=seed) for seed in (0, 0, 1))
    assert np.array_equal(first.image.voxels, again.image.voxels)
    assert not np.array_equal(first.image.voxels, other.image.voxels)
    assert np.array_equal(first.lobes.voxels, other.lobes.voxels)
