"""Registering a slice's frames to one of them.

Frames are first sorted by depth of breath, and the means of these bins, which have little noise,
give a field for each depth. What each frame then still lacks, such as hysteresis, a shift of the
body or the heart's push, is added as a few more fields with time courses of their own.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from lobemr.functional.signals import fit_columns, leading_courses, pool_pixels
from lobemr.functional.sliding import NODE_STEP, SlidingFlow
from lobemr.functional.warping import Motion, warp_frames

_BINS = 9
# For each round on the bins: the blur in pixels, and how much of the breath's range takes part.
_ROUNDS = ((2.5, 0.3), (2.5, 0.6), (2.5, 1), (1.5, 1), (1.5, 1), (0.8, 1), (0, 1))
_FURTHER_FIELDS = 5
_STILL_FRAMES = 21
_MOST_PASSES = 4
_SETTLED_PIXELS = 0.25
# A slope, in the root of the brightness of bright tissue per pixel.
_FAINT = 0.03


@dataclass(frozen=True, eq=False)
class Registered:
    frames: np.ndarray
    motion: Motion
    # For each frame, how far the strongest deformation has gone, in any unit and of either sign.
    excursion: np.ndarray
    # For each frame, how far the edges in and around the lung still lie off, in pixels.
    misfit: np.ndarray


def register_frames(
    frames: np.ndarray, lung: np.ndarray, reference: int, steady: np.ndarray, decay: np.ndarray
) -> Registered:
    """Move each frame's tissue to where frame `reference`, whose lung this is, has it.

    Only the `steady` frames shape the fields. `decay` is the course of the approach to steady
    state, which is a change of brightness and must not be taken for motion.
    """
    bright = np.float32(max(np.percentile(frames[np.flatnonzero(steady)[::8], ::2], 98), 1e-12))
    flow = SlidingFlow(lung)
    coarse = pool_pixels(frames, 3)
    shifts = _shifts_of_body(coarse, reference, steady)
    slides = np.ones((2, 2, *flow.shape), np.float32) * np.eye(2, dtype="f4")[..., None, None]
    unshifted = warp_frames(frames, shifts, flow.spread(slides)) if shifts.any() else frames
    depth = _rough_depth(pool_pixels(unshifted, 3) if shifts.any() else coarse, steady, decay)
    depth = (depth - depth[reference]) / max(np.ptp(np.percentile(depth[steady], [2, 98])), 1e-12)
    fields, still = _register_bins(unshifted, depth, steady, flow, bright)
    del unshifted
    weights = _powers(np.clip(depth, depth[steady].min(), depth[steady].max()))
    if shifts.any():
        weights, fields = np.column_stack([weights, shifts]), np.concatenate([fields, slides])
    near = ndimage.binary_dilation(lung, iterations=2)
    nuisance = np.column_stack([np.ones(len(frames)), decay]).astype(np.float32)

    step, softened = np.inf, np.empty(frames.shape, np.float32)
    differences = softened.reshape(len(frames), -1)
    # A few frames at a time stay in the processor's cache.
    parts = [np.s_[start : start + 32] for start in range(0, len(frames), 32)]
    for done in range(_MOST_PASSES):
        warped = warp_frames(frames, weights, flow.spread(fields), still)
        for part in parts:
            softened[part] = _soften(warped[part], bright)
        levels = fit_columns(nuisance, differences, steady)
        for part in parts:
            differences[part] -= nuisance[part] @ levels
        picture = levels[0].reshape(lung.shape)
        if step < _SETTLED_PIXELS or done == _MOST_PASSES - 1:
            break
        still = bright * picture**2
        flow.look_at(picture, _FAINT, stiffness=3)
        forces = np.concatenate([flow.forces(softened[part]) for part in parts])
        forces[~steady] = 0
        flat = forces.reshape(len(frames), -1)
        courses = leading_courses(_smoothed_forces(forces, flow), _FURTHER_FIELDS)
        further = flow.solve((courses.T @ flat).reshape(-1, *forces.shape[1:]))
        moved = np.einsum("karc,rc->k", further**2, flow.in_lung) / flow.in_lung.sum()
        step = float(np.sqrt(np.percentile(courses[steady] ** 2 @ moved, 90)))
        weights = np.column_stack([weights, courses - courses[reference]])
        fields = np.concatenate([fields, further])

    motion = Motion(weights.astype(np.float32), fields, (0, 0), (NODE_STEP, NODE_STEP))
    excursion = _strongest_deformation(motion, flow, steady)
    return Registered(warped, motion, excursion, _misfit(differences, picture, near))


def _soften(pictures: np.ndarray, bright: np.floating) -> np.ndarray:
    """The root lets the lung's faint vessels count beside the bright wall."""
    softened = np.clip(pictures, 0, np.inf)
    softened /= bright
    return np.sqrt(softened, out=softened)


def _powers(depth: np.ndarray) -> np.ndarray:
    return np.column_stack([depth, depth**2]).astype(np.float32)


