"""What scanners and converters put into DICOM, on generated files."""

import pickle

import numpy as np
import pytest
from pydicom import uid
from pydicom.dataset import Dataset

from lobemr.errors import InputError
from lobemr.exams.dicom.choice import SeveralExamsError
from lobemr.exams.reading import read_exam, read_map

GE = 0x0043, "GEMS_PARM_01", 0x2F, "SS"
PHILIPS_SCALE = 0x2005, "Philips MR Imaging DD 001", 0x0E, "FL"
SIEMENS_TILES = 0x0019, "SIEMENS MR HEADER", 0x0A, "US"
UIH_TILES = 0x0065, "Image Private Header", 0x50, "DS"


def item(**tags):
    dataset = Dataset()
    dataset.update(tags)
    return dataset


def private(dataset, tag, value):
    group, creator, element, kind = tag
    dataset.private_block(group, creator, create=True).add_new(element, kind, value)
    return dataset


def values(exam):
    return exam.stack.voxels[:, 0, 0].tolist()


def refusal(folder, **options):
    with pytest.raises(InputError) as caught:
        read_exam(folder, **options)
    return str(caught.value)


def assert_magnitude_is_taken(path):
    """The folder holds 100 as magnitude, then 101 to 103 as phase, real and imaginary."""
    exam = read_exam(path)
    assert (values(exam), exam.frame_counts) == ([100, 100], (1, 1))
    assert "imaginary, phase, real" in exam.notes[0]
    others = [read_exam(path, series=number) for number in (2, 3, 4)]
    assert {values(one)[0]: one.notes[0].split()[2] for one in others} == {
        101: "phase",
        102: "real",
        103: "imaginary",
    }


@pytest.mark.parametrize("export", ["plain", "implicit", "second block", "no creator"])
def test_ges_private_tag_tells_magnitude_from_the_rest(scanner, export):
    for y, component in np.ndindex(2, 4):
        dataset = scanner.dataset(1, 10 * y, component, ImageType=["ORIGINAL", "PRIMARY", "OTHER"])
        if export == "second block":
            private(dataset, (0x0043, "SOMEONE ELSE", 0x2F, "SS"), 1)
        private(dataset, GE, component)
        if export == "no creator":
            del dataset[0x00430010]
        if export in ("implicit", "no creator"):
            dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
        scanner.save(dataset)
    assert_magnitude_is_taken(scanner.folder)


@pytest.mark.parametrize(
    ("keyword", "marks"),
    [
        ("ImageType", ["M\\ND", "P\\ND", "R\\ND", "I\\ND"]),
        ("ImageType", ["M_FFE\\M\\FFE", "PHASE MAP\\P\\FFE", "R_FFE\\R\\FFE", "I_FFE\\I\\FFE"]),
        ("ImageType", ["OTHER", "OTHER\\PHASE", "OTHER\\REAL", "OTHER\\IMAGINARY"]),
        ("ComplexImageComponent", ["MAGNITUDE", "PHASE", "REAL", "IMAGINARY"]),
    ],
)
def test_the_standards_marks_tell_magnitude_from_the_rest(scanner, keyword, marks):
    start = "ORIGINAL\\PRIMARY\\" * (keyword == "ImageType")
    for y, component in np.ndindex(2, 4):
        scanner.image(1, 10 * y, component, **{keyword: start + marks[component]})
    assert_magnitude_is_taken(scanner.folder)


def enhanced(scanner, groups, **tags):
    """One file of two slices for each of `groups`, whose pictures are 100, 101 and so on."""
    frames = []
    for make in groups:
        for y in (0, 10):
            frames.append(make())
            frames[-1].PlanePositionSequence = [item(ImagePositionPatient=[0, y, 0])]
    pixels = np.repeat(100 + np.arange(len(groups), dtype="u2"), 2 * 48).reshape(-1, 6, 8)
    tags |= {"NumberOfFrames": len(frames), "PerFrameFunctionalGroupsSequence": frames}
    return scanner.save(
        scanner.dataset(1, 0, 0, pixels, SOPClassUID=uid.EnhancedMRImageStorage, **tags)
    )


def standard_frame(component):
    return item(MRImageFrameTypeSequence=[item(ComplexImageComponent=component)])


def siemens_frame(word):
    creator = "SIEMENS MR SDI 02"
    inner = private(Dataset(), (0x0021, creator, 0x75, "CS"), ["ORIGINAL", "PRIMARY", word])
    return private(Dataset(), (0x0021, creator, 0xFE, "SQ"), [inner])


def philips_frame(value, element=0x11, kind="CS"):
    inner = private(Dataset(), (0x2005, "Philips MR Imaging DD 001", element, kind), value)
    return private(Dataset(), (0x2005, "Philips MR Imaging DD 005", 0x0F, "SQ"), [inner])


