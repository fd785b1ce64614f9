"""The fixed 3D grid on which bodies are drawn, with the lungs' centroid at a fixed place."""

from collections.abc import Sequence

import numpy as np

SPACING_MM = 2.5
SHAPE = (128, 232, 216)
# More room lies below the lungs than above, as in a coronal field of view.
LUNG_CENTRE = np.array([66, 104, 108])
AXES_MM = tuple(
    ((np.arange(size) - centre) * SPACING_MM).astype(np.float32)
    for size, centre in zip(SHAPE, LUNG_CENTRE, strict=True)
)

Point = Sequence[float] | np.ndarray
Region = tuple[tuple[slice, ...], np.ndarray]


def place_on_canvas(values: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """`values` on the canvas, with their voxel `centre` at the lungs' place."""
    shift = LUNG_CENTRE - np.rint(centre).astype(int)
    starts, stops = np.maximum(shift, 0), np.minimum(shift + values.shape, SHAPE)
    canvas = np.zeros(SHAPE, values.dtype)
    canvas[tuple(map(slice, starts, stops))] = values[
        tuple(map(slice, starts - shift, stops - shift))
    ]
    return canvas


def read_map(values: np.ndarray, positions: np.ndarray, step: int = 1) -> np.ndarray:
    """Read a map of every `step`th voxel of the canvas at `positions` (3, ...) in millimetres."""
    flat = np.zeros(positions.shape[1:], np.int32)
    for along, centre, size in zip(positions, LUNG_CENTRE, values.shape, strict=True):
        cells = along / np.float32(step * SPACING_MM) + np.float32(centre / step + 0.5)
        flat = flat * size + np.clip(cells, 0, size - 1).astype(np.int32)
    return values.take(flat)


def ellipsoid(centre: Point, radii: Point, roughness: np.ndarray) -> Region:
    """The box around an ellipsoid, and the mask within it. `roughness` dents the surface."""
    centre, radii = np.asarray(centre, np.float32), np.asarray(radii, np.float32)
    box, offsets = _box(centre - 1.25 * radii, centre + 1.25 * radii, centre)
    distance = sum((offset / radius) ** 2 for offset, radius in zip(offsets, radii, strict=True))
    return box, distance < 1 + 0.15 * roughness[box]


def tube(start: Point, end: Point, radius: float) -> Region:
    """The box around a round-ended tube, and the mask within it."""
    start, end = np.asarray(start, np.float32), np.asarray(end, np.float32)
    box, offsets = _box(np.minimum(start, end) - radius, np.maximum(start, end) + radius, start)
    pairs = list(zip(offsets, end - start, strict=True))
    along = np.clip(sum(at * span for at, span in pairs) / np.sum((end - start) ** 2), 0, 1)
    return box, np.less(sum((at - along * span) ** 2 for at, span in pairs), radius**2)


def _box(
    low: np.ndarray, high: np.ndarray, origin: np.ndarray
) -> tuple[tuple[slice, ...], tuple[np.ndarray, ...]]:
    box = tuple(
        slice(*np.searchsorted(axis, limits))
        for axis, *limits in zip(AXES_MM, low, high, strict=True)
    )
    offsets = (axis[part] - at for axis, part, at in zip(AXES_MM, box, origin, strict=True))
    return box, np.ix_(*offsets)