def _shifts_of_body(coarse: np.ndarray, reference: int, steady: np.ndarray) -> np.ndarray:
    """How far a restless patient has moved in each frame, along rows and columns; mostly zeros.

    Each block of the picture has a vote, so the diaphragm, which moves in few of them, is outvoted.
    """
    coarse = np.sqrt(np.maximum(coarse, 0))
    coarse = ndimage.gaussian_filter(coarse, (0, 0.7, 0.7))
    coarse /= coarse.mean(axis=(1, 2), keepdims=True) + 1e-12
    slopes = np.array(np.gradient(coarse[steady].mean(axis=0)))
    changes = coarse - coarse[reference]
    shifts = np.zeros((len(coarse), 2), np.float32)
    for axis, slope in enumerate(slopes):
        strength = pool_pixels(slope**2, 3)
        other = pool_pixels(slopes[1 - axis] ** 2, 3)
        voting = (strength > np.median(strength)) & (strength > other)
        if voting.sum() >= 6:
            votes = -3 * pool_pixels(changes * slope, 3)[:, voting] / strength[voting]
            shifts[:, axis] = np.median(votes, axis=1)
    # What returns with every breath is no shift.
    shifts = ndimage.median_filter(shifts, (_STILL_FRAMES, 1), mode="reflect")
    shifts -= shifts[reference]
    return shifts if np.abs(shifts[steady]).max() >= 1 else 0 * shifts


def _rough_depth(frames: np.ndarray, steady: np.ndarray, decay: np.ndarray) -> np.ndarray:
    """For each frame a number that follows the breath, in any unit and either direction."""
    coarse = frames.reshape(len(frames), -1)
    mean = coarse[steady].mean(axis=0)
    # Capped at ordinary tissue, or pulsing blood would outweigh the breath.
    tissue = mean > mean.mean()
    coarse = np.minimum(coarse, np.median(mean[tissue]) if tissue.any() else np.inf)
    nuisance = np.column_stack([np.ones(len(frames)), decay]).astype(np.float32)
    changes = coarse - nuisance @ fit_columns(nuisance, coarse, steady)
    slow = ndimage.gaussian_filter1d(changes[steady], 0.8, axis=0)
    pattern = leading_courses(slow, 1)[:, 0] @ slow
    # The first component flattens towards both ends of a breath. Weighing all pixels that it
    # moves alike measures the area swept instead, which is linear in the diaphragm's travel.
    return changes @ (np.sign(pattern) * (np.abs(pattern) > 0.15 * np.abs(pattern).max()))


def _register_bins(
    frames: np.ndarray,
    depth: np.ndarray,
    steady: np.ndarray,
    flow: SlidingFlow,
    bright: np.floating,
) -> tuple[np.ndarray, np.ndarray]:
    """The fields that go with depth and its square, and the picture at depth 0."""
    low, high = np.percentile(depth[steady], [2, 98])
    numbers = np.rint((depth - low) / max(high - low, 1e-12) * (_BINS - 1))
    members = (numbers == np.arange(_BINS)[:, None]) & steady
    members = members[members.any(axis=1)]
    counts = members.sum(axis=1)
    averaging = (members / counts[:, None]).astype(np.float32)
    means = _soften(np.tensordot(averaging, frames, 1), bright)
    depths = averaging @ depth
    powers = _powers(depths)
    fields = np.zeros((2, 2, *flow.shape), np.float32)
    # Far bins join once the near ones tell where to look for them.
    distance = np.abs(depths)
    blurred = {blur: ndimage.gaussian_filter(means, (0, blur, blur)) for blur in dict(_ROUNDS)}
    for blur, reach in _ROUNDS:
        taken = distance <= max(reach * distance.max(), np.sort(distance)[:3][-1])
        terms = 2 if reach == 1 and taken.sum() > 3 else 1
        warped = warp_frames(blurred[blur][taken], powers[taken], flow.spread(fields))
        design = np.column_stack([np.ones(taken.sum()), powers[taken, :terms]])
        trust = np.sqrt(np.minimum(counts[taken], 8))
        fitted = fit_columns(design, warped.reshape(len(warped), -1) * trust[:, None], trust)
        fitted = fitted.reshape(-1, *frames.shape[1:]).astype(np.float32)
        flow.look_at(warped.mean(axis=0), _FAINT / (1 + blur / 2))
        fields[:terms] += flow.solve(flow.forces(fitted[1:]), fields[:terms])
    return fields, bright * fitted[0] ** 2


def _smoothed_forces(forces: np.ndarray, flow: SlidingFlow) -> np.ndarray:
    """Forces that agree over a region are motion; lone ones are noise or pulsing blood."""
    nearness = 0.3 + ndimage.maximum_filter(flow.in_lung, 3)
    return pool_pixels(forces * nearness, 3).reshape(len(forces), -1)


def _strongest_deformation(motion: Motion, flow: SlidingFlow, steady: np.ndarray) -> np.ndarray:
    """Measure the strongest deformation in each frame. A shift of the whole body is none."""
    trust = flow.certainty * (0.1 + ndimage.maximum_filter(flow.in_lung, 3)) + 1e-9
    shifts = (motion.fields * trust).sum(axis=(2, 3)) / trust.sum(axis=(1, 2))
    bends = ((motion.fields - shifts[..., None, None]) * np.sqrt(trust)).reshape(len(shifts), -1)
    centred = motion.weights - motion.weights[steady].mean(axis=0)
    # The binned field is the breath's; each frame is measured against it.
    excursion = centred @ (bends @ (centred[steady, 0] @ centred[steady] @ bends))
    return excursion / max(float(excursion[steady].std()), 1e-12)


def _misfit(differences: np.ndarray, picture: np.ndarray, near: np.ndarray) -> np.ndarray:
    """The displacement that would explain what is left on the steepest edges near the lung."""
    slope = np.hypot(*np.gradient(picture)).ravel()
    edges = near.ravel() & (slope >= np.percentile(slope[near.ravel()], 80))
    return np.sqrt((differences[:, edges] ** 2).mean(axis=1) / ((slope[edges] ** 2).mean() + 1e-12))
