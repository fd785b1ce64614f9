"""How much each depth adds to an MR slice, from the Bloch equations.

The paper gives the flip angle but not the pulse. Ours is a Hann-windowed sinc with a
time–bandwidth product of 2, as short as a repetition time of 1.5 ms demands.
"""

from functools import cache

import numpy as np
from scipy.spatial.transform import Rotation

_FLIP_DEGREES = 65
_TIME_BANDWIDTH = 2
_PULSE_STEPS = 64
_NEGLIGIBLE = 0.01


def slice_weights(thickness_mm: float, plane_mm: float) -> np.ndarray:
    """An odd number of weights that sum to 1, for planes `plane_mm` apart around the slice."""
    depths, signal = _half_profile()
    reach = int(depths[-1] * thickness_mm / plane_mm)
    weights = np.interp(
        np.abs(np.arange(-reach, reach + 1)) * plane_mm / thickness_mm, depths, signal
    )
    return (weights / weights.sum()).astype(np.float32)


@cache
def _half_profile() -> tuple[np.ndarray, np.ndarray]:
    """Depths from the centre, in units of the full width at half maximum, and their signal."""
    times = (np.arange(_PULSE_STEPS) + 0.5) / _PULSE_STEPS - 0.5
    pulse = np.sinc(_TIME_BANDWIDTH * times) * np.cos(np.pi * times) ** 2
    pulse *= np.radians(_FLIP_DEGREES) / pulse.sum()
    # Under the gradient, depth is the number of turns that a spin makes during the pulse.
    turns = np.linspace(0, 2 * _TIME_BANDWIDTH, 200)
    fields = np.zeros((len(turns), 3))
    fields[:, 2] = 2 * np.pi * turns / _PULSE_STEPS
    spins = np.tile([0.0, 0.0, 1.0], (len(turns), 1))
    for angle in pulse:
        fields[:, 0] = angle
        spins = Rotation.from_rotvec(fields).apply(spins)
    signal = np.hypot(spins[:, 0], spins[:, 1])
    signal /= signal[0]
    signal = signal[: np.argmax(signal < _NEGLIGIBLE)]
    turns = turns[: len(signal)]
    return turns / (2 * np.interp(0.5, signal[::-1], turns[::-1])), signal
