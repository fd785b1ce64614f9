"""The maps of one slice, from plain arrays."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from lobemr.functional.amplitude_methods import METHODS
from lobemr.functional.coil_slope import coil_darkening
from lobemr.functional.denoising import denoise, fill_in
from lobemr.functional.intensity import check_intensity
from lobemr.functional.lung_window import Window
from lobemr.functional.parenchyma import Parenchyma
from lobemr.functional.registered_tissue import Tissue, find_vessels, measure_noise
from lobemr.functional.slice_grading import grade_slice
from lobemr.functional.slice_quality import LITTLE_LUNG, NO_LUNG, SliceQuality
from lobemr.functional.slice_rhythms import (
    FEWEST_FRAMES,
    NOTHING_EXPECTED,
    Expected,
    Seen,
    SliceRhythms,
    UnmeasurableError,
    find_rhythms,
)
from lobemr.functional.slice_signals import SliceSignals
from lobemr.functional.warping import Motion

_SMALLEST_LUNG_MM2 = 300
_FRAMES_KEPT = 200
_SUPPLIED_MM = 4
# Motion through the slice harms perfusion less, so bright pixels keep more of their weight.
_PERFUSION_POWER = 0.75


@dataclass(frozen=True, eq=False)
class SliceMaps:
    """`maps` holds pictures of the frames' shape by name, and lacks what was not measured."""

    maps: dict[str, np.ndarray]
    quality: SliceQuality
    motion: Motion | None = None
    seen: Seen | None = None
    signals: SliceSignals | None = None

    @classmethod
    def left_out(cls, reason: str) -> "SliceMaps":
        return cls({}, SliceQuality(no_ventilation=reason, no_perfusion=reason))


