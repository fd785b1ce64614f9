"""Choosing among the series of a whole visit."""

import json

import numpy as np
import pytest

from lobemr.cli.main import main
from lobemr.errors import InputError
from lobemr.exams.dicom.choice import SeveralExamsError
from lobemr.exams.reading import read_exam
from lobemr.exams.series_option import parse_series

AXIAL, SAGITTAL = [1, 0, 0, 0, 1, 0], [0, 1, 0, 0, 0, -1]


def still(scanner, series, description, step=20, **tags):
    plane = tags.get("ImageOrientationPatient", [1, 0, 0, 0, 0, -1])
    for n in range(6):
        position = (step * n * np.cross(plane[:3], plane[3:])).tolist()
        path = scanner.image(
            series, 0, SeriesDescription=description, ImagePositionPatient=position, **tags
        )
    return path


def breathing(scanner, series, slices=2, step=0.3, first_y=0, frames=12, **tags):
    for n, frame in np.ndindex(slices, frames):
        clock = f"10{n:02}{step * frame:06.3f}"
        scanner.image(series + n, first_y + 10 * n, frame, AcquisitionTime=clock, **tags)


def used(scanner, **options):
    voxels = read_exam(scanner.folder, frames=0, **options).stack.voxels
    return sorted(set((voxels[:, 0, 0] // 100).tolist()))


@pytest.fixture
def visit(scanner):
    still(scanner, 1, "localizer_cor", SliceThickness=1)
    scanner.t2 = still(scanner, 2, "Weber T2 HASTE cor")
    still(scanner, 3, "UTE", SliceThickness=1.5, ImageOrientationPatient=AXIAL)
    return scanner


def test_the_time_series_is_taken_and_named_without_free_text(visit):
    breathing(visit, 4, SeriesDescription="Weber ufSSFP")
    exam = read_exam(visit.folder)
    assert exam.description == "ufSSFP, time series, coronal, 2 slices, 12 frames, DICOM series 4-5"
    left_out = "Left out: DICOM series 1-3 (localiser, still image)."
    assert exam.notes == (f"Used: {exam.description}. {left_out}",)


@pytest.mark.parametrize(
    "rival",
    [
        {"step": 0.03, "SeriesDescription": "cine"},
        {"MRAcquisitionType": "3D", "SeriesDescription": "TWIST"},
        {"ContrastBolusAgent": "Gadovist", "SeriesDescription": "first pass"},
        {"ImageType": ["DERIVED", "PRIMARY"]},
        {"ImagedNucleus": "129Xe", "SeriesDescription": "washout"},
        {"ImageOrientationPatient": SAGITTAL, "slices": 1},
    ],
)
def test_other_series_with_frames_give_way_to_the_free_breathing_one(scanner, rival):
    breathing(scanner, 1, **rival)
    breathing(scanner, 4)
    assert used(scanner) == [4, 5]


def test_a_slice_that_was_broken_off_gives_way_to_its_repeat(scanner):
    for series, y, frames in ((1, 0, 40), (2, 10, 15), (3, 10, 40), (4, 20, 40)):
        scanner.film(series, y, frames)
    assert used(scanner) == [1, 3, 4]
    assert used(scanner, series="dicom:2") == [1, 2, 4]


def test_with_no_time_series_the_finest_image_of_the_chest_is_taken(visit):
    still(visit, 4, "T2", SliceThickness=0.5, BodyPartExamined="HEAD")
    still(visit, 5, "129Xe vent", SliceThickness=0.5)
    still(visit, 6, "T1 apex", step=1, SliceThickness=0.5)
    breathing(visit, 7, step=0.03)
    assert used(visit) == [3]


def test_only_a_real_tie_asks(visit):
    still(visit, 4, "UTE expiration", SliceThickness=1.6, ImageOrientationPatient=AXIAL)
    with pytest.raises(SeveralExamsError, match="2 candidate exams"):
        used(visit)
    breathing(visit, 5)
    assert used(visit) == [5, 6]
    breathing(visit, 7, SeriesDescription="after salbutamol")
    with pytest.raises(SeveralExamsError, match="2 candidate exams"):
        used(visit)


@pytest.mark.parametrize("other", [{"PatientID": "other"}, {"StudyDate": "20250101"}])
def test_another_visits_time_series_is_never_preferred(visit, other):
    breathing(visit, 4, **other)
    with pytest.raises(SeveralExamsError):
        used(visit)


def test_a_localiser_is_used_only_when_it_is_named(scanner):
    path = still(scanner, 1, "Survey")
    with pytest.raises(InputError, match="only localisers"):
        used(scanner)
    assert used(scanner, series=1) == used(scanner, containing=path) == [1]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1", [2]),
        ("dicom:3", [3]),
        ("DICOM 5", [4, 5, 6]),
        ("dicom:4,6", [4, 6]),
        ("dicom: 4 - 8", [4, 5, 6, 7, 8]),
        ("haste", [2]),
        ("t2*cor", [2]),
        ("cor", [2]),
        ("[back]", [7, 8]),
    ],
)
def test_a_series_is_chosen_by_place_dicom_number_or_description(visit, text, expected):
    breathing(visit, 4, slices=3)
    breathing(visit, 7, first_y=30, SeriesDescription="ufSSFP [back]")
    assert used(visit, series=json.loads(json.dumps(parse_series(text)))) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("dicom:2,9", "DICOM series 9 is not here"),
        ("localizer", "No series description"),
        ("dicom:x", "as in dicom:4"),
        ("dicom:5-2", "as in dicom:4"),
    ],
)
def test_a_choice_that_names_nothing_is_refused(visit, text, cause):
    with pytest.raises(InputError, match=cause):
        used(visit, series=text)


def test_a_file_chooses_its_exam_and_the_command_says_which(visit, tmp_path, capsys):
    breathing(visit, 4)
    assert used(visit, containing=visit.t2) == [2]
    assert main(["stack", str(visit.folder), "--series", "T2", "-o", str(tmp_path / "a.nii")]) == 0
    assert "Used: HASTE T2, still image, coronal" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("tags", "gone", "said"),
    [
        ({}, [], ""),
        ({"NumberOfTemporalPositions": 12, "ImagesInAcquisition": 12}, [], ""),
        ({}, [35], "A slice has 11 frames, where another has 12."),
        ({}, [3, 17], "missing between others"),
        ({"NumberOfTemporalPositions": 12}, [11, 23, 35], "has 11 of its 12 frames"),
        ({"ImagesInAcquisition": 12}, [11, 23, 35], "has 11 of its 12 images"),
    ],
)
def test_an_exam_that_is_still_arriving_shows_it(scanner, tags, gone, said):
    paths = scanner.exam(frames=12, **tags)
    for number in gone:
        paths[number].unlink()
    found = read_exam(scanner.folder).incomplete
    assert said in found and bool(found) == bool(said)
    paths[0].write_bytes(paths[0].read_bytes()[:-9])
    with pytest.raises(InputError, match="truncated"):
        read_exam(scanner.folder)
