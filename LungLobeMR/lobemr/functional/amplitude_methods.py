"""How far, and when, each pixel changes with breath and pulse: the choice of `--method`.

Every method takes the same registered frames, indexed [frame, pixel]. An amplitude is complex: its
size is peak to peak, and its angle grows the later the pixel is.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from lobemr.functional.breath_signal import Breath
from lobemr.functional.pulse_signal import Pulse
from lobemr.functional.signals import fit_columns, leading_courses

# A spectral line is taken to reach this far, as a share of its frequency.
_BREATH_WIDTH, _PULSE_WIDTH = 0.35, 0.12
_PENCIL_POLES = 14
_DMD_DELAYS, _DMD_RANK = 5, 15
_SORTED_PHASES = 16


@dataclass(frozen=True, eq=False)
class Rhythms:
    """What is known of a slice's frames before any pixel is looked at."""

    times: np.ndarray
    used: np.ndarray
    # Columns for the level and its slow changes. Only the first has a mean over the used frames.
    drift: np.ndarray
    breath: Breath | None
    pulse: Pulse | None

    def half(self, second: bool) -> "Rhythms":
        """The same, using only the first or second half of the used frames."""
        later = np.cumsum(self.used) > self.used.sum() / 2
        return replace(self, used=self.used & (later == second))

    @property
    def levels(self) -> np.ndarray:
        changes = self.drift[:, 1:]
        return np.column_stack([self.drift[:, 0], changes - changes[self.used].mean(axis=0)])

    @property
    def design(self) -> np.ndarray:
        """Two columns for the breath, two for the pulse, then the level and all else."""
        absent = np.zeros((len(self.times), 2))
        breath = self.breath
        fading = np.column_stack([-breath.depth, -breath.lagging]) if breath else absent
        beating = self.pulse.waves / 2 if self.pulse else absent
        return np.column_stack([fading, beating, self.levels]).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Amplitudes:
    breath: np.ndarray
    pulse: np.ndarray
    # Each pixel's flow-volume loop against the healthy lung's, where a method has one.
    loop_correlation: np.ndarray | None = None


def tracked_amplitudes(series: np.ndarray, rhythms: Rhythms, lung: np.ndarray) -> Amplitudes:
    """Regress each pixel on the measured breath and the tracked cardiac phase."""
    fitted = fit_columns(rhythms.design, series, rhythms.used)
    return Amplitudes(fitted[0] + 1j * fitted[1], fitted[2] + 1j * fitted[3])


def fourier_amplitudes(series: np.ndarray, rhythms: Rhythms, lung: np.ndarray) -> Amplitudes:
    """Fourier decomposition: the spectrum around each of the two lines."""
    even, step = _evenly_timed(series, rhythms)
    rates = np.fft.rfftfreq(len(even), step)
    spectra = np.fft.rfft(even, axis=0) * np.float32(4 / len(even))
    return Amplitudes(*(_along_the_lung(spectra[near], lung) for near in _lines(rates, rhythms)))


