import csv

import numpy as np
import pytest

from lobemr.cli.main import main
from lobemr.exams.reading import read_map
from lobemr.images.image_files import write_volume
from lobemr.phantom import write_exam

PIXELS = 32


def write_map(folder, value=lambda number: 1200, edit=lambda image: None):
    """One derived series of 8 slices, which are numbered from 1."""

    def as_map(image):
        image.InstanceNumber = image.SeriesNumber
        image.SeriesNumber, image.SeriesInstanceUID = 12, "1.2.12"
        image.SeriesDescription, image.ImageType = "T1", ["DERIVED", "PRIMARY"]
        image.PixelData = np.full(PIXELS**2, value(image.InstanceNumber), "<u2").tobytes()
        edit(image)

    return write_exam(folder, frames=1, pixels=PIXELS, edit=as_map).truth.lobes


def whole_lung(lobes, path, tmp_path, *options):
    write_volume(lobes, tmp_path / "lobes.nrrd")
    table = tmp_path / "out.csv"
    if main(["quantify", str(tmp_path / "lobes.nrrd"), str(path), "-o", str(table), *options]):
        return None
    return list(csv.DictReader(table.read_text("utf-8-sig").splitlines()))[-1]


@pytest.mark.parametrize("entrance", ["", "DICOMDIR"])
def test_the_anatomy_beside_a_derived_map_is_not_taken_for_it(tmp_path, capsys, entrance):
    write_exam(tmp_path / "cd" / "anatomy", frames=1, pixels=PIXELS)
    lobes = write_map(tmp_path / "cd" / "map")
    (tmp_path / "cd" / "DICOMDIR").write_text("index")
    assert whole_lung(lobes, tmp_path / "cd" / entrance, tmp_path) is None
    assert "--series 2  T1, still image, derived" in capsys.readouterr().err
    assert (
        whole_lung(lobes, tmp_path / "cd" / entrance, tmp_path, "--series", "2")["mean"] == "1200"
    )


def test_a_missing_slice_has_no_values_and_the_table_says_so(tmp_path, capsys):
    lobes = write_map(tmp_path / "map", value=lambda number: 100 if number == 4 else 1000)
    read_map(tmp_path / "map").sources[4].path.unlink()
    row = whole_lung(lobes, tmp_path / "map", tmp_path, "--defects")
    sizes = (lobes.voxels > 0).sum(axis=(1, 2))
    measured = sizes.sum() - sizes[4]
    assert float(row["covered_percent"]) == pytest.approx(100 * measured / sizes.sum(), abs=0.01)
    assert float(row["defect_percent"]) == pytest.approx(100 * sizes[3] / measured, abs=0.01)
    assert "gaps has no value" in row["notes"]
    assert capsys.readouterr().err.count("gaps has no value") == 1


def test_shifted_slices_keep_their_values(tmp_path):
    def shift(image):
        image.ImagePositionPatient[0] += 4 * image.InstanceNumber
        image.PixelData = np.tile([100, 200], PIXELS**2 // 2).astype("<u2").tobytes()

    write_map(tmp_path, edit=shift)
    values = read_map(tmp_path).stack.voxels
    assert set(np.unique(values[np.isfinite(values)])) == {100, 200}


def test_a_map_that_is_shown_inverted_keeps_its_values(tmp_path):
    write_map(
        tmp_path, edit=lambda image: image.update({"PhotometricInterpretation": "MONOCHROME1"})
    )
    assert (read_map(tmp_path).stack.voxels == 1200).all()


@pytest.mark.parametrize(("keyword", "size"), [("FloatPixelData", 4), ("DoubleFloatPixelData", 8)])
def test_floating_point_pixels_are_read(tmp_path, keyword, size):
    def as_floats(image):
        del image.PixelData, image.BitsStored, image.HighBit, image.PixelRepresentation
        image.BitsAllocated = 8 * size
        setattr(image, keyword, np.full(PIXELS**2, -0.25, f"<f{size}").tobytes())

    write_map(tmp_path, edit=as_floats)
    assert (read_map(tmp_path).stack.voxels == -0.25).all()
