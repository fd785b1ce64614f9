"""Deciding which maps a slice can give, and saying why not and what to do."""

from dataclasses import replace

import numpy as np

from lobemr.functional.registered_tissue import Tissue
from lobemr.functional.slice_quality import GOOD, LIMITED, SliceQuality, split_sentences
from lobemr.functional.slice_rhythms import SliceRhythms

# In one frame, any series needs the first. Up to the second, it takes many frames to make up.
_LEAST_SNR, _ENOUGH_SNR, _ENOUGH_SNR_OF_MEAN = 2.5, 4.0, 30
# Of the parenchyma over the level that noise alone gives.
_LEAST_OVER_FLOOR = 1.6
# Of the best lung's amplitude over a region's noise. Below the first, the smoothing that
# the noise calls for hides half of all patchy defects.
_LEAST_CONTRAST, _ENOUGH_CONTRAST = 7.5, 12.0
_ENOUGH_BREATHS = 3.5
_HARMLESS_CLIPPING = 0.03
_MORE_SIGNAL = "Repeat {} with more frames, a shorter TE or larger voxels."
_OTHER_TIMING = "Repeat {} with a shorter time between frames."
_UNCLIPPED = "Export {} again without clipping, or repeat it with a lower gain."
# What to do, by the first of these words that a reason holds.
_ADVICE = {
    "by the user": "",
    "--frame-seconds": "",
    "clipped": _UNCLIPPED,
    "too few frames": "Repeat {} with more frames.",
    "held": "Repeat {} over several quiet breaths.",
    "registration": "Repeat {} with the patient lying still.",
    "noise": _MORE_SIGNAL,
    "heart rate": _OTHER_TIMING,
    "no pulse": "Repeat {} with more frames, or give the heart rate with --pulse.",
    "": "Repeat {}.",
}


def grade_slice(found: SliceRhythms, tissue: Tissue, noise: float, floor: float) -> SliceQuality:
    """Judge a registered slice. `noise` and `floor` are those of `measure_noise`."""
    rhythms, lung = found.rhythms, tissue.lung
    snr = float(np.median(tissue.signal[lung])) / noise
    least = np.clip(_ENOUGH_SNR_OF_MEAN / np.sqrt(rhythms.used.sum()), _LEAST_SNR, _ENOUGH_SNR)
    dark = bool(snr < least or np.median(tissue.level[lung]) < _LEAST_OVER_FLOOR * floor)
    quality = SliceQuality(
        frames_used=int(rhythms.used.sum()),
        breaths_per_minute=60 * rhythms.breath.hertz if rhythms.breath else None,
        pulse_bpm=60 * rhythms.pulse.hertz if rhythms.pulse else None,
        travel_mm=found.travel_mm,
        lung_snr=snr,
        misfit_mm=found.misfit_mm,
        too_dark=dark,
        no_ventilation="the parenchyma is as dark as the noise" if dark else found.no_breath,
        no_perfusion=found.no_pulse,
    )
    limits, intensity, breath = [], found.intensity, rhythms.breath
    if breath and quality.has_ventilation and breath.count < _ENOUGH_BREATHS:
        limits.append(f"The ventilation of {{}} rests on very few breaths. {_ADVICE['held']}")
    if breath and quality.has_ventilation and 150 * breath.hertz > found.seen.frames_per_minute:
        limits.append(f"The frames of {{}} miss the ends of many breaths. {_OTHER_TIMING}")
    if rhythms.used.mean() < 0.6:
        limits.append(f"Many frames of {{}} were left out. {_ADVICE['registration']}")
    if intensity.clipped is not None and (
        max(intensity.clipped_share_of_lung, intensity.clipped.mean() / 4) > _HARMLESS_CLIPPING
    ):
        limits.append(f"Bright tissue is clipped in {{}}, so check the lung mask. {_UNCLIPPED}")
    if quality.has_ventilation and not rhythms.pulse:
        limits.append("Without a pulse, small opacities in {} are set aside with the vessels.")
    undone = ["An offset was taken off the values of {}."] * bool(intensity.offset)
    undone += ["The frames of {} were brought to one gain."] * (intensity.gains is not None)
    grade = LIMITED if limits and quality.quality == GOOD else quality.quality
    return replace(quality, quality=grade, notes=" ".join(limits + undone))


def with_noise_judged(quality: SliceQuality, name: str, contrast: float) -> SliceQuality:
    """Withhold or mark the map `name` if the best lung's amplitude is only `contrast` noises."""
    if contrast < _LEAST_CONTRAST and name == "ventilation":
        return replace(quality, quality="", no_ventilation="the breath is too weak for the noise")
    if contrast < _LEAST_CONTRAST:
        return replace(quality, quality="", no_perfusion="the pulse is too weak for the noise")
    if contrast < _ENOUGH_CONTRAST:
        notes = f"{quality.notes} Noise may hide small {name} defects in {{}}. {_MORE_SIGNAL}"
        return replace(quality, quality=LIMITED, notes=notes.strip())
    return quality


def with_advice(quality: SliceQuality, number: int) -> SliceQuality:
    """Give the slice its number, and notes that say what is wrong with it and what to do.

    Until then, "{}" stands for the slice in its notes.
    """
    missing = quality.missing() if quality.quality else {}
    sentences = [f"No {what} in {{}}: {reason}." for what, reason in missing.items()]
    for reason in missing.values():
        sentences.append(next(advice for word, advice in _ADVICE.items() if word in reason))
    notes = " ".join(filter(None, dict.fromkeys(sentences + split_sentences(quality.notes))))
    return replace(quality, number=number, notes=notes.replace("{}", f"slice {number}"))
