import shutil
from pathlib import Path

import numpy as np
import pydicom
import pytest
from pydicom import uid

from lobemr.errors import InputError
from lobemr.exams.dicom import walking
from lobemr.exams.reading import read_exam
from lobemr.phantom import write_exam


def values(folder, frames=0, **options):
    return read_exam(folder, frames=frames, **options).stack.voxels[:, 0, 0].tolist()


def refusal(folder, **options):
    with pytest.raises(InputError) as caught:
        read_exam(folder, **options)
    return str(caught.value)


def test_slices_are_ordered_by_position_and_land_where_their_tags_say(scanner):
    for series, y in ((1, 10), (2, -10), (3, 0)):
        scanner.film(series, y)
    exam = read_exam(scanner.folder, frames=[2, 0, 1])
    assert exam.stack.voxels[:, 0, 0].tolist() == [202, 300, 101]
    assert exam.stack.grid.to_ras([2, 1, 1]) == pytest.approx([6, -10, 3])
    assert exam.stack.grid.voxel_ml == pytest.approx(0.06)  # 10 mm apart, though 8 mm thick.
    assert (exam.frames, exam.frame_counts, exam.notes) == ((2, 0, 1), (3, 3, 3), ())


def test_each_slice_refers_to_the_file_it_came_from(scanner):
    paths = [scanner.image(1, 0, frame, SOPInstanceUID=f"1.9.{frame}") for frame in range(3)]
    (source,) = read_exam(scanner.folder, frames=1).sources
    assert (source.path, source.sop_instance_uid, source.frame_number) == (paths[1], "1.9.1", None)


@pytest.mark.parametrize(
    ("keyword", "times"),
    [
        ("AcquisitionTime", ["095959.9", "100000", "100000.25"]),
        ("AcquisitionTime", ["235959.5", "000000.1", "000001"]),
        ("AcquisitionDateTime", ["20240101235959", "20240102000001", "20240102000002+0100"]),
        ("TriggerTime", [0, 90, 1000]),
        ("TemporalPositionIdentifier", [1, 2, 10]),
        ("ContentTime", ["100000", "100001", "100002"]),
    ],
)
def test_frames_are_ordered_by_time_rather_than_by_instance_number(scanner, keyword, times):
    for frame, number in enumerate([2, 3, 1]):
        scanner.image(1, 0, frame, InstanceNumber=number, **{keyword: times[frame]})
    assert [values(scanner.folder, frame) for frame in range(3)] == [[100], [101], [102]]


def test_nested_folders_copies_and_stray_files_change_nothing(scanner):
    for series in (1, 2):
        for frame in range(3):
            path = scanner.image(series, 10 * series, frame, f"Müller 肺, 1/{series}/a/IM{frame}")
    shutil.copytree(path.parent, scanner.folder / "copy")
    for name, content in {
        "notes.txt": b"hello",
        "empty.dcm": b"",
        "noise.dcm": bytes(128) + b"DICM" + np.random.default_rng(0).bytes(500),
        "viewer.bin": b"\x08\0\0\0" + np.random.default_rng(1).bytes(500),
    }.items():
        (scanner.folder / name).write_bytes(content)
    index = scanner.dataset(9, 0, SOPClassUID=uid.MediaStorageDirectoryStorage)
    del index.PixelData
    dicomdir = scanner.save(index, "DICOMDIR")
    scanner.image(8, 0, SOPClassUID=uid.SecondaryCaptureImageStorage, ImagePositionPatient=None)
    assert values(scanner.folder, 2) == values(dicomdir, 2) == [102, 202]
    assert read_exam(scanner.folder).frame_counts == (3, 3)


def test_one_file_is_read_alone(scanner):
    exam = read_exam(scanner.exam()[4])
    assert exam.stack.voxels.tolist() == np.full((1, 6, 8), 201).tolist()
    assert exam.stack.grid.spacing.tolist() == [8, 3, 2]


def test_localisers_and_derived_series_are_left_out_but_can_be_chosen(scanner):
    scanner.exam(first_series=4)
    for frame, plane in enumerate([[1, 0, 0, 0, 1, 0], [0, 1, 0, 0, 0, -1], [1, 0, 0, 0, 0, -1]]):
        scanner.image(1, 0, frame, SeriesDescription="planning", ImageOrientationPatient=plane)
    scanner.image(2, 30, SeriesDescription="Localizer")
    scanner.image(7, 0, ImageType=["DERIVED", "SECONDARY"])
    scanner.film(8, 0, ImageType=["ORIGINAL", "PRIMARY", "P"])
    assert values(scanner.folder) == [400, 500, 600]
    assert "series 1-2, 7-8" in read_exam(scanner.folder).notes[0]
    assert values(scanner.folder, series=5) == [700]


@pytest.mark.parametrize(
    "second",
    [
        {},
        {"StudyInstanceUID": "1.2.4"},
        {"StudyInstanceUID": "1.2.4", "ImageType": ["DERIVED", "PRIMARY"]},
        {"PatientID": "P4712"},
    ],
)
def test_two_exams_are_listed_without_names_and_either_can_be_chosen(scanner, second):
    scanner.exam()
    scanner.exam(first_series=4, **second)
    message = refusal(scanner.folder)
    assert "--series 1  ufSSFP, coronal, 3 slices, 3 frames, DICOM series 1-3" in message
    assert "--series 2" in message
    assert not any(private in message for private in ("Müller", "Anna", "P471"))
    assert values(scanner.folder, series=1) == [100, 200, 300]
    assert values(scanner.folder, series=2) == [400, 500, 600]
    assert "--series 2" in refusal(scanner.folder, series=3)


