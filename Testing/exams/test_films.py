import gzip
import os
import pickle

import numpy as np
import pytest
import SimpleITK as sitk
from nibabel.nifti1 import header_dtype

from lobemr.errors import InputError
from lobemr.exams.assembly import assemble_exam
from lobemr.exams.dicom.identity import identify
from lobemr.exams.reading import read_exam
from lobemr.images.formats import stored_voxels
from lobemr.images.image_files import write_volume
from lobemr.images.itk import to_itk
from lobemr.images.orientation import AXIAL, coronal_grid, reorient
from lobemr.images.series import TimeSeries
from lobemr.images.volume import Volume

FRAMES = np.random.default_rng(0).integers(0, 1000, (5, 3, 6, 7)).astype(np.int16)
GRID = coronal_grid(FRAMES.shape[1:], (12, 3, 2))


def write_film(path, step=0.3, volumes=None):
    volumes = volumes or [Volume(frame, GRID) for frame in FRAMES]
    sitk.WriteImage(sitk.JoinSeries([to_itk(volume) for volume in volumes], 0, step), str(path))
    return path


def times_in(path):
    times = read_exam(path).films[0].times
    return None if times is None else pytest.approx(times.tolist(), abs=1e-6)


@pytest.mark.parametrize("ending", [".nii", ".nii.gz", ".nrrd", ".mha"])
@pytest.mark.parametrize("stored_as_axial", [False, True])
def test_a_4d_file_gives_each_slices_frames_in_their_place(tmp_path, ending, stored_as_axial):
    volumes = [Volume(frame, GRID) for frame in FRAMES]
    volumes = [reorient(volume, AXIAL) for volume in volumes] if stored_as_axial else volumes
    exam = read_exam(write_film(tmp_path / f"film{ending}", volumes=volumes), frames=[4, 0, 2])
    assert np.array_equal(reorient(exam.stack).voxels, FRAMES[[4, 0, 2], [0, 1, 2]])
    for number, film in enumerate(pickle.loads(pickle.dumps(exam.films))):
        pictures = [reorient(Volume(frame[None], film.grid)) for frame in film.read_frames()]
        assert np.array_equal([picture.voxels[0] for picture in pictures], FRAMES[:, number])
        assert pictures[0].grid.to_ras([0, 2, 3]) == pytest.approx(GRID.to_ras([number, 2, 3]))
        assert film.times == pytest.approx([0, 0.3, 0.6, 0.9, 1.2])


def test_a_long_compressed_film_is_read_from_a_temporary_file(tmp_path, monkeypatch):
    monkeypatch.setattr(stored_voxels, "_MOST_BYTES_IN_MEMORY", 100)
    film = read_exam(write_film(tmp_path / "film.nii.gz")).films[1]
    assert np.array_equal(film.read_frames([3, 1]), FRAMES[[3, 1], 1])


@pytest.mark.parametrize("ending", [".nii", ".nii.gz"])
def test_a_film_that_lacks_its_last_frame_is_refused_whichever_frame_is_used(tmp_path, ending):
    data = write_film(tmp_path / "whole.nii").read_bytes()[:-2]
    (tmp_path / f"cut{ending}").write_bytes(gzip.compress(data) if "gz" in ending else data)
    with pytest.raises(InputError, match="truncated"):
        read_exam(tmp_path / f"cut{ending}", frames=0)


def test_frames_are_not_read_from_a_file_that_took_the_exams_place(tmp_path):
    exam = read_exam(write_film(tmp_path / "film.nii"))
    write_volume(Volume(FRAMES[0], GRID), tmp_path / "film.nii")
    with pytest.raises(InputError, match="has changed"):
        exam.films[0].read_frames()


