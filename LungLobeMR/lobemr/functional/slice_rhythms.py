"""From one slice's frames to its registered frames, its breath and its pulse, or why not."""

from dataclasses import dataclass

import numpy as np

from lobemr.functional.amplitude_methods import Rhythms
from lobemr.functional.breath_signal import Breath
from lobemr.functional.frame_registration import Registered, register_frames
from lobemr.functional.intensity import Intensity, fit_decay
from lobemr.functional.pulse_choice import FASTEST_BPM, Expected
from lobemr.functional.pulse_signal import Pulse
from lobemr.functional.rhythm_amplitudes import measure_amplitudes, measure_outwardness
from lobemr.functional.rhythm_search import RhythmSearch, breath_of_parenchyma
from lobemr.functional.signals import even_slots, robust_spread
from lobemr.functional.slice_signals import SliceSignals, record_signals

FEWEST_FRAMES = 40
_FEWEST_BREATHS = 2
_MOST_BREATHS_PER_MINUTE = 100
_MOST_FLICKER, _MOST_CLIPPED = 0.05, 1 / 3
_MOST_MISFIT_MM, _HARMLESS_MM = 3.0, 0.6
_LONGEST_STEP_SECONDS = 0.9
NOTHING_EXPECTED = Expected()


class UnmeasurableError(Exception):
    """A slice gives no maps. The text is the reason, for the user."""


@dataclass(frozen=True, eq=False)
class Seen:
    """What one slice tells the others. Its rates are as the frames show them."""

    frames_per_minute: float
    pulse_bpm: float | None
    # If there is no pulse, the rates of the rhythms that were too unlikely to be taken for it.
    clear_bpm: list[float]
    # The correlation of the pulse's delay with the distance from the middle of the lungs.
    outward: float
    # Why the frames cannot be as far apart as is stated, or "".
    impossible: str
    # For "ventilation" and "perfusion": the best lung's amplitude and its noise, as shares.
    amplitudes: dict[str, tuple[float, float]]


@dataclass(frozen=True, eq=False)
class SliceRhythms:
    registered: Registered
    rhythms: Rhythms
    travel_mm: float
    misfit_mm: float
    # Why there is no breath or no pulse to make a map from, or "".
    no_breath: str
    no_pulse: str
    seen: Seen
    signals: SliceSignals
    intensity: Intensity


def find_rhythms(
    frames: np.ndarray,
    times: np.ndarray,
    lung: np.ndarray,
    reference: int,
    pixel_mm: float,
    footward: np.ndarray,
    expected: Expected,
    intensity: Intensity,
) -> SliceRhythms:
    """Register the frames, and find breath and pulse in them.

    `footward` is the direction of the feet along rows and columns; zero if axial.
    """
    if (step := np.median(np.diff(times))) > _LONGEST_STEP_SECONDS:
        raise UnmeasurableError(
            f"frames {step:.2g} s apart cannot show breath and pulse; --frame-seconds corrects it"
        )
    if intensity.clipped_share_of_lung > _MOST_CLIPPED:
        raise UnmeasurableError("much of the lung is clipped at the highest value")
    steady, decay = _steady_state(frames, times)
    if steady.sum() < 0.7 * FEWEST_FRAMES:
        raise UnmeasurableError("too few frames: most are blank or not in the steady state")
    registered = register_frames(frames, lung, reference, steady, decay)
    misfit = registered.misfit * pixel_mm
    usual = float(np.median(misfit[steady]))
    # The ends of a breath always fit a little worse, and must stay.
    used = steady & (misfit < usual + max(_HARMLESS_MM, 5 * robust_spread(misfit[steady])))
    if usual > _MOST_MISFIT_MM or used.sum() < 0.6 * steady.sum():
        raise UnmeasurableError("registration failed: the frames do not show the same anatomy")

    drift = np.column_stack([np.ones(len(times)), (times - times.mean()) / np.ptp(times), decay])
    start = Rhythms(times, used, drift, None, None)
    search = RhythmSearch(registered, lung, start, pixel_mm, footward, expected)
    found = search.best_pair()
    breath, pulse, used = found.breath, found.pulse, found.used
    curve = breath.depth if breath else search.excursion
    size = float(np.percentile(search.movement(curve).lengths_mm, 95))
    travel = size if breath else 0.0
    no_breath = "" if breath else "no breathing was found, as when the breath is held"
    if breath and breath.count < _FEWEST_BREATHS:
        no_breath = "too few breaths, as when the breath is held or the series is short"
    # A pulse that could not be followed would stay in the parenchyma's signal, and deepen it.
    if breath and pulse:
        others = np.column_stack([drift, pulse.waves])
        breath = breath_of_parenchyma(search.parenchyma, times, used, others, breath)
    rhythms = Rhythms(times, used, drift, None if no_breath else breath, pulse)

    inside = registered.frames[:, lung]
    amplitudes, beating = measure_amplitudes(inside, lung, rhythms, pixel_mm)
    push = search.movement(rhythms.design[:, 2:4]).lengths_mm
    outward = measure_outwardness(beating, lung, push) if pulse else 0.0
    step = even_slots(times)[1]
    pulse_bpm = 60 * pulse.hertz if pulse else None
    impossible = _impossible(breath, pulse, step)
    seen = Seen(60 / step, pulse_bpm, found.clear_bpm, outward, impossible, amplitudes)
    signals = record_signals(rhythms, size * curve, inside.mean(axis=1))
    return SliceRhythms(
        registered, rhythms, travel, usual, no_breath, found.no_pulse, seen, signals, intensity
    )


