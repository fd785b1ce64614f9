"""Training pictures for the lung model: warped slabs of a body map, in a random contrast."""

import copy

import numpy as np
from scipy.spatial.transform import Rotation

from lobemr.synthesis import canvas, tissues
from lobemr.synthesis.fields import centred_axis, log_uniform, smooth_field
from lobemr.synthesis.lesions import lesion_share, lookalike_share
from lobemr.synthesis.other_anatomy import lungless_slices
from lobemr.synthesis.scanner import simulate_scan

# Of each plane that is averaged into a slab: its depth in thicknesses, and its place in a pixel.
_PLANES = np.array(
    [
        [-0.375, -0.375, 0.125],
        [-0.125, 0.125, 0.375],
        [0.125, -0.125, -0.375],
        [0.375, 0.375, -0.125],
    ]
)
_ALONE_SHARE, _LUNGLESS_SHARE, _BEYOND_SHARE = 0.3, 0.05, 0.07


def lung_sample(
    body: np.ndarray, size: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Render a square slice and its two neighbours, with its shares of background and each lung.

    A neighbour that was not scanned repeats the slice. Shares are all zero where the truth is
    unknown. "Left" is the picture's right: half of the bodies are mirrored, so that sides follow
    the header and never the place of the heart.
    """
    # Most pictures are at the scale of the zoomed pass; the rest cover any chest in the first.
    pixel_mm = log_uniform(rng, 2.2, 3.3) if rng.random() < 0.75 else log_uniform(rng, 3.0, 6.2)
    thickness = log_uniform(rng, 3, 12) if rng.random() < 0.35 else rng.uniform(10, 24)
    pitch = max(thickness * max(rng.uniform(0, 1.6), 1), rng.uniform(7, 14))
    scanned = (rng.random(2) < 0.93) & (rng.random() > _ALONE_SHARE)
    depths = pitch * np.array([0, *rng.permutation([-1, 1])[scanned]], np.float32)
    beyond = rng.choice([-1, 1]) * (rng.random() < _BEYOND_SHARE)
    if rng.random() < _LUNGLESS_SHARE:
        pictures = lungless_slices(depths, size, pixel_mm, rng)
        shares = np.zeros((3, size, size), np.float32)
        shares[0] = 1
    else:
        appearance = tissues.random_appearance(rng)
        plane = _random_plane(beyond, rng)
        slabs = _slabs(body, appearance, plane, depths, thickness, size, pixel_mm, rng)
        if rng.random() < 0.5:
            slabs = slabs[[0, 2, 1, 3, 4], ..., ::-1]
        pictures, shares = _painted(slabs, pixel_mm, rng)
    pictures = _scanned(pictures, pixel_mm, rng)[np.r_[0, np.cumsum(scanned) * scanned]]
    if beyond:
        _cut_away_lungs(pictures, shares, beyond, pixel_mm, rng)
    if rng.random() < 0.35:
        _cut_field_of_view(pictures, shares, rng)
    if rng.random() < 0.04:
        return pictures[:, ::-1], shares[:, ::-1]
    return pictures, shares


def _slabs(
    body: np.ndarray,
    appearance: np.ndarray,
    plane: tuple[np.ndarray, np.ndarray],
    depths: np.ndarray,
    thickness: float,
    size: int,
    pixel_mm: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Average each column of `appearance` through parallel slabs, as (5, slabs, rows, columns)."""
    axis = centred_axis(size, pixel_mm)
    orientation, centre = plane
    normal, down, across = orientation.astype(np.float32)
    down *= log_uniform(rng, 0.85, 1.3)
    across *= log_uniform(rng, 0.88, 1.13)
    positions = (
        centre[:, None, None]
        + down[:, None, None] * axis[:, None]
        + across[:, None, None] * axis
        + smooth_field(rng, (axis, axis), 260, 3) * rng.uniform(2, 11)
        + smooth_field(rng, (axis, axis), 80, 3) * rng.uniform(0, 3)
    )
    if rng.random() < 0.15:
        widen_mediastinum(positions, rng)
    # 2D slices are taken one after another, each at its own depth of breath.
    breath_mm = max(rng.uniform(-12, 12), 0) * np.clip(positions[1] / 200 + 0.5, 0, 1)
    slabs = np.zeros((len(depths), size, size, 5), np.float32)
    for slab, depth in zip(slabs, depths, strict=True):
        moved = positions.copy()
        moved[1] += breath_mm * rng.normal() * (depth != 0)
        for within, row, column in _PLANES:
            shift = (depth + within * thickness) * normal + pixel_mm * (
                row * down + column * across
            )
            codes = canvas.read_map(body, moved + shift.astype(np.float32)[:, None, None])
            slab += appearance.take(codes, axis=0)
    return np.ascontiguousarray(np.moveaxis(slabs, -1, 0)) / len(_PLANES)


def widen_mediastinum(positions: np.ndarray, rng: np.random.Generator) -> None:
    """Push the lungs apart in front and above the heart, as a young child's thymus does."""
    centre = rng.normal((-40, -45, 0), (8, 12, 8)).astype(np.float32)
    offsets = positions - centre[:, None, None]
    nearness = np.exp(-((offsets / np.float32(rng.uniform(50, 70))) ** 2).sum(axis=0))
    positions[2] -= np.float32(rng.uniform(0.25, 0.6)) * nearness * offsets[2]


def _random_plane(beyond: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Rows: the plane's normal, its down and its across; then its centre, in canvas mm.

    With `beyond` at -1 it lies in the neck, and at 1 in the belly.
    """
    kind = rng.random()
    tilt = rng.normal(0, (5, 4, 6))
    centre = rng.normal((0, 10, 0), (0, 32, 16))
    centre[0] = rng.uniform(-100, 90) if rng.random() < 0.9 else rng.uniform(-145, 130)
    if beyond:
        centre[:2] = rng.uniform(-60, 60), beyond * rng.uniform(170, 240) + 20
    elif kind < 0.13:
        # Axial, half of them as oblique as a four-chamber view.
        tilt = rng.normal((0, 0, -90), (5, 6, 6) if kind < 0.08 else (18, 25, 18))
        centre = np.array([rng.normal(0, 16), rng.uniform(-150, 190), rng.normal(0, 16)])
    # Rotations about the across, down and normal axes, in that order.
    rotation = Rotation.from_euler("zyx", tilt[::-1], degrees=True).as_matrix()
    return rotation.T, centre.astype(np.float32)


def _painted(
    slabs: np.ndarray, pixel_mm: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Add texture and disease to the slabs' pictures, and weigh the first one's true shares."""
    pictures, left, right, unsure, gas = slabs
    bright = np.percentile(pictures[0, ::2, ::2], 92)

    def fill(share: np.ndarray, within: np.ndarray) -> None:
        """Brighten the first slice by `share`, and its neighbours too if it reaches them."""
        reached = np.r_[True, rng.random(len(pictures) - 1) < 0.6][:, None, None]
        rise = np.maximum(bright * rng.uniform(0.35, 1.4) - pictures, 0)
        pictures[:] += np.minimum(share, within) * reached * rise

    if rng.random() < 0.03:
        # Whether an airless lung is consolidated, or replaced by fluid, is for the chest model.
        airless = (left, right)[rng.integers(2)]
        pictures += airless * np.maximum(bright * rng.uniform(0.4, 1.1) - pictures, 0)
    lung = left + right
    # A CT shows as even much tissue that MR does not.
    axis = centred_axis(lung.shape[-1], pixel_mm)
    axes = (np.array([0, -12, 12])[: len(lung)], axis, axis)
    regions, grain = (smooth_field(rng, axes, size)[0] for size in (160, 22))
    patches = rng.uniform(0, 0.3) * np.tanh(8 * regions) * (1 - lung)
    pictures *= np.exp(patches + rng.uniform(0, 0.16) * grain)
    if rng.random() < 0.15:
        # With these, brightness alone does not make a lesion: it must fit the lung's shape.
        fill(lookalike_share(lung[0], pixel_mm, rng), (1 - lung) * (pictures > 0))
    solid = np.zeros_like(lung[0])
    if rng.random() < 0.6:
        fill(solid := lesion_share(lung[0], pixel_mm, rng, at_pleura=0.55), lung)
    # Gas is the likeliest leak and disease the likeliest loss. Both are small, so they count more.
    weight = 1 + 5 * solid
    shares = np.stack([1 - lung[0] + 2 * gas[0], left[0] * weight, right[0] * weight])
    return pictures, shares * (unsure[0] == 0)


def _scanned(pictures: np.ndarray, pixel_mm: float, rng: np.random.Generator) -> np.ndarray:
    """Pass the slices through one scanner, and in some cases through a display window."""
    (scanner,) = rng.spawn(1)
    gains = rng.lognormal(0, max(rng.uniform(-0.15, 0.15), 0), len(pictures)).astype(np.float32)
    pictures = np.stack(
        [
            simulate_scan(gain * picture, pixel_mm, copy.deepcopy(scanner), rng)
            for gain, picture in zip(gains, pictures, strict=True)
        ]
    )
    if rng.random() < 0.1:
        white = np.quantile(pictures[0, ::2, ::2], rng.uniform(0.5, 0.95))
        white = max(white, 0.15)
        pictures = np.minimum(pictures / white, 1)
    return pictures


def _cut_away_lungs(
    pictures: np.ndarray, shares: np.ndarray, beyond: int, pixel_mm: float, rng: np.random.Generator
) -> None:
    """Leave a band of neck or belly. The air beside a neck looks much like the lungs' bases."""
    pictures, shares = pictures[:, ::beyond], shares[:, ::beyond]
    first = np.flatnonzero(shares[1:].any(axis=(0, 2))).max(initial=rng.integers(40))
    rows = np.arange(pictures.shape[1])
    outside = (rows < first) | (rows > first + rng.uniform(70, 240) / pixel_mm)
    haze = np.abs(1 + 0.4 * rng.standard_normal(pictures.shape[1:], np.float32))
    np.hypot(pictures, rng.uniform(0, 0.1) * haze, out=pictures)
    pictures[:, outside] = shares[:, outside] = 0


def _cut_field_of_view(pictures: np.ndarray, shares: np.ndarray, rng: np.random.Generator) -> None:
    """Blank the margins, as they are where the window reaches past the image."""
    size = pictures.shape[-1]
    top, bottom, first, last = (rng.random(4) ** 2 * 0.3 * size).astype(int)
    outside = np.ones((size, size), bool)
    outside[top : size - bottom, first : size - last] = False
    pictures[:, outside] = shares[:, outside] = 0
