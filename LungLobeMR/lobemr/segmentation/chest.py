"""Looking at the whole chest in 3D for what single slices cannot tell.

The chest network sees the image around the lung model's outline. It tells solid lung, which the
outline may lack, from fluid, which it may hold, and usual chests from mirrored ones.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy import ndimage
from scipy.special import softmax

from lobemr.anatomy.anatomy import Anatomy
from lobemr.anatomy.structures import LEFT_LUNG, LUNGS, RIGHT_LUNG, Structure
from lobemr.images.masks import bounding_box, profiles
from lobemr.images.separable import resample_axes
from lobemr.images.volume import Volume
from lobemr.segmentation.chest_frame import (
    FLUID,
    LOWER,
    MIDDLE,
    MIRRORED,
    NOTHING,
    PATCH,
    SHAPE,
    UPPER,
    USUAL,
    ChestFrame,
)
from lobemr.segmentation.models import Network

_FEWEST_SLICES, _LEAST_DEPTH_MM = 3, 25
# An airless region counts from this share of the aerated lungs, and from this mean chance.
_LEAST_SHARE, _LEAST_CHANCE = 0.006, 0.68
_LEAST_FLUID_SHARE = 0.03
# A patch within a lobe is reported from this share of the lungs.
_LEAST_PATCH = 0.01
_MOST_REGIONS = 60
# A region is a lobe, or several, and no mere patch, where each holds this much of it.
_LEAST_LOBE_SHARE = 0.25
# Beside fluid, a lung with less than this share of the other's air is taken to have none.
_AIRLESS_BELOW = 0.08
# A lung's brightness is judged by its darkest part, so that one aerated lobe is enough.
_DARKEST_PERCENT, _WALL_MM = 15, 15
_FEW_CELLS = 20
# In a mirror, these two classes trade places.
_IN_A_MIRROR = [NOTHING, MIRRORED, USUAL, *range(PATCH, FLUID + 1)]


@dataclass(frozen=True)
class ChestSettings:
    # Effusion is left out of the lung, so what is less surely effusion counts as consolidation.
    effusion_chance: float = 0.5

    def __post_init__(self) -> None:
        if not 0.5 <= self.effusion_chance < 1:
            raise ValueError("The chance of effusion is out of range.")


@dataclass(frozen=True)
class Chest:
    """What was seen of a stack in coronal order."""

    # Left and right lung, aerated or solid.
    sides: np.ndarray
    # The same with any fluid beside them, which is the space that the lobes had.
    space: np.ndarray
    # By voxel 0, or a class of the chest network from PATCH to FLUID. None if all holds air.
    airless: np.ndarray | None = None
    # The log odds of situs inversus. None if the slices are too few.
    mirrored: float | None = None
    # By a lung's label and UPPER, MIDDLE or LOWER, the mean chance of a lobe that is solid.
    solid: dict[tuple[int, int], float] = field(default_factory=dict)
    # By voxel, the number of its airless region or 0. None if none was looked for.
    numbers: np.ndarray | None = None
    # The lungs as they were before any airless region was added or taken out.
    outline: np.ndarray | None = None


def examine_chest(image: Volume, sides: np.ndarray, network: Network) -> Chest:
    """Add solid lung to the outline `sides`, take fluid out of it, and judge the situs."""
    spacing = image.grid.spacing
    if bright := _find_bright_lung(image, sides):
        sides = _keep_other_lung(sides, bright, image.voxels)
    slices = np.array([np.count_nonzero(areas) for areas in profiles(sides > 0)])
    if slices.min() < _FEWEST_SLICES or (slices * spacing).min() < _LEAST_DEPTH_MM:
        return Chest(sides, sides)
    frame = ChestFrame(sides, spacing)
    chances = _predict(frame.network_input(image.voxels, sides > 0), network)
    air = chances[USUAL] + chances[MIRRORED]
    mirrored = float(np.average(np.log(chances[MIRRORED] / chances[USUAL]), weights=air**2))
    found = _find_airless_regions(chances, network.settings(ChestSettings).effusion_chance)
    regions = [region for region in found if region.lung != bright]
    if not regions:
        return Chest(sides, sides, None, mirrored, numbers=np.zeros_like(sides))

    to_stack = frame.to_stack()
    outline, (airless, numbers) = sides, np.zeros((2, *sides.shape), sides.dtype)
    sides, space = sides.copy(), sides.copy()
    for number, region in enumerate(regions[:_MOST_REGIONS], start=1):
        _mark_region(region, chances, to_stack, airless, space)
        numbers[(airless > 0) & (numbers == 0)] = number
    np.copyto(sides, space, where=airless > 0)
    sides[airless == FLUID] = 0
    for lung in {region.lung for region in regions if region.classes == (FLUID,)}:
        # Where the lung model took fluid for lung, it often took more than the fluid.
        is_lung = resample_axes(chances[USUAL:FLUID].sum(axis=0), to_stack) > 0.5
        stray = (sides == lung) & ~is_lung & (airless == 0)
        sides[stray] = space[stray] = 0
        if _is_airless(air, lung):
            sides = space = _keep_other_lung(sides, lung, image.voxels)
    solid = {
        (region.lung, kind): float(chances[[*region.classes]][:, region.cells].sum(axis=0).mean())
        for region in regions
        for kind in region.classes
        if PATCH < kind < FLUID and (airless[sides == region.lung] == kind).any()
    }
    numbers[space == 0] = 0
    for number, region in enumerate(regions, start=1):
        own = numbers == number
        if region.classes == (PATCH,) and own.sum() <= _LEAST_PATCH * np.count_nonzero(sides):
            numbers[own] = 0
    return Chest(sides, space, airless, mirrored, solid, numbers, outline)


def solid_lobes(chest: Chest, anatomy: Anatomy) -> dict[Structure, tuple[int, float]]:
    """Name the solid lobes that this person can have, each with its class and its chance."""
    kinds = {"U": UPPER, "M": MIDDLE, "L": LOWER}
    return {
        lobe: (kind, chest.solid[lung.label, kind])
        for lung in anatomy.lungs
        for lobe in anatomy.lobes_of(lung)
        if (lung.label, kind := kinds[lobe.key[-1]]) in chest.solid
    }


@dataclass(frozen=True)
class _Region:
    """Connected airless `cells` of the frame, the label of their lung, and what they may be."""

    cells: np.ndarray
    lung: int
    classes: tuple[int, ...]


def _find_bright_lung(image: Volume, sides: np.ndarray) -> int | None:
    """Find the label of a lung that is nearer the wall's brightness than the other lung's."""
    steps = np.maximum(4 // image.grid.spacing, 1).astype(int)
    coarse = tuple(slice(None, None, step) for step in steps)
    voxels, sides = image.voxels[coarse], sides[coarse]
    reach = np.rint(_WALL_MM / (steps * image.grid.spacing)).astype(int)
    wall = voxels[ndimage.maximum_filter(sides > 0, 2 * reach + 1) & (sides == 0)]
    lungs = [voxels[sides == lung.label] for lung in LUNGS]
    if not all(part.size for part in (*lungs, wall)):
        return None
    levels = [np.percentile(lung, _DARKEST_PERCENT) for lung in lungs]
    if 0 < (np.median(wall) - min(levels)) / 2 < max(levels) - min(levels):
        return LUNGS[int(np.argmax(levels))].label
    return None


def _predict(inputs: np.ndarray, network: Network) -> np.ndarray:
    """Each class's chance in each cell. Where anything looks airless, four passes are averaged."""
    passes = [network.scores(inputs[None])[0]]
    if np.count_nonzero(passes[0].argmax(axis=0) >= PATCH) > _FEW_CELLS:
        passes.append(_in_a_mirror(inputs, network))
        # The answer sways with where the cells fall.
        moved = np.roll(inputs, 1, (1, 2, 3))
        both = network.scores(moved[None])[0], _in_a_mirror(moved, network)
        passes += [np.roll(scores, -1, (1, 2, 3)) for scores in both]
    chances = softmax(np.mean(passes, axis=0), axis=0) + 1e-12
    chances[USUAL:, inputs[-1] == 0] = 1e-12
    return chances


