import numpy as np
import pytest
import SimpleITK as sitk

from lobemr.exams.assembly import with_frames
from lobemr.exams.dicom.identity import identify
from lobemr.exams.reading import read_exam


@pytest.mark.parametrize(
    ("stated", "born", "years"),
    [
        ("009Y", "20000101", 9),
        ("018M", "", 1.5),
        ("", "20150315", 9),
        ("", "20150316", 8),
        ("000Y", "20230901", 0.5),
        ("", "19000101", None),
        ("", "20240315", None),
        ("", "20159999", None),
        ("", "", None),
    ],
)
@pytest.mark.filterwarnings("ignore:Invalid value")
def test_the_age_is_known_to_the_year_and_never_an_anonymisers(scanner, stated, born, years):
    scanner.image(1, 0, PatientAge=stated, PatientBirthDate=born, StudyDate="20240315")
    assert identify(scanner.folder).age_years == years


@pytest.mark.parametrize("layout", ["even", "uneven", "slices on the last axis"])
def test_restacking_equals_reading_at_those_frames(scanner, tmp_path, layout):
    path = scanner.folder
    for series, y in enumerate((0, 10, 30 if layout == "uneven" else 20), start=1):
        scanner.film(series, y)
    if layout.startswith("slices"):
        voxels = np.random.default_rng(0).integers(0, 99, (3, 6, 7, 3)).astype(np.int16)
        image = sitk.GetImageFromArray(voxels, isVector=False)
        image.SetSpacing((12, 2, 2, 0.3))
        sitk.WriteImage(image, path := tmp_path / "series.nii")
    restacked = with_frames(read_exam(path, frames=0), [2, 0, 1])
    expected = read_exam(path, frames=[2, 0, 1])
    assert np.array_equal(restacked.stack.voxels, expected.stack.voxels)
    assert restacked.stack.grid.matches(expected.stack.grid)
    assert (restacked.frames, restacked.sources) == (expected.frames, expected.sources)
