"""Breath and pulse at awkward rates, and frames as exports spoil them."""

import functools

import numpy as np
import pytest

from lobemr.exams.assembly import assemble_exam
from lobemr.functional.breath_signal import find_breath
from lobemr.functional.exam_maps import MissingTimesError, Settings, compute_maps
from lobemr.functional.exam_rhythms import settle_rhythms
from lobemr.functional.pulse_choice import AT_NYQUIST, NO_PULSE, Expected, choose_pulse
from lobemr.functional.pulse_signal import find_pulses
from lobemr.functional.slice_maps import SliceMaps
from lobemr.functional.slice_quality import SliceQuality, grade_exam
from lobemr.functional.slice_rhythms import Seen
from lobemr.images.series import TimeSeries
from lobemr.phantom.lung_disease import Disease
from lobemr.phantom.simulated_scan import BreathingChest, Physiology, Protocol
from lobemr.phantom.simulation import Patient
from lobemr.phantom.tissue_model import generated_body

ADULT = Patient(16, 74)
HELD = {"ventilation": 0.0, "front_wall_mm": 0.0, "side_wall_mm": 0.0}
body = functools.cache(generated_body)


@functools.cache
def scan(patient=ADULT, size=1.0, slices=1, frames=110, seconds=0.3, snr=15, **physiology):
    """The left lower lobe keeps a fifth of its function."""
    ill = body().lobes == 2
    chest = BreathingChest(body().scaled(size), Disease(ill, ill, 0.2), Physiology(**physiology))
    protocol = Protocol(slices, frames, 96, 3.8 * size**0.7, frame_seconds=seconds, snr=snr)
    return chest.scan(protocol, patient)


def maps_of(exam, frames=None, times=None, **settings):
    frames = exam.series.frames if frames is None else frames
    series = TimeSeries(frames, exam.series.grid, exam.series.times if times is None else times)
    middle = 12 + np.abs(exam.breath[:, 12:40]).argmin(axis=1)
    lobes = exam.truth.lobes
    return compute_maps(assemble_exam([series], middle.tolist()), lobes, Settings(**settings))


def levels(exam, maps, name):
    """The medians of healthy and of ill lung, over the true one of healthy lung."""
    tissue = (exam.truth.lobes.voxels > 0) & (maps.vessels.voxels == 0)
    ours, ill = getattr(maps, name).voxels, exam.defects.voxels > 0
    true = np.median(getattr(exam, name).voxels[tissue & ~ill])
    return [np.nanmedian(ours[tissue & part]) / true for part in (~ill, ill)]


def assert_right(exam, maps, *names):
    for name in names:
        healthy, ill = levels(exam, maps, name)
        assert healthy == pytest.approx(1, abs=0.25) and ill < 0.5 * healthy


@pytest.mark.parametrize(
    ("patient", "size", "seconds"),
    [
        pytest.param(Patient(64, 150, hysteresis_s=0.04), 0.5, 0.3, id="infant"),
        pytest.param(Patient(16, 170), 1, 0.3, id="folded to twice the breath"),
        pytest.param(Patient(20, 180), 1, 0.3, id="folded onto the breath"),
        pytest.param(Patient(22, 100), 0.7, 0.3, id="at the Nyquist limit"),
        pytest.param(Patient(16, 80), 1, 0.6, id="slow frames"),
    ],
)
def test_both_rates_and_maps_are_found(patient, size, seconds):
    exam = scan(patient, size, seconds=seconds)
    maps = maps_of(exam)
    assert maps.slices[0].breaths_per_minute == pytest.approx(patient.breaths_per_minute, rel=0.12)
    assert maps.slices[0].pulse_bpm == pytest.approx(patient.pulse_bpm, rel=0.05)
    assert_right(exam, maps, "ventilation", "perfusion")


