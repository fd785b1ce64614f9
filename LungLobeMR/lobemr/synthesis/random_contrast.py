"""Unmasked stacks in a random contrast, from the parts that make the shipped models' samples."""

import copy

import numpy as np

from lobemr.anatomy.anatomy import Anatomy
from lobemr.images.grid import Grid
from lobemr.images.masks import centre_and_spread
from lobemr.images.resample import resample, respace
from lobemr.images.separable import axis_weights, resample_axes
from lobemr.images.volume import Volume
from lobemr.synthesis import canvas, tissues
from lobemr.synthesis.bodies import bodies_from_ct
from lobemr.synthesis.ct_lungs import CtLabels, body_of
from lobemr.synthesis.pusterla.preparation import PreparedCt
from lobemr.synthesis.pusterla.slice_profile import slice_weights
from lobemr.synthesis.scanner import simulate_scan

_FULL_SIGNAL = 1000


class RandomContrast:
    """The CT's chest, continued by an invented neck and abdomen."""

    def __init__(self, prepared: PreparedCt) -> None:
        self._ct = respace(prepared.ct, np.full(3, canvas.SPACING_MM), linear=True)
        lobes = resample(prepared.lobes, self._ct.grid, linear=False).voxels
        sides = Anatomy().sides(self._ct.with_voxels(lobes)).voxels
        body = body_of(self._ct.voxels) | (sides > 0)
        self._labels = CtLabels(body, airways=body & (sides == 0), sides=sides)
        self._shift = canvas.LUNG_CENTRE - np.rint(centre_and_spread(sides > 0, np.ones(3))[0])
        self._body: tuple[int, np.ndarray] | None = None

    def body(self, rng: np.random.Generator) -> np.ndarray:
        """Tissue codes on the canvas."""
        return bodies_from_ct(self._ct, [], 1, rng, self._labels)[0]

    def image(self, lobes: Volume, thickness_mm: float, seed: int) -> Volume:
        """uint16 pictures on the grid of a pseudo-MR's `lobes`. `seed` draws body and scanner."""
        anatomy, *scanner = np.random.default_rng(seed).spawn(4)
        if self._body is None or self._body[0] != seed:
            self._body = seed, self.body(anatomy)
        starts = self._ct.grid.to_indices(lobes.grid.to_ras([0, 0, 0])) + self._shift
        slabs = slab_weights(lobes.grid, starts, thickness_mm)
        return lobes.with_voxels(scan_body(self._body[1], slabs, lobes.grid.spacing[1], *scanner))


def slab_weights(grid: Grid, starts: np.ndarray, thickness_mm: float) -> list[np.ndarray]:
    """By axis, the matrix from the canvas to a coronal stack whose first voxel lies at `starts`."""
    steps = grid.spacing / canvas.SPACING_MM
    depths, *in_plane = (
        start + step * np.arange(size)
        for start, step, size in zip(starts, steps, grid.shape, strict=True)
    )
    profile = slice_weights(thickness_mm, canvas.SPACING_MM)
    slabs = sum(
        weight * axis_weights(canvas.SHAPE[0], depths + offset)
        for offset, weight in enumerate(profile, start=-(len(profile) // 2))
    )
    return [np.asarray(slabs), *map(axis_weights, canvas.SHAPE[1:], in_plane, steps[1:])]


def scan_body(
    body: np.ndarray,
    slabs: list[np.ndarray],
    pixel_mm: float,
    contrast: np.random.Generator,
    scanner: np.random.Generator,
    grain: np.random.Generator,
) -> np.ndarray:
    """Square uint16 pictures of a body map, all in one random contrast and from one scanner."""
    brightness = tissues.random_appearance(contrast)[:, 0][body]
    pictures = [
        simulate_scan(picture, pixel_mm, copy.deepcopy(scanner), grain)
        for picture in resample_axes(brightness, slabs)
    ]
    return np.rint(_FULL_SIGNAL * np.stack(pictures)).astype(np.uint16)
