"""One generated slice, whose maps are known, filmed in many ways."""

import functools
from dataclasses import replace

import numpy as np
import pytest

from lobemr.functional.amplitude_methods import METHODS
from lobemr.functional.slice_maps import measure_slice
from lobemr.phantom import breathing_exam
from lobemr.phantom.simulation import Patient

CALM = Patient(unevenness=0.05, pulse_drift=0.01)
CHILD = Patient(26, 112, unevenness=0.2, coughs=1)


@functools.cache
def filmed(patient=CALM):
    return breathing_exam(slices=1, frames=110, pixels=96, patient=patient)


def measure(exam, frames=None, **options):
    frames = exam.series.frames[:, 0] if frames is None else frames
    middle = 20 + int(np.abs(exam.breath[0, 20:50]).argmin())
    lung, spacing = exam.truth.lobes.voxels[0] > 0, exam.series.grid.spacing[1:]
    return measure_slice(frames, 0.3 * np.arange(len(frames)), lung, middle, spacing, **options)


def agreement(exam, found, name):
    """The correlation with the truth, and the ratio of the healthy lung's medians."""
    tissue = (exam.truth.lobes.voxels[0] > 0) & ~found.maps["vessels"]
    ours, true = found.maps[f"{name}_smooth"], getattr(exam, name).voxels[0]
    healthy = tissue & (exam.defects.voxels[0] == 0)
    ratio = np.median(ours[healthy]) / np.median(true[healthy])
    return np.corrcoef(ours[tissue], true[tissue])[0, 1], ratio


@pytest.mark.parametrize("method", METHODS)
def test_each_method_finds_the_known_maps(method):
    found = measure(filmed(), method=method)
    for name in ("ventilation", "perfusion"):
        correlation, ratio = agreement(filmed(), found, name)
        assert correlation > 0.75
        assert ratio == pytest.approx(1, abs=0.12 if method == "tracked" else 0.3)
    assert ("loop_correlation" in found.maps) == (method == "preful")


def test_a_childs_uneven_breath_cough_and_fast_pulse():
    found = measure(filmed(CHILD))
    assert agreement(filmed(CHILD), found, "ventilation")[0] > 0.85
    assert agreement(filmed(CHILD), found, "perfusion")[0] > 0.75
    breaths = np.flatnonzero(np.diff((filmed(CHILD).breath[0] > 0).astype(int)) > 0)
    true = 60 / (0.3 * np.diff(breaths).mean())
    assert found.quality.breaths_per_minute == pytest.approx(true, rel=0.15)
    assert found.quality.pulse_bpm == pytest.approx(200 - 112, abs=4)


def test_gain_and_coil_shading_change_neither_map():
    exam = filmed()
    shaded = exam.series.frames[:, 0] * np.exp(np.linspace(-0.5, 0.5, 96)) * 7
    plain, other = measure(exam).maps, measure(exam, shaded).maps
    lung = (exam.truth.lobes.voxels[0] > 0) & (exam.defects.voxels[0] == 0)
    for name in ("ventilation", "perfusion"):
        for side in (np.s_[:, :48], np.s_[:, 48:]):
            expected = np.median(plain[name][side][lung[side]])
            assert np.median(other[name][side][lung[side]]) == pytest.approx(expected, rel=0.05)


def test_blank_frames_and_a_shift_of_the_body_are_survived():
    exam = filmed()
    frames = exam.series.frames[:, 0].astype(np.float32)
    frames[75:] = np.roll(frames[75:], (2, -2), axis=(1, 2))
    frames[60], frames[61] = 0, np.nan
    found = measure(exam, frames)
    assert agreement(exam, found, "ventilation")[0] > 0.85
    assert found.quality.frames_used <= measure(exam).quality.frames_used - 2


def test_a_film_that_is_zero_around_the_lung_gives_no_wild_values():
    exam = filmed()
    found = measure(exam, exam.series.frames[:, 0] * (exam.truth.lobes.voxels > 0))
    assert agreement(exam, found, "ventilation")[1] == pytest.approx(1, abs=0.25)


def test_registration_moves_the_diaphragm_back_and_leaves_the_wall():
    exam = filmed()
    motion = measure(exam).motion
    deepest = 20 + int(exam.breath[0, 20:].argmax())
    down = motion.displacement(deepest, (96, 96))[0] * exam.series.grid.spacing[1]
    rows, columns = np.nonzero(exam.truth.lobes.voxels[0] > 0)
    row = int(np.percentile(rows, 80))
    edge = columns[rows == row].min()
    # With two lobes partly dead, this diaphragm moves about 4 mm from mid-breath.
    assert down[row, edge + 2] > 3 > 2.5 > abs(down[row, edge - 6])


def test_a_held_breath_gives_perfusion_alone():
    exam = filmed()
    # One frame's anatomy, with the pulse of the others.
    still = exam.series.frames[20:, 0].mean(axis=0)
    beat = 1 + 0.04 * np.cos(2.2 * np.arange(80))[:, None, None] * (exam.truth.lobes.voxels > 0)
    found = measure(exam, still * beat + np.random.default_rng(0).normal(0, 6, (80, 96, 96)))
    assert "held" in found.quality.no_ventilation and "ventilation" not in found.maps
    assert found.quality.pulse_bpm == pytest.approx(2.2 / 0.3 / (2 * np.pi) * 60, abs=1)


def test_no_pulse_gives_ventilation_alone():
    exam = filmed(replace(CALM, pulse_bpm=0))
    found = measure(exam)
    assert "no pulse" in found.quality.no_perfusion and "perfusion" not in found.maps
    assert agreement(exam, found, "ventilation")[0] > 0.85


def test_a_pulse_on_a_harmonic_of_the_breath_is_not_measured():
    exam = filmed(Patient(24, 72, unevenness=0, pulse_drift=0))
    found = measure(exam)
    assert agreement(exam, found, "ventilation")[1] == pytest.approx(1, abs=0.12)
    assert "harmonic" in found.quality.no_perfusion and "perfusion" not in found.maps


def test_parenchyma_as_dark_as_the_noise_gives_no_ventilation():
    exam = filmed()
    noise = np.random.default_rng(0).normal(0, 55, (2, 110, 96, 96))
    found = measure(exam, np.hypot(exam.series.frames[:, 0] + noise[0], noise[1]))
    assert found.quality.too_dark and "ventilation" not in found.maps


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda frames: frames[:30], "too few frames"),
        (lambda frames: 0 * frames, "blank"),
        (lambda frames: np.minimum(frames, 100), "clipped"),
        (
            lambda frames: np.array(
                [np.roll(frame, (n * 7 % 23, n * 5 % 19), (0, 1)) for n, frame in enumerate(frames)]
            ),
            "registration failed",
        ),
    ],
)
def test_a_slice_that_cannot_be_measured_says_why(spoil, reason):
    found = measure(filmed(), spoil(filmed().series.frames[:, 0]))
    assert not found.maps
    assert reason in found.quality.no_ventilation and reason in found.quality.no_perfusion
