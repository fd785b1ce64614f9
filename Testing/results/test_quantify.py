import csv

import numpy as np
import pytest

from lobemr.analysis.quantify import quantify
from lobemr.anatomy.structures import LOBES, LUNG_LABEL_OF_LOBE
from lobemr.cli.main import main
from lobemr.errors import InputError
from lobemr.functional.defects import DefectRule
from lobemr.images.grid import Grid
from lobemr.images.image_files import write_volume
from lobemr.images.orientation import coronal_grid, reorient
from lobemr.images.resample import resample
from lobemr.images.volume import Volume
from lobemr.phantom import write_exam

# Two slices; each lobe is a bar of four voxels in both.
GRID = coronal_grid((2, 5, 4), (10, 2, 2))
BARS = Volume(np.broadcast_to(np.arange(1, 6, dtype="u1")[:, None], GRID.shape), GRID)


def by_lobe(values, rule=None, labels=BARS):
    values = values if isinstance(values, Volume) else Volume(values, GRID)
    return {row["lobe"]: row for row in quantify(labels, LOBES, {"map": values}, rule, flags=())}


def test_statistics_are_those_of_each_lobes_voxels():
    values = np.zeros(GRID.shape)
    values[:, 0] = [[1, 2, 3, 4], [5, 6, 7, 12]]
    rows = by_lobe(values)
    found = [rows["LU"][key] for key in ("mean", "median", "sd", "q1", "q3", "voxels")]
    assert found == pytest.approx([5, 4.5, 10.5**0.5, 2.75, 6.25, 8])
    assert (rows["lung"]["mean"], rows["lung"]["voxels"]) == (1, 40)
    assert "defect_percent" not in rows["LU"]


@pytest.mark.parametrize("spacing", [(4.1, 4.1, 4.1), (26, 11, 11)])
def test_a_finer_or_coarser_map_in_another_axis_order_gives_the_same_numbers(phantom, spacing):
    grid = coronal_grid(tuple(round(420 / mm) for mm in spacing), spacing)
    lobes = resample(phantom.lobes, grid, linear=False)
    values = reorient(lobes.with_voxels(10.0 * lobes.voxels), np.eye(3))
    rows = by_lobe(values, labels=phantom.lobes)
    assert [rows[lobe.key]["mean"] for lobe in LOBES] == pytest.approx([10, 20, 30, 40, 50], 0.02)


def test_centres_on_the_border_of_two_lobes_go_the_same_way_in_any_axis_order():
    values = Volume(np.arange(32.0).reshape(2, 4, 4), coronal_grid((2, 4, 4), (10, 2, 2)))
    assert by_lobe(values) == by_lobe(reorient(values, np.eye(3)))


def test_nan_and_what_the_map_does_not_reach_are_left_out_and_stated():
    values = np.full(GRID.shape, 7.0)
    values[0, 0] = np.nan
    rows = by_lobe(Volume(values, GRID).cropped(np.s_[:, :4, :]), DefectRule())
    assert (rows["LU"]["mean"], rows["LU"]["covered_percent"]) == (7, 50)
    assert "only 50%" in rows["LU"]["notes"]
    assert [rows["RL"][key] for key in ("mean", "defect_percent", "voxels")] == [None, None, 0]
    assert rows["lung"]["defect_percent"] == 0


def test_a_thin_label_slice_inside_a_thick_map_slice_is_measured():
    affine = coronal_grid((1, 5, 4), (1, 2, 2)).affine.copy()
    affine[1, 3] = 2
    thin = Volume(BARS.voxels[:1], Grid((1, 5, 4), affine))
    assert by_lobe(BARS.voxels * 2.0, labels=thin)["RU"]["mean"] == 6


def test_a_map_elsewhere_is_refused():
    affine = GRID.affine.copy()
    affine[:3, 3] += 500
    with pytest.raises(InputError, match="no values inside the lungs"):
        by_lobe(Volume(np.ones(GRID.shape), Grid(GRID.shape, affine)))


def test_defects_lie_strictly_beyond_the_threshold_in_the_chosen_direction():
    values = np.full(GRID.shape, 100.0)
    values[:, 0] = [74, 75, 130, 131]
    assert by_lobe(values, DefectRule("median", 75))["LU"]["defect_percent"] == 25
    row = by_lobe(values, DefectRule("median", 125, "above"))["LU"]
    assert row["defect_percent"] == 50
    assert (row["defect_direction"], row["defect_threshold_percent"]) == ("above", 125)


def test_each_slices_own_median_takes_out_a_gradient_between_slices():
    values = Volume(np.ones(GRID.shape) * np.array([10, 100])[:, None, None], GRID)
    assert by_lobe(values, DefectRule())["lung"]["defect_percent"] == 50
    row = by_lobe(reorient(values, np.eye(3)), DefectRule(reference="slice"))["lung"]
    assert (row["defect_percent"], row["defect_median_of"]) == (0, "each coronal slice")


def test_a_median_of_zero_gives_no_defect_percentage():
    row = by_lobe(np.zeros(GRID.shape), DefectRule())["LU"]
    assert row["defect_percent"] is None
    assert "median is zero" in row["notes"]


