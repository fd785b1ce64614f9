"""The heartbeat of one slice, followed from frame to frame as its rate wanders."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg, ndimage

from lobemr.functional.signals import fit_columns, leading_courses

SLOWEST_BPM, FASTEST_BPM = 42.0, 190.0
# How far from a recorded pulse the search goes, as a share of it.
_NEAR_RECORDED = 0.12
# A resting child stays below this, so a faster pulse is assumed only if it was recorded.
_FASTEST_UNFOLDED_BPM = 160
_CLEARLY_OUTWARD = 0.25
_COURSES = 8
# The phase strays from its even course by about this many radians in a second.
_WANDER = 0.35


@dataclass(frozen=True, eq=False)
class Pulse:
    """The pulse as the frames show it. A rate above half the frame rate appears folded down."""

    # In radians, for each frame.
    phase: np.ndarray
    hertz: float
    # The share of its course's power that lies at its rate, beyond what noise would put there.
    clarity: float

    @property
    def waves(self) -> np.ndarray:
        return np.column_stack([np.cos(self.phase), np.sin(self.phase)])


class SeenPulse(NamedTuple):
    bpm: float
    frames_per_minute: float
    # The correlation of the pulse's lateness with the distance from the middle of the lungs.
    outward: float


class TruePulse(NamedTuple):
    bpm: float
    # Whether the frames show the wave running backwards.
    reversed: bool
    # A sentence on the other rate that would look the same, or "".
    doubt: str


def unfold_pulses(seen: Sequence[SeenPulse], recorded_bpm: float | None) -> list[TruePulse]:
    """Decide for each slice between the rate that it shows and a faster one that looks the same.

    Without a recorded pulse, the wave's direction tells: blood runs outwards.
    """
    if not seen:
        return []
    usual, usual_rate, overall = np.mean(seen, axis=0).tolist()
    other = usual if overall < -_CLEARLY_OUTWARD else usual_rate - usual
    doubt = f"A pulse near {other:.0f} would look the same; --pulse settles it."
    doubt = "" if overall > _CLEARLY_OUTWARD else doubt
    found = []
    for bpm, frame_rate, outward in seen:
        mirrored = frame_rate - bpm
        if recorded_bpm:
            turns = round(recorded_bpm / frame_rate) * frame_rate
            backwards = abs(turns - bpm - recorded_bpm) < abs(turns + bpm - recorded_bpm)
            found.append(TruePulse(turns - bpm if backwards else turns + bpm, backwards, ""))
        elif mirrored > _FASTEST_UNFOLDED_BPM:
            found.append(TruePulse(bpm, False, ""))
        else:
            # Close to half the frame rate, the pulse may cross it between slices.
            own = mirrored < 1.2 * bpm and abs(outward) > _CLEARLY_OUTWARD
            backwards = (outward if own else overall) < -_CLEARLY_OUTWARD
            found.append(TruePulse(mirrored if backwards else bpm, backwards, doubt))
    return found


def _fold(hertz: float, frame_seconds: float) -> float:
    """The frequency at which frames this far apart show `hertz`."""
    return abs(hertz - round(hertz * frame_seconds) / frame_seconds)


def find_pulse(
    series: np.ndarray,
    times: np.ndarray,
    used: np.ndarray,
    known: np.ndarray,
    band: tuple[float, float],
) -> Pulse | None:
    """The strongest rhythm within `band`, in hertz, of [frame, region] values.

    The last region is the whole lung, whose pulse may be too faint to show in any part of it.
    `known` has a column for each course that is not the pulse, such as the breath.
    """
    known = known.astype(np.float32)
    rest = (series - known @ fit_columns(known, series, used))[used]
    # With every region alike in power, many that agree outweigh a few that are loud.
    rest /= rest.std(axis=0) + 1e-12
    seconds = times[used]
    courses = leading_courses(rest, _COURSES)
    power = ((courses.T @ rest) ** 2).sum(axis=1)
    courses = courses * np.sqrt(np.maximum(power - power[-1], 0) + 1e-3 * power[-1])
    courses[:, -1] = rest[:, -1] * courses[:, 0].std()

    rates = np.arange(band[0], band[1] + 1e-9, 0.01)
    if not len(rates):
        return None
    spectra = np.exp(-2j * np.pi * rates[:, None] * seconds) @ courses
    strength = ndimage.gaussian_filter1d((np.abs(spectra) ** 2).sum(axis=1), 3, mode="nearest")
    peak = rates[strength.argmax()]
    near = np.abs(rates - peak) < 0.15
    # The mix of courses that is richest in this rhythm, with the phase between them.
    mix = np.linalg.eigh(spectra[near].conj().T @ spectra[near])[1][:, -1]
    beat = courses @ mix
    phase = _rough_phase(beat, seconds, peak)
    phase, explained = _refine_phase(phase, courses, seconds)
    hertz = float(np.polyfit(seconds, phase, 1)[0] / (2 * np.pi))
    even = 2 * np.pi * hertz * times
    phase = even + np.interp(times, seconds, phase - even[used])
    return Pulse(phase, hertz, explained)


def search_band(
    frame_seconds: float, breath_hertz: float, recorded_bpm: float | None
) -> tuple[float, float]:
    """Where in the spectrum to look for the pulse, in hertz."""
    highest = min(0.5 / frame_seconds, FASTEST_BPM / 60)
    if recorded_bpm:
        seen, reach = _fold(recorded_bpm / 60, frame_seconds), _NEAR_RECORDED * recorded_bpm / 60
        return max(seen - reach, 0.1), min(seen + reach, 0.5 / frame_seconds)
    return max(min(SLOWEST_BPM / 60, 0.45 * highest), 1.3 * breath_hertz), highest


def _rough_phase(beat: np.ndarray, seconds: np.ndarray, hertz: float) -> np.ndarray:
    """Demodulate around a rate, then again around the course that this gave."""
    phase = 2 * np.pi * hertz * seconds
    step = float(np.median(np.diff(seconds)))
    for window, smoothing in ((1.2, 3.0), (1.2, 0.0)):
        slow = ndimage.gaussian_filter1d(beat * np.exp(-1j * phase), window / step, mode="constant")
        stray = np.unwrap(np.angle(slow))
        if smoothing:
            stray = ndimage.gaussian_filter1d(stray, smoothing / step, mode="nearest")
        phase = phase + stray
    return phase


def _refine_phase(
    phase: np.ndarray, courses: np.ndarray, seconds: np.ndarray
) -> tuple[np.ndarray, float]:
    """Move each frame's phase to fit the courses, as far as their noise allows."""
    steps = np.diff(seconds)
    hold = 1 / (_WANDER**2 * steps)
    explained = 0.0
    for round_number in range(4):
        waves = np.column_stack([np.cos(phase), np.sin(phase)])
        sizes = np.linalg.lstsq(waves, courses, rcond=1e-3)[0]
        rest = courses - waves @ sizes
        # Noise differs between the courses, and is shared among them.
        covariance = rest.T @ rest / len(rest)
        covariance += 0.003 * np.eye(len(covariance)) * (sizes**2).sum() + 1e-12
        precision = np.linalg.inv(covariance)
        if not round_number:
            # Judged before the fine steps, which could also follow noise.
            ratio = np.linalg.eigvalsh(sizes @ precision @ sizes.T).sum() / 2
            explained = float(ratio / (1 + ratio))
        slope = np.column_stack([-waves[:, 1], waves[:, 0]]) @ sizes
        rate = ndimage.gaussian_filter1d(np.diff(phase) / steps, 3 / np.median(steps))
        tension = hold * (np.diff(phase) - rate * steps)
        pull = ((slope @ precision) * rest).sum(axis=1) + np.r_[tension, 0] - np.r_[0, tension]
        diagonal = ((slope @ precision) * slope).sum(axis=1) + np.r_[hold, 0] + np.r_[0, hold]
        bands = np.array([diagonal + 1e-6, np.r_[-hold, 0]])
        phase = phase + np.clip(linalg.solveh_banded(bands, pull, lower=True), -0.6, 0.6)
    return phase, explained