def _in_a_mirror(inputs: np.ndarray, network: Network) -> np.ndarray:
    return network.scores(inputs[None, ..., ::-1])[0, _IN_A_MIRROR, ..., ::-1]


def _find_airless_regions(chances: np.ndarray, effusion_chance: float) -> list[_Region]:
    airless, air = chances[PATCH:].sum(axis=0), chances[USUAL:PATCH].sum()
    parts, _ = ndimage.label(airless > 0.5)
    regions = []
    for part in np.flatnonzero(np.bincount(parts.ravel())[1:] > _LEAST_SHARE * air) + 1:
        cells = parts == part
        shares = chances[:, cells].mean(axis=1)
        if shares[PATCH:].sum() < _LEAST_CHANCE:
            continue
        shares /= shares[PATCH:].sum()
        lobes = [kind for kind in range(PATCH + 1, LOWER + 1) if shares[kind] > _LEAST_LOBE_SHARE]
        classes = tuple(lobes) if lobes and shares[PATCH] < 0.5 else (PATCH,)
        if shares[FLUID] > 0.5:
            if cells.sum() < _LEAST_FLUID_SHARE * air:
                continue
            classes = (FLUID if shares[FLUID] > effusion_chance else LOWER,)
        on_left = np.nonzero(cells)[2].mean() > (SHAPE[2] - 1) / 2
        regions.append(_Region(cells, (LEFT_LUNG if on_left else RIGHT_LUNG).label, classes))
    return regions


