"""Dividing both lungs in one go, with the checks that points from files need."""

from collections.abc import Sequence

import numpy as np

from lobemr.anatomy.anatomy import Anatomy
from lobemr.anatomy.structures import LUNGS
from lobemr.errors import InputError
from lobemr.fissures.kinds import UNDIVIDED, Fissure, fissures_of, lung_labels, mark_undivided
from lobemr.fissures.placement import MIN_LENGTH_MM, check_side, near
from lobemr.fissures.splitting import points_of, split_lung
from lobemr.fissures.strokes import Stroke
from lobemr.images.volume import Volume

MIN_POINTS = 3


def divide_lungs(
    sides: Volume, strokes: Sequence[Stroke], anatomy: Anatomy | None = None
) -> tuple[Volume, list[str]]:
    """Divide a map of the left (1) and right (2) lung. Also return notes on uncertain fissures."""
    anatomy = anatomy or Anatomy()
    labels = sides.with_voxels(mark_undivided(sides.voxels))
    present = [lung for lung in LUNGS if (labels.voxels == UNDIVIDED[lung]).any()]
    fissures = [fissure for fissure in fissures_of(anatomy).values() if fissure.lung in present]
    notes = []
    for fissure in dict.fromkeys([*(stroke.fissure for stroke in strokes), *fissures]):
        notes += _check_points(labels, fissure, strokes)
    for lung in present:
        if not (lobes := anatomy.lobes_of(lung)):
            raise InputError(f"The {lung.name.lower()} is declared absent, but the mask has it.")
        if len(lobes) == 1:
            labels.voxels[labels.voxels == UNDIVIDED[lung]] = lobes[0].label
        elif len(lobes) == 3:
            _check_not_exchanged(labels, strokes, *(f for f in fissures if f.lung == lung))
        labels = split_lung(labels, lung, strokes)
    for fissure in fissures:
        for lobe in anatomy.lobes_of(fissure.lung):
            is_beside = lobe.label in (fissure.above[0], fissure.below[0])
            if is_beside and not (labels.voxels == lobe.label).any():
                raise InputError(
                    f"The {fissure.name} leaves the {lobe.name.lower()} empty. "
                    "Draw it across the lung, on slices that show that lobe."
                )
    return labels, notes


def _check_points(labels: Volume, fissure: Fissure, strokes: Sequence[Stroke]) -> list[str]:
    given = np.vstack([np.zeros((0, 3)), *(s.points for s in strokes if s.fissure == fissure)])
    count = len(np.unique(given, axis=0))
    if count < MIN_POINTS:
        raise InputError(
            f"The {fissure.name} has too few points ({count}). "
            f"Give at least {MIN_POINTS}; five or more on each of a few slices is best."
        )
    points = points_of(fissure, strokes, labels)
    check_side(labels, fissure, points)
    inside = near(labels, lung_labels(fissure.lung), points)
    lung = fissure.lung.name.lower()
    if inside.sum() < max(MIN_POINTS, len(points) / 2):
        raise InputError(
            f"Of the points of the {fissure.name}, {1 - inside.mean():.0%} lie outside the {lung}. "
            "Check that the points and the mask come from the same exam."
        )
    kept = points[inside] - points[inside].mean(axis=0)
    extents = np.ptp(kept @ np.linalg.eigh(kept.T @ kept)[1], axis=0)
    if extents.max() < MIN_LENGTH_MM:
        raise InputError(
            f"The {fissure.name} has too few points apart: all lie in one spot. "
            "Spread them across the lung."
        )
    notes = []
    if strays := np.count_nonzero(~near(labels, lung_labels(fissure.lung), given)):
        notes.append(
            f"Points of the {fissure.name} that lie outside the {lung} were left out "
            f"({strays} of {len(given)})."
        )
    if min(labels.grid.shape) > 1 and _is_on_one_slice(kept, extents):
        notes.append(
            f"The {fissure.name} is drawn on one slice only, so elsewhere it takes the usual tilt. "
            "Draw it on more slices."
        )
    return notes


def _is_on_one_slice(points: np.ndarray, extents: np.ndarray) -> bool:
    return bool(extents[1] < MIN_LENGTH_MM or np.ptp(points, axis=0)[:2].min() < 1)


def _check_not_exchanged(
    labels: Volume, strokes: Sequence[Stroke], oblique: Fissure, horizontal: Fissure
) -> None:
    """Refuse a horizontal fissure that slopes forward far more steeply than the oblique one."""
    falls = []
    for fissure in (oblique, horizontal):
        points = points_of(fissure, strokes, labels)
        points = points[near(labels, lung_labels(fissure.lung), points)]
        if np.ptp(points[:, 1]) < 15:
            return
        centred = points - points.mean(axis=0)
        falls.append(-np.linalg.lstsq(centred[:, :2], centred[:, 2], rcond=None)[0][1])
    if falls[0] < 0.5 < falls[1] and falls[1] - falls[0] > 0.3:
        raise InputError(
            f"The {horizontal.name} is steeper than the {oblique.name}. "
            "Check whether their files were exchanged."
        )
