"""What an exam's slices tell each other of breath and pulse."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from lobemr.functional.pulse_signal import unfold_pulses
from lobemr.functional.slice_grading import with_advice
from lobemr.functional.slice_maps import SliceMaps
from lobemr.functional.slice_rhythms import Expected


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
    seen = [(n, each.seen.pulse) for n, each in enumerate(found) if each.seen and each.seen.pulse]
    found = found.copy()
    for (number, _), pulse in zip(
        seen, unfold_pulses([each for _, each in seen], recorded_bpm), strict=True
    ):
        maps = found[number].maps.copy()
        if "pulse_phase" in maps:
            turn = (-1 if pulse.reversed else 1) * maps.pop("pulse_phase") / (2 * np.pi)
            maps["blood_arrival"] = turn * 60_000 / pulse.bpm
        if "blood_share" in maps:
            maps["blood_flow"] = 100 * maps.pop("blood_share") * pulse.bpm / 2
        quality = replace(found[number].quality, pulse_bpm=pulse.bpm, notes=pulse.doubt)
        found[number] = replace(found[number], maps=maps, quality=quality)
    return [replace(each, quality=with_advice(each.quality, n)) for n, each in enumerate(found, 1)]
