"""Dividing a lung into lobes along surfaces that come from the strokes alone."""

from collections.abc import Mapping, Sequence

import numpy as np

from lobemr.anatomy.structures import Structure
from lobemr.fissures.kinds import HORIZONTAL, UNDIVIDED, Fissure, any_of, lung_labels
from lobemr.fissures.placement import near
from lobemr.fissures.strokes import Stroke, subdivide
from lobemr.fissures.surface import Surface
from lobemr.images.volume import Volume

# The horizontal fissure ends at the oblique one. Points further behind it than this are strays.
_OVERRUN_MM = 10.0
_LONGEST_GAP_MM = 12.0


def split_lung(labels: Volume, lung: Structure, strokes: Sequence[Stroke]) -> Volume:
    """Put the undivided voxels of `lung` into lobes, if it has a fissure drawn."""
    surfaces = surfaces_from(labels, lung, strokes)
    if not surfaces:
        return labels
    waiting = labels.voxels == UNDIVIDED[lung]
    voxels = labels.voxels.copy()
    voxels[waiting] = lobes_by(surfaces, positions_of(waiting, labels))
    return labels.with_voxels(voxels)


def surfaces_from(
    labels: Volume, lung: Structure, strokes: Sequence[Stroke]
) -> dict[Fissure, Surface]:
    """Fit A surface for each fissure of `lung` that has points in it."""
    surfaces: dict[Fissure, Surface] = {}
    drawn = {stroke.fissure for stroke in strokes if stroke.fissure.lung == lung}
    for fissure in sorted(drawn, key=lambda fissure: fissure.key == HORIZONTAL.key):
        points = points_of(fissure, strokes, labels)
        points = points[near(labels, lung_labels(lung), points)]
        for oblique in surfaces.values():
            points = points[oblique.height_of(points) > -_OVERRUN_MM]
        if len(points):
            surfaces[fissure] = Surface(fissure, points)
    return surfaces


def points_of(fissure: Fissure, strokes: Sequence[Stroke], labels: Volume) -> np.ndarray:
    """Gather a fissure's points. A line drawn again on a slice replaces the part alongside it."""
    points = np.zeros((0, 3))
    for stroke in strokes:
        if stroke.fissure == fissure:
            is_line = stroke.normal is not None
            added = subdivide(stroke.points, _LONGEST_GAP_MM) if is_line else stroke.points
            points = np.vstack([points[~stroke.covers(points, labels.grid)], added])
    return points


def lobes_by(surfaces: Mapping[Fissure, Surface], ras: np.ndarray) -> np.ndarray:
    """Find the lobe at each position. A fissure with no surface leaves the lobe below empty."""
    lobes = np.full(len(ras), next(iter(surfaces)).above[0], np.uint8)
    for fissure, surface in surfaces.items():
        open_to_it = np.flatnonzero(any_of(lobes, fissure.above))
        lobes[open_to_it[surface.height_of(ras[open_to_it]) < 0]] = fissure.below[0]
    return lobes


def positions_of(mask: np.ndarray, volume: Volume) -> np.ndarray:
    """List the RAS positions of the voxels of `mask`, in the order of `volume.voxels[mask]`."""
    return volume.grid.to_ras(np.transpose(np.unravel_index(np.flatnonzero(mask), mask.shape)))
