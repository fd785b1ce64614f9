"""Deciding which maps a slice can give, and saying why not and what to do."""

from dataclasses import replace

import numpy as np

from lobemr.functional.registered_tissue import Tissue
from lobemr.functional.slice_quality import GOOD, SliceQuality
from lobemr.functional.slice_rhythms import SliceRhythms

_LEAST_SNR = 4.0
# Of the parenchyma over the level that noise alone gives.
_LEAST_OVER_FLOOR = 1.6


def grade_slice(found: SliceRhythms, tissue: Tissue, noise: float, floor: float) -> SliceQuality:
    """Judge a registered slice. `noise` and `floor` are those of `measure_noise`."""
    rhythms, lung = found.rhythms, tissue.lung
    snr = float(np.median(tissue.signal[lung])) / noise
    dark = bool(snr < _LEAST_SNR or np.median(tissue.level[lung]) < _LEAST_OVER_FLOOR * floor)
    return SliceQuality(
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


def with_advice(quality: SliceQuality, number: int) -> SliceQuality:
    """Give the slice its number, and notes that say what is wrong with it and what to do."""
    sentences = []
    if quality.quality not in (GOOD, ""):
        reasons = dict.fromkeys(filter(None, (quality.no_ventilation, quality.no_perfusion)))
        sentences = [f"In slice {number}, {reason}." for reason in reasons]
        sentences.append(f"Repeat slice {number}.")
    return replace(quality, number=number, notes=" ".join([*sentences, quality.notes]).strip())
