"""The test cases of the accuracy benchmark, and the ways in which it alters them."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from lobemr.anatomy.anatomy import Anatomy
from lobemr.images.grid import Grid
from lobemr.images.image_files import read_volume
from lobemr.images.orientation import reorient
from lobemr.images.volume import Volume

SLAB_MM = 12


@dataclass(frozen=True)
class Case:
    name: str
    image: Volume
    lungs: Volume
    lobes: Volume | None


def labelled_cases(data: Path, pattern: str) -> list[Case]:
    """The folders matching `pattern` that hold an image and a lung mask, in coronal order."""
    cases = []
    for folder in sorted(path.parent for path in data.glob(f"{pattern}/lung.nii.gz")):
        image, lungs, lobes = (
            reorient(read_volume(path)) if path.exists() else None
            for path in (folder / f"{name}.nii.gz" for name in ("image", "lung", "lobes"))
        )
        cases.append(Case(folder.name, image, lungs, lobes))
    return cases


def lobe_cases(data: Path, pattern: str) -> list[Case]:
    """The folders matching `pattern` that hold an image and lobes, in coronal order."""
    cases = []
    for path in sorted(data.glob(f"{pattern}/lobes.nii.gz")):
        image, lobes = (reorient(read_volume(at)) for at in (path.with_name("image.nii.gz"), path))
        cases.append(Case(path.parent.name, image, _lungs_of(lobes), lobes))
    return cases


def mirrored(case: Case) -> Case:
    """The same person with situs inversus."""
    labels = np.array([0, 3, 5, 1, 6, 2], np.uint8)[case.lobes.voxels[..., ::-1]]
    image, lobes = (
        case.image.with_voxels(case.image.voxels[..., ::-1]),
        case.lobes.with_voxels(labels),
    )
    return Case(case.name, image, _lungs_of(lobes), lobes)


def five_slices(case: Case, start: float) -> Case:
    """Five slices of the lung, from its front (`start` 0) to its back (1)."""
    filled = np.flatnonzero(case.lobes.voxels.any(axis=(1, 2)))
    first = filled[round(start * (len(filled) - 5))]
    box = slice(first, first + 5), slice(None), slice(None)
    return Case(case.name, *(part.cropped(box) for part in (case.image, case.lungs, case.lobes)))


def outline_case(path: Path) -> Case:
    """A lobe map in slabs, with an image that shows its outline and noise but no vessels."""
    lobes = _label_slabs(reorient(read_volume(path)))
    return without_vessels(Case(path.parent.name, lobes, _lungs_of(lobes), lobes))


def without_vessels(case: Case) -> Case:
    lung = case.lungs.voxels > 0
    picture = np.where(lung, 100, 800) + np.random.default_rng(0).normal(0, 10, lung.shape)
    return replace(case, image=case.lungs.with_voxels(picture))


def in_noise(case: Case) -> Case:
    """With noise of a fifteenth of the bright tissue."""
    voxels = case.image.voxels
    level = np.percentile(voxels[voxels > 0], 98) / 15
    noise = np.random.default_rng(0).normal(0, level, voxels.shape)
    return replace(case, image=case.image.with_voxels(voxels + noise))


def in_slabs(case: Case) -> Case:
    lobes = _label_slabs(case.lobes)
    return Case(case.name, _slabs(case.image), _lungs_of(lobes), lobes)


def shrunk(image: Volume, factor: float) -> Volume:
    """The same voxels, closer together: a child's chest."""
    affine = np.diag([factor, factor, factor, 1]) @ image.grid.affine
    return Volume(image.voxels, Grid(image.grid.shape, affine))


def _slabs(volume: Volume) -> Volume:
    """Means of whole groups of coronal slices, as near to SLAB_MM thick as they come."""
    group = round(SLAB_MM / volume.grid.spacing[0])
    voxels = volume.voxels[: len(volume.voxels) // group * group]
    means = voxels.reshape(-1, group, *voxels.shape[1:]).mean(axis=1, dtype=np.float32)
    regrouping = np.diag([group, 1.0, 1, 1])
    regrouping[0, 3] = (group - 1) / 2
    return Volume(means, Grid(means.shape, volume.grid.affine @ regrouping))


def _label_slabs(labels: Volume) -> Volume:
    """The commonest label, background included, through each slab."""
    shares = [_slabs(labels.with_voxels(labels.voxels == label)) for label in range(6)]
    return shares[0].with_voxels(np.argmax([share.voxels for share in shares], 0).astype(np.uint8))


def _lungs_of(lobes: Volume) -> Volume:
    return Anatomy().sides(lobes)
