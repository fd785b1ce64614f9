"""The search for the pair of breath and pulse that explains a slice's registered frames."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from lobemr.functional.amplitude_methods import Rhythms
from lobemr.functional.breath_signal import Breath, find_breath
from lobemr.functional.frame_registration import Registered
from lobemr.functional.pulse_choice import NO_PULSE, ON_HARMONIC, Expected, choose_pulse, keep_clear
from lobemr.functional.pulse_signal import Pulse, find_pulses
from lobemr.functional.signals import even_slots, fit_columns, pool_pixels

# No heart moves half of the lung this far towards the feet, or spreads it by this share.
_SURE_DESCENT_MM, _SURE_SPREADING = 3.0, 0.09
# Once the heart's push is taken out, less will do.
_LEAST_DESCENT_MM, _LEAST_SPREADING, _LEAST_DARKENING = 1.0, 0.015, 0.03
_FASTEST_DARKENING_HERTZ = 0.7


class Movement(NamedTuple):
    """What a rhythm does to the lung: two medians, and how far each of its pixels moves."""

    descent_mm: float
    spreading: float
    lengths_mm: np.ndarray


@dataclass(frozen=True, eq=False)
class RhythmPair:
    breath: Breath | None
    pulse: Pulse | None
    no_pulse: str
    used: np.ndarray
    clear_bpm: list[float]


class RhythmSearch:
    """Tells breath from pulse by what they do to the chest, since either may have any rate."""

    def __init__(
        self,
        registered: Registered,
        lung: np.ndarray,
        start: Rhythms,
        pixel_mm: float,
        footward: np.ndarray,
        expected: Expected,
    ) -> None:
        self.times, self.used, self.drift = start.times, start.used, start.drift
        self.expected, self.weights = expected, registered.motion.weights
        frames, used = registered.frames, start.used
        level = np.tensordot(np.float32(used / used.sum()), frames, 1)
        steps = ndimage.morphological_gradient(level, 3)
        # For each frame, the mean of the lung where it is far from any edge.
        self.parenchyma = frames[:, lung & (steps <= np.median(steps[lung]))].mean(axis=1)
        # The heart and the great vessels lie beside the lung, and show the pulse best.
        near = ndimage.maximum_filter(pool_pixels(lung.astype(np.float32), 3), 5) > 0
        self.regions = np.column_stack([pool_pixels(frames, 3)[:, near], self.parenchyma])
        flat = pool_pixels(steps / np.maximum(level, 1e-12), 3) < 0.3
        bright = pool_pixels(level, 3) > 2 * np.median(level[lung])
        self.solid = self.regions[:, :-1][:, (flat & bright)[near]]

        fields = registered.motion.dense_fields(lung.shape)
        spreading = np.gradient(fields[:, 0], axis=1) + np.gradient(fields[:, 1], axis=2)
        self.spreading, self.shifts = spreading[:, lung], pixel_mm * fields[:, :, lung]
        self.descent = footward @ self.shifts
        # Breathing in moves the lung towards the feet and spreads it. Its brightness would tell
        # the same, but not where it is as dark as the noise.
        across = pixel_mm * np.sqrt(lung.sum())
        self.inflation = self.weights @ (self.descent + across * self.spreading).mean(axis=1)
        inwards = np.cov(registered.excursion[used], self.inflation[used])[0, 1] >= 0
        self.excursion = registered.excursion * (1 if inwards else -1)

    def best_pair(self) -> RhythmPair:
        times, used = self.times, self.used
        if moving := find_breath(self.excursion, times, used):
            moved = self.movement(moving.depth)
            if moved.descent_mm >= _SURE_DESCENT_MM or moved.spreading >= _SURE_SPREADING:
                return self._given(moving)

        # Near the heart, or in shallow breathing, the strongest motion may be the heart's.
        rhythms = find_pulses(self.regions, times, used, self.drift, self.drift[:, :0])
        scored = [(self._likeness_to_pulse(each), each) for each in keep_clear(rhythms, used)]
        score, pulse = max(scored, key=lambda entry: entry[0], default=(0, None))
        if breath := self._breath_beside(pulse if score > 0 else None):
            alike = moving and np.corrcoef(moving.depth[used], breath.depth[used])[0, 1] > 0.9
            return self._given(moving if alike else breath)
        return self._given(None, [pulse] if pulse else [])

    def movement(self, curves: np.ndarray) -> Movement:
        """Measure the motion that goes with a curve, or a cosine and a sine, from -0.5 to 0.5."""
        fitted = self._amplitudes(curves, self.weights)
        descent, spreading = (
            float(np.linalg.norm(np.median(fitted @ each, axis=1)))
            for each in (self.descent, self.spreading)
        )
        squares = np.tensordot(fitted, self.shifts, 1) ** 2
        return Movement(descent, spreading, np.sqrt(squares.sum(axis=(0, 1))))

    def _amplitudes(self, curves: np.ndarray, signals: np.ndarray) -> np.ndarray:
        design = np.column_stack([curves, self.drift])
        return fit_columns(design, signals, self.used)[: -self.drift.shape[1]]

    def _likeness_to_pulse(self, rhythm: Pulse) -> float:
        """Score a rhythm above 0 as the pulse, and below as the breath.

        The pulse is even, moves the lung little, and shows more in blood than in the parenchyma.
        """
        signals = np.column_stack([self.parenchyma, self.solid])
        sizes = np.linalg.norm(self._amplitudes(rhythm.waves / 2, signals), axis=0)
        sizes = 0.01 + sizes / np.maximum(signals[self.used].mean(axis=0), 1e-12)
        blood = np.log(np.percentile(sizes[1:], 95) / sizes[0]) if len(sizes) > 1 else 0
        moved, bpm = self.movement(rhythm.waves / 2), 60 * rhythm.hertz
        motion = moved.descent_mm / _SURE_DESCENT_MM + moved.spreading / _SURE_SPREADING
        expected = self.expected.matches(bpm, 60 / even_slots(self.times)[1])
        evenness = rhythm.evidence / self.used.sum()
        return float(blood - 1.5 * motion + evenness + (bpm > 42) + 2 * expected)

    def _breath_beside(self, pulse: Pulse | None) -> Breath | None:
        """Find the breath in the lung's motion, or else in its brightness, without this pulse."""
        times, used = self.times, self.used
        curves = np.column_stack([self.inflation, -self.parenchyma / self.parenchyma[used].mean()])
        turns = np.outer(pulse.phase, [1, 2]) if pulse else self.drift[:, :0]
        others = np.column_stack([self.drift, np.cos(turns), np.sin(turns)])
        inflation, darkening = (curves - others @ fit_columns(others, curves, used)).T
        spread = np.cov(inflation[used], darkening[used])
        darkens = spread[0, 1] > 0.5 * np.sqrt(spread[0, 0] * spread[1, 1])
        if breath := find_breath(inflation, times, used):
            moved = self.movement(breath.depth)
            if moved.descent_mm >= _LEAST_DESCENT_MM * (1 if pulse or darkens else 2) or (
                darkens and moved.spreading >= _LEAST_SPREADING
            ):
                return breath
        # The very front of the chest hardly moves within its plane.
        slow = np.fft.rfftfreq(len(times), even_slots(times)[1]) < _FASTEST_DARKENING_HERTZ
        smooth = np.fft.irfft(np.fft.rfft(darkening * used) * slow, len(times))
        breath = find_breath(smooth, times, used)
        return breath if breath and breath.amplitude > _LEAST_DARKENING else None

    def _given(self, breath: Breath | None, rhythms: list[Pulse] | None = None) -> RhythmPair:
        """Find the pulse that goes with this breath, among `rhythms` if they are known."""
        times, used, known, overtones = self.times, self.used, self.drift, self.drift[:, :0]
        if breath:
            if (used & breath.ordinary).sum() > 0.7 * used.sum():
                used = used & breath.ordinary
            known = np.column_stack([known, breath.depth, breath.lagging])
            overtones = breath.overtones(int(np.clip(used.sum() // 20, 2, 4)))
        if rhythms is None:
            rhythms = find_pulses(self.regions, times, used, known, overtones)
        pulse, no_pulse = choose_pulse(rhythms, times, used, breath, self.expected)
        clear = [60 * each.hertz for each in keep_clear(rhythms, used) if no_pulse == NO_PULSE]
        if breath and no_pulse == NO_PULSE:
            # Taking out the breath's harmonics also takes out a pulse that lies on one.
            hidden = find_pulses(self.regions, times, used, known, overtones[:, :0])
            no_pulse = ON_HARMONIC if keep_clear(hidden, used) else NO_PULSE
        return RhythmPair(breath, pulse, no_pulse, used, clear)


def breath_of_parenchyma(
    signal: np.ndarray, times: np.ndarray, used: np.ndarray, others: np.ndarray, moving: Breath
) -> Breath:
    """Take the lung's own signal where it is clear: it fills not quite as its diaphragm moves.

    `others` has the columns for the drift, and last the two for the pulse.
    """
    moving = _without_push(moving, times, used, others)
    design = np.column_stack([moving.depth, moving.lagging, moving.overtones(2), others])
    known = others.shape[1]
    filling = others @ fit_columns(design, signal, used)[-known:] - signal
    if not np.ptp(filling[used]) or np.corrcoef(filling[used], moving.depth[used])[0, 1] < 0.8:
        return moving
    own = find_breath(filling, times, used)
    return own if own and abs(own.hertz / moving.hertz - 1) < 0.1 else moving


def _without_push(
    breath: Breath, times: np.ndarray, used: np.ndarray, others: np.ndarray
) -> Breath:
    """Take the heart's push out of the breath, as far as it exceeds what rates beside it show."""
    fitted, waves = fit_columns(others, breath.depth, used), others[:, -2:]
    rest = (breath.depth - others @ fitted) * (waves @ [1, 1j]) * used
    beside = np.exp(2j * np.pi * np.outer([-4, -3, -2, -1, 1, 2, 3, 4], times / np.ptp(times)))
    chance = np.mean(np.abs(2 * beside @ rest / used.sum()) ** 2)
    push = fitted[-2:] * max(0, 1 - 2 * chance / (fitted[-2:] @ fitted[-2:] + 1e-12))
    return (push.any() and find_breath(breath.depth - waves @ push, times, used)) or breath
