"""Training stacks for the chest model: a body map with painted disease, in a random contrast."""

from functools import partial

import numpy as np
from scipy.spatial.transform import Rotation

from lobemr.images.masks import centre_and_spread, nearest_labels
from lobemr.images.orientation import reorient
from lobemr.images.resample import respace
from lobemr.images.volume import Volume
from lobemr.segmentation.chest_frame import CLASSES, FLUID, MIRRORED, NOTHING, PATCH, USUAL
from lobemr.synthesis import canvas, tissues
from lobemr.synthesis.diseases import SickLungs
from lobemr.synthesis.fields import centred_axis, log_uniform, smooth_field
from lobemr.synthesis.lung_samples import widen_mediastinum
from lobemr.synthesis.lung_texture import acquired, blurred

_LOBE_MAP_STEP = 2
_PIXELS = (76, 72)
_PIXEL_MM = 5.4
# Solid lower lobes and effusions are the hardest to tell apart.
_DISEASES = {"none": 0.08, "solid": 0.38, "collapse": 0.22, "effusion": 0.28, "removed": 0.04}


def lobes_on_canvas(lobes: Volume) -> np.ndarray:
    """Place a lobe map where its body maps have it."""
    spacing = np.full(3, canvas.SPACING_MM)
    labels = respace(reorient(lobes), spacing, linear=False).voxels.astype(np.uint8)
    return canvas.place_on_canvas(labels, centre_and_spread(labels > 0, np.ones(3))[0])


def continued_lobes(lobes: Volume) -> np.ndarray:
    """A lobe map on every second voxel of the canvas, continued past the pleura."""
    coarse = lobes_on_canvas(lobes)[(slice(None, None, _LOBE_MAP_STEP),) * 3]
    return nearest_labels(coarse, np.ones(3))


