"""What an exam's slices tell each other of breath and pulse."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from lobemr.functional.pulse_choice import FASTEST_BPM, SLOWEST_BPM, Expected, aliases
from lobemr.functional.slice_grading import with_advice, with_noise_judged
from lobemr.functional.slice_maps import SliceMaps
from lobemr.functional.slice_rhythms import Seen

_RATES = np.arange(SLOWEST_BPM, FASTEST_BPM + 1.0)
# The spread of the heart rate from slice to slice.
_STRAY_BPM = 7
# In logarithms of likelihood: the weight of a wave that runs outwards, and a lead that settles it.
_OUTWARD, _SETTLED = 4.5, 2
_FEWEST_WITNESSES = 2
# How the names of the other maps begin that are made from the same rhythm.
_MAPS_OF = {"ventilation": "loop", "perfusion": "blood"}


def impossible_timing(found: list[SliceMaps]) -> str:
    """Say why the frames cannot be as far apart as is stated, or return ""."""
    reasons = [each.seen.impossible for each in found if each.seen]
    return max(reasons) if 2 * sum(map(bool, reasons)) > len(reasons) else ""


def settle_rhythms(
    found: list[SliceMaps],
    measure_again: Callable[[int, Expected], SliceMaps],
    recorded_bpm: float | None,
) -> list[SliceMaps]:
    """Settle each slice's heart rate with the help of the others, and number and grade them.

    "pulse_phase" becomes "blood_arrival", and "blood_share" "blood_flow": both need the true rate,
    which may be above what the frames show. `measure_again` maps the slice of that index anew.
    """
    seen = [each.seen for each in found if each.seen and each.seen.pulse_bpm]
    breaths = [rate for each in found if (rate := each.quality.breaths_per_minute)]
    breath = float(np.median(breaths)) if breaths else None
    scores = _score_rates(seen, breath, recorded_bpm)
    usual = float(_RATES[scores.argmax()]) if len(seen) > _FEWEST_WITNESSES else None
    expected = Expected(recorded_bpm or usual)
    settled = []
    for number, each in enumerate(found):
        if expected != Expected(recorded_bpm) and _is_worth_a_second_look(each, expected):
            each = measure_again(number, expected)
        if each.seen and each.seen.pulse_bpm:
            each = _with_true_rate(each, each.seen, scores)
        settled.append(each)
    settled = _without_noisy_maps(settled)
    return [replace(it, quality=with_advice(it.quality, n)) for n, it in enumerate(settled, 1)]


def _without_noisy_maps(found: list[SliceMaps]) -> list[SliceMaps]:
    settled = found.copy()
    # A slice that is ill throughout is as faint as a noisy one, so each is held to the best lung.
    amplitudes = [each.seen.amplitudes for each in settled if each.seen]
    for name, others in _MAPS_OF.items():
        best = np.percentile([each[name][0] for each in amplitudes if each[name][0]] or [0], 75)
        for number, each in enumerate(settled):
            if each.seen and name in each.maps and not each.quality.too_dark:
                contrast = best / each.seen.amplitudes[name][1]
                quality = with_noise_judged(each.quality, name, contrast)
                lost = (name, others) if getattr(quality, f"no_{name}") else ()
                maps = {key: value for key, value in each.maps.items() if not key.startswith(lost)}
                settled[number] = replace(each, maps=maps, quality=quality)
    return settled


def _is_worth_a_second_look(found: SliceMaps, expected: Expected) -> bool:
    if (seen := found.seen) is None:
        return False
    if seen.pulse_bpm:
        return not expected.matches(seen.pulse_bpm, seen.frames_per_minute)
    return any(expected.matches(bpm, seen.frames_per_minute) for bpm in seen.clear_bpm)


def _score_aliases(seen: Seen, outward_weight: float) -> tuple[np.ndarray, np.ndarray]:
    """Score each of a slice's possible heart rates against each of _RATES as the exam's."""
    rates = aliases(seen.pulse_bpm or 0, seen.frames_per_minute)
    rates = rates if len(rates) else np.array([seen.pulse_bpm])
    # Few slices stray far, but some do.
    apart = -2.5 * np.log1p(((np.abs(rates)[:, None] - _RATES) / _STRAY_BPM) ** 2 / 4)
    # Blood runs outwards, and a rate that is mirrored by the frames seems to run inwards.
    return rates, apart + outward_weight * seen.outward * np.sign(rates)[:, None]


def _score_rates(seen: list[Seen], breaths: float | None, recorded_bpm: float | None) -> np.ndarray:
    """Give the log-likelihood of each of _RATES as the exam's heart rate."""
    if recorded_bpm:
        return -0.5 * (np.log(_RATES / recorded_bpm) / 0.02) ** 2
    # From 70 beats at 15 breaths a minute in an adult, to 150 at 60 in an infant.
    usual, spread = (70 * (breaths / 15) ** 0.55, 0.25) if breaths else (85, 0.35)
    prior = -0.5 * (np.log(_RATES / usual) / spread) ** 2
    # The slices share their errors, so together they count as one.
    total = sum(_score_aliases(each, _OUTWARD)[1].max(axis=0) for each in seen)
    return prior + total / max(len(seen), 1)


def _with_true_rate(found: SliceMaps, seen: Seen, exam_scores: np.ndarray) -> SliceMaps:
    rates, scores = _score_aliases(seen, _OUTWARD / 3)
    chosen = scores[:, exam_scores.argmax()].argmax()
    bpm, notes = float(rates[chosen]), found.quality.notes
    scores = (exam_scores + scores).max(axis=1)
    rivals = np.where(rates == bpm, -np.inf, scores)
    if rivals.max() > scores[chosen] - _SETTLED:
        other = abs(rates[rivals.argmax()])
        notes += f" A pulse near {other:.0f} would look the same; --pulse settles it."
    maps = found.maps.copy()
    if "pulse_phase" in maps:
        maps["blood_arrival"] = maps.pop("pulse_phase") / (2 * np.pi) * 60_000 / bpm
    if "blood_share" in maps:
        maps["blood_flow"] = 100 * maps.pop("blood_share") * abs(bpm) / 2
    quality = replace(found.quality, pulse_bpm=abs(bpm), notes=notes.strip())
    return replace(found, maps=maps, quality=quality)
