"""Each file is placed as its format says, or refused."""

import gzip
import itertools
import pickle
import struct

import numpy as np
import pytest
import SimpleITK as sitk
from nibabel.nifti1 import header_dtype
from scipy.spatial.transform import Rotation

from lobemr.errors import InputError
from lobemr.images.image_files import (
    open_series,
    read_series,
    read_volume,
    slicer_misreads,
    write_volume,
)
from lobemr.images.itk import grid_of
from lobemr.images.orientation import coronal_grid
from lobemr.images.volume import Volume

FRAMES = np.arange(48, dtype=np.uint8).reshape(2, 2, 3, 4)
VOLUME = Volume(FRAMES[0], coronal_grid((2, 3, 4), (12, 3, 2)))
ROWS = VOLUME.grid.ijk_to_ras[:3]
SFORMS = {
    "the same": ROWS,
    "shifted": ROWS + np.outer([9, -4, 30], [0, 0, 0, 1]),
    "turned": Rotation.from_euler("x", 20, degrees=True).as_matrix() @ ROWS,
    "sheared": ROWS + np.outer([3, 0, 0], [0, 0, 1, 1]),
    "barely sheared": ROWS + np.outer([0.005, 0, 0], [0, 0, 1, 2000]),
    "scaled": ROWS * [1.5, 1, 0.5, 1],
    "empty": ROWS * 0,
}


@pytest.mark.parametrize("sform", SFORMS)
def test_a_nifti_lies_where_itk_puts_it_whatever_its_two_forms_say(tmp_path, sform):
    path = tmp_path / "image.nii"
    write_volume(VOLUME, path)
    data = bytearray(path.read_bytes())
    header = np.frombuffer(data, header_dtype, count=1)
    header["srow_x"], header["srow_y"], header["srow_z"] = SFORMS[sform]
    for codes in itertools.product([0, 1, 2], [0, 1, 2, 4]):
        if not codes[0] and (not codes[1] or "sheared" in sform or sform == "empty"):
            continue  # ITK cannot place these.
        header["qform_code"], header["sform_code"] = codes
        path.write_bytes(data)
        expected = grid_of(sitk.ReadImage(str(path))).affine
        assert read_volume(path).grid.affine == pytest.approx(expected, abs=1e-3), codes


@pytest.mark.parametrize("order", "<>")
def test_nifti_2_is_read(tmp_path, order):
    header = bytearray(544)
    for offset, layout, *values in [
        (0, "i8s", 540, b"n+2\0\r\n\x1a\n"),
        (12, "hh8q", 2, 8, 4, 4, 3, 2, 2, 1, 1, 1),
        (104, "8dqdd", 1, 2, 3, 12, 250, 0, 0, 0, 544, 2, -1),
        (348, "i", 1),
        (400, "12d", *ROWS.ravel()),
        (500, "i", 2 + 16),
    ]:
        struct.pack_into(order + layout, header, offset, *values)
    path = tmp_path / "two.nii.gz"
    path.write_bytes(gzip.compress(header + FRAMES.tobytes()))
    series = read_series(path)
    assert np.array_equal(series.frames, FRAMES * 2.0 - 1)
    assert series.grid.matches(VOLUME.grid)
    assert series.times.tolist() == [0, 0.25]
    assert slicer_misreads(path)


def write_nrrd(path, lines, voxels):
    sizes = " ".join(map(str, voxels.shape[::-1]))
    header = (
        f"NRRD0005\ntype: uchar\ndimension: {voxels.ndim}\nsizes: {sizes}\n{lines}\nencoding: raw\n"
    )
    if path.suffix == ".nhdr":
        path.with_suffix(".raw").write_bytes(voxels.tobytes())
        path.write_text(f"{header}data file: {path.stem}.raw\n")
    else:
        path.write_bytes(f"{header}\n".encode() + voxels.tobytes())
    return path


SPACES = {
    "right-anterior-superior": [11, 22, 33],
    "RAS": [11, 22, 33],
    "left-anterior-superior": [-11, 22, 33],
    "las": [-11, 22, 33],
    "left-posterior-superior": [-11, -22, 33],
}
STILL = "space directions: (1,0,0) (0,2,0) (0,0,3)\nspace origin: (10,20,30)"


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize("ending", [".nrrd", ".nhdr"])
def test_a_nrrd_is_placed_by_its_space(tmp_path, space, ending):
    volume = read_volume(write_nrrd(tmp_path / f"a{ending}", f"space: {space}\n{STILL}", FRAMES[0]))
    assert volume.grid.to_ras([1, 1, 1]).tolist() == SPACES[space]
    assert np.array_equal(volume.voxels, FRAMES[0])


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize("time_axis", [0, 3])
def test_a_nrrd_space_with_time_is_placed_like_the_one_without(tmp_path, space, time_axis):
    ways = ["(1,0,0,0)", "(0,2,0,0)", "(0,0,3,0)"]
    ways.insert(time_axis, "(0,0,0,300)")
    lines = (
        f"space: {space}{'-time' if '-' in space else 'T'}\nspace directions: {' '.join(ways)}\n"
        'space origin: (10,20,30,0)\nspace units: "mm" "mm" "mm" "ms"'
    )
    path = write_nrrd(tmp_path / "a.nrrd", lines, np.moveaxis(FRAMES, 0, 3 - time_axis))
    series = read_series(path)
    assert series.grid.to_ras([1, 1, 1]).tolist() == SPACES[space]
    assert np.array_equal(series.frames, FRAMES)
    assert series.times == pytest.approx([0, 0.3])
    assert slicer_misreads(path)