def measure_slice(
    frames: np.ndarray,
    times: np.ndarray,
    lung: np.ndarray,
    reference: int,
    spacing: np.ndarray,
    *,
    footward: tuple[float, float] = (1, 0),
    method: str = "tracked",
    expected: Expected = NOTHING_EXPECTED,
) -> SliceMaps:
    """Register [frame, row, column] `frames` to frame `reference`, which shows `lung`, and map it.

    `times` are in seconds and `spacing` in mm. `footward` is the direction of the feet along
    rows and columns. The maps are "ventilation" and "perfusion", each also with "_first" and
    "_second" for the series' halves and "_smooth" for levelling, "weight", "ventilation_delay",
    "pulse_phase", "blood_share", "loop_correlation", "vessels" and "mean".
    """
    if len(frames) < FEWEST_FRAMES:
        return SliceMaps.left_out(f"too few frames: {len(frames)}, and {FEWEST_FRAMES} are needed")
    if lung.sum() * np.prod(spacing) < _SMALLEST_LUNG_MM2:
        return SliceMaps.left_out(LITTLE_LUNG if lung.any() else NO_LUNG)
    window = Window(lung, np.asarray(spacing, float))
    small_lung = window.shrink(lung[None])[0] > 0.5
    intensity = check_intensity(frames, lung)
    shrunk = intensity.restore(window.shrink(frames))
    # A long series is large, and its start is all that is still needed at full size.
    frames = frames[:_FRAMES_KEPT].copy() if len(frames) > _FRAMES_KEPT else frames
    frames = intensity.restore(frames)
    try:
        if small_lung.sum() < 12:
            raise UnmeasurableError(LITTLE_LUNG)
        feet = np.array(footward)
        found = find_rhythms(
            shrunk, times, small_lung, reference, window.pixel_mm, feet, expected, intensity
        )
    except UnmeasurableError as reason:
        return SliceMaps.left_out(str(reason))

    rhythms = found.rhythms
    noise, floor = measure_noise(frames, rhythms.used, lung)
    tissue = Tissue(found, small_lung, floor, window.pixel_mm)
    quality = grade_slice(found, tissue, noise, floor)
    small = _make_maps(found, tissue, method, quality)

    reach = window.enlarge(tissue.covered.astype(np.float32), 0) > 0.5
    if intensity.clipped is not None:
        reach &= ~intensity.clipped
    maps = {
        name: np.where(reach, window.enlarge(values, 0), np.nan) for name, values in small.items()
    }
    maps["vessels"] = maps["vessels"] > 0.5
    # Where there is next to no amplitude, its timing is noise.
    least = (
        1.5 * tissue.noise * np.sqrt(8 / rhythms.used.sum()) / np.median(tissue.level[small_lung])
    )
    if "ventilation" in maps:
        maps["ventilation_delay"][maps["ventilation"] < least] = np.nan
    if "perfusion" in maps:
        timed = maps["perfusion"] >= 100 * least
        maps["pulse_phase"] = np.where(timed, np.angle(maps["pulse_phase"]), np.nan)
    maps["mean"] = window.enlarge(tissue.level, frames[len(frames) // 4 :].mean(axis=0, dtype="f4"))
    motion = found.registered.motion.on_finer_pixels(window.origin, window.scale)
    return SliceMaps(maps, quality, motion, found.seen, found.signals)


def _make_maps(
    found: SliceRhythms, tissue: Tissue, method: str, quality: SliceQuality
) -> dict[str, np.ndarray]:
    rhythms, lung = found.rhythms, tissue.lung
    # The methods look only at the lung, its margin and whatever may be a large vessel.
    looked_at = (tissue.covered | (tissue.level > 2.5 * tissue.shading)).ravel()
    series = tissue.series[:, looked_at]
    plain = (lung & (tissue.trust >= np.percentile(tissue.trust[lung], 30))).ravel()[looked_at]

    def as_picture(values: np.ndarray) -> np.ndarray:
        picture = np.zeros(lung.size, np.complex64 if np.iscomplexobj(values) else np.float32)
        picture[looked_at] = values
        return picture.reshape(lung.shape)

    vessels = find_vessels(tissue, pulsing=rhythms.pulse is not None)
    parenchyma = Parenchyma(tissue, vessels)
    maps = {"vessels": vessels.astype(np.float32), "weight": parenchyma.weight}
    parts = {"": rhythms, "_first": rhythms.half(False), "_second": rhythms.half(True)}
    for ending, part in parts.items():
        fitted = METHODS[method](series, part, plain)
        error = tissue.noise * np.sqrt(8 / part.used.sum())
        if rhythms.breath and not quality.no_ventilation:
            # Noise lifts a magnitude image, and flattens its amplitudes by as much.
            breath = _in_step(as_picture(fitted.breath) * tissue.level / tissue.signal**2, tissue)
            noise = error / float(np.median(tissue.signal[lung]))
            denoised = denoise(breath, tissue.trust, noise, tissue.covered)
            maps[f"ventilation{ending}"], phase = _ventilation(denoised, tissue)
            if not ending:
                maps["ventilation_delay"] = 1000 * phase / (2 * np.pi * rhythms.breath.hertz)
                # A small vessel adds to a pixel's signal, but is not diluted by the air.
                breath *= np.exp(np.minimum(parenchyma.excess, 0.3))
                breath -= coil_darkening(found, tissue)
                maps["ventilation_smooth"] = _ventilation(parenchyma.smooth(breath), tissue)[0]
            if not ending and fitted.loop_correlation is not None:
                loops = as_picture(fitted.loop_correlation)
                maps["loop_correlation"] = fill_in(loops, tissue.trust, 0.8)
        if not quality.no_perfusion:
            pulse = _in_step(as_picture(fitted.pulse) / tissue.shading, tissue)
            size, turn = _perfusion(pulse, tissue, vessels, error)
            if quality.too_dark:
                size = _pulse_of_vessels(pulse, tissue, error)
            maps[f"perfusion{ending}"] = 100 * size
            if not ending:
                maps["pulse_phase"] = turn
                own = (pulse * np.exp(-1j * np.angle(turn))).real * tissue.shading / tissue.level
                smooth = np.maximum(parenchyma.smooth(own, _PERFUSION_POWER), 0)
                maps["perfusion_smooth"] = 100 * np.where(vessels | quality.too_dark, size, smooth)
                if not quality.too_dark and (blood := _pulse_of_blood(np.abs(pulse), tissue)):
                    maps["blood_share"] = size / blood
    return maps


def _ventilation(smooth: np.ndarray, tissue: Tissue) -> tuple[np.ndarray, np.ndarray]:
    """Turn relative amplitudes into fractional ventilation, and its phase behind the lung."""
    # A region may fill late. One that empties while the rest fills gets no fresh air.
    phase = np.angle(fill_in(smooth, tissue.trust, 1.5))
    size = np.maximum((smooth * np.exp(-1j * np.clip(phase, -0.8, 1.8))).real, 0)
    return size / (1 + size / 2), phase


def _perfusion(
    amplitude: np.ndarray, tissue: Tissue, vessels: np.ndarray, error: float
) -> tuple[np.ndarray, np.ndarray]:
    """Give the pulse's amplitude, and its smooth complex value, whose angle is the phase."""
    noise = error / float(np.median(tissue.shading[tissue.lung]))
    smooth = denoise(amplitude, tissue.trust, noise, tissue.covered)
    turn = fill_in(smooth, tissue.trust, 2)
    # Along the phase of its surroundings, noise averages out and leaves no floor.
    size = np.maximum((smooth * np.exp(-1j * np.angle(turn))).real, 0)
    return np.where(vessels, np.abs(amplitude), size), turn


def _pulse_of_vessels(amplitude: np.ndarray, tissue: Tissue, error: float) -> np.ndarray:
    """Spread the vessels' pulse over the lung that they supply, where nothing else shows."""
    size = np.sqrt(np.maximum(np.abs(amplitude) ** 2 - 2 * (error / tissue.shading) ** 2, 0))
    return fill_in(size, tissue.covered.astype(np.float32), _SUPPLIED_MM / tissue.pixel_mm)


def _in_step(amplitude: np.ndarray, tissue: Tissue) -> np.ndarray:
    """Turn complex amplitudes so that the lung as a whole has phase 0."""
    common = (amplitude * tissue.trust)[tissue.lung].sum()
    return (amplitude * np.exp(-1j * np.angle(common))).astype(np.complex64)


def _pulse_of_blood(amplitude: np.ndarray, tissue: Tissue) -> float | None:
    """Measure the amplitude inside a large vessel, where a pixel is all blood, if there is one."""
    lung = np.percentile(amplitude[tissue.lung], 70)
    blood = (tissue.level > 2.5 * tissue.shading) & (amplitude > 4 * lung)
    # An edge that the heart moves pulses too, but is thin.
    inside = ndimage.binary_erosion(blood & (tissue.beating > tissue.scatter), np.ones((3, 3)))
    if inside.sum() * tissue.pixel_mm**2 < 40:
        return None
    return float(np.percentile(amplitude[inside], 75))
