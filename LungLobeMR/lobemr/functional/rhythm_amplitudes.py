"""How strongly a slice's lung follows breath and pulse, and which way the pulse runs."""

import numpy as np
from scipy import ndimage

from lobemr.functional.amplitude_methods import Rhythms

# The Gaussian spread of the regions whose amplitude and noise are compared.
_REGION_MM = 7


def measure_amplitudes(
    inside: np.ndarray, lung: np.ndarray, rhythms: Rhythms, pixel_mm: float
) -> tuple[dict[str, tuple[float, float]], np.ndarray]:
    """Measure `Seen.amplitudes` from the lung's pixels, and give the pulse's smooth amplitudes."""
    used = rhythms.used
    # Random signals fit only noise, with all its likeness between neighbouring pixels.
    blind = np.random.default_rng(0).standard_normal((len(used), 4))
    solving = np.linalg.pinv(np.column_stack([rhythms.design, blind]) * used[:, None], rcond=1e-5)
    fitted = solving.astype(np.float32) @ inside
    level = np.maximum(fitted[4], max(0.5 * np.median(fitted[4]), 1e-12))
    pictures = np.zeros((9, *lung.shape), np.float32)
    pictures[:, lung] = np.vstack([fitted[:4] / level, fitted[-4:] / level, np.ones(len(level))])
    # Vessels count for little, as in the maps.
    pictures[:, lung] *= np.minimum(np.median(level) / level, 1) ** 4
    spread = _REGION_MM / pixel_mm
    smooth = ndimage.gaussian_filter(pictures, (0, spread, spread), truncate=2.5)[:, lung]
    smooth = smooth[:-1] / np.maximum(smooth[-1], 1e-12)
    gains = np.linalg.norm(solving, axis=1)
    noise = max(np.median(np.abs(smooth[4:] / gains[-4:, None])) / 0.6745, 1e-9)
    breathing, beating = smooth[0] + 1j * smooth[1], smooth[2] + 1j * smooth[3]
    return {
        "ventilation": (float(np.percentile(np.abs(breathing), 75)), float(noise * gains[0])),
        "perfusion": (float(np.percentile(np.abs(beating), 75)), float(noise * gains[2:4].mean())),
    }, beating


def measure_outwardness(smooth: np.ndarray, lung: np.ndarray, push_mm: np.ndarray) -> float:
    """Correlate the pulse's delay in the lung's pixels with their distance from its middle."""
    # Where the heart pushes the lung, the delay is that of the push.
    smooth = smooth / (1 + (push_mm / 0.5) ** 2)
    trust = 1 / (1 + (np.median(push_mm) / 2.5) ** 2)
    points = np.argwhere(lung)
    distance = np.linalg.norm(points - points.mean(axis=0), axis=1)
    delay = np.angle(smooth * smooth.sum().conj())
    spread = np.cov(distance, delay, aweights=np.abs(smooth) ** 2 + 1e-20)
    # A delay that varies by less than a tenth of a radian tells nothing.
    return float(trust * spread[0, 1] / np.sqrt(spread[0, 0] * (spread[1, 1] + 0.1**2)))
