import csv
import pickle
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

import lobemr
from lobemr.analysis.folder import read_folder
from lobemr.analysis.function_table import summarize_function
from lobemr.anatomy.anatomy import Anatomy
from lobemr.cli.main import main
from lobemr.exams.assembly import assemble_exam
from lobemr.functional.exam_maps import (
    MissingTimesError,
    compute_maps,
    registered_film,
)
from lobemr.functional.stack_planes import with_frames_that_fit
from lobemr.images.grid import Grid
from lobemr.images.image_files import read_volume, write_volume
from lobemr.images.itk import to_itk
from lobemr.images.series import TimeSeries
from lobemr.images.volume import Volume
from lobemr.phantom import breathing_exam, chest


@pytest.fixture(scope="module")
def known():
    return breathing_exam(slices=4, frames=70, pixels=96)


def write_film(series, path, seconds=0.3):
    image = sitk.JoinSeries(
        [to_itk(series.frame(n)) for n in range(len(series.frames))], 0, seconds
    )
    sitk.WriteImage(image, path)
    return path


@pytest.fixture(scope="module")
def film(known, tmp_path_factory):
    return write_film(known.series, tmp_path_factory.mktemp("film") / "film.nii")


@pytest.fixture(scope="module")
def result(film):
    return lobemr.measure_function(film)


def run(*words):
    return main(["function", *map(str, words)])


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def by_lobe(rows):
    return {row["lobe"]: row for row in rows}


def test_the_defects_are_found_in_their_lobes(result, known):
    rows = by_lobe(result.rows)
    assert list(rows) == ["LU", "LL", "RU", "RM", "RL", "left", "right", "lung"]
    true = known.defects.voxels[known.truth.lobes.voxels > 0]
    assert rows["lung"]["vdp_percent"] == pytest.approx(100 * np.mean(true > 0), abs=5)
    assert rows["lung"]["qdp_percent"] == pytest.approx(100 * np.mean(true > 1), abs=5)
    assert rows["lung"]["ventilation"] == pytest.approx(0.17, rel=0.12)
    assert rows["RU"]["both_percent"] > 20 > rows["LL"]["both_percent"]
    assert rows["LL"]["ventilation_only_percent"] > 20 > rows["RU"]["ventilation_only_percent"]
    assert rows["lung"]["vdp_scatter"] < 3 and "reference" in rows["lung"]["rule"]
    assert rows["lung"]["blood_flow_ml_min_100ml"] > 0
    assert [round(row["pulse_bpm"] / 74, 1) for row in result.summary.slice_rows] == [1] * 4


def test_a_saved_folder_gives_the_same_numbers_again(result, tmp_path):
    result.save(tmp_path)
    lobes = result.segmentation
    assert len(repr(result)) < 200 and "<table" in result._repr_html_()
    for name in ("image", "lobes", "ventilation", "perfusion", "defects"):
        assert read_volume(tmp_path / f"{name}.nii.gz").grid.matches(result.image.grid)
    ventilation = read_volume(tmp_path / "ventilation.nii.gz").voxels
    assert np.array_equal(np.isfinite(ventilation), lobes.labels.voxels > 0)
    again = pickle.loads(pickle.dumps(read_folder(tmp_path)))
    maps = again.maps
    assert np.array_equal(maps.signals[1].breathing, result.maps.signals[1].breathing)
    assert again.rows == result.rows and again.slice_rows == result.summary.slice_rows
    played = registered_film(result.exam, maps).frames[20:].astype(float)
    assert played.std(axis=0).mean() < 0.7 * result.exam.films[1].read_frames()[20:].std(0).mean()


def test_an_absent_lobe_is_absent_and_a_moved_fissure_moves_the_numbers(result):
    labels = result.segmentation.labels
    merged = labels.with_voxels(np.where(labels.voxels == 3, 4, labels.voxels))
    before = by_lobe(result.rows)
    after = by_lobe(summarize_function(result.maps, merged, Anatomy(absent=frozenset({"RU"}))).rows)
    assert after["RU"]["vdp_percent"] is None and "Absent" in after["RU"]["notes"]
    assert after["RM"]["vdp_percent"] > before["RM"]["vdp_percent"] + 10
    assert after["right"]["vdp_percent"] == before["right"]["vdp_percent"]


def test_corrected_lobes_are_used_and_kept(result, film, tmp_path, capsys):
    result.save(tmp_path)
    labels = result.segmentation.labels
    corrected = labels.voxels.copy()
    corrected[1][corrected[1] == 5] = 4
    write_volume(labels.with_voxels(corrected), tmp_path / "lobes.nii.gz")
    assert run(film, "-o", tmp_path) == 1
    assert "--overwrite" in capsys.readouterr().err

    options = "--skip-slices", "1", "--rule", "absolute", "--threshold", "0.08", "4"
    assert run(film, "-o", tmp_path, "--lobes", tmp_path / "lobes.nii.gz", *options) == 0
    assert np.array_equal(read_volume(tmp_path / "lobes.nii.gz").voxels, corrected)
    rows = by_lobe(rows_of(tmp_path / "function.csv"))
    assert float(rows["RM"]["volume_ml"]) > by_lobe(result.rows)["RM"]["volume_ml"]
    assert (rows["lung"]["edited"], rows["lung"]["perfusion_threshold"]) == ("yes", "4")
    assert "slice 1: left out by the user" in rows["lung"]["notes"]
    assert np.isnan(read_volume(tmp_path / "perfusion.nii.gz").voxels[0]).all()


