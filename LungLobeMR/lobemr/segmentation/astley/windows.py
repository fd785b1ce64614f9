"""Sliding-window inference with Astley's UNets."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.special import expit

from lobemr.images.limits import check_size
from lobemr.images.separable import axis_weights, resample_axes
from lobemr.images.volume import Volume
from lobemr.segmentation.models import Network


@dataclass(frozen=True)
class WindowSettings:
    """Sizes are in voxels, in coronal order. A window of one slice means a 2D network."""

    # Zero keeps the acquired voxels.
    spacing_mm: float
    window: Sequence[int]
    padding: Sequence[int]
    border: Sequence[int]

    def __post_init__(self) -> None:
        sizes = zip(self.window, self.padding, self.border, range(3), strict=True)
        if self.spacing_mm < 0 or not all(0 <= 2 * b < w and p >= 0 for w, p, b, _ in sizes):
            raise ValueError("Each border must be less than half of its window.")

    @property
    def flat(self) -> bool:
        return self.window[0] == 1

    def lattice(self, shape: Sequence[int], spacing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The shape at which the network sees a stack, and its steps in the stack's voxels."""
        steps = self.spacing_mm / spacing if self.spacing_mm else np.ones(3)
        if self.flat:
            steps[0] = 1
        return np.maximum(np.rint(shape / steps), 1).astype(int), steps


def lung_by_windows(image: Volume, network: Network) -> np.ndarray:
    """Each voxel's chance of being lung."""
    settings = network.settings(WindowSettings)
    shape, steps = settings.lattice(image.grid.shape, image.grid.spacing)
    check_size(shape.tolist(), f"At this model's {settings.spacing_mm:g} mm, the image")
    forth, back = [], []
    for old, new, step in zip(image.grid.shape, shape, steps, strict=True):
        at = (old - 1) / 2 + step * (np.arange(new) - (new - 1) / 2)
        forth.append(_spline_weights(old, at))
        back.append(axis_weights(new, (np.arange(old) - at[0]) / step, 0.5 / step))

    def chances_of(window: np.ndarray) -> np.ndarray:
        other, lung = network.scores(window[None] if settings.flat else window[None, None])[0]
        return expit(lung - other).reshape(window.shape)

    voxels = z_scored(image.voxels)
    return resample_axes(
        slid(resample_axes(voxels, forth), voxels.min(), settings, chances_of), back
    )


def slid(
    voxels: np.ndarray,
    outside: float,
    settings: WindowSettings,
    predict: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """`predict` over windows that tile the padded volume once their borders are cut off."""
    margins = _margins(voxels.shape, settings)
    volume = np.pad(voxels, margins, constant_values=outside)
    result = np.zeros(volume.shape, np.float32)
    kept = tuple(slice(b, w - b) for w, b in zip(settings.window, settings.border, strict=True))
    for starts in window_starts(voxels.shape, settings):
        box = tuple(map(slice, starts, np.add(starts, settings.window)))
        result[box][kept] = predict(volume[box])[kept]
    return result[tuple(slice(before, -after or None) for before, after in margins)]


def window_starts(shape: Sequence[int], settings: WindowSettings) -> list[tuple[int, ...]]:
    """In the padded volume. The last window of a row is moved back to end with it."""
    lasts = np.sum(_margins(shape, settings), axis=1) + shape - np.array(settings.window)
    rows = [
        [*range(0, last, window - 2 * border), last]
        for last, window, border in zip(lasts, settings.window, settings.border, strict=True)
    ]
    return list(itertools.product(*rows))


def _margins(shape: Sequence[int], settings: WindowSettings) -> list[tuple[int, int]]:
    least = 2 * np.maximum(settings.padding, settings.border)
    extras = np.maximum(least, np.subtract(settings.window, shape))
    return [(extra // 2, (extra + 1) // 2) for extra in extras]


def _spline_weights(size: int, positions: np.ndarray) -> np.ndarray:
    """The matrix of cubic spline interpolation along one axis."""
    columns = [ndimage.map_coordinates(unit, [positions], mode="mirror") for unit in np.eye(size)]
    weights = np.stack(columns, axis=1, dtype=np.float32)
    # The far tails would be denormal numbers, which are slow to multiply.
    return np.where(np.abs(weights) < 1e-8, 0, weights)


def otsu_threshold(values: np.ndarray) -> float:
    """The value that parts a histogram into the two classes furthest apart."""
    counts, edges = np.histogram(values, 256)
    below = np.cumsum(counts, dtype=float)[:-1]
    sums = np.cumsum(counts * np.arange(256.0))
    between = (sums[-1] * below / values.size - sums[:-1]) ** 2
    return float(edges[1 + np.argmax(between / np.maximum(below * (values.size - below), 1))])


def z_scored(voxels: np.ndarray) -> np.ndarray:
    """By the mean and SD of the body: above Otsu's threshold, dilated twice, its holes filled."""
    body = ndimage.binary_dilation(voxels > otsu_threshold(voxels), iterations=2)
    values = voxels[ndimage.binary_fill_holes(body)]
    return ((voxels - values.mean()) / (values.std() or 1)).astype(np.float32)
