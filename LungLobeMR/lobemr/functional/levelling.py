"""Bringing an exam's slices to a common tidal volume, and taking gravity's gradient out."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import ndimage

from lobemr.functional.denoising import blur
from lobemr.functional.slice_levels import find_levels, most_and_best, tidal_volumes
from lobemr.functional.slice_quality import SliceQuality

# A smaller excursion is not measured to within a share of itself.
_LEAST_EXCURSION_MM = 1.5
# A few slices do not span the lung, however small it is.
_LEAST_DEPTH_MM = 100
# Lung with under this share of its slice's perfusion tells little of the level of ventilation.
_UNPERFUSED = 0.55
_LITTLE_WEIGHT = 0.2
# A lung is mostly ill if its best part has this many times its upper quartile: in one map, or both.
_MOSTLY_ILL, _BOTH_MOSTLY_ILL = 3.0, 2.0
# No lung with such a quartile is mostly ill, whatever shines above it.
_AMPLE = {"ventilation": 0.1, "perfusion": 5.0}
# Between these multiples of the level, a value at the lung's front turns from lung's into wall's.
_WALL_FROM, _WALL_AT = 1.25, 1.6
# Smoothing and the slice's thickness flatten patches between these widths. At most this share of
# their contrast is added again: none where the lung shows only as much as noise gives, as a share
# of its level, and all where it is plainly patchy.
_PATCH_MM, _MOST_RESTORED = (4.5, 18), 0.75
_PATCHY_CONTRAST = {"ventilation": (0.056, 0.074), "perfusion": (0.04, 0.06)}


def level_slices(
    planes: Mapping[str, np.ndarray],
    slices: Sequence[SliceQuality],
    back_mm: np.ndarray,
    pixel_mm: float,
) -> tuple[dict[str, np.ndarray], tuple[SliceQuality, ...]]:
    """Bring ventilation and perfusion to a common level each, and note each slice's own levels.

    `planes` has "weight", "ventilation_smooth" and "perfusion_smooth" by slice, row and column.
    `back_mm` is how far to the back each slice lies.
    """
    weights = np.nan_to_num(planes["weight"])
    lung = weights > 0
    weights /= weights.sum(axis=(1, 2), keepdims=True) + 1e-12
    held = back_mm[[bool(each.lung_cm2) for each in slices]]
    depths = (back_mm - held.mean()) / max(np.ptp(held), _LEAST_DEPTH_MM) if len(held) else back_mm
    front = _front_surface(lung, depths, slices)
    # There the wall and the heart move through the slice, which imitates both breath and pulse.
    weights[front] *= _LITTLE_WEIGHT
    measured = {}
    for name in ("perfusion", "ventilation"):
        taken = [n for n, q in enumerate(slices) if getattr(q, f"has_{name}") and lung[n].any()]
        tidal = np.zeros(len(taken))
        if name == "ventilation" and taken:
            excursions = np.array([slices[n].travel_mm or 0 for n in taken])
            tidal = tidal_volumes(np.maximum(excursions, _LEAST_EXCURSION_MM), depths[taken])
        values = np.nan_to_num(planes[f"{name}_smooth"])
        if taken:
            measured[name] = (
                taken,
                tidal,
                [(values[n, lung[n]], weights[n, lung[n]]) for n in taken],
            )
    ratios = {}
    for name, (taken, tidal, samples) in measured.items():
        most, best = most_and_best(samples, depths[taken], tidal)
        ratios[name] = best / max(most, 1e-12) * (most < _AMPLE[name])
    both_ill = len(ratios) > 1 and min(ratios.values()) > _BOTH_MOSTLY_ILL

    maps = {name: planes[f"{name}_smooth"].copy() for name in _AMPLE}
    slices, telling = list(slices), np.ones(lung.shape, np.float32)
    for name, (taken, tidal, samples) in measured.items():
        values, mostly_ill = maps[name], both_ill or ratios[name] > _MOSTLY_ILL
        samples = [(v, w * telling[n, lung[n]]) for n, (v, w) in zip(taken, samples, strict=True)]
        levels = find_levels(samples, depths[taken], tidal, mostly_ill=mostly_ill)
        for n, (level, error) in zip(taken, levels, strict=True):
            found: dict[str, Any] = {f"{name}_level": level, f"{name}_level_error": error}
            slices[n] = replace(slices[n], **found)
            values[n] /= level
        if name == "perfusion":
            telling[taken] = np.where(values[taken] < _UNPERFUSED, _LITTLE_WEIGHT, 1)
        else:
            _discount_wall(values, front, lung, depths)
        sharpened = _with_contrast_restored(values[taken], lung[taken], pixel_mm, name)
        values[taken] = common_level(slices, name) * sharpened
    return maps, tuple(slices)


def common_level(slices: Sequence[SliceQuality], name: str) -> float:
    """Average the slices' levels of "ventilation" or "perfusion" by their lung; 0 if unknown."""
    known = [each for each in slices if getattr(each, f"{name}_level")]
    levels = np.log([getattr(each, f"{name}_level") for each in known])
    areas = [each.lung_cm2 or 1 for each in known]
    return float(np.exp(np.average(levels, weights=areas))) if known else 0.0


def _front_surface(
    lung: np.ndarray, depths: np.ndarray, slices: Sequence[SliceQuality]
) -> np.ndarray:
    """Find the lung that has none before it, in the front part of a coronal stack."""
    front = np.zeros_like(lung)
    before = np.zeros_like(lung[0])
    for n in np.argsort(depths)[: (depths < -0.2).sum()]:
        front[n] = lung[n] & ~before
        # Where a slice was not measured, its lung may have been anywhere.
        before = lung[n] if lung[n].any() else before | bool(slices[n].quality)
    return front


def _discount_wall(
    values: np.ndarray, front: np.ndarray, lung: np.ndarray, depths: np.ndarray
) -> None:
    """Give the value of the lung behind to lung in which the front wall leaves the slice.

    That darkens a pixel on breathing in, often by far more than air does.
    """
    order = np.argsort(depths)
    for n, behind in zip(order[-2::-1], order[:0:-1], strict=True):
        known = lung[behind] & np.isfinite(values[behind])
        if front[n].any() and known.any():
            nearest = ndimage.distance_transform_edt(~known, None, False, True)[:, front[n]]
            own = values[n, front[n]]
            wall = np.clip((own - _WALL_FROM) / (_WALL_AT - _WALL_FROM), 0, 1)
            values[n, front[n]] += wall * (values[behind, *nearest] - own)


def _with_contrast_restored(
    values: np.ndarray, lung: np.ndarray, pixel_mm: float, name: str
) -> np.ndarray:
    """Deepen patches as far as they stand out from the noise."""
    lung = lung & np.isfinite(values)
    if not lung.any():
        return values
    box = np.s_[:, *(slice(at.min(), at.max() + 1) for at in lung.any(axis=0).nonzero())]
    # Vessels and artefacts above the level would cast a dark halo.
    capped, inside = np.minimum(np.nan_to_num(values[box]), 1.1), lung[box] + np.float32(1e-6)
    near, far = (
        blur(capped * inside, mm / pixel_mm) / blur(inside, mm / pixel_mm) for mm in _PATCH_MM
    )
    contrast = float(np.abs(near - far)[lung[box]].mean())
    gain = np.interp(contrast, _PATCHY_CONTRAST[name], (0, _MOST_RESTORED))
    values[box] += np.float32(gain) * (near - far)
    return np.maximum(values, 0)
