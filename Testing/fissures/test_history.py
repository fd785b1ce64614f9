import json
from dataclasses import replace

import numpy as np
import pytest

from fissure_drawing import (
    FRONT,
    height_on,
    missed_piece,
    raised,
    sides_in,
    stack,
    true_strokes,
    worst_dice,
)
from lobemr.fissures.added import find_enclosed_lung
from lobemr.fissures.edit_steps import step_from_text, step_to_text
from lobemr.fissures.history import History
from lobemr.fissures.kinds import HORIZONTAL, LEFT_OBLIQUE, mark_undivided
from lobemr.fissures.placement import trace_stroke
from lobemr.fissures.strokes import Stroke

LOBES = stack().lobes
LUNGS = LOBES.with_voxels(mark_undivided(sides_in(LOBES).voxels))


def stroke_at(number, mm, one_slice=False):
    path = raised(LOBES, LEFT_OBLIQUE, number, mm)
    return trace_stroke(LOBES, LEFT_OBLIQUE, path, FRONT, one_slice=one_slice)


def drawn_from_nothing(lungs=LUNGS):
    history = History.starting_from(lungs)
    for stroke in true_strokes(LOBES):
        history = history.with_stroke(stroke)
    return history


def painted(history, where, label):
    voxels = history.labels.voxels.copy()
    voxels[where] = label
    return history.with_voxels(history.labels.with_voxels(voxels))


def patch_at(mm):
    row, column = LOBES.grid.to_indices(raised(LOBES, LEFT_OBLIQUE, 9, mm)[13]).astype(int)[1:]
    return np.s_[9, row : row + 2, column : column + 3]


def test_strokes_on_every_third_slice_rebuild_the_lobes():
    assert worst_dice(drawn_from_nothing().labels.voxels, LOBES.voxels) > 0.97


def test_one_stroke_divides_its_lung_and_leaves_the_other_whole():
    voxels = History.starting_from(LUNGS).with_stroke(stroke_at(9, 0)).labels.voxels
    assert set(np.unique(voxels)) == {0, 1, 2, 9}
    left = LUNGS.voxels == 8
    assert (voxels[left] == LOBES.voxels[left]).mean() > 0.9


def test_drawing_a_slice_again_replaces_its_stroke():
    history = drawn_from_nothing().with_stroke(stroke_at(9, -12)).with_stroke(stroke_at(9, 9))
    rise = height_on(history.labels, LEFT_OBLIQUE, 9) - height_on(LOBES, LEFT_OBLIQUE, 9)
    assert rise == pytest.approx(9, abs=3)


def test_a_confined_stroke_changes_one_slice_of_a_drawn_lung():
    before = drawn_from_nothing()
    after = before.with_stroke(stroke_at(9, 15, one_slice=True))
    assert set(np.nonzero(after.labels.voxels != before.labels.voxels)[0]) == {9}


def test_a_horizontal_stroke_behind_the_oblique_fissure_bends_nothing():
    before = drawn_from_nothing()
    stray = Stroke(HORIZONTAL, np.array([[50.0, -54, -30], [100, -54, -30]]), FRONT)
    assert np.array_equal(before.with_stroke(stray).labels.voxels, before.labels.voxels)


@pytest.mark.parametrize("start", [LOBES, LUNGS])
def test_deleting_every_stroke_gives_back_the_start(start):
    history = (
        History.starting_from(start).with_stroke(stroke_at(9, 15)).with_stroke(stroke_at(7, -9))
    )
    emptied = history.with_strokes_changed({stroke.id: None for stroke in history.strokes})
    assert np.array_equal(emptied.labels.voxels, start.voxels)


@pytest.mark.parametrize("start", [LOBES, LUNGS])
@pytest.mark.parametrize("paint_first", [False, True])
def test_dragging_a_stroke_over_paint_keeps_the_paint(start, paint_first):
    history = History.starting_from(start).with_stroke(stroke_at(5, 0))
    stroke = stroke_at(9, 24)
    history = history if paint_first else history.with_stroke(stroke)
    history = painted(painted(history, patch_at(45), 2), patch_at(-9), 0)
    history = history.with_stroke(stroke) if paint_first else history
    after = history.with_strokes_changed(
        {stroke.id: replace(stroke, points=stroke_at(9, -20).points)}
    )
    assert (after.labels.voxels[patch_at(45)] == 2).all()
    assert (after.labels.voxels[patch_at(-9)] == 0).all()
    assert (after.labels.voxels[patch_at(9)] == 1).all()