def test_a_nrrd_in_metres_and_a_2d_one_in_3d_space_are_placed(tmp_path):
    lines = f'space: RAS\n{STILL}\nspace units: "m" "m" "m"'
    grid = read_volume(write_nrrd(tmp_path / "a.nrrd", lines, FRAMES[0])).grid
    assert grid.to_ras([1, 1, 1]).tolist() == [11000, 22000, 33000]
    lines = "space: RAS\nspace directions: (-2,0,0) (0,0,-3)\nspace origin: (10,20,30)"
    grid = read_volume(write_nrrd(tmp_path / "a.nrrd", lines, FRAMES[0, 0])).grid
    assert (grid.shape, grid.to_ras([0, 1, 1]).tolist()) == ((1, 3, 4), [8, 20, 27])


@pytest.mark.parametrize(
    "space",
    ["space: scanner-xyz", "space: 3D-right-handed", "space: 3D-left-handed", "space dimension: 3"],
)
def test_a_nrrd_space_that_is_not_tied_to_the_patient_is_refused(tmp_path, space):
    with pytest.raises(InputError, match="left cannot be told from right"):
        read_volume(write_nrrd(tmp_path / "a.nrrd", f"{space}\n{STILL}", FRAMES[0]))


@pytest.mark.parametrize("ending", [".nii.gz", ".nrrd", ".mha"])
def test_an_ordinary_file_is_left_to_slicer(tmp_path, ending):
    write_volume(VOLUME, tmp_path / f"a{ending}")
    assert not slicer_misreads(tmp_path / f"a{ending}")


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("", None),
        ("AnatomicalOrientation = ???\n", None),
        ("AnatomicalOrientation = LPI\n", None),
        ("TransformMatrix = 1 0 0 0 1 0 0 0 1\nAnatomicalOrientation = LAI\n", None),
        ("AnatomicalOrientation = RAI\n", [-1, -1, 1]),
        ("TransformMatrix = -1 0 0 0 -1 0 0 0 1\nAnatomicalOrientation = LPI\n", [1, 1, 1]),
        ("Orientation = 1 0 0 0 0 -1 0 1 0\n", [-1, -1, -1]),
    ],
)
def test_a_metaimage_needs_an_orientation(tmp_path, lines, expected):
    path = tmp_path / "a.mha"
    path.write_text(
        f"NDims = 3\n{lines}DimSize = 2 2 2\nElementType = MET_UCHAR\n"
        "ElementDataFile = LOCAL\n12345678"
    )
    if expected:
        assert read_volume(path).grid.to_ras([1, 1, 1]).tolist() == expected
    else:
        with pytest.raises(InputError, match="left cannot be told from right"):
            read_volume(path)
        with pytest.raises(InputError, match="left cannot be told from right"):
            slicer_misreads(path)


@pytest.mark.parametrize("frames_first", [True, False])
@pytest.mark.parametrize("encoding", ["raw", "gzip"])
def test_a_nrrd_film_stays_in_its_file_and_reads_as_itk_reads_it(tmp_path, frames_first, encoding):
    ways, kinds = ["(0,2,0)", "(1,0,0.5)", "(0,0,3)"], ["domain"] * 3
    ways.insert(0 if frames_first else 3, "none")
    kinds.insert(0 if frames_first else 3, "list")
    frames = (np.arange(120).reshape(5, 2, 3, 4) * 200).astype(">i2")
    stored = np.moveaxis(frames, 0, 3) if frames_first else frames
    data = gzip.compress(stored.tobytes()) if encoding == "gzip" else stored.tobytes()
    header = (
        f"NRRD0005\ntype: short\ndimension: 4\nsizes: {' '.join(map(str, stored.shape[::-1]))}\n"
        f"space: RAS\nspace directions: {' '.join(ways)}\nkinds: {' '.join(kinds)}\n"
        f"endian: big\nencoding: {encoding}\nspace origin: (10,20,30)\n\n"
    ).encode()
    (path := tmp_path / "a.seq.nrrd").write_bytes(header + data)
    film = pickle.loads(pickle.dumps(open_series(path)))
    assert not hasattr(film, "frames")
    assert film.grid.matches(grid_of(sitk.ReadImage(str(path))))
    assert np.array_equal(film.read(range(5)), frames)
    for box in (np.s_[1:2,], np.s_[:, 2:3], np.s_[:, :, 1:2]):
        assert np.array_equal(film.read([4, 1], box), frames[[4, 1]][:, *box])
    path.write_bytes(header + data[:-9])
    with pytest.raises(InputError, match="truncated"):
        read_series(path)


@pytest.mark.parametrize("fault", ["2D", "sheared", "film on the fifth axis"])
def test_a_nifti_that_itk_reads_otherwise_is_not_left_to_slicer(tmp_path, fault):
    write_volume(VOLUME, path := tmp_path / "a.nii")
    data = bytearray(path.read_bytes())
    header = np.frombuffer(data, header_dtype, count=1)
    if fault == "sheared":
        header["srow_x"], header["srow_y"], header["srow_z"] = SFORMS["sheared"]
        header["qform_code"] = 0
    else:
        header["dim"] = [2, 4, 3, 1, 1, 1, 1, 1] if fault == "2D" else [5, 4, 3, 1, 1, 2, 1, 1]
    path.write_bytes(data)
    assert slicer_misreads(path)
