"""Finding what the scanner or an export did to a slice's intensities, and undoing it."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from lobemr.functional.signals import robust_spread

# The noise floor of 64 coils is 11 times the noise of tissue. A background above that was added.
_HIGHEST_FLOOR = 12
# The mean of one coil's noise over its spread.
_RAYLEIGH = 1.91
_LEAST_FLICKER, _MOST_BY_BREATH = 0.003, 0.02


@dataclass(frozen=True, eq=False)
class Intensity:
    """What was added to all frames, what each was multiplied by, and where they are clipped."""

    offset: float
    gains: np.ndarray | None
    # The pixels that reach the highest value in many frames, if there are any.
    clipped: np.ndarray | None
    clipped_share_of_lung: float

    def restore(self, frames: np.ndarray) -> np.ndarray:
        """Undo offset and gains in the slice's first frames, or all of them, at any resolution."""
        frames = frames - np.float32(self.offset) if self.offset else frames
        return frames if self.gains is None else frames / self.gains[: len(frames), None, None]


def check_intensity(frames: np.ndarray, lung: np.ndarray) -> Intensity:
    """Examine [frame, row, column] `frames` as they were read."""
    stride = int(np.ceil(np.sqrt(lung.size) / 48))
    sample = frames[:, ::stride, ::stride].reshape(len(frames), -1).astype(np.float32)
    sample = np.nan_to_num(sample, copy=False, posinf=0, neginf=0)
    inside, late = lung[::stride, ::stride].ravel(), sample[len(sample) // 4 :][:64]
    if not inside.any():
        return Intensity(0.0, None, None, 0.0)
    offset = _find_offset(late, inside)
    clipped, top = None, late.max()
    # Scaling each frame to its maximum puts one pixel there, and clipping many.
    if top > late.min() and (late == top).sum() > 2 * len(late):
        clipped = (frames[len(frames) // 4 :][:64] >= top).mean(axis=0) > 0.1
    share = 0.0 if clipped is None else float(clipped[lung].mean())
    # Bright tissue far from any edge stays as bright however it moves.
    picture = np.nan_to_num(frames[len(frames) // 4 :][:16].mean(axis=0, dtype="f4") - offset)
    steps = ndimage.morphological_gradient(picture, 2 * (stride // 2) + 1)
    steps = steps[::stride, ::stride].ravel()
    level = late.mean(axis=0) - offset
    bright = ~inside & (level > max(level.mean(), 1.5 * np.median(level[inside]), 0))
    flat = bright & ((late == top).mean(axis=0) < 0.1)
    # Where much is clipped, what is left may be lung that the mask leaves out.
    if flat.sum() < max(100, 0.85 * bright.sum()):
        return Intensity(offset, None, clipped, share)
    flat &= steps <= np.percentile(steps[flat] / level[flat], 70) * level + 1e-6
    gains = _find_gains((sample[:, flat] - offset) / level[flat], frames)
    return Intensity(offset, gains, clipped, share)


def _find_offset(pixels: np.ndarray, lung: np.ndarray) -> float:
    """Measure how far the air around the body lies from where noise alone would put it."""
    level, spread = pixels.mean(axis=0), np.diff(pixels, axis=0).std(axis=0) / np.sqrt(2)
    noise, parenchyma = np.percentile(spread[lung], 25), np.median(level[lung])
    darker = ~lung & (level < parenchyma - 2.5 * noise)
    # Pixels that never change may be padding, and count only if no noisy air is in sight.
    for air in (darker & (spread > 0), darker & (level > 0)):
        if air.sum() < 12:
            continue
        air &= level <= np.sort(level[air])[5 + air.sum() // 20] + noise
        floor, scatter = float(np.median(level[air])), float(np.median(spread[air]))
        # The darkest tissue is as noisy as the lung, but no chest has so little contrast.
        is_air = scatter < 0.85 * noise or floor > 0.4 * np.percentile(level, 90)
        added = is_air and floor > _HIGHEST_FLOOR * noise
        return floor - _RAYLEIGH * scatter if added or floor < -noise else 0.0
    return 0.0


def _find_gains(ratios: np.ndarray, frames: np.ndarray) -> np.ndarray | None:
    """Measure each frame's gain from pixels over their means, if even the steadiest flicker."""
    gains = np.median(ratios, axis=1)
    shown = gains > 0.3 * np.median(gains)
    judged = shown & (np.arange(len(gains)) >= len(gains) // 4)
    if not judged.any() or not robust_spread(gains[judged]) > _LEAST_FLICKER:
        return None
    for _ in range(3):
        # The heart and the great vessels are flat too, but pulse.
        unrest = (ratios[judged] / gains[judged, None]).std(axis=0)
        gains = ratios[:, unrest <= np.percentile(unrest, 40)].mean(axis=1)
    left = np.percentile(unrest, 15) / (np.percentile(ratios[judged].std(axis=0), 15) + 1e-12)
    # Breathing can make all tissue flicker too, but slowly or little.
    abrupt = np.diff(gains[judged]).std() > max(1.1 * gains[judged].std(), _MOST_BY_BREATH)
    first = np.flatnonzero(judged)[:24]
    if left > 0.95 or not (abrupt or _is_normalised(frames[first], gains[first])):
        return None
    decays = np.exp(-np.arange(len(gains)) / np.geomspace(0.7, 14, 14)[:, None])
    level, excess = fit_decay(gains, shown, decays)
    # The approach to steady state stays, or it could not be found and left out.
    gains /= level + (excess if excess[0] > 0 else 0)
    return np.where(shown, gains, 1).astype(np.float32)


def _is_normalised(frames: np.ndarray, gains: np.ndarray) -> bool:
    """Whether the frames' mean, maximum or a high percentile is far steadier than their gain."""
    pixels = frames.reshape(len(frames), -1)
    measures = np.vstack([pixels.mean(axis=1), np.percentile(pixels, [95, 98, 99, 100], axis=1)])
    return bool((measures.std(axis=1) < 0.03 * gains.std() * measures.mean(axis=1)).any())


def fit_decay(gain: np.ndarray, shown: np.ndarray, decays: np.ndarray) -> tuple[float, np.ndarray]:
    """Fit the `shown` frames' gain as a level plus the best of the rows of `decays`, scaled."""
    centred = decays[:, shown] - decays[:, shown].mean(axis=1, keepdims=True)
    power = (centred**2).sum(axis=1) + 1e-12
    sizes = centred @ gain[shown] / power
    best = int(np.argmax(sizes**2 * power))
    excess = sizes[best] * decays[best]
    return float((gain - excess)[shown].mean()), excess