@pytest.mark.parametrize("start", [LOBES, LUNGS])
def test_a_new_stroke_wins_over_paint_on_the_fissure_until_it_is_deleted(start):
    history = History.starting_from(start).with_stroke(stroke_at(9, 0))
    history, stroke = painted(history, patch_at(3), 2), stroke_at(9, -9)
    history = history.with_stroke(stroke)
    assert (history.labels.voxels[patch_at(3)] == 1).all()
    assert (history.with_strokes_changed({stroke.id: None}).labels.voxels[patch_at(3)] == 2).all()


@pytest.mark.parametrize("painted_as", [9, 5, 1], ids=["lung", "the wrong lobe", "the wrong side"])
def test_added_lung_goes_to_the_lobes_that_continue_into_it(painted_as):
    added = np.zeros(LOBES.grid.shape, bool)
    added[:, :, :18] = added[4] = True
    added &= LOBES.voxels >= 3
    history = History.starting_from(LOBES.with_voxels(LOBES.voxels * ~added))
    voxels = painted(history, added, painted_as).with_added_lung_shared_out().labels.voxels
    assert np.array_equal(voxels[~added], LOBES.voxels[~added])
    assert (voxels[added] == LOBES.voxels[added]).mean() > 0.97


@pytest.mark.parametrize(("inside", "becomes"), [(2, 2), (12, 1)], ids=["overlap", "on purpose"])
def test_paint_inside_the_outline_is_handed_over_only_as_a_brushs_overlap(inside, becomes):
    row = round(LOBES.grid.to_indices(raised(LOBES, LEFT_OBLIQUE, 9, -50)[0])[1])
    pleura = np.flatnonzero(LOBES.voxels[9, row])[-1] + 1
    blob = np.s_[9, row, pleura - inside : pleura + 2]
    history = painted(History.starting_from(LOBES), blob, 1).with_added_lung_shared_out()
    assert set(history.labels.voxels[blob]) == {becomes}


def test_a_stroke_leaves_a_fissure_that_was_painted_on_another_slice():
    row, column = LOBES.grid.to_indices(raised(LOBES, LEFT_OBLIQUE, 5, 0)[9]).astype(int)[1:]
    bulge = np.s_[5, row - 2 : row + 5, column - 3 : column + 4]
    history = painted(History.starting_from(LOBES), bulge, 1).with_stroke(stroke_at(9, 18))
    assert (history.labels.voxels[bulge][4:] == 1).all()


@pytest.mark.parametrize("one_slice", [False, True])
def test_a_line_around_missed_lung_on_one_slice_brings_the_piece_back(one_slice):
    missed, loop = missed_piece(LOBES)
    history = History.starting_from(LOBES.with_voxels(LOBES.voxels * ~missed))
    added = find_enclosed_lung(history.labels, loop, FRONT, one_slice=one_slice)
    voxels = history.with_lung_added(added).labels.voxels
    if one_slice:
        assert set(np.nonzero(added.voxels)[0]) == {7}
    else:
        assert (voxels == LOBES.voxels)[missed].mean() > 0.85
    assert (voxels != LOBES.voxels)[~missed].sum() < 0.1 * missed.sum()


def test_undivided_lung_in_a_scene_of_format_1_is_no_left_middle_lobe():
    as_stored = LOBES.with_voxels(np.uint8([0, 6, 7])[sides_in(LOBES).voxels])
    fields = json.loads(step_to_text(History.starting_from(as_stored).steps[0]))
    step = step_from_text(json.dumps(fields | {"format_version": 1}))
    assert np.array_equal(History.replayed([step], LOBES.grid).labels.voxels, LUNGS.voxels)


def test_a_lung_without_fissures_is_not_handed_to_the_other_lung():
    history = History.starting_from(LUNGS).with_stroke(stroke_at(9, 0))
    assert history.with_added_lung_shared_out() is history