class ChestSample:
    """A random stack in coronal order, with `spacing`.

    It has an `image`, `sides` as the lung model or a person might outline them, and each voxel's
    `shares` of the chest network's classes, which are all zero where the truth is unknown.
    """

    def __init__(self, body: np.ndarray, lobes: np.ndarray, rng: np.random.Generator) -> None:
        self._rng, self._lobe_map = rng, lobes
        self._disease = rng.choice(list(_DISEASES), p=list(_DISEASES.values()))
        self._sick_on_left = bool(rng.random() < 0.5)
        self.spacing, self._axes = _random_slicing(rng)
        self._thickness = min(self.spacing[0], 20) * rng.uniform(0.6, 1)
        positions = self._positions()
        codes = canvas.read_map(body, positions)
        self._lumps = smooth_field(rng, self._axes, rng.uniform(20, 60), 2)

        # Each slice is the mean of two planes, which lie along the first axis of these.
        lung = np.flatnonzero((codes >= tissues.LEFT) & (codes < tissues.UNSURE))
        on_left = codes.take(lung) < tissues.RIGHT
        planes, voxels = np.divmod(lung, codes[0].size)
        classes = self._painted(positions.reshape(3, -1)[:, lung], on_left, planes, voxels)
        self.shares = self._shares(classes, voxels, len(CLASSES))
        unsure = (codes >= tissues.UNSURE) & (codes < tissues.UNSURE + tissues.LUNG_LEVELS)
        self.shares[NOTHING] = 1 - self.shares.sum(axis=0) - unsure.mean(axis=0, dtype=np.float32)

        outline_given = rng.random() < 0.2
        self.sides = self._outline(self._shares(on_left, voxels, 2), outline_given)
        self.image = self._rendered(codes, lung, classes)
        if outline_given and rng.random() < 0.3:
            # Pseudo-MR and masked images show nothing around the lungs.
            self.image[self.sides == 0] = rng.uniform(0, 1)
        if rng.random() < 0.5:
            self._mirror()

    def _positions(self) -> np.ndarray:
        """Where in the body the stack's voxels lie, as (3, 2 planes, slices, rows, columns)."""
        rng, grid = self._rng, np.ix_(*self._axes)
        turn = Rotation.from_rotvec(rng.normal(0, (3, 3, 4)), degrees=True).as_matrix()
        linear = (turn * rng.lognormal((0, 0.04, 0), (0.09, 0.11, 0.05))).astype(np.float32)
        positions = smooth_field(rng, self._axes, 220, 3) * np.float32(rng.uniform(2, 10))
        for along, row in zip(positions, linear, strict=True):
            along += row[0] * grid[0] + row[1] * grid[1]
            along += row[2] * grid[2]
        if rng.random() < 0.25:
            widen_mediastinum(positions.reshape(3, -1, _PIXELS[1]), rng)
        if rng.random() < (0.8 if self._disease == "removed" else 0.2):
            # A lung that has lost volume draws the mediastinum over and its diaphragm up.
            toward = 1 if self._sick_on_left else -1
            pull = rng.uniform(0, 42 if self._disease == "removed" else 20)
            positions[2] -= toward * pull * np.exp(-((grid[2] / 85) ** 2) - (grid[1] / 170) ** 2)
            side = np.exp(-(((grid[2] - toward * 85) / 70) ** 2))
            positions[1] += rng.uniform(0, 40) * side * np.clip(grid[1] / 120 + 0.6, 0, 1)
        offset = np.array([self._thickness, _PIXEL_MM, _PIXEL_MM], "f").reshape(3, 1, 1, 1) / 4
        return np.stack([positions - offset, positions + offset], axis=1)

    def _painted(
        self, points: np.ndarray, on_left: np.ndarray, planes: np.ndarray, voxels: np.ndarray
    ) -> np.ndarray:
        rng, lobes_at = self._rng, partial(canvas.read_map, self._lobe_map, step=_LOBE_MAP_STEP)
        lungs = SickLungs(points, on_left, lobes_at, self._lumps[0].take(voxels), rng)
        indices = np.unravel_index(voxels, self._lumps.shape[1:])
        places = np.stack([axis[at] for axis, at in zip(self._axes, indices, strict=True)])
        places[0] += (planes - 0.5) * self._thickness / 2
        if self._disease == "collapse" or (self._disease == "solid" and rng.random() < 0.1):
            lungs.collapse_lobe()
        if self._disease == "solid":
            for _ in range(1 + (rng.random() < 0.2)):
                lungs.consolidate_lobe(places)
        if self._disease == "effusion":
            lungs.add_effusion(self._sick_on_left, places)
            if rng.random() < 0.2:
                lungs.add_effusion(not self._sick_on_left, places)
        if self._disease == "removed":
            lungs.remove_lung(self._sick_on_left)
        if rng.random() < 0.3 and len(voxels):
            lungs.add_patches()
        return lungs.classes

    def _shares(self, labels: np.ndarray, voxels: np.ndarray, count: int) -> np.ndarray:
        """Each voxel's share of each label, from the labels of the two planes' lung points."""
        shape = self._lumps.shape[1:]
        shares = np.zeros((count, *shape), np.float32)
        cells = labels.astype(np.intp) * shares[0].size + voxels
        np.add.at(shares.reshape(-1), cells, np.float32(0.5))
        return shares

    def _outline(self, right_and_left: np.ndarray, given: bool) -> np.ndarray:
        """The lung model keeps solid lung and fluid on some slices, and drops them on others."""
        rng, shares = self._rng, self.shares
        airless = shares[PATCH + 1 :].sum(axis=0)
        if given:
            airless -= shares[FLUID]
            lung = shares[USUAL] + shares[PATCH] + airless * (rng.random() < 0.8)
        else:
            whim = smooth_field(rng, self._axes, rng.uniform(60, 200))[0]
            whim += rng.normal(rng.uniform(-2.5, 1), 0.8, (len(whim), 1, 1)).astype(np.float32)
            lung = shares[USUAL] + shares[PATCH] * (whim > -2) + airless * (whim > 0)
        lung = blurred(lung, self.spacing, rng.uniform(5, 13))
        level = rng.uniform(0.3, 0.7) + rng.uniform(0, 0.15) * self._lumps[1]
        right, left = blurred(right_and_left, self.spacing, 20)
        return (lung > np.clip(level, 0.1, 0.9)) * (2 - (left > right).astype(np.uint8))

    def _rendered(self, codes: np.ndarray, lung: np.ndarray, classes: np.ndarray) -> np.ndarray:
        rng, axes = self._rng, self._axes
        brightness = tissues.random_appearance(rng)[:, 0]
        planes = brightness.take(codes)
        regions = np.tanh(6 * smooth_field(rng, axes, 150)[0])
        planes *= np.exp(rng.uniform(0, 0.25) * regions + rng.uniform(0, 0.12) * self._lumps[1])
        parenchyma, muscle = brightness[[tissues.LEFT, tissues.MUSCLE]]
        for kind in np.flatnonzero(np.bincount(classes, minlength=PATCH)[PATCH:]) + PATCH:
            points = lung[classes == kind]
            # Half of it is about as bright as the liver and the wall, which hides its border.
            level = muscle * rng.lognormal(0.15, 0.25)
            level = level if rng.random() < 0.5 else rng.uniform(muscle, 1.3)
            level = max(level, 1.5 * parenchyma + 0.14)
            mottle = max(rng.uniform(-0.1, 0.12 if kind == FLUID else 0.3), 0)
            texture = 1 + mottle * self._lumps[1].take(points % regions.size)
            texture += rng.uniform(0, 0.12) * rng.standard_normal(len(points), np.float32)
            if kind != FLUID and rng.random() < 0.5:
                # Vessels stand out of solid lung, and bronchi that hold air are dark in it.
                tubes = (codes.take(points) - tissues.LEFT) % tissues.LUNG_LEVELS
                texture += rng.uniform(-1, 0.6) * tubes / tissues.LUNG_LEVELS
            planes.put(points, level * np.maximum(texture, 0.1))
        image = planes.mean(axis=0)
        if rng.random() < 0.5:
            # Surface coils see the wall best.
            outward = (axes[0][:, None, None] / 130) ** 2 + (axes[2] / 170) ** 2
            image *= 1 + np.float32(rng.uniform(0, 2)) * np.minimum(outward, 1.3)
        image = np.abs(acquired(image, axes, self.spacing, rng))
        return np.minimum(image, np.quantile(image[:, ::4, ::4], rng.uniform(0.85, 1)))

    def _mirror(self) -> None:
        self.image = self.image[..., ::-1]
        self.sides = np.array([0, 2, 1], np.uint8)[self.sides[..., ::-1]]
        self.shares = self.shares[..., ::-1]
        self.shares[[USUAL, MIRRORED]] = self.shares[[MIRRORED, USUAL]]


def _random_slicing(rng: np.random.Generator) -> tuple[np.ndarray, list[np.ndarray]]:
    """Spacing, and voxel positions by axis. A child's slices are adult-sized."""
    pitch = log_uniform(rng, 12, 26)
    depths = centred_axis(int(250 / pitch), pitch) + np.float32(rng.uniform(-0.5, 0.5) * pitch)
    kind = rng.random()
    if kind < 0.15:
        count = int(rng.integers(3, 7))
        first = rng.integers(1, max(len(depths) - count, 2))
        depths = depths[first : first + count]
    elif kind < 0.35:
        depths = depths[(depths > rng.uniform(-110, -40)) & (depths < rng.uniform(45, 110))]
    rows, columns = (centred_axis(size, _PIXEL_MM) for size in _PIXELS)
    rows = rows + np.float32(rng.normal(15, 10))
    if rng.random() < 0.2:
        rows = rows[(rows > rng.uniform(-190, -100)) & (rows < rng.uniform(100, 200))]
    return np.array([pitch, _PIXEL_MM, _PIXEL_MM]), [depths, rows, columns]