def pencil_amplitudes(series: np.ndarray, rhythms: Rhythms, lung: np.ndarray) -> Amplitudes:
    """Matrix pencil: the two rates from the lung's mean signal, then a linear fit of each pixel."""
    even, step = _evenly_timed(series, rhythms)
    signal = even[:, lung].mean(axis=1).astype(float)
    length = min(len(signal) // 3, 100)
    hankel = np.lib.stride_tricks.sliding_window_view(signal, length + 1)
    vectors = linalg.svd(hankel, full_matrices=False)[2][: min(_PENCIL_POLES, length - 1)].T
    rates = np.angle(linalg.eigvals(np.linalg.pinv(vectors[:-1]) @ vectors[1:])) / (
        2 * np.pi * step
    )
    turns = 2 * np.pi * step * np.arange(len(even))
    energy = np.abs(np.exp(-1j * rates[:, None] * turns) @ signal)
    design = np.zeros((len(even), 4))
    for column, near, rhythm in zip(
        (0, 2), _lines(rates, rhythms), (rhythms.breath, rhythms.pulse), strict=True
    ):
        if rhythm:
            rate = rates[near][energy[near].argmax()] if near.any() else rhythm.hertz
            design[:, column], design[:, column + 1] = np.cos(rate * turns), np.sin(rate * turns)
    fitted = fit_columns(design / 2, even, np.ones(len(even)))
    return Amplitudes(fitted[0] + 1j * fitted[1], fitted[2] + 1j * fitted[3])


def dmd_amplitudes(series: np.ndarray, rhythms: Rhythms, lung: np.ndarray) -> Amplitudes:
    """Dynamic mode decomposition of the lung with delayed copies; the modes near each rate."""
    even, step = _evenly_timed(series, rhythms)
    count = len(even) - _DMD_DELAYS + 1
    inside = even[:, lung] / (even[:, lung].std(axis=0) + 1e-12)
    stacked = np.hstack([inside[delay : delay + count] for delay in range(_DMD_DELAYS)])
    states = leading_courses(stacked, min(_DMD_RANK, count // 2)).astype(float)
    poles, vectors = linalg.eig(np.linalg.lstsq(states[:-1], states[1:], rcond=None)[0])
    # Each mode's curve as measured, so that one which the fit lets decay keeps its size.
    curves = states @ vectors
    modes = np.linalg.pinv(curves).astype(np.complex64) @ even[:count]
    amplitudes = []
    for near in _lines(np.angle(poles) / (2 * np.pi * step), rhythms):
        wave = curves[:, near].astype(np.complex64) @ modes[near]
        amplitudes.append(_along_the_lung(wave, lung) * np.float32(4 / np.sqrt(count)))
    return Amplitudes(*amplitudes)


def preful_amplitudes(series: np.ndarray, rhythms: Rhythms, lung: np.ndarray) -> Amplitudes:
    """PREFUL: sort the frames into one breath and one heartbeat, and read those at their peaks."""
    design, used = rhythms.design, rhythms.used
    fitted = fit_columns(design, series, used)
    changes = (series - design[:, 4:] @ fitted[4:])[used]
    breath = pulse = np.zeros(series.shape[1], np.complex64)
    loops = None
    if rhythms.breath:
        depth = rhythms.breath.depth[used]
        phase = np.angle(depth - depth.mean() + 1j * rhythms.breath.lagging[used])
        cycle = _sorted_cycle(changes - design[used, 2:4] @ fitted[2:4], phase)
        breath = _amplitude_of_cycle(cycle, lung)
        low, high = np.percentile(np.abs(breath[lung]), [80, 90])
        healthy = lung & (np.abs(breath) >= low) & (np.abs(breath) <= high)
        flow = np.roll(cycle, -1, axis=0) - np.roll(cycle, 1, axis=0)
        model = flow[:, healthy].mean(axis=1)
        loops = model @ flow / (np.linalg.norm(model) * np.linalg.norm(flow, axis=0) + 1e-12)
    if rhythms.pulse:
        cycle = _sorted_cycle(changes - design[used, :2] @ fitted[:2], rhythms.pulse.phase[used])
        pulse = _amplitude_of_cycle(cycle, lung)
    return Amplitudes(breath, pulse, loops)


METHODS: dict[str, Callable[[np.ndarray, Rhythms, np.ndarray], Amplitudes]] = {
    "tracked": tracked_amplitudes,
    "matrix-pencil": pencil_amplitudes,
    "fourier": fourier_amplitudes,
    "dmd": dmd_amplitudes,
    "preful": preful_amplitudes,
}


def _evenly_timed(series: np.ndarray, rhythms: Rhythms) -> tuple[np.ndarray, float]:
    """The used frames less their drift on an even clock, which is zero where one is missing."""
    used, design = rhythms.used, rhythms.design
    changes = series[used] - design[used, 4:] @ fit_columns(design, series, used)[4:]
    gaps = np.diff(rhythms.times[used])
    slots = np.r_[0, np.cumsum(np.maximum(np.rint(gaps / np.median(gaps)), 1))].astype(int)
    even = np.zeros((slots[-1] + 1, series.shape[1]), np.float32)
    even[slots] = changes - changes.mean(axis=0)
    return even, float(gaps.sum() / slots[-1])


def _lines(rates: np.ndarray, rhythms: Rhythms) -> list[np.ndarray]:
    """Which of these frequencies belong to the breath, and which to the pulse."""
    return [
        np.abs(rates - rhythm.hertz) <= width * rhythm.hertz if rhythm else rates > np.inf
        for rhythm, width in ((rhythms.breath, _BREATH_WIDTH), (rhythms.pulse, _PULSE_WIDTH))
    ]


def _along_the_lung(parts: np.ndarray, lung: np.ndarray) -> np.ndarray:
    """Sum [part, pixel] values in step with the lung's mean. A sum of sizes keeps the noise."""
    common = parts[:, lung].mean(axis=1)
    return common @ parts.conj() / (np.linalg.norm(common) + 1e-12)


def _sorted_cycle(changes: np.ndarray, phase: np.ndarray) -> np.ndarray:
    """One cycle at even phases, by Gaussian kernel regression."""
    phases = 2 * np.pi * np.arange(_SORTED_PHASES) / _SORTED_PHASES
    kernel = np.exp((np.cos(phases[:, None] - phase) - 1) / 0.3**2)
    return (kernel / kernel.sum(axis=1, keepdims=True)).astype(np.float32) @ changes


def _amplitude_of_cycle(cycle: np.ndarray, lung: np.ndarray) -> np.ndarray:
    """The difference between the phases at which the lung as a whole is brightest and darkest."""
    common = np.median(cycle[:, lung], axis=1)
    size = np.maximum(cycle[common.argmax()] - cycle[common.argmin()], 0)
    turns = np.exp(2j * np.pi * np.arange(len(cycle)) / len(cycle)).astype(np.complex64)
    return size * np.exp(1j * np.angle(turns @ cycle))
