"""Training stacks for the lobe model: a warped lobe map with grown vessels, cut into slices."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from lobemr.anatomy.structures import LUNG_LABEL_OF_LOBE, LUNGS
from lobemr.images.masks import bounding_box, nearest_labels
from lobemr.images.orientation import reorient
from lobemr.images.resample import respace
from lobemr.images.volume import Volume
from lobemr.synthesis.fields import RandomField, centred_axis, log_uniform, smooth_field
from lobemr.synthesis.lung_texture import acquired, blurred, lung_signal
from lobemr.synthesis.shape_model import Morph
from lobemr.synthesis.vessels import vessel_density

SPACING = np.array([3.0, 2.0, 2.0])
_SIDES, _LOBES, _FIRST_TREE = 0, 1, 2
_MARGIN = 8


def lobe_anatomy(lobes: Volume, trees: int, rng: np.random.Generator) -> np.ndarray:
    """Layers of bytes: the sides, the lobes continued past the pleura, then each vessel tree."""
    labels = respace(reorient(lobes), SPACING, linear=False).voxels.astype(np.uint8)
    labels = np.pad(labels[bounding_box(labels > 0)], _MARGIN)
    coarse = nearest_labels(labels[::2, ::2, ::2], SPACING)
    continued = coarse[np.ix_(*(np.arange(size) // 2 for size in labels.shape))]
    layers = [np.array(LUNG_LABEL_OF_LOBE)[labels], np.where(labels > 0, labels, continued)]
    layers += [255 * vessel_density(labels, SPACING, rng) for _ in range(trees)]
    return np.stack([layer.astype(np.uint8) for layer in layers])


def lobes_of(anatomy: np.ndarray) -> np.ndarray:
    """The lobe map that `lobe_anatomy` was made from, on its grid."""
    return anatomy[_LOBES] * (anatomy[_SIDES] > 0)


class LobeSample:
    """A random stack in coronal order: its `image`, rough `sides` and `spacing`.

    `trees` are vessels on the anatomy's grid, to show in place of those that were grown. A
    `mixture` of the shape model changes the anatomy's shape.
    """

    def __init__(
        self,
        anatomy: np.ndarray,
        rng: np.random.Generator,
        trees: np.ndarray | None = None,
        mixture: np.ndarray | None = None,
    ) -> None:
        self._anatomy, self._rng = anatomy, rng
        self._morph = None if mixture is None else Morph(mixture, anatomy[_SIDES], SPACING)
        self._trees = anatomy[_FIRST_TREE:] if trees is None else trees
        self._scale = rng.lognormal(0, (0.09, 0.09, 0.05))
        extent = (np.array(anatomy.shape[1:]) - 2 * _MARGIN) * SPACING / self._scale
        self.spacing, self._axes, self._thickness = _random_slicing(extent, rng)

        span = [np.array([-0.5, 0.5]) * (length + 80) for length in extent]
        self._turn = Rotation.from_rotvec(rng.normal(0, (3, 3.5, 4.5)), degrees=True).as_matrix()
        self._warp, self._warp_mm = (
            RandomField(rng, span, rng.uniform(170, 260), 3),
            rng.uniform(2, 10),
        )
        shows_vessels = rng.random() < 0.7 and len(self._trees) > 0
        # Moving fissures and vessels together, under a fixed outline, rewards reading the
        # vessels over recognising the subject.
        self._slip = RandomField(rng, span, 200, 3)
        self._slip_mm = rng.uniform(0, 8 if shows_vessels else 2.5)
        # 2D slices are taken one after another, each at its own depth of breath.
        is_free_breathing = self.spacing[0] > 9 and rng.random() < 0.3
        self._breath = rng.normal(0, rng.uniform(0, 0.025), len(self._axes[0])) * is_free_breathing
        self._apex = -extent[1] / 2

        cells = self._cells(self._axes, slip_mm=0)
        left, right = (self._slab(cells, anatomy[_SIDES], side.label) for side in LUNGS)
        lung = left + right
        # A rough outline reaches past the true lungs, so their sides must reach further too.
        leftness = ndimage.uniform_filter1d(left - right, 9, axis=2) + (left - right)
        on_left = np.where(np.abs(leftness) > 1e-3, leftness > 0, self._axes[2] > 0)
        self.sides = self._rough_outline(lung) * (2 - on_left.astype(np.uint8))
        self.image = self._rendered(lung, shows_vessels)

    def lobes_at(self, indices: Sequence[np.ndarray]) -> np.ndarray:
        """The true lobes, continued past the pleura, at the stack's fractional indices by axis."""
        axes = [
            axis[0] + at * step
            for axis, at, step in zip(self._axes, indices, self.spacing, strict=True)
        ]
        return self._anatomy[_LOBES].take(self._cells(axes, self._slip_mm))

    def _cells(self, axes: Sequence[np.ndarray], slip_mm: float) -> np.ndarray:
        """Flat indices into the anatomy of every point of a grid in the stack's millimetres."""
        shape = self._anatomy.shape[1:]
        displacement = self._warp.on(axes) * np.float32(self._warp_mm)
        if self._morph:
            displacement += self._morph.on([a * s for a, s in zip(axes, self._scale, strict=True)])
        if slip_mm:
            displacement += self._slip.on(axes) * np.float32(slip_mm)
        grid = np.ix_(*(axis.astype(np.float32) for axis in axes))
        breath = np.interp(grid[0], self._axes[0], self._breath)
        displacement[1] += (breath * (grid[1] - self._apex)).astype(np.float32)
        linear = (self._turn * self._scale).astype(np.float32)
        flat = np.zeros(displacement.shape[1:], np.int32)
        for size, step, row, shift in zip(shape, SPACING, linear, displacement, strict=True):
            shift += row[0] * grid[0] + row[1] * grid[1] + np.float32(size * step / 2)
            shift += row[2] * grid[2]
            flat = flat * size + np.clip(shift / np.float32(step), 0, size - 1).astype(np.int32)
        return flat

    def _slab(self, cells: np.ndarray, values: np.ndarray, label: int | None = None) -> np.ndarray:
        """The mean of a layer, or the share of one label, through each slice's thickness."""
        planes = max(round(self._thickness / SPACING[0]), 1)
        total = np.zeros(cells.shape, np.uint16)
        for plane in range(planes):
            read = values.take(cells + (plane - planes // 2) * values[0].size, mode="wrap")
            total += read if label is None else read == label
        return total / np.float32(planes)

    def _rough_outline(self, lung: np.ndarray) -> np.ndarray:
        """The lung as a person or a network would outline it: smoothed, too fat or too thin."""
        rng = self._rng
        if rng.random() < 0.45:
            return lung >= 0.5
        smooth = blurred(lung, self.spacing, rng.uniform(4, 11))
        wobble = smooth_field(rng, self._axes, rng.uniform(30, 90))[0] * rng.uniform(0, 0.2)
        outline = smooth > np.clip(rng.uniform(0.3, 0.78) + wobble, 0.08, 0.95)
        for end in np.flatnonzero(outline.any(axis=(1, 2)))[[0, -1]] if outline.any() else ():
            if rng.random() < 0.3 and outline[end].sum() < 0.04 * outline.sum():
                outline[end] = False
        return outline

    def _rendered(self, lung: np.ndarray, shows_vessels: bool) -> np.ndarray:
        rng, blood = self._rng, None
        if shows_vessels:
            tree = self._trees[rng.integers(len(self._trees))]
            blood = self._slab(self._cells(self._axes, self._slip_mm), tree) / 255
        inside = lung_signal(lung, blood, self._axes, self.spacing[1], rng)
        # Some pictures have no partial volume at the pleura, as when they were masked.
        if rng.random() < 0.45:
            lung = (self.sides > 0).astype(np.float32)
        wall = rng.uniform(0.6, 1) if rng.random() < 0.95 else 0
        return acquired(lung * inside + (1 - lung) * wall, self._axes, self.spacing, rng)


def _random_slicing(
    extent: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, list[np.ndarray], float]:
    """Spacing, voxel positions by axis, and slice thickness. A child's slices are adult-sized."""
    kind = rng.random()
    pitch = rng.uniform(6, 9) if kind < 0.18 else log_uniform(rng, 10, 30)
    thickness = min(pitch * (1 if rng.random() < 0.65 else rng.uniform(0.5, 1)), 24)
    pixel = rng.uniform(2.4, 3.4)
    spacing = np.array([pitch, rng.uniform(6, 16) if kind < 0.04 else pixel, pixel])
    axes = [
        centred_axis(int((length + 40) / step) + 1, step)
        + np.float32(rng.uniform(-0.5, 0.5) * step)
        for length, step in zip(extent, spacing, strict=True)
    ]
    if kind > 0.95:
        middle = rng.uniform(-0.33, 0.38) * extent[0]
        axes[0] = middle + centred_axis(int(rng.choice([1, 1, 2, 3])), pitch)
    elif kind > 0.75:
        # Stacks often stop short of the front and back of the lung.
        front, back = extent[0] * (0.5 - rng.uniform(0, (0.27, 0.17)))
        axes[0] = axes[0][(axes[0] > -front) & (axes[0] < back)]
    if rng.random() < 0.08:
        top, bottom = extent[1] * (0.5 - rng.uniform(0, (0.12, 0.2)))
        axes[1] = axes[1][(axes[1] > -top) & (axes[1] < bottom)]
    return spacing, axes, thickness
