"""From the usual five lobes, which a lobe model gives, to the lobes that this person has.

A mirrored chest is divided as its mirror image. A solid or collapsed lobe is where the chest
model saw it. The room that it or a removed lobe would have had goes to the nearest other lobe.
"""

import numpy as np

from lobemr.anatomy.anatomy import Anatomy
from lobemr.anatomy.structures import LOBES, LUNG_OF, Structure
from lobemr.images.grid import Grid
from lobemr.images.masks import bounding_box, nearest_labels
from lobemr.images.volume import Volume
from lobemr.segmentation.chest import Chest, solid_lobes
from lobemr.segmentation.lobes import Division
from lobemr.segmentation.model_kinds import lobes_by
from lobemr.segmentation.models import Network

# By the key of a lobe of the mirror image, the patient's lobe.
_UNMIRRORED = {"LU": "RU", "LL": "RL", "RU": "LU", "RM": "LM", "RL": "LL"}
_LABEL_OF = {lobe.key: lobe.label for lobe in LUNG_OF}
_DOUBT_OF_A_GUESS = 50


def find_own_lobes(image: Volume, chest: Chest, anatomy: Anatomy, network: Network) -> Division:
    """Divide the chest's lungs into the lobes of `anatomy`, for an image in coronal order."""
    if chest.airless is not None:
        # The lobe model would take airless tissue for vessels.
        airless, aerated = chest.airless > 0, (chest.airless == 0) & (chest.space > 0)
        parenchyma = np.median(image.voxels[aerated]) if aerated.any() else 0
        image = image.with_voxels(np.where(airless, np.float32(parenchyma), image.voxels))
    divide = _divide_mirror_image if anatomy.situs == "inversus" else lobes_by
    lobes = divide(image, chest.space, network)
    solid = solid_lobes(chest, anatomy)
    for lung in anatomy.lungs:
        aerated_lobes = [lobe for lobe in anatomy.lobes_of(lung) if lobe not in solid]
        inside = chest.space == lung.label
        _share_out(inside, aerated_lobes or list(anatomy.lobes_of(lung)), lobes, image.grid)
    for lobe, (kind, chance) in solid.items():
        where = (chest.airless == kind) & (chest.space == LUNG_OF[lobe].label)
        lobes.labels[where], lobes.doubt[where] = lobe.label, round(100 * (1 - chance))
        lobes.confidence[lobe.key] = chance
    confidence = {lobe.key: lobes.confidence[lobe.key] for lobe in anatomy.structures}
    return Division(lobes.labels, lobes.doubt, confidence)


def _divide_mirror_image(image: Volume, sides: np.ndarray, network: Network) -> Division:
    affine = np.diag([-1.0, 1, 1, 1]) @ image.grid.affine @ np.diag([1.0, 1, -1, 1])
    mirrored = Volume(image.voxels[..., ::-1], Grid(image.grid.shape, affine))
    lobes = lobes_by(mirrored, np.array([0, 2, 1], np.uint8)[sides[..., ::-1]], network)
    labels = np.array([0, *(_LABEL_OF[_UNMIRRORED[lobe.key]] for lobe in LOBES)], np.uint8)
    confidence = {_UNMIRRORED[key]: dice for key, dice in lobes.confidence.items()}
    return Division(labels[lobes.labels[..., ::-1]], lobes.doubt[..., ::-1], confidence)


def _share_out(lung: np.ndarray, takers: list[Structure], lobes: Division, grid: Grid) -> None:
    """Give each voxel of `lung` that none of `takers` has to the nearest of them, in place."""
    if not lung.any():
        return
    box = bounding_box(lung)
    labels = lobes.labels[box]
    kept = labels * np.isin(np.arange(256), [lobe.label for lobe in takers])[labels] * lung[box]
    vacant = lung[box] & (kept == 0)
    if not vacant.any():
        return
    labels[vacant] = nearest_labels(kept, grid.spacing)[vacant] if kept.any() else takers[0].label
    if len(takers) == 1:
        lobes.confidence[takers[0].key], lobes.doubt[box][lung[box]] = 1.0, 0
        return
    lobes.doubt[box][vacant] = _DOUBT_OF_A_GUESS
    for lobe in takers:
        before, after = (int((each == lobe.label).sum()) for each in (kept, labels))
        lobes.confidence[lobe.key] *= 2 * before / max(before + after, 1)
