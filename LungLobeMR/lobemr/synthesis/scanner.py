"""What a scanner does to an ideal picture: shading, artefacts, blur and noise."""

import numpy as np
from scipy import ndimage

from lobemr.images.separable import stretch_axes
from lobemr.synthesis.fields import centred_axis, log_uniform, smooth_field


def simulate_scan(
    picture: np.ndarray,
    pixel_mm: float,
    rng: np.random.Generator,
    grain: np.random.Generator | None = None,
) -> np.ndarray:
    """A square picture of tissue brightness near 1, as a random scanner shows it.

    `grain` draws the noise apart, so that slices can share a scanner without sharing its noise.
    """
    size = len(picture)
    axis = centred_axis(size, pixel_mm)
    shading, bands, fading = smooth_field(rng, (axis, axis), rng.uniform(200, 500), 3)
    picture = picture * np.exp(rng.uniform(0.05, 0.4) * shading)
    if rng.random() < 0.35:
        picture *= _surface_coil_gain(picture, pixel_mm, rng)
    if rng.random() < 0.4:
        # Signal dies away from the coils and the magnet's centre.
        reach = np.hypot(axis[:, None], axis * rng.uniform(0.6, 1.1)) + 15 * fading
        picture /= 1 + (np.maximum(reach, 0) / rng.uniform(190, 300)) ** 10
    if rng.random() < 0.2:
        # bSSFP bands lie where the field is off resonance, mostly far from the centre.
        phase = bands * 0.6 + (np.hypot(axis[:, None], axis) / rng.uniform(140, 260)) ** 3
        picture *= 1 - rng.uniform(0.5, 1) * np.exp(-((np.cos(phase) / 0.15) ** 2))
    if rng.random() < 0.08:
        stripe = np.abs(axis - rng.uniform(-120, 120)) < rng.uniform(4, 12)
        picture *= 1 - rng.uniform(0.3, 0.8) * stripe
    if rng.random() < 0.3:
        ghost = np.roll(picture, rng.integers(size), axis=int(rng.random() < 0.7))
        picture += rng.uniform(0.01, 0.09) * ghost
    if rng.random() < 0.08:
        # Arms outside the field of view wrap around onto the other side.
        field = int(rng.uniform(340, 440) / pixel_mm)
        picture[:, field:], picture[:, :-field] = 2 * [picture[:, field:] + picture[:, :-field]]
    return _noisy(_blurred(picture, pixel_mm, rng), rng, grain or rng)


def _surface_coil_gain(
    picture: np.ndarray, pixel_mm: float, rng: np.random.Generator
) -> np.ndarray:
    nearby_air = ndimage.uniform_filter((picture == 0).astype(np.float32), int(110 / pixel_mm))
    return 1 + rng.uniform(0.5, 3) * nearby_air


def _blurred(picture: np.ndarray, pixel_mm: float, rng: np.random.Generator) -> np.ndarray:
    size = len(picture)
    if rng.random() < 0.06:
        # Thick slices seen from the side.
        rows = max(int(size * pixel_mm / rng.uniform(6, 16)), 8)
        picture = stretch_axes(stretch_axes(picture, (rows, size)), (size, size))
    sigma = log_uniform(rng, 0.7, 4.0) / pixel_mm * rng.uniform(0.8, 1.2, 2)
    blurred = ndimage.gaussian_filter(picture, sigma, truncate=3)
    if rng.random() < 0.3:
        # A cut-off k-space rings at edges.
        blurred += rng.uniform(0.3, 1.2) * (blurred - ndimage.gaussian_filter(blurred, 1.3))
    if rng.random() < 0.15:
        # Undersampled radial scans lay a haze over everything.
        blurred += rng.uniform(0.1, 0.7) * ndimage.uniform_filter(blurred, size // 4)
    return blurred


def _noisy(picture: np.ndarray, rng: np.random.Generator, grain: np.random.Generator) -> np.ndarray:
    """Rician noise, often smooth as it is after interpolation."""
    noise = grain.standard_normal((2, *picture.shape), dtype=np.float32)
    if rng.random() < 0.6:
        coarse = int(len(picture) / rng.uniform(1.1, 2.5))
        noise = 1.4 * stretch_axes(noise[:, :coarse, :coarse], picture.shape)
    noise *= log_uniform(rng, 0.003, 0.06)
    return np.hypot(picture + noise[0], noise[1])
