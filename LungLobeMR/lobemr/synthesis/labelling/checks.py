"""Refusing what would make wrong training data without anyone noticing."""

import numpy as np

from lobemr.anatomy.structures import LEFT_LUNG, LEFT_MIDDLE, LOBES, LOBES_OF, RIGHT_LUNG, Structure
from lobemr.errors import InputError
from lobemr.images.orientation import reorient
from lobemr.images.volume import Volume
from lobemr.labels.label_maps import LabelMap
from lobemr.synthesis.pusterla.preparation import mirror_lobes, mirror_volume

NUMBERING = "Number them 1 left upper, 2 left lower, 3 right upper, 4 right middle, 5 right lower."
_SAMPLES = 200_000
_EXTENT_RANGE_MM = (50, 2500)


def check_ct(ct: Volume) -> None:
    """Refuse what is not a chest in Hounsfield units: air near -1000, and tissue near 0."""
    extent = ct.grid.spacing * ct.grid.shape
    values = _thin_out(ct).voxels
    values = values[np.isfinite(values)]
    way_out = (
        "Give the chest CT itself, with its rescale slope and intercept applied and no window."
    )
    if not values.size or values.min() == values.max():
        raise InputError(f"The image is blank, not a CT in Hounsfield units (HU). {way_out}")
    span = f"Its values run from {values.min():.6g} to {values.max():.6g}"
    if np.mean((values > -1100) & (values < -700)) < 0.01:
        raise InputError(
            f"This is not a CT in Hounsfield units (HU). {span}, with no air near -1000, as in "
            f"an MR, a label map or a CT that was shifted or windowed. {way_out}"
        )
    body = values[values > -500].astype(np.float32)
    if not body.size or np.mean(np.abs(body) < 200) < 0.55:
        raise InputError(
            f"This is not a CT in Hounsfield units (HU). {span}, but its soft tissue does not "
            f"lie near 0, as in an MR or a CT that was rescaled. {way_out}"
        )
    least, most = _EXTENT_RANGE_MM
    if min(ct.grid.shape) < 3 or extent.min() < least or extent.max() > most:
        raise InputError(
            f"The CT's {' × '.join(map(str, ct.grid.shape))} voxels span "
            f"{' × '.join(f'{length:.0f}' for length in extent)} mm, which cannot be a whole "
            "chest. Give all its slices, and check the spacing in its header."
        )


def require_lobes(found: LabelMap) -> Volume:
    """Return the labels, unless they are of whole lungs."""
    if not found.anatomy.has_lobes:
        raise InputError(
            "The segmentation holds whole lungs, not lobes. Give lobes, or have the CT labelled."
        )
    return found.labels


def is_mirrored(lobes: Volume) -> bool:
    return bool(lobes.voxels.max() == LEFT_MIDDLE.label)


def check_lobes(lobes: Volume, ct: Volume) -> None:
    """Refuse lobes that miss this CT's lungs, or are misnumbered. Some may be missing."""
    if is_mirrored(lobes):
        lobes, ct = mirror_lobes(lobes), mirror_volume(ct)
    thinned = _thin_out(lobes)
    indices = np.argwhere(thinned.voxels)
    if not len(indices):
        raise InputError("The lobes are empty. Give a segmentation of this CT's five lobes.")
    labels, ras = thinned.voxels[tuple(indices.T)], thinned.grid.to_ras(indices)
    if not np.isin(labels, [lobe.label for lobe in LOBES]).all():
        raise InputError(f"The lobes have other labels than 1 to 5. {NUMBERING}")
    cells = np.rint(ct.grid.to_indices(ras)).astype(int)
    inside = ((cells >= 0) & (cells < ct.grid.shape)).all(axis=1)
    hu = ct.voxels[tuple(cells[inside].T)]
    # Half leaves room for a lung that is consolidated or collapsed.
    if inside.mean() < 0.9 or np.mean((hu > -1100) & (hu < -300)) < 0.5:
        raise InputError(
            "The lobes do not lie on this CT's lungs. Give the segmentation that was made for it."
        )

    def centre(*structures: Structure) -> np.ndarray:
        chosen = np.isin(labels, [structure.label for structure in structures])
        return ras[chosen].mean(axis=0) if chosen.any() else np.full(3, np.nan)

    left, right = LOBES_OF[LEFT_LUNG], LOBES_OF[RIGHT_LUNG]
    if any(centre(one)[0] > centre(other)[0] for one in left for other in right):
        raise InputError(
            f"A left lobe lies to the right of a right lobe. {NUMBERING} If they are numbered "
            "so, the CT's header has its sides wrong: export it again."
        )
    if any(centre(upper)[2] < centre(lower)[2] for upper, *_, lower in (left, right)):
        raise InputError(
            f"An upper lobe lies below its lower lobe. {NUMBERING} If they are numbered so, "
            "the CT's header has it upside down: export it again."
        )
    upper, middle, lower = map(centre, right)
    if middle[2] > upper[2] or middle[1] < lower[1]:
        raise InputError(
            f"The right middle lobe lies above the upper lobe or behind the lower. {NUMBERING}"
        )


def _thin_out(volume: Volume) -> Volume:
    """Keep every few voxels: the same ones whatever the order of the axes."""
    step = max(round((volume.voxels.size / _SAMPLES) ** (1 / 3)), 1)
    return reorient(volume).cropped((slice(None, None, step),) * 3)
