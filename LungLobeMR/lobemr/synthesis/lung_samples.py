"""Training pictures for the lung model: a warped slab of a body map, in a random contrast."""

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from lobemr.synthesis import canvas, tissues
from lobemr.synthesis.fields import centred_axis, log_uniform, smooth_field
from lobemr.synthesis.lesions import lesion_share, lookalike_share
from lobemr.synthesis.scanner import simulate_scan

# Where, within a pixel, each of the planes that are averaged into a slab is read.
_SUBPIXELS = np.array([[-0.375, 0.125], [0.125, 0.375], [-0.125, -0.375], [0.375, -0.125]])
_SLAB_DEPTHS = (-0.375, -0.125, 0.125, 0.375)


def lung_sample(
    body: np.ndarray, size: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A square picture, and each pixel's share of background, left lung and right lung.

    Shares are all zero where the truth is unknown. "Left" is the picture's right: half of the
    bodies are mirrored, so that sides follow the header and never the place of the heart.
    """
    # Most pictures are at the scale of the zoomed pass; the rest cover any chest in the first.
    pixel_mm = log_uniform(rng, 2.2, 3.3) if rng.random() < 0.68 else log_uniform(rng, 3.0, 6.2)
    mirrored = rng.random() < 0.5
    slab = _slab(body, tissues.random_appearance(rng), size, pixel_mm, rng)
    if mirrored:
        slab = slab[:, ::-1][..., [0, 2, 1, 3, 4]]
    picture, left, right, unsure, gas = np.moveaxis(slab, -1, 0)
    picture, solid = _diseased(
        _textured(picture, left + right, pixel_mm, rng), left + right, pixel_mm, rng
    )
    picture = simulate_scan(picture, pixel_mm, rng)
    left, right = _without_rim(left, right)
    # Gas is the likeliest leak and disease the likeliest loss. Both are small, so they count more.
    shares = np.stack([1 - left - right + 2 * gas, left * (1 + solid), right * (1 + solid)])
    shares *= unsure == 0
    if rng.random() < 0.35:
        _cut_field_of_view(picture, shares, rng)
    if rng.random() < 0.04:
        return picture[::-1], shares[:, ::-1]
    return picture, shares


def _without_rim(left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Draw the outline about 1 mm inside the pleura, as people do on MR.

    Pixels that are partly chest wall would swamp any measure of the dark lung.
    """
    lung = left + right
    inner = np.clip((ndimage.gaussian_filter(lung, 0.7) - 0.5) / 0.42, 0, 1)
    kept = inner / np.maximum(lung, 1e-3)
    return left * kept, right * kept


def _slab(
    body: np.ndarray, appearance: np.ndarray, size: int, pixel_mm: float, rng: np.random.Generator
) -> np.ndarray:
    axis = centred_axis(size, pixel_mm)
    orientation, centre = _random_plane(rng)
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
    thickness = log_uniform(rng, 3, 22)
    slab = np.zeros((size, size, 5), np.float32)
    for depth, (row, column) in zip(_SLAB_DEPTHS, _SUBPIXELS, strict=True):
        shift = depth * thickness * normal + pixel_mm * (row * down + column * across)
        codes = canvas.read_map(body, positions + shift.astype(np.float32)[:, None, None])
        slab += appearance.take(codes, axis=0)
    return slab / len(_SLAB_DEPTHS)


def widen_mediastinum(positions: np.ndarray, rng: np.random.Generator) -> None:
    """Push the lungs apart in front and above the heart, as a young child's thymus does."""
    centre = rng.normal((-40, -45, 0), (8, 12, 8)).astype(np.float32)
    offsets = positions - centre[:, None, None]
    nearness = np.exp(-((offsets / np.float32(rng.uniform(50, 70))) ** 2).sum(axis=0))
    positions[2] -= np.float32(rng.uniform(0.25, 0.6)) * nearness * offsets[2]


def _random_plane(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Rows: the plane's normal, its down and its across; then its centre, in canvas mm."""
    kind = rng.random()
    tilt = rng.normal(0, (5, 4, 6))
    centre = rng.normal((0, 10, 0), (0, 32, 16))
    centre[0] = rng.uniform(-85, 80) if rng.random() < 0.86 else rng.uniform(-145, 130)
    if kind < 0.17:
        # Axial, half of them as oblique as a four-chamber view.
        tilt = rng.normal((0, 0, -90), (5, 6, 6) if kind < 0.11 else (18, 25, 18))
        centre = np.array([rng.normal(0, 16), rng.uniform(-135, 150), rng.normal(0, 16)])
    elif kind < 0.22:
        # The head or the belly alone.
        centre[1] = rng.choice([-1, 1]) * rng.uniform(170, 300)
    # Rotations about the across, down and normal axes, in that order.
    rotation = Rotation.from_euler("zyx", tilt[::-1], degrees=True).as_matrix()
    return rotation.T, centre.astype(np.float32)


def _textured(
    picture: np.ndarray, lung: np.ndarray, pixel_mm: float, rng: np.random.Generator
) -> np.ndarray:
    """Vary tissue that a CT shows as even."""
    axis = centred_axis(len(picture), pixel_mm)
    regions, grain = (smooth_field(rng, (axis, axis), size)[0] for size in (160, 22))
    patches = rng.uniform(0, 0.3) * np.tanh(8 * regions) * (1 - lung)
    return picture * np.exp(patches + rng.uniform(0, 0.16) * grain)


def _diseased(
    picture: np.ndarray, lung: np.ndarray, pixel_mm: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The picture, in some cases with lesions, and each pixel's share of lesion."""
    bright = np.percentile(picture[::2, ::2], 92)

    def filled(share: np.ndarray) -> np.ndarray:
        return picture + share * np.maximum(bright * rng.uniform(0.35, 1.4) - picture, 0)

    if rng.random() < 0.25:
        # With these, brightness alone does not make a lesion: it must fit the lung's shape.
        picture = filled(lookalike_share(lung, pixel_mm, rng) * (picture > 0))
    if rng.random() > 0.5:
        return picture, np.zeros_like(picture)
    solid = lesion_share(lung, pixel_mm, rng, at_pleura=0.55)
    return filled(solid), solid


def _cut_field_of_view(picture: np.ndarray, shares: np.ndarray, rng: np.random.Generator) -> None:
    """Blank the margins, as they are where the window reaches past the image."""
    size = len(picture)
    top, bottom, first, last = (rng.random(4) ** 2 * 0.3 * size).astype(int)
    outside = np.ones(picture.shape, bool)
    outside[top : size - bottom, first : size - last] = False
    picture[outside] = 0
    shares[:, outside] = 0
