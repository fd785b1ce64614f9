"""From one slice's frames to its registered film, its breath and its pulse, or why not."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from lobemr.functional.breath_signal import Breath, find_breath
from lobemr.functional.frame_registration import Registered, register_frames
from lobemr.functional.intensity import Intensity
from lobemr.functional.pulse_signal import Pulse, SeenPulse, find_pulse, search_band
from lobemr.functional.signals import fit_columns, pool_pixels, robust_spread
from lobemr.functional.slice_signals import SliceSignals, record_signals
from lobemr.functional.swings import Rhythms

FEWEST_FRAMES = 40
_FEWEST_BREATHS = 2
_FASTEST_BREATH_HERTZ = 1.0
_LEAST_TRAVEL_MM = 1.5
_LEAST_CLARITY = 0.56
_MOST_LOCKING = 0.5
_MOST_FLICKER = 0.05
_MOST_MISFIT_MM, _HARMLESS_MM = 3.0, 0.6
_LONGEST_STEP_SECONDS = 0.9
_NO_PULSE = "no pulse was found"
_ON_HARMONIC = "no pulse apart from the breath: it falls on a harmonic, or is absent"


class UnmeasurableError(Exception):
    """A slice gives no maps. The text is the reason, for the user."""


@dataclass(frozen=True)
class Expected:
    """What is known of the patient before a slice is looked at."""

    pulse_bpm: float | None = None


NOTHING_EXPECTED = Expected()


@dataclass(frozen=True, eq=False)
class Seen:
    """What one slice tells the others."""

    pulse: SeenPulse | None
    # Why the frames cannot be as far apart as is stated, or "".
    impossible: str = ""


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
    excursion = _excursion(registered, lung, footward) * pixel_mm
    breath, travel, no_breath = _breath(registered, lung, times, used, drift, excursion)
    if breath and (used & breath.ordinary).sum() > 0.7 * used.sum():
        used = used & breath.ordinary
    pulse, no_pulse = _pulse(registered, lung, times, used, drift, breath, expected.pulse_bpm)
    # A pulse that could not be followed would stay in the parenchyma's course, and deepen it.
    if breath and pulse:
        others = np.column_stack([drift, pulse.waves])
        breath = _breath_of_parenchyma(registered.frames, lung, times, used, others, breath)
    rhythms = Rhythms(times, used, drift, breath, pulse)
    inside = registered.frames[:, lung]
    seen = None
    if pulse:
        fitted = fit_columns(rhythms.design, inside, used)
        outward = _outwardness(fitted[2] + 1j * fitted[3], lung)
        seen = SeenPulse(60 * pulse.hertz, 60 * (len(times) - 1) / float(np.ptp(times)), outward)
    signals = record_signals(rhythms, excursion, inside.mean(axis=1))
    return SliceRhythms(
        registered, rhythms, travel, usual, no_breath, no_pulse, Seen(seen), signals, intensity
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
    """Which frames are neither blank nor still fading, and the course of that fading."""
    coarse = frames[:, ::3, ::3].reshape(len(frames), -1)
    mean = coarse[len(frames) // 3 :].mean(axis=0)
    tissue = mean > max(mean.mean(), 0)
    if not tissue.any():
        raise UnmeasurableError("the frames are blank")
    gain = np.median(coarse[:, tissue] / mean[tissue], axis=1)
    shown = gain > 0.5 * np.median(gain)
    decays = np.exp(-(times - times[0]) / np.geomspace(0.2, 4, 14)[:, None])
    fits = [np.polyfit(decay[shown], gain[shown], 1, full=True) for decay in decays]
    best = int(np.argmin([fit[1].sum() for fit in fits]))
    size, level = fits[best][0]
    excess = size * decays[best]
    first = int(np.clip((np.abs(excess) > 0.03 * level).sum(), 3, len(frames) // 4))
    settled = np.abs(gain - excess - level) < 0.2 * level
    # Motion can shake either measure of brightness, and a flicker shakes both.
    both = gain, coarse.mean(axis=1) / mean.mean()
    if min(robust_spread(np.diff(each[shown][first:])) for each in both) > 2**0.5 * _MOST_FLICKER:
        raise UnmeasurableError("registration failed: the picture jumps or flickers")
    steady = shown & settled & (np.arange(len(frames)) >= first)
    return steady, decays[best] / decays[best, first].clip(0.02)


def _excursion(registered: Registered, lung: np.ndarray, footward: np.ndarray) -> np.ndarray:
    """Sign the lung's excursion, in pixels, so that it rises on breathing in."""
    field = registered.breath_field
    # Breathing in moves the lung towards the feet and spreads it. Its brightness would tell
    # the same, but not where it is as dark as the noise.
    spreading = np.gradient(field[0], axis=0) + np.gradient(field[1], axis=1)
    inwards = footward @ field[:, lung].mean(axis=1) + spreading[lung].sum() / np.sqrt(lung.sum())
    return registered.excursion * (1 if inwards >= 0 else -1)


