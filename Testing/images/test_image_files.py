import gzip
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from nibabel.nifti1 import header_dtype
from scipy.spatial.transform import Rotation

import lobemr
from lobemr.errors import InputError
from lobemr.images.formats import itk_guards
from lobemr.images.grid import Grid
from lobemr.images.image_files import read_image, read_series, read_volume, write_volume
from lobemr.images.itk import grid_of, to_itk
from lobemr.images.orientation import coronal_grid
from lobemr.images.volume import Volume

ENDINGS = [".nii", ".nii.gz", ".nrrd", ".mha"]
VOXELS = np.random.default_rng(0).integers(0, 1000, (3, 20, 30)).astype(np.int16)
VOLUME = Volume(VOXELS, coronal_grid(VOXELS.shape, (12, 3, 2)))


def assert_same(volume, expected=VOLUME):
    assert np.array_equal(volume.voxels, expected.voxels, equal_nan=True)
    assert np.allclose(volume.grid.affine, expected.grid.affine, atol=1e-3)


def nifti_with(folder, volume=VOLUME, **fields):
    path = folder / "edited.nii"
    write_volume(volume, path)
    data = bytearray(path.read_bytes())
    header = np.frombuffer(data, header_dtype, count=1)
    for name, value in fields.items():
        if name == "srow":
            header["srow_x"], header["srow_y"], header["srow_z"] = np.broadcast_to(value, (3, 4))
        else:
            header[name] = value
    path.write_bytes(data)
    return path


@pytest.mark.parametrize("ending", [*ENDINGS, ".NII.GZ", ".NRRD", ".MHA"])
@pytest.mark.parametrize("as_on_windows", [False, True])
def test_a_volume_comes_back_under_any_name(tmp_path, monkeypatch, ending, as_on_windows):
    monkeypatch.setattr(itk_guards, "ITK_NEEDS_ASCII_PATHS", as_on_windows)
    path = tmp_path / "Müller 肺, 1" / f"Müller 肺, 1{ending}"
    write_volume(VOLUME, path)
    assert_same(read_volume(path))
    assert list(path.parent.iterdir()) == [path]


@given(angles=st.tuples(*[st.sampled_from([0, 17, 90, 180, -130])] * 3), mirror=st.booleans())
def test_itk_agrees_on_where_a_nifti_lies(tmp_path_factory, angles, mirror):
    folder = tmp_path_factory.mktemp("nifti")
    affine = VOLUME.grid.affine @ np.diag([1, 1, -1 if mirror else 1, 1])
    affine[:3] = Rotation.from_euler("xyz", angles, degrees=True).as_matrix() @ affine[:3]
    volume = Volume(VOXELS, Grid(VOXELS.shape, affine))
    for without in ("sform_code", "qform_code"):
        path = nifti_with(folder, volume, **{without: 0})
        assert grid_of(sitk.ReadImage(str(path))).matches(volume.grid)
        assert read_volume(path).grid.matches(volume.grid)
    sitk.WriteImage(to_itk(volume), str(folder / "itk.nii.gz"))
    assert_same(read_volume(folder / "itk.nii.gz"), volume)


@pytest.mark.parametrize("ending", ENDINGS)
def test_nan_and_shear_are_kept(tmp_path, ending):
    affine = VOLUME.grid.affine.copy()
    affine[2, 0] = 4
    volume = Volume(np.where(VOXELS > 500, np.nan, VOXELS), Grid(VOXELS.shape, affine))
    write_volume(volume, tmp_path / f"map{ending}")
    assert_same(read_volume(tmp_path / f"map{ending}"), volume)


def test_a_qform_that_only_itk_forgives_is_read(tmp_path):
    fields = {"quatern_b": 0, "quatern_c": 1.00001, "quatern_d": 0, "sform_code": 0}
    path = nifti_with(tmp_path, pixdim=[0, 2, 3, 12, 0, 0, 0, 0], **fields)
    assert read_volume(path).grid.matches(grid_of(sitk.ReadImage(str(path))))


