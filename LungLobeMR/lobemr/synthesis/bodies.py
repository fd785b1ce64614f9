"""Body maps: tissue codes on the canvas, made from a CT or from a lobe map alone."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from lobemr.anatomy.structures import LEFT_LUNG, LUNG_LABEL_OF_LOBE, RIGHT_LUNG
from lobemr.images.masks import centre_and_spread
from lobemr.images.orientation import reorient
from lobemr.images.resample import respace
from lobemr.images.volume import Volume
from lobemr.synthesis import tissues
from lobemr.synthesis.canvas import SPACING_MM, place_on_canvas
from lobemr.synthesis.ct_lungs import CtLabels, label_ct
from lobemr.synthesis.reshaping import warp_body
from lobemr.synthesis.torso import Torso
from lobemr.synthesis.vessels import vessel_density

_SPACING = np.full(3, SPACING_MM)
_FIRST_CODE = {LEFT_LUNG.label: tissues.LEFT, RIGHT_LUNG.label: tissues.RIGHT}


def bodies_from_ct(
    ct: Volume,
    unsure: Sequence[Sequence[float]],
    count: int,
    rng: np.random.Generator,
    labels: CtLabels | None = None,
) -> np.ndarray:
    """Make `count` maps of the CT's chest, each continued by another invented torso.

    `unsure` lists balls (R, A, S, radius in mm) around disease that the labelling misses. With
    `labels`, the CT is in coronal order and at the canvas's spacing already.
    """
    if labels is None:
        ct = respace(reorient(ct), _SPACING, linear=True)
        labels = label_ct(ct)
    # Smoothing keeps CT noise from turning into speckle under a steep contrast table.
    smooth = ndimage.gaussian_filter(ct.voxels, 0.6)
    codes = tissues.code_of_hu(np.where(np.abs(smooth - ct.voxels) < 40, smooth, ct.voxels))
    codes[labels.airways & (ct.voxels < -700)] = tissues.GAS
    parenchyma = np.percentile(ct.voxels[labels.sides > 0], 35)
    blood = (ct.voxels - parenchyma) / (40 - parenchyma)
    for ball in unsure:
        offsets = np.ix_(
            *map(np.subtract, map(np.arange, codes.shape), ct.grid.to_indices(ball[:3]))
        )
        inside = sum(offset**2 for offset in offsets) < (ball[3] / SPACING_MM) ** 2
        inside &= (ct.voxels > -50) & (ct.voxels < 150)
        codes[inside] = tissues.lung_codes(tissues.UNSURE, blood[inside])
    _paint_lungs(codes, labels.sides, blood)
    codes[~labels.body] = tissues.AIR

    centre = centre_and_spread(labels.sides > 0, np.ones(3))[0]
    chest, lungs = place_on_canvas(codes, centre), place_on_canvas(labels.sides > 0, centre)
    # Near the skin, the CT's own partial volume would draw a dark seam inside a wider torso.
    core = place_on_canvas(ndimage.binary_erosion(labels.body, iterations=2), centre) | lungs
    pool = place_on_canvas(_blood_pool(smooth, labels.sides), centre)
    bodies = []
    for _ in range(count):
        torso = Torso(lungs, rng)
        np.copyto(torso.codes, chest, where=core | (torso.codes == tissues.AIR))
        if rng.random() < 0.5:
            torso.codes[pool] = tissues.BLOOD
        if rng.random() < 0.6:
            torso.add_stomach_gas()
        bodies.append(torso.codes)
    return np.stack(bodies)


def body_from_lobes(lobes: Volume, rng: np.random.Generator) -> np.ndarray:
    """A map whose lungs have this shape, with everything in and around them invented."""
    labels = respace(reorient(lobes), _SPACING, linear=False).voxels.astype(np.uint8)
    blood = vessel_density(labels, _SPACING, rng)
    sides = np.array(LUNG_LABEL_OF_LOBE, np.uint8)[labels]
    centre = centre_and_spread(sides > 0, np.ones(3))[0]
    sides = place_on_canvas(sides, centre)
    torso = Torso(sides > 0, rng)
    if rng.random() < 0.75:
        torso.add_stomach_gas()
    _paint_lungs(torso.codes, sides, place_on_canvas(blood, centre))
    return torso.codes


def body_reshaped(body: np.ndarray, model: np.ndarray) -> np.ndarray:
    """The map `body`, with its lungs in about the shape of those of the map `model`."""
    last = tissues.UNSURE + tissues.LUNG_LEVELS
    source, target = ((codes >= tissues.LEFT) & (codes < last) for codes in (body, model))
    return warp_body(body, source, target)


def _blood_pool(hu: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """The heart and the great vessels, roughly: solid tissue that lies between the lungs.

    CT without contrast shows them as it shows muscle, while on bSSFP they glare.
    """
    right, left = (
        ndimage.maximum_filter(sides == side.label, (9, 1, 1)) for side in (RIGHT_LUNG, LEFT_LUNG)
    )
    between = np.maximum.accumulate(right, axis=2)
    between &= np.maximum.accumulate(left[..., ::-1], axis=2)[..., ::-1]
    # Below the domes of the diaphragm, the lungs' recesses enclose the liver too.
    areas = np.count_nonzero(sides, axis=(0, 2))
    between[:, np.flatnonzero(areas > 0.7 * areas.max())[-1] :] = False
    solid = (hu > -10) & (hu < 110) & (sides == 0)
    core = ndimage.binary_opening(between & solid, iterations=2)
    return ndimage.binary_dilation(core, mask=solid, iterations=3)


def _paint_lungs(codes: np.ndarray, sides: np.ndarray, blood: np.ndarray) -> None:
    for label, first in _FIRST_CODE.items():
        lung = sides == label
        codes[lung] = tissues.lung_codes(first, blood[lung])
