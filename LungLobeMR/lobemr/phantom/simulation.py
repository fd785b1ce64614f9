"""How a simulated patient breathes, and how their heart beats."""

from dataclasses import dataclass

import numpy as np

FRAME_SECONDS = 0.3


@dataclass(frozen=True)
class Patient:
    """How someone breathes, and how their heart beats."""

    breaths_per_minute: float = 15.0
    pulse_bpm: float = 70.0
    # The spread of the breaths' depth and length, as a share of their means.
    unevenness: float = 0.15
    # How far the apex lags behind the base, and one side behind the other.
    hysteresis_s: float = 0.2
    # By this share the pulse changes in the course of a series.
    pulse_drift: float = 0.08
    coughs: int = 0


def breath_curve(clock: np.ndarray, patient: Patient, random: np.random.Generator) -> np.ndarray:
    """Draw breaths of uneven depth and length, from about -1 (out, with a rest) to 1 (in)."""
    period = 60 / patient.breaths_per_minute
    count = int(2 * np.ptp(clock) / period) + 4
    lengths, depths, levels = np.clip(random.normal(1, patient.unevenness, (3, count)), 0.5, 1.8)
    starts = clock[0] - period * random.uniform() + period * np.r_[0, np.cumsum(lengths[:-1])]
    turns = np.interp(clock, starts, np.arange(count))
    depths /= depths[: int(turns[-1]) + 1].mean()
    curve = 2 * depths[turns.astype(int)] * np.abs(np.sin(np.pi * turns)) ** 3 - 1
    curve += 0.5 * np.interp(clock, starts, levels - 1)
    for moment in random.uniform(0.3, 0.9, patient.coughs) * clock[-1]:
        gasp, burst = (np.exp(-(((clock - moment - at) / 0.3) ** 2)) for at in (0, 0.7))
        curve += 1.8 * gasp - 1.3 * burst
    return curve.astype(np.float32)


def cardiac_phase(
    clock: np.ndarray, breath: np.ndarray, patient: Patient, random: np.random.Generator
) -> np.ndarray:
    """Draw a pulse that drifts, wanders from beat to beat, and quickens on breathing in."""
    drift = random.choice([-1, 1]) * np.linspace(-0.5, 0.5, len(clock))
    seconds = np.arange(clock[0], clock[-1] + 1)
    wander = np.interp(clock, seconds, random.normal(0, 0.25, len(seconds)))
    rate = patient.pulse_bpm / 60 * (1 + patient.pulse_drift * (drift + wander + 0.3 * breath))
    return 2 * np.pi * (random.uniform() + np.cumsum(rate) * (clock[1] - clock[0]))