@pytest.mark.parametrize(
    ("frame", "marks"),
    [
        (standard_frame, ["MAGNITUDE", "PHASE", "REAL", "IMAGINARY"]),
        (siemens_frame, "MPRI"),
        (philips_frame, "MPRI"),
    ],
)
def test_an_enhanced_files_frames_are_told_apart(scanner, frame, marks):
    assert_magnitude_is_taken(enhanced(scanner, [lambda mark=mark: frame(mark) for mark in marks]))


def test_philips_frames_have_the_times_of_their_dynamic_scans(scanner):
    path = enhanced(scanner, [lambda n=n: philips_frame(n / 4, 0xA0, "FL") for n in range(3)])
    assert read_exam(path).films[1].times.tolist() == [0, 0.25, 0.5]


@pytest.mark.parametrize(("pause", "expected"), [(0, pytest.approx(0.3, rel=0.02)), (5, None)])
def test_a_clock_in_whole_seconds_gives_the_rate_of_an_even_film(scanner, pause, expected):
    for frame in range(60):
        scanner.image(
            1, 0, frame, AcquisitionTime=f"1000{int(0.3 * frame + pause * (frame > 30)):02}"
        )
    times = read_exam(scanner.folder, frames=0).films[0].times
    assert (None if times is None else times[1]) == expected


@pytest.mark.parametrize(
    "words",
    [
        ["DIXON\\WATER", "DIXON\\FAT", "DIXON\\IN_PHASE", "DIXON\\OPP_PHASE"],
        ["DIXON\\WATER", "DIXON\\FAT", "DIXON\\IN_PHASE", "DIXON\\OUT_PHASE"],
        ["W\\W\\DERIVED", "F\\F\\DERIVED", "IP\\IP\\DERIVED", "OP\\OP\\DERIVED"],
    ],
)
def test_dixon_images_are_listed_by_what_they_show(scanner, words):
    for y, n in np.ndindex(2, 4):
        scanner.image(1, 10 * y, n, ImageType=f"DERIVED\\PRIMARY\\{words[n]}")
    lines = refusal(scanner.folder).splitlines()[1:]
    shown = {values(read_exam(scanner.folder, series=n + 1))[0]: lines[n] for n in range(4)}
    for value, name in enumerate(["water", "fat", "in phase", "opposed phase"], start=100):
        assert f", {name}," in shown[value]


@pytest.mark.parametrize("keyword", ["EchoTime", "EchoNumbers"])
def test_the_echoes_of_slices_in_series_of_their_own_make_an_exam_each(scanner, keyword):
    for series, echo, frame in np.ndindex(3, 2, 2):
        scanner.image(series + 1, 10 * series, 10 * echo + frame, **{keyword: echo + 1})
    assert "echo 2" in refusal(scanner.folder).splitlines()[2]
    assert values(read_exam(scanner.folder, frames=1, series=2)) == [111, 211, 311]


def mapping(unit, first=0, last=4095, **tags):
    return (
        item(
            MeasurementUnitsCodeSequence=[item(CodeValue=unit)],
            **{f"RealWorldValue{key}": value for key, value in tags.items()},
        ),
        first,
        last,
    )


def mappings(*parts):
    for part, first, last in parts:
        part.add_new("RealWorldValueFirstValueMapped", "US", first)
        part.add_new("RealWorldValueLastValueMapped", "US", last)
    return {"RealWorldValueMappingSequence": [part for part, _, _ in parts]}


@pytest.mark.parametrize(
    ("tags", "philips", "expected", "unit"),
    [
        (mappings(mapping("ms", Slope=2.5, Intercept=10)) | {"RescaleSlope": 7}, 3, 260, "ms"),
        (mappings(mapping("1", Slope=9), mapping("ml/min/100ml", Slope=2)), 0, 200, "ml/min/100ml"),
        (mappings(mapping("s", 0, 99, Slope=1), mapping("s", 100, 200, Slope=3)), 0, 300, "s"),
        (mappings(mapping("%", 99, 101, LUTData=[5.0, 6.5, 9.0])), 0, 6.5, "%"),
        (mappings(mapping("ms", 0, 99, Slope=2)), 0, np.nan, "ms"),
        (mappings(mapping("Weber", Slope=2)), 0, 200, ""),
        (mappings(mapping("1", Slope=0.01)), 0, 1, ""),
        (mappings(mapping("1", Slope=2)) | {"RescaleSlope": 2, "RescaleIntercept": -40}, 4, 20, ""),
        ({"RescaleSlope": 2, "RescaleType": "normalized"}, 4, 25, ""),
        ({"RescaleSlope": 2, "RescaleType": "ms"}, 4, 200, "ms"),
        ({"RescaleSlope": 2, "RescaleType": "US"}, 0, 200, ""),
    ],
)
def test_a_map_comes_out_in_its_real_unit(scanner, tags, philips, expected, unit):
    dataset = scanner.dataset(1, 0, **tags)
    exam = read_map(scanner.save(private(dataset, PHILIPS_SCALE, philips) if philips else dataset))
    assert (values(exam), exam.unit) == (pytest.approx([expected], nan_ok=True), unit)


