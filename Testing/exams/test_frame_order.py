"""Frames and their times are right, or refused, however an export has split or marked them."""

import json

import nibabel
import numpy as np
import pytest

from lobemr.errors import InputError
from lobemr.exams.reading import read_exam
from lobemr.exams.slice_files import find_slice_files

COUNT = 16


def clock(seconds):
    return f"10{seconds // 60:02.0f}{seconds % 60:06.3f}"


def export(scanner, change, start=0):
    """Write two slices of frames 0.3 s apart, once for each set of tags that `change` gives."""
    for series, frame in np.ndindex(2, COUNT):
        for tags in change(series, frame):
            usual = {"AcquisitionTime": clock(start + 20 * series + 0.3 * frame)}
            scanner.image(series + 1, 10 * series, frame, **usual | tags)


EXPORTS = {
    "sent twice": lambda s, n: [{}, {}],
    "sent twice and renumbered": lambda s, n: [{}, {"InstanceNumber": 100 + n}],
    "sent twice as another series": lambda s, n: [{}, {"SeriesInstanceUID": f"1.9.{s}"}],
    "a series a frame": lambda s, n: [
        {"SeriesNumber": 5001 + n, "SeriesInstanceUID": f"1.8.{s}.{n}", "InstanceNumber": 1}
    ],
    "a series a frame, with no clock": lambda s, n: [
        {"SeriesNumber": 5001 + n, "InstanceNumber": s, "AcquisitionTime": None}
    ],
    "a series UID a frame": lambda s, n: [{"SeriesInstanceUID": f"1.8.{s}.{n}"}],
    "a study a frame": lambda s, n: [
        {"StudyInstanceUID": f"1.7.{n}", "SeriesInstanceUID": f"1.8.{s}"}
    ],
    "a study and a series a frame": lambda s, n: [{"StudyInstanceUID": f"1.7.{n}"}],
    "a trigger time by beat": lambda s, n: [
        {"AcquisitionTime": "100000", "TriggerTime": 300 * n % 814}
    ],
}


@pytest.mark.parametrize("kind", EXPORTS)
def test_each_frame_is_read_once_and_in_order(scanner, kind):
    export(scanner, EXPORTS[kind])
    exam = read_exam(scanner.folder, frames=0)
    assert exam.notes == ()
    for number, film in zip((100, 200), exam.films, strict=True):
        assert film.read_frames()[:, 0, 0].tolist() == list(range(number, number + COUNT))
        assert (film.times is None) == ("no clock" in kind or "trigger" in kind)
        times = film.times_at(0.3 if film.times is None else None)
        assert times == pytest.approx(0.3 * np.arange(COUNT))


def test_two_acquisitions_that_are_split_by_frame_are_not_joined(scanner):
    for take in (1, 2):
        export(scanner, lambda s, n, t=take: [{"SeriesNumber": 100 * t + n}], start=300 * take)
    with pytest.raises(InputError, match="2 candidate exams"):
        read_exam(scanner.folder)


def test_a_given_frame_time_counts_the_lost_frames(scanner):
    export(scanner, lambda s, n: [{"AcquisitionTime": "100000"}] * (n not in (3, 4, 9)))
    exam = read_exam(scanner.folder, frames=0)
    kept = exam.films[0].read_frames()[:, 0, 0] - 100
    assert exam.films[0].times_at(0.5) == pytest.approx(0.5 * kept)
    assert exam.notes[0].endswith(": 6.")


def test_frames_in_no_order_can_be_segmented_but_have_no_times(scanner):
    export(scanner, lambda s, n: [{"AcquisitionTime": "100000", "InstanceNumber": None}])
    film = read_exam(scanner.folder).films[0]
    assert film.frame_count == COUNT
    with pytest.raises(InputError, match="no times or numbers that give their order"):
        film.times_at(0.3)


def test_a_philips_scale_slope_that_differs_by_frame_is_undone(scanner):
    for frame, slope in enumerate([1.0, 1.25, 2.0]):
        dataset = scanner.dataset(1, 0, frame, np.full((6, 8), 400 * slope, np.uint16))
        block = dataset.private_block(0x2005, "Philips MR Imaging DD 001", create=True)
        block.add_new(0x0E, "FL", slope)
        scanner.save(dataset)
    assert read_exam(scanner.folder).films[0].read_frames()[:, 0, 0] == pytest.approx([500] * 3)


def convert(path, y, value=0, step=0.3, shape=(8, 6, 1, 3), **sidecar):
    """Write a coronal slice as dcm2niix does, with its rows from foot to head."""
    affine = np.array([[-2, 0, 0, 8], [0, 0, -8, -y], [0, 3, 0, -9], [0, 0, 0, 1.0]])
    image = nibabel.Nifti1Image(np.full(shape, value, np.int16), affine)
    image.header["pixdim"][4] = step
    image.to_filename(path.with_suffix(".nii.gz"))
    if sidecar:
        path.with_suffix(".json").write_text(json.dumps(sidecar))
    return path.with_suffix(".nii.gz")


@pytest.mark.parametrize(
    ("step", "sidecar", "expected"),
    [
        (0.04, {"RepetitionTime": 0.3, "RepetitionTimeExcitation": 0.04}, [0, 0.3, 0.6]),
        (1, {"RepetitionTime": 0.3}, [0, 0.3, 0.6]),
        (0.3, {"RepetitionTime": 0.04}, [0, 0.3, 0.6]),
        (1, {"VolumeTiming": [2, 2.3, 2.9]}, [0, 0.3, 0.9]),
        (0.3, {"VolumeTiming": "soon"}, [0, 0.3, 0.6]),
        (0.0015, {"RepetitionTime": 0.0015}, None),
    ],
)
def test_a_sidecar_gives_the_frame_time(tmp_path, step, sidecar, expected):
    times = read_exam(convert(tmp_path / "a", 0, step=step, **sidecar)).films[0].times
    assert times is None if expected is None else times == pytest.approx(expected)


def test_a_folder_of_one_nifti_for_each_slice_is_one_exam(tmp_path):
    for n, y in enumerate([30, 0, 10, 20]):
        said = {"SeriesNumber": n + 4, "AcquisitionTime": f"9:0{n}:0.5"}
        convert(tmp_path / f"ufssfp_{n}", y, y, **said)
        convert(tmp_path / f"ufssfp_{n}_ph", y, 99, ImageType=["ORIGINAL", "P", "PHASE"], **said)
    convert(tmp_path / "t2", 0, shape=(8, 6, 5), SeriesNumber=2)
    exam = read_exam(tmp_path)
    assert exam.stack.voxels[:, 0, 0].tolist() == [0, 10, 20, 30]
    assert exam.stack.grid.to_ras([3, 1, 1]) == pytest.approx([6, -30, -6])
    assert exam.notes == ("Used: 4 NIfTI files of one slice each. Images left out: 5.",)
    assert read_exam(tmp_path, series="dicom:5-6").stack.voxels[:, 0, 0].tolist() == [0, 10]


@pytest.mark.parametrize(
    ("places", "clocks", "is_one"),
    [
        ([0, 10, 20], None, True),
        ([0, 13, 20], None, False),
        ([0, 0, 0], None, False),
        ([0, 10, 20], ["09:00:00", "10:00:00", "11:00:00"], False),
    ],
)
def test_a_cohort_of_single_slices_is_not_one_exam(tmp_path, places, clocks, is_one):
    for n, y in enumerate(places):
        convert(tmp_path / f"{n}", y, **({"AcquisitionTime": clocks[n]} if clocks else {}))
    assert len(find_slice_files(tmp_path)) == 3 * is_one
