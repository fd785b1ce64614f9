"""Telling the heartbeat from the other rhythms of a slice: noise, harmonics and the breath."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from lobemr.functional.breath_signal import Breath
from lobemr.functional.pulse_signal import Pulse
from lobemr.functional.signals import even_slots, fit_columns

SLOWEST_BPM, FASTEST_BPM = 38, 215
# In logarithms of likelihood: what chance gives any series, and what a pulse adds in each frame.
# Uneven breathing and slow movement leave slow rhythms behind, so a slow one must show more.
_BY_CHANCE, _EACH_FRAME, _EACH_FRAME_IF_UNLIKELY = 12, 0.25, 0.6
_SLOW_BPM = 42
_LEAST_STRENGTH, _LEAST_DISTINCT = 0.1, 0.12
# In radians; half a turn shows all of the beat.
_LEAST_SWEEP = 1.9
# How far a slice's heart rate may lie from the expected one, as a share of it.
_NEAR = 0.15
_MOST_LOCKING, _EACH_FRAME_IF_LOCKED = 0.5, 1.3
NO_PULSE = "no pulse was found"
ON_HARMONIC = "no pulse was found, unless it lies on a harmonic of the breath"
AT_NYQUIST = "the heart rate stays at the Nyquist limit, where the frames miss part of the pulse"
AT_FRAME_RATE = "no pulse was found, unless the heart rate equals the frame rate"


@dataclass(frozen=True)
class Expected:
    """What is known of the patient before a slice is looked at, from a record or other slices."""

    pulse_bpm: float | None = None

    def matches(self, seen_bpm: float, frames_per_minute: float) -> bool:
        """Whether frames at this rate would show the expected pulse as `seen_bpm`."""
        if not self.pulse_bpm:
            return False
        turns = round(self.pulse_bpm / frames_per_minute) * frames_per_minute
        return abs(abs(self.pulse_bpm - turns) - seen_bpm) < _NEAR * self.pulse_bpm


def aliases(seen_bpm: float, frames_per_minute: float) -> np.ndarray:
    """List the heart rates that look like `seen_bpm`. A negative one seems to run backwards."""
    most = int(FASTEST_BPM / frames_per_minute) + 1
    rates = seen_bpm + frames_per_minute * np.arange(-most, most + 1)
    return rates[(np.abs(rates) >= SLOWEST_BPM) & (np.abs(rates) <= FASTEST_BPM)]


def _is_clear(pulse: Pulse, used: np.ndarray, each_frame: float = _EACH_FRAME) -> bool:
    least = _BY_CHANCE + each_frame * used.sum()
    return bool(pulse.evidence >= least and pulse.strength >= _LEAST_STRENGTH)


def keep_clear(rhythms: list[Pulse], used: np.ndarray) -> list[Pulse]:
    """Keep the rhythms that stand out from the noise, and are no harmonic of another."""
    clear = [each for each in rhythms if _is_clear(each, used)]
    # The sharp pulse of an artery can show as strongly at twice its rate.
    return [each for each in clear if not any(_is_harmonic(each, of, used) for of in clear)]


def choose_pulse(
    rhythms: list[Pulse],
    times: np.ndarray,
    used: np.ndarray,
    breath: Breath | None,
    expected: Expected,
) -> tuple[Pulse | None, str]:
    """Pick the heartbeat among `rhythms`, or say why there is none."""
    frame_rate, clear = 60 / even_slots(times)[1], keep_clear(rhythms, used)
    ranked = [
        (expected.matches(60 * each.hertz, frame_rate), each.strength, each) for each in clear
    ]
    reason = ""
    for matches, _, pulse in sorted(ranked, key=lambda entry: entry[:2], reverse=True):
        bpm = 60 * pulse.hertz
        unlikely = bpm < _SLOW_BPM and not matches
        if unlikely and (expected.pulse_bpm or not len(aliases(bpm, frame_rate))):
            continue
        if (unlikely or reason) and not _is_clear(pulse, used, _EACH_FRAME_IF_UNLIKELY):
            continue
        if not (hindrance := _hindrance(pulse, times, used, breath, frame_rate)):
            return pulse, ""
        reason = reason or hindrance
    return None, reason or NO_PULSE


def _hindrance(
    pulse: Pulse, times: np.ndarray, used: np.ndarray, breath: Breath | None, frame_rate: float
) -> str:
    """Say why pixels cannot be fitted with this pulse, or return ""."""
    if pulse.hertz * np.ptp(times[used]) < 2:
        return AT_FRAME_RATE
    # At half the frame rate, every other frame shows the same moment of the beat. Only as the
    # rate wanders do the others come into view, and until then a small pulse and a late one agree.
    lead = (pulse.phase - np.pi * times * frame_rate / 60)[used]
    if np.ptp(ndimage.gaussian_filter1d(lead, 5)) < _LEAST_SWEEP:
        return AT_NYQUIST
    # The breath's high harmonics are faint, so a pulse that stands far out is none of them.
    faint = not _is_clear(pulse, used, _EACH_FRAME_IF_LOCKED)
    locked = breath and faint and _locking(pulse, breath, used) > _MOST_LOCKING
    absorbed = pulse.distinct[0] < _LEAST_DISTINCT or pulse.distinct.sum() < 1
    return ON_HARMONIC if locked or (breath and absorbed) else ""


def _is_harmonic(pulse: Pulse, of: Pulse, used: np.ndarray) -> bool:
    def doubling(fast: Pulse, slow: Pulse) -> float:
        turns = np.exp(1j * (fast.phase + np.array([[2], [-2]]) * slow.phase))
        return float(np.abs(turns[:, used].mean(axis=1)).max())

    return doubling(pulse, of) > max(0.5, doubling(of, pulse) + 0.15)


def _locking(pulse: Pulse, breath: Breath, used: np.ndarray) -> float:
    """Measure the share of the pulse's wave that the breath's phase foretells, beyond chance."""
    phase = np.angle(breath.depth - breath.depth[used].mean() + 1j * breath.lagging)
    turns = phase[:, None] * np.arange(1, np.clip(used.sum() // 8, 4, 10))
    design = np.column_stack([np.cos(turns), np.sin(turns)])
    waves = np.column_stack([np.cos(pulse.phase), np.sin(pulse.phase)])
    rest = (waves - design @ fit_columns(design, waves, used))[used]
    return float(1 - (rest**2).sum() / (used.sum() - design.shape[1]))