@pytest.mark.parametrize("bpm", [170, 110])
def test_the_heart_is_not_taken_for_a_held_breath(bpm):
    exam = scan(Patient(16, bpm), heart_push_mm=4, **HELD)
    maps = maps_of(exam)
    assert "held" in maps.slices[0].no_ventilation and np.isnan(maps.ventilation.voxels).all()
    assert maps.slices[0].pulse_bpm == pytest.approx(bpm, rel=0.05)
    assert_right(exam, maps, "perfusion")


def test_a_pulse_that_never_leaves_the_nyquist_limit_is_withheld():
    (quality,) = maps_of(scan(Patient(22, 100, pulse_drift=0.005))).slices
    assert (quality.quality, quality.no_perfusion) == ("limited", AT_NYQUIST)
    assert "Repeat slice 1 with a shorter time" in quality.notes


def test_a_recorded_pulse_picks_among_the_rates_that_look_alike():
    for recorded, rate in ((70, 74), (120, 126)):
        (quality,) = maps_of(scan(), pulse_bpm=recorded).slices
        assert quality.pulse_bpm == pytest.approx(rate, abs=3) and not quality.notes


def test_a_weak_pulse_in_few_noisy_frames_is_withheld():
    maps = maps_of(scan(slices=3, frames=44, snr=8, perfusion=2.5))
    assert np.isnan(maps.perfusion.voxels).all() and np.isnan(maps.blood_arrival.voxels).all()
    quality, notes, _ = grade_exam(maps.slices)
    assert quality == "limited" and "too weak for the noise" in notes and "more frames" in notes


def test_a_long_series_makes_up_for_an_snr_of_4():
    exam = scan(slices=3, frames=160, snr=3.7)
    maps = maps_of(exam)
    assert all(each.has_ventilation for each in maps.slices)
    assert_right(exam, maps, "ventilation")


def test_a_slice_with_no_perfusion_is_not_taken_for_a_noisy_one():
    exam = scan(slices=4)
    frames, still = exam.series.frames.copy(), scan(slices=4, perfusion=0.8).series.frames
    frames[:, 1] = still[:, 1]
    assert maps_of(exam, frames).slices[1].has_perfusion


def test_a_pause_is_no_slow_breath():
    exam = scan()
    times = exam.series.times + 27 * (np.arange(110) >= 60)
    maps = maps_of(exam, times=times)
    assert maps.slices[0].breaths_per_minute == pytest.approx(16, rel=0.12)
    assert maps.slices[0].pulse_bpm == pytest.approx(74, abs=3)
    assert_right(exam, maps, "ventilation", "perfusion")

    times = 0.3 * np.arange(160)
    breathed = times - np.clip(times - 11.25, 0, 27)
    breath = find_breath(-np.cos(2 * np.pi * 16 / 60 * breathed), times, times >= 0)
    assert 60 * breath.hertz == pytest.approx(16, rel=0.1)


@pytest.mark.parametrize(
    ("spoil", "note"),
    [
        (lambda f: np.rint(4095 * f / f.max(axis=(2, 3), keepdims=True)), "one gain"),
        (lambda f: f * np.random.default_rng(0).uniform(0.6, 1.4, (len(f), 1, 1, 1)), "one gain"),
        (lambda f: f + 1000, "offset"),
        (lambda f: f - 1024, "offset"),
        (lambda f: np.minimum(f, np.percentile(f, 80)), "clipped"),
    ],
)
def test_spoilt_intensities_give_the_clean_maps_and_a_note(spoil, note):
    exam = scan()
    clean, maps = maps_of(exam), maps_of(exam, spoil(exam.series.frames.astype(np.float32)))
    assert note in maps.slices[0].notes and note not in clean.slices[0].notes
    for name in ("ventilation", "perfusion"):
        assert levels(exam, maps, name) == pytest.approx(levels(exam, clean, name), abs=0.12)


@pytest.mark.parametrize("stated", [0.003, 0.04, 0.09])
def test_a_tr_as_the_frame_time_is_refused(stated):
    with pytest.raises(MissingTimesError, match=r"probably the TR.*--frame-seconds"):
        maps_of(scan(), times=stated * np.arange(110))