def _breath(
    registered: Registered,
    lung: np.ndarray,
    times: np.ndarray,
    used: np.ndarray,
    drift: np.ndarray,
    excursion: np.ndarray,
) -> tuple[Breath | None, float, str]:
    """The breath, how far it moves the lung in mm, and why there is none."""
    breath = find_breath(excursion, times, used)
    travel = breath.swing if breath else 0.0
    if travel < _LEAST_TRAVEL_MM:
        breath = _breath_in_brightness(registered.frames, lung, times, used, drift)
    if breath is None or breath.hertz > _FASTEST_BREATH_HERTZ:
        return None, 0.0, "no breathing: the breath was held"
    if breath.count < _FEWEST_BREATHS:
        return None, travel, "too few breaths: the breath was held, or the film is too short"
    return breath, travel, ""


def _breath_in_brightness(
    frames: np.ndarray, lung: np.ndarray, times: np.ndarray, used: np.ndarray, drift: np.ndarray
) -> Breath | None:
    """For a slice that hardly moves within its plane, as at the very front of the chest."""
    signal = _parenchyma_signal(frames, lung, used)
    change = 1 - signal / np.maximum(drift @ fit_columns(drift, signal, used), 1e-12)
    rates = np.fft.rfftfreq(len(times), np.median(np.diff(times)))
    spectrum = np.fft.rfft(change * used) * (rates < 0.7)
    breath = find_breath(np.fft.irfft(spectrum, len(times)), times, used)
    return breath if breath and breath.swing > 0.03 else None


def _breath_of_parenchyma(
    frames: np.ndarray,
    lung: np.ndarray,
    times: np.ndarray,
    used: np.ndarray,
    others: np.ndarray,
    moving: Breath,
) -> Breath:
    """Take the lung's own course where it is clear: it fills not quite as its diaphragm moves."""
    signal = _parenchyma_signal(frames, lung, used)
    design = np.column_stack([moving.depth, moving.lagging, moving.overtones(2), others])
    known = others.shape[1]
    filling = others @ fit_columns(design, signal, used)[-known:] - signal
    if not np.ptp(filling[used]) or np.corrcoef(filling[used], moving.depth[used])[0, 1] < 0.8:
        return moving
    own = find_breath(filling, times, used)
    return own if own and abs(own.hertz / moving.hertz - 1) < 0.1 else moving


def _parenchyma_signal(frames: np.ndarray, lung: np.ndarray, used: np.ndarray) -> np.ndarray:
    """For each frame, the mean of the lung where it is far from any edge."""
    level = np.tensordot(np.float32(used / used.sum()), frames, 1)
    steps = ndimage.morphological_gradient(level, 3)
    return frames[:, lung & (steps <= np.median(steps[lung]))].mean(axis=1)


def _pulse(
    registered: Registered,
    lung: np.ndarray,
    times: np.ndarray,
    used: np.ndarray,
    drift: np.ndarray,
    breath: Breath | None,
    recorded_bpm: float | None,
) -> tuple[Pulse | None, str]:
    # The heart and the great vessels lie beside the lung, and show the pulse best.
    near = ndimage.maximum_filter(pool_pixels(lung.astype(np.float32), 3), 5) > 0
    series = pool_pixels(registered.frames, 3)[:, near]
    series = np.column_stack([series, _parenchyma_signal(registered.frames, lung, used)])
    step = float(np.median(np.diff(times)))
    band = search_band(step, breath.hertz if breath else 0, recorded_bpm)
    known = simple = drift
    if breath:
        simple = np.column_stack([drift, breath.depth, breath.lagging])
        known = np.column_stack([simple, breath.overtones(int(np.clip(used.sum() // 20, 2, 4)))])
    pulse = find_pulse(series, times, used, known, band)
    # In a short film, chance alone gives a rhythm more often.
    least = _LEAST_CLARITY + 6 / used.sum()
    if pulse is None or pulse.clarity < least:
        # Taking out the breath's harmonics also takes out a pulse that lies on one.
        hidden = find_pulse(series, times, used, simple, band) if breath else None
        return None, _ON_HARMONIC if hidden and hidden.clarity >= least else _NO_PULSE
    if breath and _locking(pulse, breath, used) > _MOST_LOCKING:
        return None, _ON_HARMONIC
    waves = pulse.waves[used] - pulse.waves[used].mean(axis=0)
    weakest, strongest = np.linalg.eigvalsh(waves.T @ waves)
    if weakest < 0.15 * strongest:
        return None, "the pulse keeps step with the frames, which then miss its swing"
    return pulse, ""


def _locking(pulse: Pulse, breath: Breath, used: np.ndarray) -> float:
    """The share of the pulse's wave that the phase of the breath foretells, beyond chance."""
    phase = np.angle(breath.depth - breath.depth[used].mean() + 1j * breath.lagging)
    turns = phase[:, None] * np.arange(1, np.clip(used.sum() // 8, 4, 10))
    design, waves = np.column_stack([np.cos(turns), np.sin(turns)]), pulse.waves
    rest = (waves - design @ fit_columns(design, waves, used))[used]
    return float(1 - (rest**2).sum() / (used.sum() - design.shape[1]))
