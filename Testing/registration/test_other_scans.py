import json
import pickle
from dataclasses import replace

import numpy as np
import pydicom
import pytest

from lobemr import DefectRule, Grid, InputError, Result, Volume
from lobemr.analysis.counting import owners_on
from lobemr.analysis.gas_scans import XENON_RULE, GasCounts
from lobemr.analysis.inflation import measure_inflation
from lobemr.analysis.other_maps import MapSource, OtherMap, measure_map, read_other_map
from lobemr.analysis.request import Request
from lobemr.analysis.steps import analyse
from lobemr.cli.main import main
from lobemr.exams.assembly import assemble_exam
from lobemr.exams.reading import read_exam
from lobemr.images.image_files import read_volume, write_volume
from lobemr.images.orientation import coronal_grid
from lobemr.images.resample import respace
from lobemr.phantom import breathing_exam, write_exam
from lobemr.phantom.lung_disease import Disease
from lobemr.phantom.simulated_scan import BreathingChest, Physiology
from lobemr.phantom.tissue_model import generated_body
from lobemr.registration.alignment import Alignment, sample
from lobemr.registration.deformable import volume_ratio


@pytest.fixture(scope="module")
def breaths():
    """One chest breathed in and out, whose left lower lobe does not empty."""
    body = generated_body()
    chest = BreathingChest(body, Disease(unventilated=body.lobes == 2, kept=0), Physiology())
    grid = coronal_grid((54, 80, 80), (4.6,) * 3)
    affine = grid.affine.copy()
    affine[:3, 3] += body.grid.to_ras(np.argwhere(body.lobes).mean(0)) - (0, 0, 15)
    return [
        chest.still(depth, Grid(grid.shape, affine), seed=n) for n, depth in enumerate((1.5, -0.5))
    ]


@pytest.fixture(scope="module")
def lobes(breaths):
    return Result(breaths[0].lobes, image=breaths[0].image)


def gas_in(labels, by_lobe=(1, 1, 1, 1, 1), shift=(0, 0, 0), stretch=1):
    signal = labels.with_voxels(np.array([0, *by_lobe], float)[labels.voxels])
    signal = respace(signal, np.array([12, 3.5, 3.5]), linear=True)
    noise = np.random.default_rng(0).normal(0, 0.05, (2, *signal.grid.shape))
    affine = np.diag([1, 1, stretch, 1]) @ signal.grid.affine
    affine[:3, 3] += shift
    voxels = 100 * np.hypot(signal.voxels + noise[0], noise[1])
    return Volume(voxels, Grid(voxels.shape, affine))


def measure(values, lobes, **options):
    other = read_other_map(MapSource(values, **options), lobes)
    return measure_map("map", other, lobes, XENON_RULE).rows


def column(rows, key="defect_percent"):
    return [row[key] for row in rows[:5]]


@pytest.mark.parametrize("dark", [1, 3, 5])
def test_the_lobes_follow_a_moved_gas_scan_and_keep_a_dead_lobe(lobes, dark):
    alive = [label != dark for label in range(1, 6)]
    scan = gas_in(lobes.labels, alive, (10, -10, 15), 1.1)
    rows = measure(scan, lobes)
    defects = np.array(column(rows))
    assert defects[dark - 1] > 90 and defects[alive].max() < 3
    assert rows[-1]["alignment"] == "outline" and 15 < rows[-1]["moved_mm"] < 30
    assert np.array(column(measure(scan, lobes, register=False)))[alive].min() > 5


def test_a_gas_scan_in_place_is_left_alone_and_loses_its_bias_but_not_its_defect(lobes):
    scan = gas_in(lobes.labels, (1, 1, 0.3, 1, 1))
    biased = scan.with_voxels(scan.voxels * np.geomspace(0.5, 2, scan.grid.shape[0])[:, None, None])
    rows, plain = measure(biased, lobes), measure(biased, lobes, gas=False)
    whole = measure(gas_in(lobes.labels), lobes)[-1]
    assert (whole["alignment"], whole["moved_mm"]) == ("fits", 0)
    assert rows[2]["defect_percent"] > 90 and rows[0]["defect_percent"] < 5
    assert (
        plain[0]["defect_percent"] > rows[0]["defect_percent"] + 5
        and "xenon_vdp_percent" not in plain[0]
    )
    assert column(rows, "mean") == column(plain, "mean")
    assert "bias correction" in rows[0]["notes"]