def test_an_enhanced_map_has_its_mapping_in_a_functional_group(scanner):
    shared = [item(**mappings(mapping("ms", Slope=12)))]
    path = enhanced(scanner, [Dataset], SharedFunctionalGroupsSequence=shared)
    assert values(read_map(path)) == values(read_exam(path)) == [1200, 1200]


def test_slices_in_different_units_are_no_map(scanner):
    for y, unit in enumerate(["ms", "s"]):
        scanner.image(1, 10 * y, **mappings(mapping(unit, Slope=1)))
    with pytest.raises(InputError, match="different units"):
        read_map(scanner.folder)


@pytest.mark.parametrize(
    ("places", "tags", "count", "tiled"),
    [
        ([(1, 0), (1, 10)], {}, None, False),
        ([(1, 0), (2, 10)], {}, None, False),
        ([(1, 0), (1, 10)], {}, (SIEMENS_TILES, 2), False),
        ([(1, 0)], {"AcquisitionMatrix": [0, 8, 6, 0]}, (SIEMENS_TILES, 4), False),
        ([(1, 0)], {"AcquisitionMatrix": [0, 4, 3, 0]}, None, True),
        ([(1, 0), (2, 10)], {}, (SIEMENS_TILES, 4), True),
        ([(1, 0), (2, 10)], {"PixelSpacing": [150, 150]}, None, True),
        ([(1, 0)], {"ImageType": "ORIGINAL\\PRIMARY\\M\\VFRAME"}, None, True),
        ([(1, 0)], {"ImageType": "ORIGINAL", "ImagePositionPatient": None}, (UIH_TILES, 4), True),
    ],
)
def test_only_pictures_that_are_really_tiled_are_refused(scanner, places, tags, count, tiled):
    for series, y in places:
        dataset = scanner.dataset(series, y, **{"ImageType": "ORIGINAL\\PRIMARY\\M\\MOSAIC"} | tags)
        scanner.save(private(dataset, *count) if count else dataset)
    if tiled:
        assert "dcm2niix" in refusal(scanner.folder)
    else:
        assert values(read_exam(scanner.folder)) == [100 * series for series, _ in places]


@pytest.mark.parametrize("series_for_each_slice", [False, True])
def test_positions_that_jitter_still_make_one_exam(scanner, series_for_each_slice):
    shifts = np.random.default_rng(0).uniform(-0.4, 0.4, (3, 9, 3))
    for number, frame in np.ndindex(3, 9):
        position = (shifts[number, frame] + [-8, 10 * number, 6]).round(3).tolist()
        scanner.image(1 + number * series_for_each_slice, 0, frame, ImagePositionPatient=position)
    exam = read_exam(scanner.folder)
    assert (exam.frame_counts, exam.notes) == ((9, 9, 9), ())
    assert exam.stack.grid.to_ras([2, 0, 0]) == pytest.approx([8, -20, 6], abs=0.3)


def test_thick_slices_that_overlap_are_not_taken_for_jitter(scanner):
    for number in range(6):
        scanner.image(1, 0.7 * number, number)
    assert values(read_exam(scanner.folder)) == list(range(100, 106))


def test_a_slice_that_really_moves_is_refused(scanner):
    for frame in range(3):
        scanner.image(1, 0, frame, ImagePositionPatient=[3 * frame, 0, 0])
    assert "moves from frame to frame" in refusal(scanner.folder)


@pytest.mark.parametrize("second_uid", ["1.2.4", "1.2.3"])
def test_two_visits_in_one_folder_are_read_one_at_a_time(scanner, second_uid):
    earlier = scanner.exam(StudyDate="20230105")
    tags = {"StudyDate": "20240105", "StudyInstanceUID": second_uid}
    later = [scanner.image(1 + n, 10 * n + 5, 7 + frame, **tags) for n, frame in np.ndindex(3, 2)]
    with pytest.raises(SeveralExamsError) as caught:
        read_exam(scanner.folder)
    keywords, line = pickle.loads(pickle.dumps(caught.value)).choices[1]
    assert line.endswith("20240105")
    assert values(read_exam(scanner.folder, frames=0, **keywords)) == [107, 207, 307]
    assert values(read_exam(scanner.folder, frames=0, files=later)) == [107, 207, 307]
    assert values(read_exam(scanner.folder, frames=0, files=earlier)) == [100, 200, 300]
    assert "different days" in refusal(scanner.folder, series=[1, 2])