@pytest.mark.parametrize("tags", [{"ImageType": ["DERIVED"]}, {"SeriesDescription": "cor loc 1"}])
def test_a_time_series_is_never_passed_over_for_a_still_image(scanner, tags):
    scanner.exam(frames=12, **tags)
    for y in (0, 10, 20):
        scanner.image(9, y, SeriesDescription="T2")
    assert values(scanner.folder) == [100, 200, 300]


def test_two_protocols_with_interleaved_slices_are_not_mixed(scanner):
    for series in range(1, 5):
        scanner.film(series, 10 * series, SeriesDescription=("after", "before")[series % 2])
    assert values(scanner.folder, series=1) == [100, 300]
    assert values(scanner.folder, series=[1, 2]) == [100, 200, 300, 400]


def test_two_patients_are_never_joined(scanner):
    scanner.film(1, 0)
    scanner.film(2, 10, PatientID="other")
    assert "different patients" in refusal(scanner.folder, series=[1, 2])


@pytest.mark.parametrize("names", [("sl 1", "sl 2", "sl 3"), ("front", "middle", "back")])
def test_slices_with_names_and_lengths_of_their_own_make_one_exam(scanner, names):
    for number, name in enumerate(names):
        scanner.film(number + 1, 10 * number, frames=2 + number, SeriesDescription=name)
    assert read_exam(scanner.folder).frame_counts == (2, 3, 4)


def test_a_slice_scanned_again_gives_two_whole_exams_to_choose_from(scanner):
    for series, y in enumerate([0, 10, 10, 20], start=1):
        scanner.film(series, y)
    assert values(scanner.folder, series=1) == [100, 200, 400]
    assert values(scanner.folder, series=2) == [100, 300, 400]


def test_echoes_are_not_taken_for_frames(scanner):
    for echo in (1, 2):
        for y in (0, 10):
            scanner.image(1, y, echo, EchoTime=echo)
    assert "TE 2 ms" in refusal(scanner.folder)
    assert values(scanner.folder, series=2) == [102, 102]


def test_an_exam_survives_an_anonymiser_that_gives_each_file_its_own_uids(scanner):
    for series in (1, 2):
        for frame in range(3):
            scanner.image(series, 10 * series, frame, StudyInstanceUID=f"1.7.{series}.{frame}")
    assert values(scanner.folder, 2) == [102, 202]


def test_a_file_cut_anywhere_is_refused_without_its_name(scanner):
    scanner.exam()
    path = scanner.image(2, 10, 3, "MUELLER_ANNA.MR.IMA")
    whole = path.read_bytes()
    for length in range(133, len(whole) - 4, 13):
        path.write_bytes(whole[:length])
        message = refusal(scanner.folder)
        assert "truncated" in message, length
        assert "MUELLER" not in message


@pytest.mark.parametrize("length", [0, 100, 132])
def test_a_file_too_short_to_be_known_for_dicom_is_noted(scanner, length):
    scanner.exam()
    (scanner.folder / "notes.txt").touch()
    assert read_exam(scanner.folder).notes == ()
    path = scanner.image(2, 10, 3)
    path.write_bytes(path.read_bytes()[:length])
    assert "left out: 1." in read_exam(scanner.folder).notes[0]
    assert "truncated" in refusal(path)


def test_a_truncated_file_of_another_series_does_no_harm(scanner):
    scanner.exam()
    path = scanner.image(9, 0, SeriesDescription="scout")
    path.write_bytes(path.read_bytes()[:-10])
    assert values(scanner.folder) == [100, 200, 300]


@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        ({"ImageOrientationPatient": None}, "lacks its position, orientation or spacing"),
        ({"PixelSpacing": [0, 0]}, "lacks its position, orientation or spacing"),
        ({"Rows": 60000, "Columns": 60000}, "too large"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "MOSAIC"]}, "mosaic"),
    ],
)
def test_unusable_images_are_refused_with_the_cause(scanner, tags, cause):
    scanner.film(1, 0, **tags)
    assert cause in refusal(scanner.folder)


def test_folders_without_dicom_are_refused_with_the_cause(tmp_path, monkeypatch):
    assert "is empty" in refusal(tmp_path)
    assert "does not exist" in refusal(tmp_path / "missing")
    (tmp_path / "exam.zip").write_bytes(b"PK")
    assert "holds no DICOM" in refusal(tmp_path)
    assert "not an image" in refusal(tmp_path / "exam.zip")
    monkeypatch.setattr(walking, "MAX_FILES", 0)
    assert "more than 0 files" in refusal(tmp_path)


def test_refusals_do_not_repeat_a_name_that_may_be_the_patients(tmp_path):
    (folder := tmp_path / "Weber_Hans").mkdir()
    assert "Weber" not in refusal(folder)
    (folder / "Weber.zip").write_bytes(b"PK")
    assert "Weber" not in refusal(folder) + refusal(folder / "Weber.zip")


def test_only_known_terms_of_a_description_are_repeated(scanner):
    scanner.exam(SeriesDescription="Weber_Ute ufssfp cor")
    scanner.exam(first_series=4, SeriesDescription=None, ProtocolName="Weber")
    exam = read_exam(scanner.folder, series=1)
    assert exam.series_name == "series 1-3 ufSSFP"
    assert "weber" not in (refusal(scanner.folder) + repr(exam)).lower()


def test_two_patients_who_were_given_the_same_uids_are_no_copies(tmp_path):
    write_exam(tmp_path / "a", slices=3, frames=1, pixels=16)
    (tmp_path / "b").mkdir()
    for number, file in enumerate(filter(Path.is_file, (tmp_path / "a").rglob("*"))):
        other = pydicom.dcmread(file)
        other.PatientID = "another"
        other.save_as(tmp_path / "b" / str(number))
    with pytest.raises(InputError, match="2 candidate exams"):
        read_exam(tmp_path)
