"""A free-breathing exam: each slice filmed in turn, from wherever the breath then is."""

from dataclasses import dataclass

import numpy as np

from lobemr.images.series import TimeSeries
from lobemr.phantom.stack import Chest, chest, clean_slice, with_noise

FRAME_SECONDS = 0.3
# Depths of breath are rounded to this, so that few pictures need drawing.
_DEPTH_STEP = 1 / 6


@dataclass(frozen=True)
class BreathingExam:
    series: TimeSeries
    # The chest at mid-breath.
    truth: Chest
    # Indexed [slice, frame]: -1 is breathed out, 0 mid-breath, 1 breathed in.
    breath: np.ndarray
    # From this frame on, the signal is within 2% of its steady state.
    steady_from: int


def breathing_exam(
    *, slices: int = 8, frames: int = 24, pixels: int = 96, size: float = 1.0, seed: int = 0
) -> BreathingExam:
    random = np.random.default_rng(seed)
    truth = chest(slices=slices, pixels=pixels, size=size, seed=seed)
    grid = truth.image.grid
    breath = np.stack([_breath_depths(frames, random) for _ in range(slices)])
    excess = 0.8 * np.exp(-np.arange(frames) / np.clip(frames / 20, 0.5, 5))
    voxels = np.empty((frames, *grid.shape), np.uint16)
    for number, depths in enumerate(breath):
        pictures = {depth: clean_slice(grid, number, size, float(depth)) for depth in set(depths)}
        for frame, depth in enumerate(depths):
            # Dark tissue starts furthest above its steady state, so contrast changes as well.
            steady = pictures[depth]
            early = np.float32(excess[frame]) * np.minimum(steady, 0.5)
            voxels[frame, number] = with_noise(steady + early, random)
    return BreathingExam(TimeSeries(voxels, grid), truth, breath, int((excess > 0.02).sum()))


def _breath_depths(frames: int, random: np.random.Generator) -> np.ndarray:
    """Breaths of about four seconds, with a rest after breathing out."""
    seconds = FRAME_SECONDS * np.arange(frames)
    phase = np.pi * (seconds / random.uniform(3.3, 4.4) + random.uniform())
    depth = 2 * np.abs(np.sin(phase)) ** 3 - 1
    return np.round(depth / _DEPTH_STEP) * _DEPTH_STEP
