"""Defects in a chest that breathes in three dimensions are disease, and not the way it breathed."""

import functools
from dataclasses import replace

import numpy as np
import pytest

from lobemr.analysis.function_table import summarize_function
from lobemr.analysis.left_out_slices import without_slices
from lobemr.analysis.measure import measure_function
from lobemr.anatomy.anatomy import Anatomy
from lobemr.evaluation.metrics import dice
from lobemr.exams.assembly import assemble_exam
from lobemr.functional.defects import DefectRule
from lobemr.functional.exam_maps import compute_maps
from lobemr.functional.slice_levels import find_levels, tidal_volumes
from lobemr.phantom import breathing_exam
from lobemr.phantom.lung_disease import Disease, patches
from lobemr.phantom.simulated_scan import BreathingChest, Physiology, Protocol
from lobemr.phantom.tissue_model import generated_body

PROTOCOL = Protocol(slices=6, frames=70, pixels=80, pixel_mm=4.2)
TIDAL = (0.5, 0.5, 1, 1.8, 1, 0.8)
DEPTHS = np.linspace(-0.5, 0.5, 8)


def both(ill, kept=0.2):
    return Disease(ill, ill, kept)


DISEASES = {
    "healthy": lambda body: Disease(),
    "patchy": lambda body: both(patches(body, 0.25, np.random.default_rng(0), 70)),
    "mild": lambda body: both(body.lobes == 3, 0.5),
    "lower lobes": lambda body: both(np.isin(body.lobes, [2, 5])),
    "consolidated": lambda body: Disease(consolidated=body.lobes == 2),
}


@functools.cache
def scanned(disease, tidal=TIDAL, seed=0):
    body = generated_body()
    chest = BreathingChest(body, DISEASES[disease](body), Physiology(perfusion_gravity=3))
    known = chest.scan(PROTOCOL, tidal=tidal, seed=seed)
    return known, compute_maps(assemble_exam([known.series]), known.truth.lobes)


def counted(known, maps, rule="reference"):
    return summarize_function(maps, known.truth.lobes, Anatomy(), DefectRule(rule))


def test_a_healthy_lung_has_no_defect_however_it_breathed():
    *lobes, lung = counted(*scanned("healthy")).rows
    for key in ("vdp_percent", "qdp_percent"):
        assert lung[key] < 5 and max(row[key] for row in lobes) < 8
    assert lung["quality"] == "good"


def test_a_published_rule_judges_the_maps_as_they_were_measured():
    known, maps = scanned("healthy")
    rows = counted(known, maps, "xenon").slice_rows
    assert rows[3]["ventilation"] > 2.5 * rows[0]["ventilation"] and rows[0]["vdp_percent"] > 50
    assert counted(known, maps, "xenon").rows[-1]["vdp_scatter"] > 5


@pytest.mark.parametrize("disease", ["patchy", "lower lobes", "consolidated", "mild"])
def test_defects_are_found_where_they_are(disease):
    known, maps = scanned(disease)
    summary = counted(known, maps)
    true = known.defects.voxels > 0
    for bit, key in ((1, "vdp_percent"), (2, "qdp_percent")):
        assert dice(summary.defects.voxels & bit > 0, true) > (0.6 if disease == "mild" else 0.75)
        if disease != "mild":
            expected = 100 * true[known.truth.lobes.voxels > 0].mean()
            assert summary.rows[-1][key] == pytest.approx(expected, abs=4)


def test_the_scatter_covers_a_second_scan_with_other_breathing():
    first = counted(*scanned("patchy")).rows[-1]
    second = counted(*scanned("patchy", (1.3, 1, 0.6, 0.7, 1.2, 1), 1)).rows[-1]
    for key in ("vdp", "qdp"):
        assert abs(first[f"{key}_percent"] - second[f"{key}_percent"]) < first[f"{key}_scatter"] < 5


def with_arrays(maps, change):
    arrays = {k: change(v) if k.endswith("_smooth") else v for k, v in maps.arrays.items()}
    return replace(maps, arrays=arrays).levelled()


def test_a_lung_that_is_nearly_all_dead_reads_so_and_asks_for_a_look():
    known, maps = scanned("healthy")
    left = np.where(known.truth.lobes.voxels == 4, 1, 0.15)
    lung = counted(known, with_arrays(maps, lambda values: values * left)).rows[-1]
    assert min(lung["vdp_percent"], lung["qdp_percent"]) > 89
    assert lung["quality"] == "limited" and "reference" in lung["notes"]


def test_a_slice_that_is_left_out_has_no_part_in_the_others():
    _, maps = scanned("healthy")
    spoilt = with_arrays(maps, lambda values: values * np.reshape([1, 1, 4, 1, 1, 1], (6, 1, 1)))
    assert not np.allclose(spoilt.ventilation.voxels[4], maps.ventilation.voxels[4], equal_nan=True)
    np.testing.assert_allclose(
        *(without_slices(m, [3]).ventilation.voxels for m in (maps, spoilt)), rtol=1e-5
    )


def test_a_region_that_is_under_two_thirds_measured_gets_no_percentage():
    known, maps = scanned("healthy")
    rows = {row["lobe"]: row for row in counted(known, without_slices(maps, [1, 2])).rows}
    middle, lower = rows["RM"], rows["RL"]
    assert middle["vdp_percent"] is middle["both_percent"] is middle["qdp_scatter"] is None
    assert middle["quality"] == "failed" and "two thirds" in middle["notes"]
    assert lower["vdp_percent"] < 8 and lower["quality"] != "failed"


def test_a_pulse_of_the_vessels_alone_is_not_tabulated():
    known, maps = scanned("healthy")
    dark = replace(maps, slices=tuple(replace(each, too_dark=True) for each in maps.slices))
    lung = counted(known, dark).rows[-1]
    assert lung["perfusion"] is lung["qdp_percent"] is lung["blood_arrival_ms"] is None
    assert lung["perfusion_covered_percent"] == 0


@pytest.mark.parametrize(("excursion", "level"), [(1, 1), (0.3, 0.3)])
def test_the_diaphragm_tells_an_ill_slice_from_a_shallow_one(excursion, level):
    third = np.arange(8) == 2
    healthy = 0.2 * np.exp(0.4 * DEPTHS)
    spread = np.random.default_rng(0).normal(1, 0.1, 200)
    samples = [(mean * spread, np.full(200, 1 / 200)) for mean in healthy * np.where(third, 0.3, 1)]
    tidal = tidal_volumes(15 * np.exp(0.6 * DEPTHS) * np.where(third, excursion, 1), DEPTHS)
    found = [each.value for each in find_levels(samples, DEPTHS, tidal, mostly_ill=False)]
    assert found == pytest.approx(healthy * np.where(third, level, 1), rel=0.2)


def test_the_hearts_push_in_the_front_slice_makes_no_defect_in_the_other_lung():
    known = breathing_exam(frames=60, pixels=96, size=0.89, seed=5, defect_mm=(0, 45))
    rows = {row["lobe"]: row for row in measure_function(assemble_exam([known.series])).rows}
    assert not (known.defects.voxels > 1).any() and rows["RM"]["qdp_percent"] < 5
