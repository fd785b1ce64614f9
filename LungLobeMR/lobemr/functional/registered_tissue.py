"""Telling parenchyma from vessels, edges and noise in registered frames."""

import numpy as np
from scipy import ndimage

from lobemr.functional.denoising import fill_in
from lobemr.functional.signals import fit_columns
from lobemr.functional.slice_rhythms import SliceRhythms

# The maps reach this far beyond the lung, so that its mask can still be corrected.
_MARGIN_MM = 10
# By pixels within the mask, from 0 outside it: how far a value there is trusted.
_TRUST_BY_DEPTH = (0.005, 0.02, 0.15, 0.7, 1)
_WIDEST_VESSEL_MM = 34
_CROSS = ndimage.generate_binary_structure(2, 1)


def measure_noise(frames: np.ndarray, used: np.ndarray, lung: np.ndarray) -> tuple[float, float]:
    """The noise in the lung of one frame, and how bright noise alone makes a pixel there.

    The floor of one coil is 1.25 times the noise. Many coils raise it, which the air shows.
    """
    taken = np.flatnonzero(used[: len(frames)])[:64]
    taken = taken if len(taken) > 8 else np.arange(len(frames))[-64:]

    def level_and_noise(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        pixels = np.nan_to_num(pixels.astype(np.float32), posinf=0, neginf=0)
        return pixels.mean(axis=0), np.diff(pixels, axis=0).std(axis=0) / np.sqrt(2)

    rows, columns = (at[:: max(len(at) // 500, 1)] for at in np.nonzero(lung))
    level, spread = level_and_noise(frames[taken[:, None], rows, columns])
    noise = max(float(np.percentile(spread, 25)), 1e-3 * float(np.abs(level).mean()), 1e-12)
    level, spread = level_and_noise(frames[taken, 2::5, 2::5].reshape(len(taken), -1))
    air = (spread > 0.3 * noise) & (level < 7 * spread) & ~lung[2::5, 2::5].ravel()
    if air.sum() < 20:
        return noise, noise
    air &= level <= np.percentile(level[air], 15)
    ratio = float(np.median(level[air] / spread[air]))
    # Where one coil's noise is all there is, its magnitude spreads by only 0.655 of it.
    return noise, noise if ratio < 2.3 else ratio * noise


class Tissue:
    """What each pixel of the registered frames holds, and how far its amplitudes can be trusted."""

    def __init__(
        self, found: SliceRhythms, lung: np.ndarray, floor: float, pixel_mm: float
    ) -> None:
        self.lung, self.pixel_mm = lung, pixel_mm
        design, used = found.rhythms.design, found.rhythms.used
        self.series = found.registered.frames.reshape(len(used), -1)
        fitted = fit_columns(design, self.series, used)
        rest = design @ fitted
        rest -= self.series
        self.scatter = np.sqrt(np.float32(used / used.sum()) @ np.square(rest, out=rest))
        self.scatter = self.scatter.reshape(lung.shape)
        level = fitted[4].reshape(lung.shape)
        # Amplitudes are divided by it, and some exports set all around the lung to zero.
        self.level = np.maximum(level, max(0.25 * float(np.median(level[lung])), 1e-12))
        self.beating = np.hypot(fitted[2], fitted[3]).reshape(lung.shape)
        self.signal = np.sqrt(np.maximum(self.level**2 - floor**2, (0.2 * self.level) ** 2))
        self.shading = _smooth_level(self.level, lung)
        outside = ndimage.distance_transform_edt(~lung)
        self.covered = outside <= _MARGIN_MM / pixel_mm + 0.5
        self.rim = ~ndimage.binary_erosion(lung, iterations=2, border_value=1)

        # Beside an edge, the least error of registration looks like an amplitude.
        self.noise = max(float(np.median(self.scatter[lung])), 1e-3 * np.median(self.level[lung]))
        steps = ndimage.morphological_gradient(self.level, footprint=_CROSS) / self.level
        plain = 1 / (1 + np.minimum(steps / 0.3, 100) ** 4)
        calm = np.minimum(1.3 * self.noise / np.maximum(self.scatter, 1e-12), 1) ** 2
        # Tissue that is no lung, though the mask or the margin takes it in.
        nearby = fill_in(self.level, (plain * ~self.rim + 1e-6) * lung, 2).astype(np.float32)
        between_vessels = ndimage.uniform_filter(ndimage.grey_opening(self.level, 5), 3)
        excess = self.level / np.maximum(np.minimum(nearby, between_vessels), 1e-12) - 1
        alike = 1 / (1 + (np.clip(excess, 0, 100) / 0.15) ** 4)
        # A mask is seldom right to the pixel.
        depth = ndimage.distance_transform_edt(lung)
        place = np.interp(depth, range(len(_TRUST_BY_DEPTH)), _TRUST_BY_DEPTH) * self.covered
        self.trust = (plain * calm * alike * place + 1e-6 * lung).astype(np.float32)


def _smooth_level(level: np.ndarray, lung: np.ndarray) -> np.ndarray:
    """The parenchyma's brightness as a smooth surface: the coil's shading times the slice's gain.

    Vessels, mucus and consolidation lie far above the surface and do not bend it.
    """
    y, x = (np.indices(lung.shape) - np.mean(lung.nonzero(), axis=1)[:, None, None]) / 40
    terms = np.stack([np.ones_like(x), x, y, x * x, x * y, y * y], axis=-1)
    design, values = terms[lung].astype(float), np.log(level[lung])
    fitted = np.array([np.percentile(values, 30), 0, 0, 0, 0, 0])
    for width in (0.4, 0.25, 0.15, 0.15, 0.15):
        weights = 1 / (1 + ((values - design @ fitted) / width) ** 2) ** 2
        stiffness = 0.002 * weights.sum() * np.diag([0, 1, 1, 5, 5, 5])
        fitted = np.linalg.solve(
            (design.T * weights) @ design + stiffness, weights * values @ design
        )
    surface = terms @ fitted
    return np.exp(np.clip(surface, surface[lung].min(), surface[lung].max())).astype(np.float32)


def find_vessels(tissue: Tissue, *, pulsing: bool) -> np.ndarray:
    """Large vessels are bright and pulse strongly. Mucus and consolidation are only bright."""
    bright = tissue.level > 1.6 * tissue.shading
    parenchyma = tissue.lung & ~bright
    if not parenchyma.any():
        return np.zeros_like(bright)
    if pulsing:
        beating = tissue.beating / tissue.shading
        strong = beating > 1.5 * np.percentile(beating[parenchyma], 80)
    else:
        # With no pulse to tell them apart, only a mass that is wider than any vessel is lung.
        radius = _WIDEST_VESSEL_MM / 2 / tissue.pixel_mm
        core = ndimage.distance_transform_edt(bright & tissue.lung) > radius
        strong = ndimage.distance_transform_edt(~core) > radius + 2 if core.any() else bright
    # The wall's edge is bright too, and moves with the heart; a vessel reaches into the lung.
    found = bright & strong & tissue.covered
    return ndimage.binary_dilation(found & ~tissue.rim, iterations=2, mask=found)