def test_a_series_that_is_really_fast_is_not():
    held = scan(Patient(16, 120), seconds=0.04, heart_push_mm=4, **HELD)
    assert maps_of(held).slices[0].pulse_bpm == pytest.approx(120, rel=0.05)


def test_the_signals_show_both_rhythms():
    exam = scan()
    (signals,) = maps_of(exam).signals
    used = signals.used
    assert np.corrcoef(signals.breathing[used], exam.breath[0, used])[0, 1] > 0.95
    fast = signals.per_minute > 55
    assert signals.per_minute[signals.spectrum.argmax()] == pytest.approx(16, abs=3)
    assert signals.per_minute[fast][signals.spectrum[fast].argmax()] == pytest.approx(74, abs=4)
    assert 1 < signals.cardiac[used].std() < 6


def pulse_in(seed, bpm, second_harmonic, size=1.0, expected=None):
    """Look for a wandering pulse in 40 noisy regions. Give any reason, and the agreement."""
    random, times = np.random.default_rng(seed), 0.3 * np.arange(140)
    phase = 2 * np.pi * bpm / 60 * times + np.cumsum(random.normal(0, 0.2, 140))
    late = phase[:, None] - random.normal(0, 0.5, 40)
    waves = np.cos(late) + second_harmonic * np.cos(2 * late) * (np.arange(40) % 2)
    series = np.float32(size * waves + random.normal(0, 1, late.shape))
    used, known = times >= 0, np.ones((140, 1))
    rhythms = find_pulses(series, times, used, known, known[:, :0])
    pulse, reason = choose_pulse(rhythms, times, used, None, Expected(expected))
    signs = np.array([[1], [-1]])
    return reason, pulse and np.abs(np.exp(1j * (pulse.phase + signs * phase)).mean(axis=1)).max()


@pytest.mark.parametrize("bpm", [45, 58, 75, 88, 115, 142, 160, 175, 188])
def test_a_strong_second_harmonic_is_not_taken_for_the_pulse(bpm):
    assert pulse_in(bpm, bpm, second_harmonic=1.6)[1] > 0.9


def test_a_faint_pulse_as_slow_as_a_breath_counts_only_if_it_is_expected():
    assert pulse_in(1, 175, 0, size=0.33)[0] == NO_PULSE
    assert pulse_in(1, 175, 0, size=0.33, expected=170)[1] > 0.8


def test_only_a_slice_that_disagrees_with_the_others_is_measured_again():
    def showing(bpm):
        seen = Seen(200, bpm, [], 0.5, "", {"ventilation": (0, 0), "perfusion": (0, 0)})
        return SliceMaps({}, SliceQuality(breaths_per_minute=16), seen=seen)

    asked = []
    again = lambda *about: asked.append(about) or showing(77)  # noqa: E731
    found = settle_rhythms([showing(bpm) for bpm in (72, 75, 20, 74)], again, None)
    assert asked == [(2, Expected(pytest.approx(74, abs=2)))]
    assert [each.quality.pulse_bpm for each in found] == [72, 75, 77, 74]


def test_noise_is_never_a_pulse():
    assert {pulse_in(seed, 70, 0, size=0)[0] for seed in range(40)} == {NO_PULSE}


def test_without_a_pulse_the_vessels_are_still_set_aside():
    exam = scan()
    # Frames from many heartbeats, sorted by breath alone, as in a 4D series.
    order = 14 + np.argsort(exam.breath[0, 14:]).reshape(-1, 6)
    shuffled = np.arange(110)
    shuffled[order] = np.random.default_rng(0).permuted(order, axis=1)
    maps = maps_of(exam, exam.series.frames[shuffled])
    assert "no pulse" in maps.slices[0].no_perfusion and "opacities" in maps.slices[0].notes
    vessels = (maps_of(exam).vessels.voxels > 0) & (exam.truth.lobes.voxels > 0)
    assert maps.vessels.voxels[vessels].mean() > 0.9
