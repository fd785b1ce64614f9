"""Stacks with real fissures, real vessels and true partial volume, rendered from `test` rows."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from cases import Case, in_slabs
from scipy import ndimage

from lobemr.anatomy.anatomy import Anatomy
from lobemr.images.image_files import read_volume
from lobemr.images.masks import centre_and_spread
from lobemr.images.orientation import coronal_grid, reorient
from lobemr.images.resample import resample, respace
from lobemr.images.volume import Volume
from lobemr.phantom.tissue_model import SEQUENCES, body_from_ct
from lobemr.synthesis.canvas import SHAPE, place_on_canvas
from lobemr.synthesis.reshaping import warp_body

_NOISE = 0.02


def medmpd_in_bodies(data: Path, sequence: str) -> Iterator[Case]:
    """Warp the body of lidc-0001 around each Med-MPD subject's lobes and vessels."""
    ct = (read_volume(data / "ct/lidc-0001" / f"{name}.nii.gz") for name in ("image", "lobes"))
    body = body_from_ct(*ct, sequence)
    parenchyma, _, _, blood, _ = SEQUENCES[sequence]
    grid, rng = coronal_grid(SHAPE, body.grid.spacing), np.random.default_rng(0)
    # The wall is continued into the body's own lungs, so that none of them is left by the warp.
    nearest = ndimage.distance_transform_edt(
        ndimage.binary_dilation(body.lobes > 0), return_distances=False, return_indices=True
    )
    wall, own_lungs = _centred(body.lobes, body.signal[tuple(nearest)], body.lobes > 0)
    for folder in sorted(data.glob("shapes/medmpd-*")):
        lobes, organs = (reorient(read_volume(folder / f"{n}.nii.gz")) for n in ("lobes", "organs"))
        lobes = respace(lobes, grid.spacing, linear=False)
        vessels = resample(
            organs.with_voxels(np.float32(organs.voxels == 1)), lobes.grid, linear=True
        )
        labels, vessels = _centred(lobes.voxels, lobes.voxels.astype(np.uint8), vessels.voxels)
        around = warp_body(wall, own_lungs, labels > 0, stretch=1)
        signal = np.where(labels > 0, parenchyma + (blood - parenchyma) * vessels, around)
        image, truth = Volume(ndimage.gaussian_filter(signal, 0.6), grid), Volume(labels, grid)
        case = in_slabs(Case(folder.name, image, Anatomy().sides(truth), truth))
        real, imaginary = rng.normal(0, _NOISE, (2, *case.image.grid.shape))
        noisy = case.image.with_voxels(np.hypot(case.image.voxels + real, imaginary))
        yield Case(case.name, noisy, case.lungs, case.lobes)


def _centred(lobes: np.ndarray, *arrays: np.ndarray) -> list[np.ndarray]:
    centre = centre_and_spread(lobes > 0, np.ones(3))[0]
    return [place_on_canvas(array, centre) for array in arrays]