def test_a_threshold_given_as_a_fraction_is_refused():
    with pytest.raises(InputError, match="percentage"):
        DefectRule("median", 0.75)


@pytest.fixture
def run(phantom, tmp_path):
    def run(table, *options):
        labels = phantom.lobes.with_voxels(np.array(table, np.uint8)[phantom.lobes.voxels])
        lobes, values, output = (tmp_path / name for name in ("l.nrrd", "=q.mha", "out.csv"))
        write_volume(labels, lobes)
        write_volume(phantom.image, values)
        status = main(["quantify", str(lobes), str(values), "-o", str(output), *options])
        assert output.exists() == (status == 0)
        return None if status else list(csv.DictReader(output.read_text("utf-8-sig").splitlines()))

    return run


def test_the_command_states_its_settings_and_the_flags(run):
    row = run([0, 1, 2, 3, 0, 5], "--median", "slice")[0]
    assert (row["map"], row["defect_threshold_percent"]) == ("'=q", "60")
    assert (row["defect_direction"], row["defect_median_of"]) == ("below", "each coronal slice")
    assert "missing-lobe" in row["flags"]


@pytest.mark.parametrize(
    ("table", "names"),
    [(LUNG_LABEL_OF_LOBE, ["left", "right", "lung"]), ([0, 1, 1, 1, 1, 1], ["lung"])],
)
def test_lungs_are_not_misnamed_as_lobes(run, table, names):
    assert [row["lobe"] for row in run(table)] == names


@pytest.mark.parametrize(
    "table", [[0, 2, 2, 1, 1, 1], [0, 4, 5, 1, 2, 3], [0, 1, 2, 0, 0, 0], [0, 1, 2, 3, 4, 9]]
)
def test_labels_that_cannot_be_named_are_refused(run, table, capsys):
    assert run(table) is None
    assert "l.nrrd" in capsys.readouterr().err


def test_above_has_a_default_threshold_of_its_own(run, capsys):
    assert DefectRule(direction="above") == DefectRule("reference", 125, "above")
    assert run(range(6), "--direction", "above")[0]["defect_threshold_percent"] == "125"
    assert "above 125%" in capsys.readouterr().out


def test_an_untouched_table_is_replaced_but_not_by_a_failed_run(run, tmp_path):
    run(range(6))
    assert "defect_percent" in run(range(6), "--defects")[0]
    before = (table := tmp_path / "out.csv").read_bytes()
    assert main(["quantify", str(tmp_path / "l.nrrd"), "missing.nii", "-o", str(table)]) == 1
    assert [path.read_bytes() for path in tmp_path.glob("*.csv")] == [before]


def test_the_table_says_whether_the_lobes_were_edited(result, tmp_path):
    lobes, table = tmp_path / "lobes.nii.gz", tmp_path / "out.csv"
    write_volume(result.image, image := tmp_path / "image.nii")

    def edited():
        assert main(["quantify", str(lobes), str(image), "-o", str(table)]) == 0
        return {row["edited"] for row in csv.DictReader(table.read_text("utf-8-sig").splitlines())}

    record = result.save(lobes)
    assert edited() == {"no"}
    write_volume(result.labels.with_voxels(result.labels.voxels.clip(0, 4)), lobes)
    assert edited() == {"yes"}
    record.unlink()
    assert edited() == {""}


def test_an_edited_table_is_kept(run, tmp_path, capsys):
    run(range(6))
    (table := tmp_path / "out.csv").write_text("my notes")
    assert main(["quantify", str(tmp_path / "l.nrrd"), "missing.nii", "-o", str(table)]) == 1
    assert "Not from this run" in capsys.readouterr().err
    assert table.read_text("utf-8-sig") == "my notes"
    assert len(run(range(6))) == 6
    assert "out-kept-1.csv" in capsys.readouterr().err
    assert (tmp_path / "out-kept-1.csv").read_text("utf-8-sig") == "my notes"


def test_a_dicom_map_is_named_by_its_series_not_its_folder(phantom, tmp_path, capsys):
    folder, lobes, table = (tmp_path / name for name in ("Weber_Hans", "l.nrrd", "t.csv"))
    write_exam(folder, slices=3, frames=1, pixels=32)
    write_volume(phantom.lobes, lobes)
    assert main(["quantify", str(lobes), str(folder), str(folder), "-o", str(table)]) == 0
    names = {row["map"] for row in csv.DictReader(table.read_text("utf-8-sig").splitlines())}
    assert names == {f"series 1-3 ufSSFP ({number})" for number in (1, 2)}
    assert "Weber" not in "".join(capsys.readouterr())


def test_a_folder_of_two_maps_asks_which_and_takes_the_answer(phantom, tmp_path, capsys):
    for slices in (3, 4):
        write_exam(tmp_path / "maps" / str(slices), slices=slices, frames=1, pixels=32, seed=slices)
    write_volume(phantom.lobes, tmp_path / "l.nrrd")
    words = ["quantify", *(str(tmp_path / name) for name in ("l.nrrd", "maps"))]
    words += ["-o", str(tmp_path / "t.csv")]
    assert main(words) == 1
    assert "--series 2" in capsys.readouterr().err
    assert main([*words, "--series", "2"]) == 0