def test_a_trachea_inside_the_mask_is_set_aside(lobes):
    scan, labels = gas_in(lobes.labels), lobes.labels
    points = labels.grid.to_ras(np.argwhere(labels.voxels))
    top = np.array([*(points.min(0) + points.max(0))[:2] / 2, np.percentile(points[:, 2], 99) - 25])

    def tube(grid):
        at = grid.to_ras(np.moveaxis(np.indices(grid.shape), 0, -1)) - top
        return (np.hypot(at[..., 0], at[..., 1]) < 8) & (np.abs(at[..., 2]) < 20)

    lobes = Result(labels.with_voxels(np.where(tube(labels.grid), 3, labels.voxels).astype("u1")))
    scan = scan.with_voxels(np.where(tube(scan.grid), 300, scan.voxels))
    aside = read_other_map(MapSource(scan), lobes).volumes["-excluded"].voxels
    assert np.mean(aside[tube(scan.grid)] == 2) > 0.7
    assert (aside == 2).sum() < 2 * tube(scan.grid).sum()


def test_binning_and_agreement_follow_their_definitions():
    grid = coronal_grid((1, 2, 4), (10, 3, 3))
    # The mean is 1.
    scan = Volume(np.array([[[0.1, 0.2, 0.5, 0.7], [1.2, 1.5, 1.8, 2.0]]]), grid)
    lung = scan.with_voxels(np.ones(grid.shape, "u1"))
    gas = GasCounts(scan, lung, lung.with_voxels(0 * lung.voxels))
    gas.pair_with(scan.with_voxels(np.array([[[1, 0, np.nan, 1], [1, 0, 0, np.nan]]])), Alignment())
    row = gas.numbers([1])
    assert [row[f"bin{n}_percent"] for n in range(1, 7)] == [25, 12.5, 12.5, 12.5, 12.5, 25]
    assert (row["xenon_vdp_percent"], row["proton_vdp_percent"]) == (37.5, 50)
    assert (row["agreement_percent"], row["defect_dice"]) == (50, 0.4)
    assert row["paired_xenon_vdp_percent"] == pytest.approx(100 / 3)


def test_what_is_not_these_lungs_is_refused(lobes):
    scan = gas_in(lobes.labels)
    cube = np.pad(np.full((60, 60, 60), 100), 10)
    unplaced = Grid(cube.shape, np.eye(4))
    for values in (
        scan.with_voxels(scan.voxels[:, ::-1]),
        Volume(cube, unplaced),
        Volume(cube + 90, unplaced),
    ):
        with pytest.raises(InputError, match="--no-register"):
            measure(values, lobes)


def test_a_gas_scan_with_left_and_right_swapped_is_refused(lobes):
    scan = gas_in(lobes.labels)
    with pytest.raises(InputError, match="swapped"):
        measure(scan.with_voxels(scan.voxels[:, :, ::-1]), lobes)


def test_a_scan_of_another_patient_is_refused(tmp_path):
    for name in "ab":
        write_exam(tmp_path / name, slices=3, frames=1, pixels=32)
    for file in (tmp_path / "b").rglob("*.dcm"):
        header = pydicom.dcmread(file)
        header.PatientID = "another"
        header.save_as(file)
    exam = read_exam(tmp_path / "a")
    lobes = Result(
        exam.stack.with_voxels(np.ones(exam.stack.grid.shape, "u1")), sources=exam.sources
    )
    with pytest.raises(InputError, match="patient ID"):
        measure(tmp_path / "b", lobes)


def test_our_defects_are_compared_with_those_of_a_moved_gas_scan():
    known = breathing_exam(slices=6, frames=60, pixels=96)
    ventilated = (known.truth.lobes.voxels > 0) & (known.defects.voxels == 0)
    scan = gas_in(known.defects.with_voxels(ventilated.astype("u1")), shift=(0, 0, 14))
    request = Request(other_maps={"xenon": MapSource(scan)})
    row = analyse(assemble_exam([known.series], None), request).map_rows[-1]
    assert row["defect_dice"] > 0.6 and row["agreement_percent"] > 85
    assert row["proton_vdp_percent"] == pytest.approx(row["paired_xenon_vdp_percent"], abs=8)


