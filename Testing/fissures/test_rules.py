"""Whatever is drawn, the outline and the partition hold."""

from dataclasses import replace

import numpy as np
from hypothesis import assume, given
from hypothesis import strategies as st

from fissure_drawing import sides_in
from lobemr.errors import InputError
from lobemr.fissures.edit_steps import step_from_text, step_to_text
from lobemr.fissures.history import History
from lobemr.fissures.kinds import (
    FISSURES,
    HORIZONTAL,
    any_of,
    lobe_labels,
    lung_labels,
    mark_undivided,
)
from lobemr.fissures.placement import trace_stroke
from lobemr.fissures.splitting import positions_of
from lobemr.images.orientation import coronal_grid
from lobemr.phantom import chest

CHESTS = [
    chest(grid=coronal_grid(shape, spacing)).lobes
    for shape, spacing in [
        ((8, 56, 56), (20, 5, 5)),
        ((1, 56, 56), (15, 5, 5)),
        ((28, 40, 40), (7, 7, 7)),
    ]
]


@st.composite
def starts(draw):
    lobes = draw(st.sampled_from(CHESTS))
    return (
        lobes if draw(st.booleans()) else lobes.with_voxels(mark_undivided(sides_in(lobes).voxels))
    )


@st.composite
def scribbles(draw, labels):
    """Arguments for `trace_stroke`: any path on any plane through the fissure's lung."""
    fissure = draw(st.sampled_from(list(FISSURES.values())))
    random = np.random.default_rng(draw(st.integers(0, 2**16)))
    normal = np.array(draw(st.sampled_from([*np.eye(3).tolist(), [0.6, 0.8, 0], [0, 0.6, 0.8]])))
    start = random.choice(positions_of(any_of(labels.voxels, lung_labels(fissure.lung)), labels))
    steps = random.normal(0, 25, (draw(st.integers(1, 5)), 3))
    steps -= np.outer(steps @ normal, normal)
    return fissure, np.vstack([start, start + steps.cumsum(axis=0)]), normal


def any_stroke(data, labels):
    try:
        return trace_stroke(
            labels, *data.draw(scribbles(labels)), one_slice=data.draw(st.booleans())
        )
    except InputError:
        assume(False)


def assert_rules_hold(before, after, fissure):
    assert np.array_equal(sides_in(after).voxels, sides_in(before).voxels)
    own = any_of(before.voxels, lung_labels(fissure.lung))
    assert np.array_equal(after.voxels[~own], before.voxels[~own])


@given(starts(), st.data())
def test_strokes_keep_the_outline_and_the_other_lung_and_fill_their_own_with_lobes(start, data):
    history = History.starting_from(start)
    for _ in range(3):
        stroke = any_stroke(data, start)
        before, history = history.labels, history.with_stroke(stroke)
        assert_rules_hold(before, history.labels, stroke.fissure)
        own = any_of(before.voxels, lung_labels(stroke.fissure.lung))
        assert any_of(history.labels.voxels[own], lobe_labels(stroke.fissure.lung)).all()
        if stroke.fissure == HORIZONTAL:
            assert np.array_equal(history.labels.voxels == 5, before.voxels == 5)


@given(starts(), st.data())
def test_dragging_and_deleting_keep_the_outline_and_the_other_lung(start, data):
    first, second = any_stroke(data, start), any_stroke(data, start)
    history = History.starting_from(start).with_stroke(first).with_stroke(second)
    for change in (replace(first, points=first.points + data.draw(st.integers(-40, 40))), None):
        after = history.with_strokes_changed({first.id: change})
        assert_rules_hold(history.labels, after.labels, first.fissure)


@given(starts(), st.data())
def test_a_stroke_drawn_backwards_gives_the_same_lobes(start, data):
    fissure, path, normal = data.draw(scribbles(start))
    try:
        strokes = [
            trace_stroke(start, fissure, way, normal, one_slice=False) for way in (path, path[::-1])
        ]
    except InputError:
        assume(False)
    forwards, backwards = (History.starting_from(start).with_stroke(s).labels for s in strokes)
    assert np.array_equal(forwards.voxels, backwards.voxels)


@given(starts(), st.data())
def test_stored_steps_replay_to_the_same_voxels(start, data):
    history = History.starting_from(start).with_stroke(any_stroke(data, start))
    voxels = history.labels.voxels.copy()
    row = data.draw(st.integers(10, 35))
    voxels[:, row : row + 3, 5:15] = data.draw(st.sampled_from([0, 3, 5, 9]))
    history = history.with_voxels(start.with_voxels(voxels)).with_stroke(any_stroke(data, start))
    history = history.with_added_lung_shared_out().with_stroke(any_stroke(data, start))
    steps = [step_from_text(step_to_text(step)) for step in history.steps]
    assert np.array_equal(History.replayed(steps, start.grid).labels.voxels, history.labels.voxels)
