import numpy as np
import pytest

from lobemr.analysis.counting import CountedMap
from lobemr.analysis.quantify import quantify
from lobemr.anatomy.anatomy import Anatomy
from lobemr.errors import InputError
from lobemr.functional.defects import DefectRule
from lobemr.functional.distribution import distribution_index
from lobemr.images.orientation import coronal_grid
from lobemr.images.volume import Volume

GRID = coronal_grid((4, 20, 20), (12, 3, 3))
LUNG = Volume(np.ones(GRID.shape, np.uint8), GRID)


def diseased(share):
    values = np.random.default_rng(0).normal(1, 0.12, GRID.shape)
    values[:, : round(20 * share)] *= 0.2
    return Volume(values, GRID)


def find_defects(labels, values, rule):
    counted = CountedMap(values, labels.voxels, rule)
    return counted.on_grid(counted.verdicts == 1)


def lung_row(values, rule):
    return quantify(LUNG, Anatomy(parts="lung"), {"map": values}, rule, flags=())[-1]


@pytest.mark.parametrize("share", [0, 0.2, 0.4, 0.6, 0.8])
def test_the_default_rule_rises_with_the_disease(share):
    row = lung_row(diseased(share), DefectRule())
    assert row["defect_percent"] == pytest.approx(100 * share, abs=1)
    assert (row["defect_rule"], row["defect_threshold_percent"]) == ("reference", 60)
    assert row["defect_threshold"] == pytest.approx(0.6, abs=0.02)
    found = find_defects(LUNG, diseased(share), DefectRule()).voxels
    assert 100 * found.mean() == pytest.approx(row["defect_percent"])


def test_the_reference_level_also_works_from_above():
    late = diseased(0.7).with_voxels(1 / diseased(0.7).voxels)
    rule = DefectRule.named("reference", [200], "above")
    assert lung_row(late, rule)["defect_percent"] == pytest.approx(70, abs=1)


@pytest.mark.parametrize(
    ("rule", "threshold"),
    [
        (DefectRule("median"), lambda values: 0.75 * np.median(values)),
        (DefectRule.named("preful"), lambda values: 0.4 * np.percentile(values, 90)),
        (DefectRule.named("xenon"), lambda values: 0.6 * values.mean()),
        (DefectRule.named("absolute", [0.9]), lambda values: 0.9),
        (DefectRule.named("basel"), lambda v: 0.75 * np.median(v, axis=(1, 2), keepdims=True)),
    ],
)
def test_the_published_rules_keep_their_definitions(rule, threshold):
    values = diseased(0.3).voxels * np.arange(1, 5)[:, None, None]
    found = find_defects(LUNG, Volume(values, GRID), DefectRule.from_record(rule.to_record()))
    assert np.array_equal(found.voxels, values < threshold(values))


def test_a_slice_of_zeros_was_not_computed():
    values = diseased(0).voxels
    values[0] = 0
    row = lung_row(Volume(values, GRID), DefectRule())
    assert row["defect_percent"] < 1 and row["covered_percent"] == 75
    assert "not computed" in row["notes"]


@pytest.mark.parametrize("defect", [1, 255])
def test_a_mask_keeps_its_empty_slices(defect):
    mask = np.zeros(GRID.shape, np.uint8)
    mask[0, :10] = defect
    row = lung_row(Volume(mask, GRID), DefectRule.named("absolute", [0.5], "above"))
    assert (row["defect_percent"], row["covered_percent"]) == (12.5, 100)


def test_stored_rules_load_as_what_they_meant():
    first = {"threshold_percent": 70, "direction": "below", "reference": "slice"}
    assert DefectRule.from_record(first) == DefectRule("median", 70, reference="slice")
    second = {**DefectRule().to_record(), "name": "healthy"}
    assert DefectRule.from_record(second) == DefectRule.named("healthy") == DefectRule()


def test_a_setting_does_not_choose_another_rule():
    assert (
        DefectRule(threshold_percent=75).name == DefectRule(direction="above").name == "reference"
    )
    with pytest.raises(InputError, match="starts with its name"):
        DefectRule(75, "below", "lung")


@pytest.mark.parametrize(
    "arguments", [("absolute",), ("healthy", [120]), ("xenon", [1, 2]), ("kmeans",)]
)
def test_a_rule_that_makes_no_sense_is_refused(arguments):
    with pytest.raises(InputError):
        DefectRule.named(*arguments)


def test_the_distribution_index_rises_as_defects_cluster():
    lung = np.ones((40, 40), bool)
    lumped, scattered = np.zeros((2, 40, 40), bool)
    lumped[:20, :20], scattered[::2, ::2] = True, True
    indices = [
        distribution_index(defect, lung, np.array([5.0, 5.0]), lung.size).mean()
        for defect in (scattered, lumped, lung)
    ]
    assert 20 * indices[0] < indices[1] < indices[2] == pytest.approx(100, abs=0.1)
