"""How often `lobemr function` finds the true breath and pulse.

    python benchmarks/rhythms.py [simulated] [thinned]

`simulated` scans the CTs that are kept for reporting, as people from infants to adults. `thinned`
leaves frames out of real series until their pulse is aliased. Both need ../shared/data or
LOBEMR_DATA; LOBEMR_CACHE names a folder that keeps the rendered CTs.
"""

import sys
from collections import Counter

import numpy as np
from simulated_cohort import DATA, REPORT_CTS, ct_body

from lobemr.exams.assembly import assemble_exam
from lobemr.functional.exam_maps import compute_maps
from lobemr.images.image_files import read_series, read_volume
from lobemr.images.series import TimeSeries
from lobemr.phantom.simulated_scan import BreathingChest, Physiology, Protocol
from lobemr.phantom.simulation import Patient

_EXAMS = 48


def verdict(found: float | None, true: float, share: float) -> str:
    return "none" if found is None else "right" if abs(found / true - 1) < share else "wrong"


def simulated() -> None:
    random, counts = np.random.default_rng(2024), Counter[str]()
    for number in range(_EXAMS):
        age = random.uniform()
        breaths = 14 * np.exp(random.normal(1.4 * (1 - age), 0.2))
        pulse = min(68 * np.exp(random.normal(0.8 * (1 - age), 0.16)), 195)
        patient = Patient(
            breaths,
            pulse,
            unevenness=random.uniform(0.03, 0.3),
            hysteresis_s=min(0.2, 3 / breaths),
            pulse_drift=random.uniform(0.02, 0.2),
            coughs=number % 2,
        )
        size = 0.45 + 0.55 * age
        protocol = Protocol(
            slices=6,
            frames=random.choice([80, 120, 160]),
            pixels=96,
            pixel_mm=3.8 * size**0.7,
            frame_seconds=random.choice([0.15, 0.25, 0.3, 0.3, 0.4, 0.5]),
            snr=random.uniform(8, 20),
        )
        physiology = Physiology(
            random.uniform(0.1, 0.22), random.uniform(5, 10), heart_push_mm=random.uniform(1, 5)
        )
        body = ct_body(REPORT_CTS[number * len(REPORT_CTS) // _EXAMS]).scaled(size)
        tidal = np.clip(random.normal(1, 0.25, protocol.slices), 0.4, 1.8)
        exam = BreathingChest(body, physiology=physiology).scan(protocol, patient, tidal, number)
        middle = 15 + np.abs(exam.breath[:, 15:45]).argmin(axis=1)
        maps = compute_maps(assemble_exam([exam.series], middle.tolist()), exam.truth.lobes)
        for each in filter(lambda each: each.quality, maps.slices):
            noted = ", with a note" * ("would look the same" in each.notes)
            counts[f"breath {verdict(each.breaths_per_minute, breaths, 0.25)}"] += 1
            counts[f"pulse {verdict(each.pulse_bpm, pulse, 0.1)}{noted}"] += 1
            counts.update(f"no {what}: {why}" for what, why in each.missing().items())
    for outcome, count in sorted(counts.items()):
        print(f"| {outcome} | {count} |")


def thinned() -> None:
    print("| Series | Pulse, by seconds between frames |")
    for name in ("ii29", "ps11", "qn76"):
        folder = DATA / "mr" / f"ovgu-sag-{name}"
        series = read_series(folder / "image.nii.gz")
        cells = []
        for step in range(1, 6):
            part = TimeSeries(series.frames[::step], series.grid, series.times[::step])
            mask = read_volume(folder / "inside-lung.nii.gz")
            (found,) = compute_maps(assemble_exam([part]), mask).slices
            rate = f"{found.pulse_bpm:.0f}" if found.pulse_bpm else found.no_perfusion
            cells.append(f"{part.times[1] - part.times[0]:.2f}: {rate}")
        print(f"| {folder.name} | {'; '.join(cells)} |")


if __name__ == "__main__":
    for part in (simulated, thinned):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