def _impossible(breath: Breath | None, pulse: Pulse | None, step: float) -> str:
    if breath and 60 * breath.hertz > _MOST_BREATHS_PER_MINUTE:
        rate = f"{60 * breath.hertz:.0f} breaths"
    elif pulse and 60 * pulse.hertz > FASTEST_BPM:
        rate = f"{60 * pulse.hertz:.0f} heartbeats"
    else:
        return ""
    return (
        f"Frames {step:.2g} s apart would mean {rate} a minute, so that is probably the TR. "
        "Give the time from one frame to the next with --frame-seconds, such as 0.3."
    )


def _steady_state(frames: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find the frames that are neither blank nor still fading, and the curve of that fading."""
    coarse = frames[:, ::3, ::3].reshape(len(frames), -1)
    mean = coarse[len(frames) // 3 :].mean(axis=0)
    tissue = mean > max(mean.mean(), 0)
    # Clipped pixels show no fading.
    free = tissue & (mean < 0.97 * mean.max())
    tissue = free if free.sum() >= 20 else tissue
    if not tissue.any():
        raise UnmeasurableError("the frames are blank")
    gain = np.median(coarse[:, tissue] / mean[tissue], axis=1)
    shown = gain > 0.5 * np.median(gain)
    # After a pause of the scanner, the approach to steady state may begin again.
    restarts = np.r_[True, np.diff(times) > 5 * np.median(np.diff(times))]
    since = np.array([times - times[0], times - times[restarts][np.cumsum(restarts) - 1]])
    decays = np.exp(-since[:, None] / np.geomspace(0.2, 4, 14)[:, None]).reshape(-1, len(times))
    level, excess = fit_decay(gain, shown, decays)
    fading = np.abs(excess) > 0.03 * level
    first = int(np.clip(np.argmin(fading), 3, len(frames) // 4))
    decay = (excess / (excess[0] or 1)).clip(0, 1)
    settled = np.abs(gain - excess - level) < 0.2 * level
    # Motion can shake either measure of brightness, and a flicker shakes both.
    both = gain, coarse.mean(axis=1) / mean.mean()
    if min(robust_spread(np.diff(each[shown][first:])) for each in both) > 2**0.5 * _MOST_FLICKER:
        raise UnmeasurableError("registration failed: the picture jumps or flickers")
    steady = shown & settled & (np.arange(len(frames)) >= first) & (decay <= decay[first - 1])
    return steady, decay / decay[first].clip(0.02)
