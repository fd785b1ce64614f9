import itertools
import math

import numpy as np
import pytest

from evaluation_cases import (
    as_lungs,
    block_lobes,
    flat,
    lobe_masks,
    masks_from_labels,
    metrics_of,
    renumbered,
)
from lobemr.anatomy.structures import LEFT_UPPER, RIGHT_MIDDLE
from lobemr.errors import InputError
from lobemr.evaluation.comparison import EXTRA, MISSED, compare, find_disagreement
from lobemr.evaluation.lobe_masks import masks_of
from lobemr.images.grid import Grid
from lobemr.images.orientation import coronal_grid, reorient
from lobemr.images.resample import resample
from lobemr.images.volume import Volume
from lobemr.labels.label_mapping import LabelMapping
from lobemr.labels.parts import Segment, parts_from_segments

REFERENCE, PREDICTION = block_lobes(), block_lobes(fissure=2, base=3)
EXPECTED = pytest.approx(flat(metrics_of(REFERENCE, PREDICTION)), rel=1e-4)
NO_MIDDLE = renumbered(REFERENCE, {4: 0})
DISTANCES = ("hd_mm", "hd95_mm", "avg_hd_mm", "assd_mm", "slice_hd_median_mm", "slice_hd_q3_mm")


def moved(labels, by):
    affine = labels.grid.affine.copy()
    affine[:3, 3] += by
    return Volume(labels.voxels, Grid(labels.grid.shape, affine))


def against_reference(prediction):
    found = compare(masks_from_labels(REFERENCE), prediction)
    return found, flat({each.key: score.metrics for each, score in found.scores.items()})


def test_a_fissure_two_rows_off_gives_the_numbers_worked_out_on_paper():
    found = metrics_of(REFERENCE, PREDICTION)["LU"]
    assert found["dice"] == 2 * 12 / (12 + 14)
    assert found["xor"] == 2 / 12
    assert found["hd_mm"] == found["slice_hd_median_mm"] == pytest.approx(4)
    assert found["reference_ml"] == pytest.approx(4 * 12 * 8 * 0.036)
    assert found["reference_percent"] == 25


@pytest.mark.parametrize(
    ("reference", "prediction", "dice", "xor", "distance"),
    [
        (REFERENCE, REFERENCE, 1, 0, 0),
        (REFERENCE, NO_MIDDLE, 0, 1, math.inf),
        (NO_MIDDLE, REFERENCE, 0, math.inf, math.inf),
        (NO_MIDDLE, NO_MIDDLE, 1, 0, 0),
    ],
)
def test_all_four_cases_of_empty_and_not_give_numbers(reference, prediction, dice, xor, distance):
    found = metrics_of(reference, prediction)["RM"]
    assert (found["dice"], found["xor"]) == (dice, xor)
    assert {found[name] for name in DISTANCES} == {distance}
    assert not np.isnan(list(found.values())).any()


def test_a_blank_prediction_misses_everything_wherever_it_lies():
    blank = Volume(np.zeros((1, 1, 1), np.uint8), coronal_grid((1, 1, 1), (1, 1, 1)))
    found = metrics_of(REFERENCE, moved(blank, 900))
    assert [row["dice"] for row in found.values()] == [0] * 6


def test_swapped_lobes_score_zero():
    found = metrics_of(REFERENCE, renumbered(REFERENCE, {1: 3, 3: 1}))
    assert [row["dice"] for row in found.values()] == [0, 1, 0, 1, 1, 1]


def test_every_axis_order_and_flip_gives_the_same_numbers():
    for order, signs in zip(itertools.permutations(range(3)), np.ndindex(2, 2, 2), strict=False):
        directions = np.eye(3)[:, order] * (1 - 2 * np.array(signs))
        assert flat(metrics_of(REFERENCE, reorient(PREDICTION, directions))) == EXPECTED
        assert flat(metrics_of(reorient(REFERENCE, directions), PREDICTION)) == EXPECTED


def test_header_rounding_and_cropping_are_not_resampling():
    for prediction in (moved(PREDICTION, 0.003), PREDICTION.cropped(np.s_[:, 2:, 1:23])):
        found, numbers = against_reference(masks_from_labels(prediction))
        assert numbers == EXPECTED
        assert not found.resampled


def test_prediction_beyond_a_cropped_reference_still_counts():
    assert flat(metrics_of(REFERENCE.cropped(np.s_[:, 2:26, 2:22]), PREDICTION)) == EXPECTED


def test_another_grid_is_resampled_and_says_so():
    fine = resample(PREDICTION, coronal_grid((12, 96, 72), (4, 2 / 3, 0.5)), linear=False)
    found, numbers = against_reference(masks_from_labels(fine))
    assert found.resampled
    assert numbers == EXPECTED


def test_lone_slices_of_different_stated_thickness_are_one_slice():
    voxels = REFERENCE.voxels[:1]
    thin, thick = (Volume(voxels, coronal_grid(voxels.shape, (mm, 2, 2))) for mm in (1, 10))
    assert metrics_of(thin, thick)["lung"]["dice"] == 1


@pytest.mark.parametrize("by", [(0, 0, 500), (32, 0, 0)])
def test_masks_that_do_not_meet_are_refused(by):
    with pytest.raises(InputError, match="do not meet"):
        metrics_of(REFERENCE, moved(PREDICTION, by))


