"""The heartbeat of one slice, followed from frame to frame as its rate wanders.

The cardiac phase is the state of a hidden Markov model, and is fitted together with all that
follows the breath. It shows in the pattern of the vessels, so it needs no spectral line of its
own: it may be aliased onto the breath, or lie at half the frame rate.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from lobemr.functional.signals import even_slots, leading_courses

_COMPONENTS = 8
_PHASES = np.exp(2j * np.pi * np.arange(32) / 32)
# The phase strays from an even advance by about this many radians in a second.
_WANDER = 0.55
# The chance in each frame that it jumps, as after an extra beat.
_JUMP = 1e-3
# No pulse is a pure sine, so this share of its power is always allowed for as noise.
_IMPURITY = 0.01
_RHYTHMS, _ROUNDS = 3, 6
# A line below this share of the strongest is not followed.
_FAINTEST_LINE = 0.12
# The spread of a spectral line in hertz, and the least distance between two.
_LINE_HERTZ, _APART_HERTZ = 0.04, 0.15


@dataclass(frozen=True, eq=False)
class Pulse:
    """The pulse as the frames show it. A rate above half the frame rate appears folded down."""

    # In radians, for each frame.
    phase: np.ndarray
    hertz: float
    # The cosine and sine of the phase, as columns to fit pixels with.
    waves: np.ndarray
    # How much likelier the frames are with it than with noise alone, as a logarithm.
    evidence: float
    # The share that it explains of all that the breath does not.
    strength: float
    # The share of each of its two waves' power that neither breath nor drift could stand in for.
    distinct: np.ndarray


def find_pulses(
    series: np.ndarray,
    times: np.ndarray,
    used: np.ndarray,
    known: np.ndarray,
    overtones: np.ndarray,
) -> list[Pulse]:
    """Follow the strongest rhythms of [frame, region] values, at whatever rate.

    The last region is the whole lung, whose pulse may be too faint to show in any part of it.
    `known` has the columns that pixels will be fitted with beside the pulse, such as the breath,
    and `overtones` those for all else that follows the breath.
    """
    fitted = _orthonormal(known[used])
    harmonics = _orthonormal(overtones[used] - fitted @ (fitted.T @ overtones[used]))
    basis = np.column_stack([fitted, harmonics])
    rest = series[used] - basis @ (basis.T @ series[used])
    # With every region alike in power, many that agree outweigh a few that are loud.
    rest /= rest.std(axis=0) + 1e-12
    signals = leading_courses(rest, min(_COMPONENTS, len(rest) // 8)).astype(float)
    power = ((signals.T @ rest) ** 2).sum(axis=1)
    signals *= np.sqrt(np.maximum(power - power[-1], 0) + 1e-3 * power[-1])
    signals[:, -1] = rest[:, -1] * signals[:, 0].std()
    if not signals.any():
        return []
    signals /= signals[:, 0].std()

    slots, step = even_slots(times[used])
    even = np.zeros((slots[-1] + 1, signals.shape[1]))
    even[slots] = signals
    spectra, rates = np.fft.rfft(even, 2 * len(even), axis=0), np.fft.rfftfreq(2 * len(even), step)
    lines = (np.abs(spectra) ** 2).sum(axis=1)
    lines = ndimage.gaussian_filter1d(lines, _LINE_HERTZ / rates[1], mode="mirror")
    lines[lines < ndimage.maximum_filter1d(lines, 2 * int(_APART_HERTZ / rates[1]) + 3)] = 0
    lines[lines < _FAINTEST_LINE * lines.max()] = 0
    pulses = []
    for peak in np.argsort(-lines)[: min(_RHYTHMS, np.count_nonzero(lines))]:
        near = spectra[np.abs(rates - rates[peak]) <= max(_APART_HERTZ, 2.5 * rates[1])]
        pattern = _first_pattern(near.T @ near.conj() / (len(even) * len(signals)))
        pulses.append(_follow(signals, basis, harmonics, pattern, rates[peak], times, used))
    return pulses


def _orthonormal(columns: np.ndarray) -> np.ndarray:
    vectors, sizes, _ = np.linalg.svd(columns, full_matrices=False)
    return vectors[:, sizes > 1e-5].astype(np.float32)


def _first_pattern(line: np.ndarray) -> np.ndarray:
    """Guess how far each signal follows the cosine and the sine, from a line's cross-spectrum."""
    powers, vectors = np.linalg.eigh(line.real)
    cosine, sine = (vectors * np.sqrt(2 * np.maximum(powers, 0))).T[[-1, -2]]
    return np.array([cosine, sine if cosine @ line.imag @ sine >= 0 else -sine])