def test_the_folders_own_lobes_are_no_mask_for_new_ones(result, film, tmp_path, capsys):
    result.segmentation.save(tmp_path / "lobes.nii.gz")
    assert run(film, "-o", tmp_path, "--lung-mask", tmp_path / "lobes.nii.gz") == 1
    assert "own lobes" in capsys.readouterr().err


def test_lung_beyond_the_maps_and_a_slice_without_lung_are_named(result):
    labels, anatomy = result.segmentation.labels, result.segmentation.anatomy
    fewer = np.where(labels.voxels == 3, 0, labels.voxels)
    fewer[1] = 0
    maps = compute_maps(result.exam, labels.with_voxels(fewer))
    before = summarize_function(maps, labels.with_voxels(fewer), anatomy)
    assert before.rows[-1]["notes"].startswith("No maps in slice 2")
    after = summarize_function(maps, labels, anatomy)
    assert "outside the maps" in by_lobe(after.rows)["RU"]["notes"]
    assert by_lobe(after.rows)["RU"]["vdp_percent"] is None
    assert by_lobe(after.rows)["RU"]["quality"] == "failed"


def test_a_correction_beside_the_lobes_is_never_passed_over(result, tmp_path):
    labels = result.segmentation.labels
    corrected = result.with_lobes(labels.with_voxels(np.uint8([0, 1, 2, 3, 3, 5])[labels.voxels]))
    corrected.segmentation.save(tmp_path / "lobes.seg.nrrd")
    with pytest.raises(lobemr.InputError, match="--lobes"):
        result.save(tmp_path)
    result.save(tmp_path, overwrite=True)
    assert [path.name for path in tmp_path.glob("*.seg.nrrd")] == ["lobes-kept-1.seg.nrrd"]


@pytest.mark.parametrize("order", [[2, 1, 0], [1, 0, 2]], ids=["sagittal", "axial"])
def test_with_a_mask_one_slice_may_lie_in_any_plane(known, tmp_path, order):
    affine = known.series.grid.affine.copy()
    affine[:3, :3] = known.series.grid.directions[:, order] * known.series.grid.spacing
    grid = Grid((1, 96, 96), affine)
    film = write_film(TimeSeries(known.series.frames[:, 1:2], grid), tmp_path / "film.nii")
    write_volume(Volume(known.truth.lobes.voxels[1:2] > 0, grid), tmp_path / "mask.nii")
    assert run(film, "-o", tmp_path / "out", "--lung-mask", tmp_path / "mask.nii") == 0
    lung = rows_of(tmp_path / "out" / "function.csv")[-1]
    assert float(lung["ventilation"]) == pytest.approx(0.17, rel=0.15)


def test_a_mask_finds_the_frames_that_it_was_drawn_on(known):
    deep = with_frames_that_fit(
        assemble_exam([known.series]), chest(slices=4, pixels=96, breath=1).lobes
    )
    assert np.median(known.breath[range(4), deep.frames]) > 0.5
    assert np.array_equal(deep.stack.voxels[2], known.series.frames[deep.frames[2], 2])


def test_the_order_of_the_arrays_axes_changes_nothing(known):
    exam = assemble_exam([known.series])
    plain = compute_maps(exam, known.truth.lobes).ventilation.voxels
    grid = known.series.grid
    turned = Grid((96, 96, 4), grid.affine[:, [2, 1, 0, 3]])
    series = TimeSeries(known.series.frames.transpose(0, 3, 2, 1), turned, known.series.times)
    other = compute_maps(assemble_exam([series], exam.frames), known.truth.lobes).ventilation
    lung = known.truth.lobes.voxels > 0
    assert np.corrcoef(plain[lung], other.voxels.T[lung])[0, 1] > 0.97


def test_a_film_without_times_asks_for_them(known):
    exam = assemble_exam([replace(known.series, times=None)])
    with pytest.raises(MissingTimesError, match="--frame-seconds"):
        lobemr.measure_function(exam)
    mask = known.truth.lobes
    found = lobemr.measure_function(exam, lung_mask=mask, frame_seconds=0.3, skip_slices=[1, 3, 4])
    assert found.maps.slices[1].breaths_per_minute == pytest.approx(16, rel=0.1)


def test_a_short_film_leaves_the_numbers_empty(known, tmp_path, capsys):
    short = write_film(
        TimeSeries(known.series.frames[20:40], known.series.grid), tmp_path / "a.nii"
    )
    assert run(short, "-o", tmp_path / "out") == 0
    lung = rows_of(tmp_path / "out" / "function.csv")[-1]
    assert lung["vdp_percent"] == lung["ventilation"] == "" and float(lung["volume_ml"]) > 2000
    assert "too few frames" in lung["notes"] and "too few frames" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--skip-slices", "5"], "numbered 1 to 4"),
        (["--frame-seconds", "300"], "0.01 to 2"),
        (["--pulse", "1.2"], "beats a minute"),
        (["--rule", "absolute", "--threshold", "0.05"], "two thresholds"),
    ],
)
def test_bad_options_are_refused_and_write_nothing(film, tmp_path, capsys, options, message):
    assert run(film, "-o", tmp_path / "out", *options) == 1
    assert message in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_a_still_image_is_refused(known):
    with pytest.raises(lobemr.InputError, match="still image"):
        lobemr.measure_function(known.truth.image)