def test_a_map_of_another_breath_needs_its_image_and_is_then_right(breaths, lobes):
    out = breaths[1]
    t1 = out.image.with_voxels(np.array([600, 1000, 1100, 1200, 1300, 1400])[out.lobes.voxels])
    with pytest.raises(InputError, match="--anatomy"):
        measure(t1, lobes)
    other = read_other_map(MapSource(t1, out.image, rule=DefectRule("median", 140, "above")), lobes)
    measured = measure_map("t1", other, lobes, None)
    assert column(measured.rows, "median") == [1000, 1100, 1200, 1300, 1400]
    found, true = owners_on(measured.lobes.labels, t1.grid) > 0, out.lobes.voxels > 0
    assert 2 * (found & true).sum() / (found.sum() + true.sum()) > 0.94
    assert sample(volume_ratio(other.alignment), t1.grid.to_ras(np.argwhere(found))).min() > 0

    record = json.loads(json.dumps(other.to_record()))
    stored = pickle.loads(pickle.dumps(OtherMap.from_record(record, other.volumes)))
    assert stored.rule == other.rule
    assert measure_map("t1", stored, lobes, None).rows == measured.rows
    # A corrected fissure needs no new alignment.
    merged = lobes.labels.with_voxels(np.array([0, 1, 2, 3, 3, 5], "u1")[lobes.labels.voxels])
    rows = measure_map("t1", stored, replace(lobes, labels=merged), None).rows
    assert rows[2]["voxels"] == measured.rows[2]["voxels"] + measured.rows[3]["voxels"]


def test_one_slice_of_gas_is_aligned_within_its_plane(lobes):
    scan = gas_in(lobes.labels, shift=(10, 0, -12))
    middle = len(scan.voxels) * 3 // 5
    row = measure(scan.cropped(np.s_[middle : middle + 1, :, :]), lobes)[-1]
    assert row["defect_percent"] < 3 and row["moved_mm"] == pytest.approx(15.6, abs=3)
    assert "covers only" in row["notes"]


def test_quantify_prints_its_table_and_draws_the_overlay(lobes, tmp_path, capsys):
    write_volume(lobes.labels, labels := tmp_path / "lobes.nii")
    write_volume(gas_in(lobes.labels, shift=(0, 0, 15)), scan := tmp_path / "scan.nii")
    assert main(["quantify", str(labels), str(scan), "-o", str(tmp_path / "table.csv")]) == 0
    printed = capsys.readouterr().out
    assert "RML" in printed and "xenon_vdp_percent" in printed and "aligned" in printed
    assert (tmp_path / "table.png").read_bytes().startswith(b"\x89PNG")


def test_a_lobe_that_does_not_empty_is_found(breaths, lobes, tmp_path, capsys):
    files = [tmp_path / name for name in ("in.nii", "out.nii")]
    for breath, file in zip(breaths, files, strict=True):
        write_volume(breath.image, file)
    result = measure_inflation(*files)
    full, empty = (np.bincount(breath.lobes.voxels.ravel())[1:] for breath in breaths)
    rows = result.map_rows
    assert column(rows, "change_percent") == pytest.approx(100 * (1 - empty / full), abs=5)
    assert [row["lobe"] for row in rows if "air trapping" in row["notes"]] == ["LL"]
    assert rows[-1]["change_ml"] == pytest.approx(sum(column(rows, "change_ml")))

    folder = tmp_path / "out"
    assert "air trapping" in result.save(folder).read_text()
    assert np.nanmedian(read_volume(folder / "maps" / "ventilation.nii.gz").voxels) > 0.2
    write_volume(lobes.labels, folder / "lobes.nii.gz")
    assert main(["inflation", *map(str, files), "-o", str(folder)]) == 1
    assert "--overwrite" in capsys.readouterr().err


def test_inflations_given_the_wrong_way_round_are_refused(breaths):
    with pytest.raises(InputError, match="other way round"):
        measure_inflation(breaths[1].image, breaths[0].image)
