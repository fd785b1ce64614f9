"""Random, slight changes of a picture's geometry."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from lobemr.synthesis.fields import centred_axis, smooth_field

# Pusterla names these and gives no sizes. Lengths are shares of the picture's side.
_SCALE, _DEGREES, _SKEW, _SHIFT = 0.1, 10, 0.06, 0.05
_DISTORTION, _DISTORTION_WAVELENGTH = 0.01, 0.5


def offsets(
    shape: tuple[int, ...], rng: np.random.Generator | None = None, aspect: float = 1
) -> np.ndarray:
    """Each pixel's row and column from the picture's centre, as (2, rows, columns).

    With `rng` they are scaled, rotated, skewed, distorted and shifted. `aspect` is a pixel's
    height over its width.
    """
    axes = [centred_axis(shape[0], aspect), centred_axis(shape[1], 1)]
    plain = np.stack(np.meshgrid(*axes, indexing="ij"))
    pixel = np.array([aspect, 1])[:, None, None]
    if rng is None:
        return plain / pixel
    side, angle = max(shape[0] * aspect, shape[1]), np.radians(rng.uniform(-_DEGREES, _DEGREES))
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    skew = np.array([[1, rng.uniform(-_SKEW, _SKEW)], [0, 1]])
    linear = rotation @ skew * rng.uniform(1 - _SCALE, 1 + _SCALE, 2)
    distortion = smooth_field(rng, axes, _DISTORTION_WAVELENGTH * side, 2) * _DISTORTION
    shift = rng.uniform(-_SHIFT, _SHIFT, (2, 1, 1))
    return (np.tensordot(linear, plain, 1) + side * (distortion + shift)) / pixel


def middle_of(shape: Sequence[int]) -> np.ndarray:
    return (np.array(shape)[:, None, None] - 1) / 2


def read_at(pictures: np.ndarray, positions: np.ndarray, *, linear: bool = True) -> np.ndarray:
    """Read each picture along the last two axes at the same positions; zero beyond it."""
    flat = pictures.reshape(-1, *pictures.shape[-2:])
    values = [
        ndimage.map_coordinates(picture, positions, order=int(linear), mode="grid-constant")
        for picture in flat
    ]
    return np.reshape(values, (*pictures.shape[:-2], *positions.shape[1:]))


def warp_picture(pictures: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    shape = pictures.shape[-2:]
    return read_at(pictures, middle_of(shape) + offsets(shape, rng))
