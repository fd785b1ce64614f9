"""The breath of one slice: its curve, its rate and the depth of a typical breath."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from lobemr.functional.signals import quarter_turn_later

# A turn smaller than this share of the whole range is a hitch within a breath.
_SMALLEST_BREATH = 0.25


@dataclass(frozen=True, eq=False)
class Breath:
    """`depth` is -0.5 at the end of a typical breath out and 0.5 at the end of one in."""

    depth: np.ndarray
    # `depth` a quarter of a breath later, which is how a region that fills late differs from it.
    lagging: np.ndarray
    hertz: float
    count: float
    # A typical breath, in the unit of the signal that it was found in.
    amplitude: float

    @property
    def ordinary(self) -> np.ndarray:
        """Which frames are no part of a cough or a sigh."""
        return np.abs(self.depth) < 1.1

    def overtones(self, order: int) -> np.ndarray:
        """Columns for all that follows the breath less simply, from the second to this order."""
        turn = np.clip(self.depth, -1.1, 1.1) + 1j * self.lagging
        powers = [turn**power for power in range(2, order + 1)]
        return np.column_stack([np.abs(turn) ** 2, *np.real(powers), *np.imag(powers)])


def find_breath(signal: np.ndarray, times: np.ndarray, used: np.ndarray) -> Breath | None:
    """The breath in a signal that rises on breathing in. None if it shows no whole breath."""
    step = float(np.median(np.diff(times)))
    clock = np.arange(times[used][0], times[used][-1] + step / 2, step)
    even = np.interp(clock, times[used], signal[used])
    # A breath's very end lies between two frames.
    fine = ndimage.zoom(even, 4, order=3, mode="nearest")
    turns = _turning_points(fine, _SMALLEST_BREATH * np.ptp(np.percentile(even, [3, 97])))
    if len(turns) < 3:
        return None
    ends = fine[turns]
    amplitude = _inner_mean(np.abs(np.diff(ends)))
    middle = _inner_mean((ends[1:] + ends[:-1]) / 2)
    halves = np.diff(turns)
    # A pause, of the breath or of the scanner, is no slow breath.
    usual = np.where(halves < 2.5 * np.percentile(halves, 40), halves, np.nan)
    lengths = usual[1:] + usual[:-1]
    lengths = lengths[np.isfinite(lengths)] if np.isfinite(lengths).any() else 2 * halves
    period = _inner_mean(lengths) * np.ptp(clock) / (len(fine) - 1)
    lagging = quarter_turn_later(np.clip((even - middle) / amplitude, -1.1, 1.1))
    depth = (signal - middle) / amplitude
    return Breath(
        depth, np.interp(times, clock, lagging), float(1 / period), len(turns) / 2, amplitude
    )


def _turning_points(signal: np.ndarray, least: float) -> np.ndarray:
    """The indices of alternate peaks and troughs that lie more than `least` apart."""
    turns: list[int] = []
    values = signal.tolist()
    highest = lowest = direction = 0
    for index, value in enumerate(values):
        highest = index if value > values[highest] else highest
        lowest = index if value < values[lowest] else lowest
        if direction >= 0 and value < values[highest] - least:
            turns.append(highest)
            direction, lowest = -1, index
        elif direction <= 0 and value > values[lowest] + least:
            turns.append(lowest)
            direction, highest = 1, index
    # The first is only where the series began.
    return np.array(turns[1:], int)


def _inner_mean(values: np.ndarray) -> float:
    """The mean without the highest and lowest sixth, which hold the coughs and hitches."""
    cut = len(values) // 6
    return float(np.sort(values)[cut : len(values) - cut].mean())