def test_nifti_scaling_units_and_byte_order_are_applied(tmp_path):
    path = nifti_with(tmp_path, scl_slope=0.5, scl_inter=-3, xyzt_units=1)
    header = np.frombuffer(path.read_bytes(), header_dtype, count=1).astype(
        header_dtype.newbyteorder(">")
    )
    path.write_bytes(header.tobytes() + bytes(4) + VOXELS.astype(">i2").tobytes())
    volume = read_volume(path)
    assert np.array_equal(volume.voxels, VOXELS * 0.5 - 3)
    assert volume.grid.spacing == pytest.approx([12000, 3000, 2000])


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"qform_code": 0, "sform_code": 0}, "no orientation"),
        ({"srow": VOLUME.grid.ijk_to_ras[:3] * [[-1], [1], [1]]}, "contradict"),
        ({"srow": VOLUME.grid.ijk_to_ras[:3] * [[-1], [-1], [1]]}, "contradict"),
        ({"srow": np.nan, "qform_code": 0}, "not a number"),
        ({"pixdim": [1, -2, 3, 12, 0, 0, 0, 0], "qform_code": 0}, "negative spacing"),
        ({"dim": [3, 2000, 2000, 2000, 1, 1, 1, 1]}, "too large"),
        ({"dim": [4, 512, 512, 20, 30000, 1, 1, 1]}, "too large"),
        ({"dim": [3, -1, 20, 3, 1, 1, 1, 1]}, "not a readable"),
        ({"datatype": 1}, "not a readable"),
        ({"datatype": 77}, "not a readable"),
        ({"magic": b"ni1"}, "not a readable"),
    ],
)
def test_a_nifti_header_that_cannot_be_trusted_is_refused(tmp_path, fields, cause):
    with pytest.raises(InputError, match=cause):
        read_series(nifti_with(tmp_path, **fields))


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("kept", [0, 0.02, 0.5, 0.99])
def test_a_truncated_file_is_refused_quietly(tmp_path, capfd, ending, kept):
    path = tmp_path / f"cut{ending}"
    write_volume(VOLUME, path)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match="truncated"):
        read_volume(path)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("ending", ENDINGS[1:])
def test_damaged_compressed_data_is_refused(tmp_path, ending):
    path = tmp_path / f"damaged{ending}"
    write_volume(VOLUME, path)
    data = path.read_bytes()
    path.write_bytes(data[:-900] + bytes(100) + data[-800:])
    with pytest.raises(InputError, match="damaged"):
        read_volume(path)


def test_a_short_image_in_a_sound_gzip_is_refused(tmp_path):
    (tmp_path / "short.nii.gz").write_bytes(gzip.compress(nifti_with(tmp_path).read_bytes()[:-2]))
    with pytest.raises(InputError, match="truncated"):
        read_volume(tmp_path / "short.nii.gz")


@pytest.mark.parametrize("ending", ENDINGS)
def test_2d_and_4d_files_are_read(tmp_path, ending):
    path = tmp_path / f"image{ending}"
    sitk.WriteImage(sitk.GetImageFromArray(VOXELS[0]), str(path))
    image = sitk.ReadImage(str(path))
    grid = grid_of(image)
    assert_same(read_volume(path), Volume(sitk.GetArrayFromImage(image).reshape(grid.shape), grid))
    sitk.WriteImage(sitk.JoinSeries([to_itk(VOLUME)]), str(path))
    assert_same(read_volume(path))
    sitk.WriteImage(sitk.JoinSeries([to_itk(VOLUME) * 0, to_itk(VOLUME)]), str(path))
    assert_same(read_series(path).frame(1))
    with pytest.raises(InputError, match="2 frames"):
        read_volume(path)


@pytest.mark.parametrize("ending", ENDINGS)
def test_colour_is_refused_unless_it_is_all_grey(tmp_path, ending):
    path = tmp_path / f"colour{ending}"
    grey = VOLUME.with_voxels(VOXELS.astype(np.uint8))
    sitk.WriteImage(sitk.Compose([to_itk(grey)] * 3), str(path))
    assert_same(read_volume(path), grey)
    sitk.WriteImage(sitk.Compose([to_itk(grey), to_itk(grey), to_itk(grey) * 0]), str(path))
    with pytest.raises(InputError, match="colour or vector"):
        read_series(path)


