"""Choosing a mid-breath frame from the images alone."""

import numpy as np

# Breathing moves the diaphragm by centimetres, so a coarse picture shows it with less noise.
_COARSE_PIXELS = 64
# Frames this close to the middle, as a share of the tidal volume, count as mid-breath.
_NEAR_MIDDLE = 0.06
# This many catch every phase of breathing. Decoding all of a JPEG 2000 exam would take long.
_MOST_INSPECTED = 64


def frames_to_inspect(count: int) -> list[int]:
    """Pick frames all over the series, by the golden ratio so as to be out of step with breaths."""
    turns = np.arange(count) * (np.sqrt(5) - 1) / 2 % 1
    return sorted(np.argsort(turns)[:_MOST_INSPECTED].tolist())


def find_mid_breath_frame(frames: np.ndarray) -> int:
    """Find the index of a steady-state frame halfway between breathing in and out.

    Halfway in depth, not the median in time: people rest longest after breathing out.
    """
    if len(frames) < 3:
        return len(frames) - 1
    pictures = np.stack([_coarsen(frame) for frame in frames])
    start = count_unsettled_frames(pictures.mean(axis=1))
    usable, pictures = _level_brightness(pictures[start:])
    if len(usable) < 3:
        return len(frames) - 1
    depth = _breathing_depth(pictures)
    # Percentiles, so that one sigh or cough does not set the range.
    low, high = np.percentile(depth, [5, 95])
    miss = np.abs(depth - (low + high) / 2)
    near = np.flatnonzero(miss <= max(_NEAR_MIDDLE * (high - low), miss.min()))
    # Of these take the most typical, which passes over a frame with an artefact.
    oddness = np.abs(pictures[near] - np.median(pictures[near], axis=0)).sum(axis=1)
    best = near[oddness.argmin()] if len(near) > 2 else miss.argmin()
    return start + int(usable[best])


def count_unsettled_frames(brightness: np.ndarray) -> int:
    """Count the frames before the steady state, from their means: a fifth to a half of all."""
    half = len(brightness) // 2
    low, high = np.percentile(brightness[half:], [0, 100])
    slack = 0.002 * abs(high)
    first_settled = int(np.argmax((brightness >= low - slack) & (brightness <= high + slack)))
    # The decay is then only as small as the amplitude of breathing, so give it as long again.
    return min(max(2 * first_settled, len(brightness) // 5), half)


def _coarsen(frame: np.ndarray) -> np.ndarray:
    """Average over blocks of voxels, and flatten the result."""
    coarse = frame.astype(np.float32)
    for axis, size in enumerate(frame.shape):
        if (block := size // _COARSE_PIXELS) > 1:
            turned = np.moveaxis(coarse, axis, 0)[: size - size % block]
            coarse = np.moveaxis(sum(turned[n::block] for n in range(block)) / block, 0, axis)
    return np.nan_to_num(coarse.ravel(), posinf=0, neginf=0)


def _level_brightness(pictures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find the frames that are not blank, and scale them to one brightness.

    They are capped at the level of ordinary tissue, or pulsing blood would outweigh the breath.
    """
    pictures = pictures - np.percentile(pictures.mean(axis=0), 1)
    mean = pictures.mean(axis=0)
    tissue = mean > max(mean.mean(), 0)
    if not tissue.any():
        return np.arange(0), pictures[:0]
    gains = np.median(pictures[:, tissue] / mean[tissue], axis=1)
    usable = np.flatnonzero(gains > max(0.5 * np.median(gains), 0))
    return usable, np.minimum(pictures[usable] / gains[usable, None], np.median(mean[tissue]))


def _breathing_depth(pictures: np.ndarray) -> np.ndarray:
    """Estimate the lung's inflation in each frame, in any unit and with either sign."""
    changes = pictures - pictures.mean(axis=0)
    _, components = np.linalg.eigh(changes @ changes.T)
    pattern = components[:, -1] @ changes
    # The first component flattens towards both ends of a breath. Weighing all pixels that it
    # moves alike measures the area swept instead, which is linear in the diaphragm's excursion.
    return changes @ (np.sign(pattern) * (np.abs(pattern) > 0.15 * np.abs(pattern).max()))