def test_a_total_miss_on_the_same_grid_is_scored():
    left, right = renumbered(REFERENCE, {3: 0, 4: 0, 5: 0}), renumbered(REFERENCE, {1: 0, 2: 0})
    assert metrics_of(right, left)["lung"]["dice"] == 0


@pytest.mark.parametrize("lungs", [as_lungs(REFERENCE), renumbered(as_lungs(REFERENCE), {2: 1})])
def test_a_lung_mask_is_not_taken_for_left_lobes(lungs):
    for prediction in (lungs, REFERENCE):
        assert {k: row["dice"] for k, row in metrics_of(lungs, prediction).items()} == {"lung": 1}
    assert metrics_of(REFERENCE, lungs)["LU"]["prediction_ml"] == 0


def test_a_prediction_that_lost_its_right_lung_is_not_taken_for_a_lung_mask():
    found = metrics_of(REFERENCE, renumbered(REFERENCE, {3: 0, 4: 0, 5: 0}))
    assert [row["dice"] for row in found.values()][:5] == [1, 1, 0, 0, 0]


def test_consensus_removes_the_outline_but_not_the_fissure_or_a_missing_lobe():
    longer = metrics_of(REFERENCE, block_lobes(base=4), consensus=True)
    assert longer["LL"]["dice"] == 1
    assert longer["lung"]["dice"] < 1
    assert metrics_of(REFERENCE, PREDICTION, consensus=True)["LL"]["dice"] == 2 * 10 / 22
    assert metrics_of(REFERENCE, NO_MIDDLE, consensus=True)["RM"]["dice"] == 0


def test_other_numbers_need_a_mapping_and_are_named_in_the_refusal():
    theirs = renumbered(PREDICTION, {label: label + 9 for label in range(1, 6)})
    theirs.voxels[0, 0, 0] = 3
    stated = "10=LU, 11=left lower lobe; 12=rul,13=RM,14=RL"
    with pytest.raises(InputError, match=r"unknown labels: 3\."):
        masks_from_labels(theirs, LabelMapping.parse(stated))
    for text in (f"{stated},3=ignore", "TotalSegmentator", ""):
        assert against_reference(masks_from_labels(theirs, LabelMapping.parse(text)))[1] == EXPECTED


@pytest.mark.parametrize("text", ["1", "1=liver", "1=LU,1=LL", "0=LU", "=LU"])
def test_a_mapping_that_makes_no_sense_is_refused(text):
    with pytest.raises(InputError):
        LabelMapping.parse(text)


@pytest.mark.parametrize("value", [0.5, -1, math.nan, 1e9])
def test_an_image_is_no_label_map(value):
    with pytest.raises(InputError, match="whole numbers"):
        masks_from_labels(REFERENCE.with_voxels(REFERENCE.voxels * float(value)))


def test_labels_that_were_stored_as_scaled_integers_are_read():
    scaled = PREDICTION.with_voxels(PREDICTION.voxels * 0.99999 - 3e-5)
    assert against_reference(masks_from_labels(scaled))[1] == EXPECTED


def masks_from_segments(named, grid, *mapping):
    return masks_of(parts_from_segments(grid, named, *mapping))


def segments(masks):
    return [Segment(name, "", mask.copy) for name, mask in masks.items()]


def test_segments_match_by_name_under_a_larger_whole_lung_and_other_organs():
    lobes = {lobe.name: mask for lobe, mask in reversed(lobe_masks(PREDICTION).items())}
    everywhere = np.ones(PREDICTION.grid.shape, bool)
    masks = {"Lungs": everywhere, **lobes, "trachea": everywhere, "LUL_1": ~everywhere}
    found, numbers = against_reference(masks_from_segments(segments(masks), PREDICTION.grid))
    assert numbers == EXPECTED
    assert found.notes == ("ignored in the prediction: trachea",)


def test_unknown_and_doubled_segments_are_refused_by_name():
    mask, grid = REFERENCE.voxels == 1, REFERENCE.grid
    with pytest.raises(InputError, match="Segment_1, Segment_2"):
        masks_from_segments(segments({"Segment_1": mask, "Segment_2": mask}), grid)
    with pytest.raises(InputError, match="'LUL' and 'LU'"):
        masks_from_segments(segments({"LUL": mask, "LU": mask}), grid)
    named = masks_from_segments(segments({"Oben": mask}), grid, LabelMapping.parse("oben=LU"))
    assert against_reference(named)[1]["LU", "dice"] == 1


@pytest.mark.parametrize(("lobe", "missed", "extra"), [(LEFT_UPPER, 0, 64), (RIGHT_MIDDLE, 64, 64)])
def test_disagreement_marks_the_errors_and_points_into_one(lobe, missed, extra):
    found = find_disagreement(masks_from_labels(REFERENCE), masks_from_labels(PREDICTION), lobe)
    voxels = found.labels.voxels
    assert ((voxels == MISSED).sum(), (voxels == EXTRA).sum()) == (missed, extra)
    at = tuple(np.rint(found.labels.grid.to_indices(found.focus)).astype(int))
    assert voxels[at] in (MISSED, EXTRA)