@pytest.mark.parametrize(
    ("step", "unit", "seconds"),
    [
        (300, 16, 0.3),
        (300_000, 24, 0.3),
        (0.25, 0, 0.25),
        (300, 0, None),
        (1, 0, None),
        (1, 8, None),  # What ITK writes by default.
        (0, 8, None),
        (0.0015, 8, None),  # The repetition time.
        (0.3, 32, None),  # Hertz.
    ],
)
def test_a_niftis_times_follow_its_unit(tmp_path, step, unit, seconds):
    data = bytearray(write_film(tmp_path / "film.nii").read_bytes())
    header = np.frombuffer(data, header_dtype, count=1)
    header["pixdim"][0, 4], header["xyzt_units"] = step, 2 + unit
    (tmp_path / "film.nii").write_bytes(data)
    assert times_in(tmp_path / "film.nii") == (seconds and [seconds * n for n in range(5)])


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (
            'labels: "" "" "" "time"\nunits: "" "" "" "ms"\naxis 3 index values:=50 350 700',
            [0, 0.3, 0.65],
        ),
        ('labels: "" "" "" "time"\naxis 3 index values:=0 1 2', None),
        ('labels: "" "" "" "frame"\naxis 3 index values:=0 2 4', None),
        ("spacings: nan nan nan 0.5", [0, 0.5, 1]),
        ("content: nothing", None),
    ],
)
def test_a_nrrd_sequence_has_the_times_of_its_index(tmp_path, lines, expected):
    (tmp_path / "a.seq.nrrd").write_text(
        "NRRD0005\ntype: uchar\ndimension: 4\nspace: RAS\nsizes: 2 2 1 3\nencoding: raw\n"
        "space directions: (1,0,0) (0,1,0) (0,0,1) none\nkinds: domain domain domain list\n"
        f"{lines}\n\n123456789abc"
    )
    assert times_in(tmp_path / "a.seq.nrrd") == expected


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({"AcquisitionTime": ["095959.9", "100000.2", "100000.55"]}, [0, 0.3, 0.65]),
        ({"AcquisitionTime": ["235959.5", "000000", "000000.5"]}, [0, 0.5, 1]),
        ({"AcquisitionDateTime": [f"20240101100000.{n}+0100" for n in (1, 4, 7)]}, [0, 0.3, 0.6]),
        ({"AcquisitionTime": ["100000"] * 3, "TriggerTime": [150, 450, 750]}, [0, 0.3, 0.6]),
        ({"AcquisitionTime": ["100000"] * 3, "RepetitionTime": [300] * 3}, None),
        ({"AcquisitionTime": ["100000", None, "100001"]}, None),
        ({"ContentTime": ["100000", "100001", "100002"]}, None),
    ],
)
def test_dicom_times_come_from_a_clock_that_ticks_with_each_frame(scanner, tags, expected):
    for frame in range(3):
        scanner.image(1, 0, frame, **{keyword: values[frame] for keyword, values in tags.items()})
    assert times_in(scanner.folder) == expected


def test_dicom_films_are_in_the_stacks_order_and_can_be_pickled(scanner):
    scanner.film(1, 10)
    scanner.film(2, 0, frames=2)
    films = pickle.loads(pickle.dumps(read_exam(scanner.folder).films))
    assert [film.read_frames()[:, 0, 0].tolist() for film in films] == [[200, 201], [100, 101, 102]]


def test_changing_frames_that_were_read_leaves_the_series_alone():
    series = TimeSeries(FRAMES.copy(), GRID, np.arange(5) / 2 + 7)
    film = assemble_exam([series]).films[2]
    film.read_frames()[:] = 0
    assert np.array_equal(series.frames, FRAMES)
    assert film.times.tolist() == [0, 0.5, 1, 1.5, 2]


def test_a_folder_is_identified_by_its_first_image(scanner, tmp_path):
    scanner.exam(StudyDate="20240229")
    (scanner.folder / "0").write_bytes(bytes(128) + b"DICM" + bytes(range(200)))
    found = identify(scanner.folder)
    assert (found.patient_id, found.study_date, found.study_uid) == ("P4711", "20240229", "1.2.3")
    assert "Müller" not in repr(found)
    assert identify(write_film(tmp_path / "film.nii")) is identify(tmp_path / "missing") is None


@pytest.mark.parametrize("fate", ["replaced", "deleted"])
def test_a_dicom_file_that_has_gone_since_is_refused_without_its_name(scanner, fate):
    path = scanner.image(1, 0, name="MUELLER.IMA")
    (film,) = read_exam(scanner.folder).films
    if fate == "replaced":
        os.utime(scanner.image(2, 0, name=path.name), (0, 0))
    else:
        path.unlink()
    with pytest.raises(InputError, match=r"^A file of the exam has changed"):
        film.read_frames()