def _mark_region(
    region: _Region,
    chances: np.ndarray,
    to_stack: list[np.ndarray],
    airless: np.ndarray,
    space: np.ndarray,
) -> None:
    """Write a region's classes into `airless`, and its lung into `space`."""
    near = ndimage.maximum_filter(region.cells, 3)
    reached = [
        np.flatnonzero(matrix[:, part].any(axis=1))
        for matrix, part in zip(to_stack, bounding_box(near), strict=True)
    ]
    box = tuple(slice(at[0], at[-1] + 1) for at in reached)
    layers = [chances[USUAL:].sum(axis=0), chances[PATCH:].sum(axis=0), *chances[[*region.classes]]]
    pleural, solid, *by_class = resample_axes(
        np.stack(layers) * near, [matrix[part] for matrix, part in zip(to_stack, box, strict=True)]
    )
    # The lung model stops short of a solid border, which must leave no gap within the lung.
    inside = (pleural > 0.5) & (solid > 0.1)
    np.copyto(space[box], region.lung, where=inside & (space[box] == 0))
    inside &= solid > pleural / 2
    airless[box][inside] = np.take(region.classes, np.argmax(by_class, axis=0))[inside]


def _is_airless(air: np.ndarray, lung: int) -> bool:
    """Whether a lung's half of the frame holds next to no air, what bulges across aside."""
    right, *_, left = (part.sum() for part in np.array_split(air, (24, 40), axis=2))
    own, other = (left, right) if lung == LEFT_LUNG.label else (right, left)
    return bool(own < _AIRLESS_BELOW * other)


def _keep_other_lung(sides: np.ndarray, lung: int, voxels: np.ndarray) -> np.ndarray:
    """Drop a lung, but for air that is joined to the other, which may bulge across the midline."""
    (other,) = (each.label for each in LUNGS if each.label != lung)
    kept = sides == other
    if not kept.any():
        return sides
    parts, _ = ndimage.label(kept | ((sides == lung) & (voxels < np.percentile(voxels[kept], 75))))
    held = np.bincount(parts[kept], minlength=parts.max() + 1)
    return (held > 0.05 * held.max())[parts] * np.uint8(other)
