"""From one slice's frames to its registered frames, its breath and its pulse, or why not."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from lobemr.functional.breath_signal import Breath, find_breath
from lobemr.functional.frame_registration import Registered, register_frames
from lobemr.functional.intensity import Intensity, fit_decay
from lobemr.functional.pulse_choice import (
    FASTEST_BPM,
    NO_PULSE,
    ON_HARMONIC,
    Expected,
    choose_pulse,
    is_clear,
)
from lobemr.functional.pulse_signal import Pulse, find_pulses
from lobemr.functional.signals import even_slots, fit_columns, pool_pixels, robust_spread
from lobemr.functional.slice_signals import SliceSignals, record_signals
from lobemr.functional.swings import Rhythms

FEWEST_FRAMES = 40
_FEWEST_BREATHS = 2
_MOST_BREATHS_PER_MINUTE = 100
# The heart cannot move the whole lung this far towards the feet, or spread it by this share.
_SURE_DESCENT_MM, _SURE_SPREADING = 1.5, 0.03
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
    # The rates of all rhythms that stood out from the noise, the pulse among them.
    clear_bpm: list[float]
    # The correlation of the pulse's delay with the distance from the middle of the lungs.
    outward: float
    # Why the frames cannot be as far apart as is stated, or "".
    impossible: str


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
    """`footward` is the direction of the feet along rows and columns; zero if axial."""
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
    excursion, signs = _excursion(registered, lung, footward, pixel_mm)
    search = _Search(registered.frames, lung, times, used, drift, expected)
    found = search.with_motion(excursion, *signs)
    breath, pulse, used = found.breath, found.pulse, found.used
    travel = abs(float(np.polyfit(breath.depth[used], excursion[used], 1)[0])) if breath else 0.0
    no_breath = "" if breath else "no breathing was found, as when the breath is held"
    if breath and breath.count < _FEWEST_BREATHS:
        no_breath = "too few breaths, as when the breath is held or the series is short"
    # A pulse that could not be followed would stay in the parenchyma's signal, and deepen it.
    if breath and pulse:
        others = np.column_stack([drift, pulse.waves])
        breath = _breath_of_parenchyma(search.parenchyma, times, used, others, breath)
    rhythms = Rhythms(times, used, drift, None if no_breath else breath, pulse)

    inside, outward = registered.frames[:, lung], 0.0
    if pulse:
        fitted = fit_columns(rhythms.design, inside, used)
        outward = _outwardness(fitted[2] + 1j * fitted[3], lung)
    step = even_slots(times)[1]
    pulse_bpm = 60 * pulse.hertz if pulse else None
    seen = Seen(60 / step, pulse_bpm, found.clear_bpm, outward, _impossible(breath, pulse, step))
    signals = record_signals(rhythms, excursion, inside.mean(axis=1))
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


def _outwardness(amplitudes: np.ndarray, lung: np.ndarray) -> float:
    """Correlate the pulse's delay in the lung's pixels with their distance from its middle."""
    picture = np.zeros(lung.shape, complex)
    picture[lung] = amplitudes / np.maximum(np.abs(amplitudes) / np.median(np.abs(amplitudes)), 1)
    smooth = ndimage.gaussian_filter(picture, 2)[lung]
    points = np.argwhere(lung)
    distance = np.linalg.norm(points - points.mean(axis=0), axis=1)
    delay = np.angle(smooth * smooth.sum().conj())
    spread = np.cov(distance, delay, aweights=np.abs(smooth) ** 2 + 1e-20)
    # A delay that varies by less than a tenth of a radian tells nothing.
    return float(spread[0, 1] / np.sqrt(spread[0, 0] * (spread[1, 1] + 0.1**2)))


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


def _excursion(
    registered: Registered, lung: np.ndarray, footward: np.ndarray, pixel_mm: float
) -> tuple[np.ndarray, tuple[float, float]]:
    """Give the lung's excursion in mm, which rises on breathing in, and what each mm of it does.

    That is how far the whole lung descends in mm, and by what share its area grows.
    """
    field = registered.breath_field
    # Breathing in moves the lung towards the feet and spreads it. Its brightness would tell
    # the same, but not where it is as dark as the noise.
    spreading = float((np.gradient(field[0], axis=0) + np.gradient(field[1], axis=1))[lung].mean())
    descent = float(footward @ field[:, lung].mean(axis=1))
    sign = 1 if descent + spreading * np.sqrt(lung.sum()) >= 0 else -1
    return sign * pixel_mm * registered.excursion, (sign * descent, sign * spreading / pixel_mm)


@dataclass(frozen=True, eq=False)
class _Found:
    breath: Breath | None
    pulse: Pulse | None
    no_pulse: str
    used: np.ndarray
    clear_bpm: list[float]


class _Search:
    """The search for the pair of breath and pulse that explains a slice's registered frames."""

    def __init__(
        self,
        frames: np.ndarray,
        lung: np.ndarray,
        times: np.ndarray,
        used: np.ndarray,
        drift: np.ndarray,
        expected: Expected,
    ) -> None:
        self.times, self.used, self.drift, self.expected = times, used, drift, expected
        level = np.tensordot(np.float32(used / used.sum()), frames, 1)
        steps = ndimage.morphological_gradient(level, 3)
        # For each frame, the mean of the lung where it is far from any edge.
        self.parenchyma = frames[:, lung & (steps <= np.median(steps[lung]))].mean(axis=1)
        # The heart and the great vessels lie beside the lung, and show the pulse best.
        near = ndimage.maximum_filter(pool_pixels(lung.astype(np.float32), 3), 5) > 0
        self.regions = np.column_stack([pool_pixels(frames, 3)[:, near], self.parenchyma])

    def with_motion(self, excursion: np.ndarray, descent: float, spreading: float) -> _Found:
        """Tell breath from pulse by what they do to the lung, since either may have any rate."""
        times, used = self.times, self.used
        trend = self.drift @ fit_columns(self.drift, self.parenchyma, used)
        darkening = 1 - self.parenchyma / np.maximum(trend, 1e-12)
        spread = np.cov(excursion[used], darkening[used])
        darkens = spread[0, 1] > 0.5 * np.sqrt(spread[0, 0] * spread[1, 1])
        moving = find_breath(excursion, times, used)
        size = moving.swing if moving else 0.0
        if size * descent >= _SURE_DESCENT_MM or (darkens and size * spreading >= _SURE_SPREADING):
            return self.given(moving)

        # The lung hardly moves within its plane, as at the very front of the chest. What seems a
        # breath may then be the pulse, unless another pulse shows beside it.
        rates = 60 * np.fft.rfftfreq(len(times), even_slots(times)[1])
        slow = rates < max(42, 1.5 * (self.expected.breaths_per_minute or 0))
        smooth = np.fft.irfft(np.fft.rfft(darkening * used) * slow, len(times))
        dimming = find_breath(smooth, times, used)
        descends = descent >= 0.15
        guesses = [moving] * (descends and size >= 1)
        guesses += [dimming] * (dimming is not None and dimming.swing > 0.03)
        pairs = [self.given(breath) for breath in guesses]
        if whole := [pair for pair in pairs if pair.pulse]:
            return whole[0]
        held = self.given(None)
        breathes = (descends and darkens) or held.no_pulse == NO_PULSE
        return pairs[0] if pairs and breathes else held

    def given(self, breath: Breath | None) -> _Found:
        """Find the pulse that goes with this breath."""
        times, used, known, overtones = self.times, self.used, self.drift, self.drift[:, :0]
        if breath:
            if (used & breath.ordinary).sum() > 0.7 * used.sum():
                used = used & breath.ordinary
            known = np.column_stack([known, breath.depth, breath.lagging])
            overtones = breath.overtones(int(np.clip(used.sum() // 20, 2, 4)))
        rhythms = find_pulses(self.regions, times, used, known, overtones)
        pulse, no_pulse = choose_pulse(rhythms, times, used, breath, self.expected)
        if breath and no_pulse == NO_PULSE:
            # Taking out the breath's harmonics also takes out a pulse that lies on one.
            hidden = find_pulses(self.regions, times, used, known, overtones[:, :0])
            no_pulse = ON_HARMONIC if any(is_clear(each, used) for each in hidden) else NO_PULSE
        clear = [60 * each.hertz for each in rhythms if is_clear(each, used)]
        return _Found(breath, pulse, no_pulse, used, clear)


def _breath_of_parenchyma(
    signal: np.ndarray, times: np.ndarray, used: np.ndarray, others: np.ndarray, moving: Breath
) -> Breath:
    """Take the lung's own signal where it is clear: it fills not quite as its diaphragm moves."""
    design = np.column_stack([moving.depth, moving.lagging, moving.overtones(2), others])
    known = others.shape[1]
    filling = others @ fit_columns(design, signal, used)[-known:] - signal
    if not np.ptp(filling[used]) or np.corrcoef(filling[used], moving.depth[used])[0, 1] < 0.8:
        return moving
    own = find_breath(filling, times, used)
    return own if own and abs(own.hertz / moving.hertz - 1) < 0.1 else moving
