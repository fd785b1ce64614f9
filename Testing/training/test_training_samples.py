"""What a network is shown in training must be what it is shown in use, labels in place."""

import numpy as np
import pytest

from lobemr.segmentation.pusterla.pictures import PictureFrame
from lobemr.synthesis.pusterla.training_set import TrainingSet
from lobemr.synthesis.pusterla.variants import Variant
from lobemr.training.data import check_data
from lobemr.training.recipes import read_recipe
from lobemr.training.scoring import exam_like_stacks, summary_row
from lobemr.training.warps import offsets


def samples(recipe, stage, data, run, count=6, **changes):
    config = read_recipe(recipe, {"data": data, "output": run, **changes}, small=True).stages[stage]
    task = check_data(config, run, lambda text: None)().training
    inputs, targets = zip(
        *(task.sample(np.random.default_rng(n)) for n in range(count)), strict=True
    )
    assert inputs[0].shape == task.input_shape and len(targets[0]) == task.classes
    return np.stack(inputs), np.stack(targets)


def mean_column(shares):
    profile = shares.reshape(-1, shares.shape[-1]).sum(axis=0)
    return np.average(np.arange(len(profile)), weights=profile)


@pytest.mark.parametrize(
    ("recipe", "stage"),
    [
        ("astley-2d", "astley"),
        ("astley-3d", "astley"),
        ("fine-tune", "lung"),
        ("pusterla", "network-3"),
    ],
)
def test_augmented_labels_stay_on_the_dark_lung(labelled_mr, tmp_path, recipe, stage):
    changes = {"mr": labelled_mr, "labels_from": ""} if recipe == "pusterla" else {}
    inputs, targets = samples(recipe, stage, labelled_mr, tmp_path, **changes)
    pictures, lung = inputs[:, 0], targets[:, 1:].sum(axis=1)

    def brightness(shift, axis):
        return np.average(pictures, weights=np.roll(lung, shift * lung.shape[axis] // 16, axis))

    assert all(brightness(0, -1) < brightness(s, axis) for s in (-1, 1) for axis in (-1, -2))


def test_the_left_lung_stays_on_the_pictures_right_even_in_a_mirror(labelled_mr, tmp_path):
    for shares in samples("fine-tune", "lung", labelled_mr, tmp_path, count=10)[1]:
        assert mean_column(shares[1]) > mean_column(shares[2])


def test_fine_tuning_also_looks_beside_the_chest(labelled_mr, tmp_path):
    targets = samples("fine-tune", "lung", labelled_mr, tmp_path, count=40)[1]
    columns = [mean_column(shares[1:]) for shares in targets if shares[1:].any()]
    assert np.ptp(columns) > targets.shape[-1] / 3


def test_lobe_targets_fill_their_own_lung(labelled_mr, tmp_path):
    inputs, targets = samples("fine-tune", "lobes", labelled_mr, tmp_path, count=2)
    for lung, lobes in ((inputs[:, 0], targets[:, :2]), (inputs[:, 1], targets[:, 2:])):
        assert lobes.sum(axis=1).mean() == pytest.approx(lung.mean(), rel=0.02)


def test_network_1_sees_a_pseudo_mr_as_it_did_in_training(training_set):
    cts = TrainingSet(training_set, "train")
    image, lobes = cts.stack(cts.subjects[0], Variant(12, 1), 12)
    lung = lobes.voxels > 0
    seen = PictureFrame.child_scale(lung, image.grid.spacing, 120).masked_pictures(
        image.voxels, lung
    )
    assert (seen > 0).sum() == pytest.approx(lung.sum(), rel=0.06)
    assert seen[seen > 0].mean() == pytest.approx(image.voxels[lung].mean(), abs=0.01)


def test_a_warp_moves_every_picture_but_only_slightly():
    plain = offsets((64, 64))
    moves = [np.abs(offsets((64, 64), np.random.default_rng(n)) - plain).max() for n in range(20)]
    assert min(moves) > 1 and max(moves) < 16


def test_a_ct_is_scored_on_eight_slices(training_set):
    cts = TrainingSet(training_set, "train", [Variant(18, 1)])
    (stack,) = exam_like_stacks(cts, cts.subjects[0])
    assert stack.lobes.voxels.any(axis=(1, 2)).tolist() == [True] * 8


def test_the_all_lobes_column_has_both_of_pusterlas_spreads():
    row = summary_row(Variant(12, 1), np.array([[0.9, 0.9, 0.9, 0.5, 0.9], [0.9] * 3 + [0.7, 0.9]]))
    assert (row["RM_mean"], row["all_mean"]) == pytest.approx((0.6, 0.84))
    assert row["all_sd"] == pytest.approx(0.018**0.5)
    assert row["all_pooled_sd"] == pytest.approx((0.02 / 5) ** 0.5)
