"""Slices and stacks of pseudo-MR from a prepared CT."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from lobemr.anatomy.structures import LEFT_MIDDLE, LOBES
from lobemr.errors import InputError
from lobemr.images.masks import bounding_box
from lobemr.images.volume import Volume
from lobemr.segmentation.masked_pictures import mask_and_normalise
from lobemr.synthesis.pusterla.preparation import AIR_HU, LABEL_IN_MIRROR, PreparedCt
from lobemr.synthesis.pusterla.slice_profile import slice_weights
from lobemr.synthesis.pusterla.variants import Variant

_GAUSSIAN_RADIUS = 2
_MOST_STEP_MM = 60
_NO_SLICE = "No slice shows any lung. Give the lobes of a whole chest, or choose thinner slices."
MEDIAN_SIZE = 7


class Stack(NamedTuple):
    image: Volume
    lobes: Volume


def check_step(step_mm: float | None) -> None:
    if step_mm is not None and not 0 < step_mm <= _MOST_STEP_MM:
        raise InputError(f"The step is {step_mm:g}. Give up to {_MOST_STEP_MM} mm.")


class PseudoMr:
    """Makes the pseudo-MR of one CT. It keeps only the box around the lungs."""

    def __init__(self, prepared: PreparedCt) -> None:
        self.grid = prepared.ct.grid
        lung = prepared.lobes.voxels > 0
        if not lung.any():
            raise InputError(_NO_SLICE)
        depth, *window = bounding_box(lung, margin=MEDIAN_SIZE)
        self._window = tuple(window)
        self._planes = range(depth.start, depth.stop)
        box = (slice(None), *window)
        self._hu = prepared.ct.voxels[box].copy()
        self._lobes = prepared.lobes.voxels[box].astype(np.uint8)
        self._mirrored = self._lobes.max() == LEFT_MIDDLE.label

    def random_slice(
        self, variant: Variant, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The picture and labels of one slice, drawn evenly from those that show lung."""
        for plane in rng.permutation(self._planes):
            if (labels := self._labels(plane, variant.thickness_mm)).any():
                return self._padded(self._picture(plane, variant, labels)), self._padded(labels)
        raise InputError(_NO_SLICE)

    def stack(self, variant: Variant, step_mm: float | None = None) -> Stack:
        """A slice at every plane, as in the paper, or at every `step_mm`, rounded to planes."""
        lobes = self.lobes(variant.thickness_mm, step_mm)
        return Stack(self.image(variant, lobes), lobes)

    def lobes(self, thickness_mm: float, step_mm: float | None = None) -> Volume:
        """The labels of `stack`, which do not depend on the blur."""
        check_step(step_mm)
        stride = max(round((step_mm or 0) / self.grid.spacing[0]), 1)
        planes = self._planes[(len(self._planes) - 1) % stride // 2 :: stride]
        labels = np.stack([self._labels(plane, thickness_mm) for plane in planes])
        shown = _main_run(np.count_nonzero(labels, axis=(1, 2)))
        kept = planes[shown]
        whole = Volume(np.broadcast_to(0, self.grid.shape), self.grid)
        grid = whole.cropped((slice(kept.start, kept.stop, stride), slice(None), slice(None))).grid
        return Volume(self._padded(labels[shown]), grid)

    def image(self, variant: Variant, lobes: Volume) -> Volume:
        """The pictures that go with the result of `lobes`."""
        pictures = [
            self._picture(plane, variant, labels[self._window])
            for plane, labels in zip(self.planes_of(lobes), lobes.voxels, strict=True)
        ]
        return lobes.with_voxels(self._padded(np.stack(pictures)))

    def planes_of(self, stack: Volume) -> np.ndarray:
        """The plane of the prepared CT at the centre of each slice."""
        corners = stack.grid.to_ras(np.outer(range(len(stack.voxels)), [1, 0, 0]))
        return np.rint(self.grid.to_indices(corners)[:, 0]).astype(int)

    def _slab(
        self, values: np.ndarray, plane: int, thickness_mm: float
    ) -> tuple[np.ndarray, np.ndarray]:
        weights = slice_weights(thickness_mm, self.grid.spacing[0])
        planes = plane + np.arange(len(weights)) - len(weights) // 2
        return values.take(planes, axis=0, mode="clip"), weights

    def _labels(self, plane: int, thickness_mm: float) -> np.ndarray:
        labels = weighted_mode(*self._slab(self._lobes, plane, thickness_mm))
        if self._mirrored:
            # A median may be any label between two neighbours', so use the usual numbering.
            return LABEL_IN_MIRROR[median_filter_labels(LABEL_IN_MIRROR[labels])]
        return median_filter_labels(labels)

    def _picture(self, plane: int, variant: Variant, labels: np.ndarray) -> np.ndarray:
        hu, weights = self._slab(self._hu, plane, variant.thickness_mm)
        # MR signal goes with density, which is zero in air.
        density = np.tensordot(weights, hu.astype(np.float32), 1) - AIR_HU
        blurred = ndimage.gaussian_filter(density, variant.sigma, radius=_GAUSSIAN_RADIUS)
        return mask_and_normalise(blurred, labels > 0)

    def _padded(self, values: np.ndarray) -> np.ndarray:
        padded = np.zeros((*values.shape[:-2], *self.grid.shape[1:]), values.dtype)
        padded[..., self._window[0], self._window[1]] = values
        return padded


def _main_run(areas: np.ndarray) -> slice:
    """The unbroken run of slices with the most lung: a stack cannot skip a lungless one."""
    runs, count = ndimage.label(areas > 0)
    if not count:
        raise InputError(_NO_SLICE)
    return ndimage.find_objects(runs)[np.bincount(runs, areas).argmax() - 1][0]


def weighted_mode(planes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """At each pixel the label, background included, whose planes weigh most."""
    pixels = planes.reshape(len(planes), -1)
    votes = [weights @ (pixels == label).astype(np.float32) for label in range(planes.max() + 1)]
    return np.argmax(votes, axis=0).astype(np.uint8).reshape(planes.shape[1:])


def median_filter_labels(labels: np.ndarray) -> np.ndarray:
    """The 7 × 7 median, by counting: it is at least n where most of the window is at least n."""
    at_least = (labels >= np.arange(1, len(LOBES) + 1)[:, None, None]).astype(np.float32)
    shares = ndimage.uniform_filter(at_least, (1, MEDIAN_SIZE, MEDIAN_SIZE), mode="constant")
    return (shares > 0.5).sum(axis=0, dtype=np.uint8)
