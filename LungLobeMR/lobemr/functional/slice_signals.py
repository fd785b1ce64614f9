"""A slice's breathing curve, cardiac signal and spectrum, kept for a physicist to look at."""

from dataclasses import dataclass

import numpy as np

from lobemr.functional.amplitude_methods import Rhythms
from lobemr.functional.signals import fit_columns


@dataclass(frozen=True, eq=False)
class SliceSignals:
    """Every field is a one-dimensional array. The first four have an entry for each frame."""

    # In seconds.
    times: np.ndarray
    # Whether the frame went into the maps.
    used: np.ndarray
    # The lung's excursion in mm, which rises on breathing in.
    breathing: np.ndarray
    # The lung's mean signal less breath and drift, in percent of its level.
    cardiac: np.ndarray
    # Rates up to half the frame rate, and the amplitude of the lung's mean signal in percent.
    per_minute: np.ndarray
    spectrum: np.ndarray


def record_signals(rhythms: Rhythms, excursion_mm: np.ndarray, mean: np.ndarray) -> SliceSignals:
    """Derive the curves from `mean`, the registered lung's mean signal in each frame."""
    times, used, design = rhythms.times, rhythms.used, rhythms.design
    fitted = fit_columns(design, mean, used)
    percent = 100 * (mean - design[:, 4:] @ fitted[4:]) / max(float(fitted[4]), 1e-12)
    cardiac = percent - 100 * design[:, :2] @ fitted[:2] / max(float(fitted[4]), 1e-12)
    step = float(np.median(np.diff(times)))
    clock = np.arange(times[used][0], times[used][-1] + step / 2, step)
    even, taper = np.interp(clock, times[used], percent[used]), np.hanning(len(clock))
    spectrum = 2 * np.abs(np.fft.rfft((even - even.mean()) * taper, 2 * len(clock))) / taper.sum()
    curves = excursion_mm - excursion_mm[used].mean(), cardiac
    lines = 60 * np.fft.rfftfreq(2 * len(clock), step), spectrum
    return SliceSignals(times, used, *(each.astype(np.float32) for each in (*curves, *lines)))