@pytest.mark.parametrize("kind", ["list", "time", None])
@pytest.mark.parametrize("time_axis", [0, 3])
def test_a_nrrd_sequence_has_its_frames_on_either_side(tmp_path, kind, time_axis):
    frames = np.arange(72, dtype=np.uint8).reshape(3, 2, 3, 4)

    def with_time(words, word):
        return " ".join([*words[:time_axis], word, *words[time_axis:]])

    lines = [
        "NRRD0005\ntype: uchar\ndimension: 4\nspace: right-anterior-superior",
        "sizes: " + with_time(["4", "3", "2"], "3"),
        "space directions: " + with_time(["(1,0,0)", "(0,2,0)", "(0,0,3)"], "none"),
        *(["kinds: " + with_time(["domain"] * 3, kind)] if kind else []),
        "encoding: raw\nspace origin: (1,2,3)\n\n",
    ]
    path = tmp_path / "exam.seq.nrrd"
    path.write_bytes("\n".join(lines).encode() + np.moveaxis(frames, 0, 3 - time_axis).tobytes())
    series = read_series(path)
    assert np.array_equal(series.frames, frames)
    assert series.grid.to_ras([1, 1, 1]).tolist() == [2, 4, 6]


@pytest.mark.parametrize(
    ("name", "header", "cause"),
    [
        ("a.nrrd", "sizes: 2 2 2", "no orientation"),
        (
            "a.nrrd",
            "sizes: 9999 9999 9999\nspace: LPS\nspace directions: (1,0,0) (0,1,0) (0,0,1)",
            "too large",
        ),
        ("a.mha", "DimSize = 9999 9999 9999", "too large"),
    ],
)
def test_other_headers_are_refused_before_their_voxels(tmp_path, name, header, cause):
    nrrd = f"NRRD0004\ntype: uchar\ndimension: 3\n{header}\nencoding: raw\n\n"
    meta = f"NDims = 3\n{header}\nElementType = MET_UCHAR\nElementDataFile = LOCAL\n"
    (tmp_path / name).write_text((nrrd if name.endswith("nrrd") else meta) + "12345678")
    with pytest.raises(InputError, match=cause):
        read_volume(tmp_path / name)


@pytest.mark.parametrize("ending", [".mhd", ".nhdr"])
@pytest.mark.parametrize("as_on_windows", [False, True])
def test_a_detached_header_is_read_with_its_data(tmp_path, monkeypatch, ending, as_on_windows):
    monkeypatch.setattr(itk_guards, "ITK_NEEDS_ASCII_PATHS", as_on_windows)
    (tmp_path / "plain").mkdir()
    sitk.WriteImage(to_itk(VOLUME), str(tmp_path / "plain" / f"image{ending}"))
    path = (tmp_path / "plain").rename(tmp_path / "肺") / f"image{ending}"
    assert_same(read_volume(path))
    path.with_suffix(".raw").unlink()
    with pytest.raises(InputError, match="lacks its data file"):
        read_volume(path)


@pytest.mark.parametrize("name", ["lobes.mhd", "lobes.nhdr", "lobes.png", "lobes"])
def test_an_ending_that_cannot_be_written_whole_is_refused(tmp_path, name):
    with pytest.raises(InputError, match=r"\.nii\.gz"):
        write_volume(VOLUME, tmp_path / name)
    assert not any(tmp_path.iterdir())


def test_header_fields_come_back_from_nrrd(tmp_path):
    write_volume(VOLUME, tmp_path / "a.seg.nrrd", {"Segment0_Name": "Left lung"})
    assert read_image(tmp_path / "a.seg.nrrd").GetMetaData("Segment0_Name") == "Left lung"


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("room", [100, 1500, -1])
def test_a_file_that_is_cut_while_written_leaves_the_older_one(tmp_path, ending, room):
    resource = pytest.importorskip("resource")
    path = tmp_path / f"lobes{ending}"
    write_volume(VOLUME, path)
    older, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room % len(older), limits[1]))
    try:
        with pytest.raises((InputError, OSError)):
            write_volume(VOLUME, path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [older]


def test_reading_a_nifti_neither_imports_pydicom_nor_keeps_it_from_others(tmp_path):
    script = (
        "import sys, pathlib; from lobemr.images.image_files import read_volume;"
        "read_volume(pathlib.Path(sys.argv[1])); assert 'pydicom' not in sys.modules;"
        "import pydicom"
    )
    package = Path(lobemr.__file__).parents[1]
    subprocess.run([sys.executable, "-c", script, nifti_with(tmp_path)], cwd=package, check=True)