def _follow(
    signals: np.ndarray,
    basis: np.ndarray,
    harmonics: np.ndarray,
    pattern: np.ndarray,
    hertz: float,
    times: np.ndarray,
    used: np.ndarray,
) -> Pulse:
    """Fit phase and pattern in turn (expectation-maximisation), beside the columns of `basis`."""
    seconds, free = times[used], len(signals) - basis.shape[1]
    slots, step = even_slots(seconds)
    alone = signals.T @ signals / free
    ridge = 1e-4 * np.eye(len(alone))
    noise, beating = alone - 0.4 * pattern.T @ pattern + ridge, signals
    without = ((signals @ np.linalg.inv(alone + ridge)) * signals).sum() / 2
    without += free / 2 * np.linalg.slogdet(alone + ridge)[1]
    evidence = -np.inf
    for _ in range(_ROUNDS):
        precision = np.linalg.pinv(noise, hermitian=True)
        phases = np.exp(2j * np.pi * hertz * seconds)[:, None] * _PHASES
        pull, cost = beating @ precision @ pattern.T, pattern @ precision @ pattern.T
        x, y = phases.real, phases.imag
        fit = x * (pull[:, :1] - cost[0, 0] / 2 * x - cost[0, 1] * y)
        fit += y * (pull[:, 1:] - cost[1, 1] / 2 * y)
        chances, total = _posterior(fit, slots, _WANDER * np.sqrt(step))
        total -= (((beating @ precision) * beating).sum() + free * np.linalg.slogdet(noise)[1]) / 2
        gain, evidence = total + without - evidence, total + without

        mean, twice = (chances * phases).sum(axis=1), (chances * phases**2).sum()
        waves = np.column_stack([mean.real, mean.imag])
        square = np.array([[twice.real, twice.imag], [twice.imag, -twice.real]])
        unsure = (square + len(mean) * np.eye(2)) / 2 - waves.T @ waves
        own = waves - basis @ (basis.T @ waves)
        pattern = np.linalg.solve(own.T @ own + unsure + 1e-6 * np.eye(2), own.T @ signals)
        rest = signals - own @ pattern
        noise = (rest.T @ rest + pattern.T @ unsure @ pattern) / free + ridge
        noise += _IMPURITY * pattern.T @ pattern
        beating = rest + waves @ pattern
        stray = chances @ _PHASES
        turn = (stray[1:] * stray[:-1].conj())[np.diff(slots) == 1].sum()
        hertz += float(np.angle(turn)) / (2 * np.pi * step)
        if abs(gain) < 0.01 * free:
            break

    if np.sin(2 * np.pi * hertz * step) < 0:
        mean, hertz = mean.conj(), -hertz
    hertz %= 1 / step
    phase = 2 * np.pi * hertz * times
    phase += np.interp(times, seconds, np.unwrap(np.angle(mean) - phase[used]))
    columns = np.column_stack([np.cos(phase), np.sin(phase)])
    columns[used] = np.column_stack([mean.real, mean.imag])
    # What the breath's harmonics could stand in for is taken out, so that a pixel's harmonics
    # do not count as its pulse even in a fit that has no columns for them.
    columns[used] -= harmonics @ (harmonics.T @ columns[used])
    strength = float(((own @ pattern) ** 2).sum() / (signals**2).sum())
    distinct = np.linalg.eigvalsh(own.T @ own) * 2 / free
    return Pulse(phase, float(hertz), columns, float(evidence), strength, distinct)


def _posterior(fit: np.ndarray, slots: np.ndarray, spread: float) -> tuple[np.ndarray, float]:
    """Run the forward-backward algorithm on [frame, phase] log-likelihoods.

    Return each phase's chance in each frame, and the log-likelihood of the whole series.
    """
    apart = np.angle(_PHASES[:, None] / _PHASES)
    moves = np.exp(-0.5 * (apart / max(spread, 0.15)) ** 2)
    moves = (1 - _JUMP) * moves / moves.sum(axis=0) + _JUMP / len(_PHASES)
    best = fit.max(axis=1, keepdims=True)
    seen = np.ones((slots[-1] + 1, len(_PHASES)))
    seen[slots] = np.exp(fit - best)
    # Both directions share one loop, whose steps are what takes the time.
    both = np.stack([seen, seen[::-1]], axis=1)
    ahead, state = np.empty_like(both), np.full(both.shape[1:], 1 / len(_PHASES))
    total = float(best.sum())
    for number, now in enumerate(both):
        ahead[number] = state
        state = np.dot(state * now, moves)
        if number % 16 == 15:
            total += np.log(state[0].sum())
            state /= state.sum(axis=1, keepdims=True)
    chances = (ahead[:, 0] * seen * ahead[::-1, 1])[slots]
    return chances / chances.sum(axis=1, keepdims=True), total + float(np.log(state[0].sum()))
