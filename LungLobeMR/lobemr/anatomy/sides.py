"""Telling the left lung from the right in a given mask, by position alone."""

from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from lobemr.anatomy.structures import LEFT_LUNG, LUNGS, RIGHT_LUNG, Structure
from lobemr.errors import InputError
from lobemr.images.masks import bounding_box, nearest_labels, profiles
from lobemr.images.orientation import reorient
from lobemr.images.resample import resample
from lobemr.images.volume import Volume

_WORKING_SPACING_MM = 2.0
# A part with more than this share of its voxels on each side of the midline joins both lungs.
_STRADDLING_SHARE = 0.2
# One of the user's own labels is kept whole when this much of it lies in one lung.
_WHOLE_LABEL_SHARE = 0.9

_ONE_LUNG = (
    "There is only one lung, and from its position left cannot be told from right."
    " Give an image, and any mask, that spans both sides of the chest."
)


def label_sides(mask: Volume, lungs: Sequence[Structure] = LUNGS) -> Volume:
    """Label every non-zero voxel 1 (left) or 2 (right), whether or not the lungs touch.

    The mask's own values are not trusted to name sides, since tools number them both ways.
    If the person has one of the `lungs` only, that settles a side which the position leaves open.
    """
    coronal = reorient(mask)
    lung = coronal.voxels != 0
    if not lung.any():
        raise InputError("The lung mask is empty. Choose a mask of the lungs.")
    box = bounding_box(lung)
    midline = _midline(profiles(lung[box])[2])
    sides = np.zeros(lung.shape, np.uint8)
    if midline is None:
        try:
            sides[lung] = _side_of_lone_lung(lung)
        except InputError:
            if len(lungs) > 1:
                raise
            sides[lung] = lungs[0].label
    else:
        sides[box] = _divide_lungs(lung[box], midline, coronal.grid.spacing)
        _keep_labels_whole(sides[box], coronal.voxels[box])
    return resample(coronal.with_voxels(sides), mask.grid, linear=False)


def has_two_lungs(mask: Volume) -> bool:
    """Tell whether a non-empty mask has a mediastinum."""
    return _midline(np.trim_zeros(profiles(reorient(mask).voxels != 0)[2])) is not None


def check_found_sides(sides: Volume) -> None:
    """Refuse a lone lung that the network split in two, or took for the other lung."""
    if has_two_lungs(sides):
        return
    lung = sides.voxels > 0
    if np.mean(sides.voxels[lung] == _side_of_lone_lung(lung)) < _WHOLE_LABEL_SHARE:
        raise InputError(_ONE_LUNG)


def _midline(profile: np.ndarray) -> float | None:
    """Find the column of the deepest valley between two lungs, or None if there is just one."""
    profile = ndimage.uniform_filter1d(profile.astype(float), max(len(profile) // 20, 1))
    lower_rim = np.minimum(
        np.maximum.accumulate(profile), np.maximum.accumulate(profile[::-1])[::-1]
    )
    depth = lower_rim - profile
    deepest = depth >= 0.98 * depth.max()
    if depth.max() <= max(0.03 * profile.max(), 0.2 * lower_rim[deepest].max()):
        return None
    return float(np.median(np.flatnonzero(deepest)))


def _side_of_lone_lung(lung: np.ndarray) -> int:
    """Find a lone lung's side from the room left for the other, and the lean of its apex."""
    _, rows, columns = bounding_box(lung)
    width = columns.stop - columns.start
    room_on_right, room_on_left = columns.start, lung.shape[2] - columns.stop
    side, inward = (LEFT_LUNG, -1) if room_on_right > room_on_left else (RIGHT_LUNG, 1)
    apex, *_, base = np.array_split(lung[:, rows].sum(axis=0), 3)
    lean = _mean_column(apex) - _mean_column(base) if len(base) else 0
    if (
        max(room_on_right, room_on_left) < 0.8 * width
        or abs(room_on_right - room_on_left) < 0.3 * width
        or lean * inward < -0.08 * width
    ):
        raise InputError(_ONE_LUNG)
    return side.label


def _mean_column(counts: np.ndarray) -> float:
    return float(np.average(np.arange(counts.shape[1]), weights=counts.sum(axis=0)))


def _divide_lungs(lung: np.ndarray, midline: float, spacing: np.ndarray) -> np.ndarray:
    sides, joined = _sides_of_parts(lung, midline)
    if not joined:
        return sides
    steps = np.maximum(_WORKING_SPACING_MM // spacing, 1).astype(int)
    coarse = _cut_at_the_waist(
        lung[:: steps[0], :: steps[1], :: steps[2]], midline / steps[2], spacing * steps
    )
    cells = (np.arange(size) // step for size, step in zip(lung.shape, steps, strict=True))
    return nearest_labels(coarse, spacing * steps)[np.ix_(*cells)] * lung


def _sides_of_parts(mask: np.ndarray, midline: float) -> tuple[np.ndarray, bool]:
    """Give each connected part whole to a side, and tell whether one spans both lungs."""
    parts, count = ndimage.label(mask)
    first_left = int(midline) + 1
    on_right = np.bincount(parts[..., :first_left].ravel(), minlength=count + 1)[1:]
    on_left = np.bincount(parts[..., first_left:].ravel(), minlength=count + 1)[1:]
    side_of_part = np.where(on_left > on_right, LEFT_LUNG.label, RIGHT_LUNG.label)
    smaller_lung = min(on_left.sum(), on_right.sum())
    joined = (np.minimum(on_left, on_right) > _STRADDLING_SHARE * smaller_lung).any()
    return np.array([0, *side_of_part], np.uint8)[parts], bool(joined)


def _cut_at_the_waist(lung: np.ndarray, midline: float, spacing: np.ndarray) -> np.ndarray:
    """Peel touching lungs until they part, then let each grow back to where they meet."""
    # Depth is taken within each slice, as a slice's thickness would swamp it.
    depth = np.stack(
        [ndimage.distance_transform_edt(np.pad(part, 1), spacing[1:])[1:-1, 1:-1] for part in lung]
    )
    for peeled in np.arange(1.5, depth.max(), 1.5):
        cores, joined = _sides_of_parts(depth > peeled, midline)
        if not joined and {LEFT_LUNG.label, RIGHT_LUNG.label} <= set(np.unique(cores)):
            grown = sitk.MorphologicalWatershedFromMarkers(
                sitk.GetImageFromArray(-depth.astype(np.float32)),
                sitk.GetImageFromArray(cores),
                markWatershedLine=False,
            )
            return sitk.GetArrayFromImage(grown) * lung
    on_left = np.arange(lung.shape[2]) > midline
    return np.where(on_left, LEFT_LUNG.label, RIGHT_LUNG.label).astype(np.uint8) * lung


def _keep_labels_whole(sides: np.ndarray, labels: np.ndarray) -> None:
    """Keep any border that the mask already has between the lungs, as it is better than ours."""
    values = np.unique(labels[labels != 0])
    if not 2 <= len(values) <= 5:
        return
    for value in values:
        part = labels == value
        votes = np.bincount(sides[part])
        if votes.max() >= _WHOLE_LABEL_SHARE * votes.sum():
            sides[part] = votes.argmax()
