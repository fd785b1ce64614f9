import numpy as np
import pytest

from fissure_drawing import FRONT, height_on, line_on, mirrored, raised, stack
from lobemr.anatomy.anatomy import Anatomy
from lobemr.errors import InputError
from lobemr.fissures.correction import correct_fissure
from lobemr.fissures.guessing import guess_fissure
from lobemr.fissures.history import History
from lobemr.fissures.kinds import FISSURES, HORIZONTAL, LEFT_OBLIQUE, RIGHT_OBLIQUE, fissures_of
from lobemr.fissures.placement import labels_at, trace_stroke
from lobemr.fissures.splitting import positions_of
from lobemr.images.orientation import coronal_grid, reorient
from lobemr.phantom import chest

LOBES = stack().lobes
UP = np.array([0, 0, 1.0])


def draw(lobes, fissure, path, normal=FRONT, one_slice=False, earlier=()):
    stroke = trace_stroke(lobes, fissure, np.asarray(path, float), normal, one_slice=one_slice)
    return correct_fissure(lobes, stroke, earlier)


def draw_all(rise_by_slice):
    history = History.starting_from(LOBES)
    for number, mm in rise_by_slice.items():
        path = raised(LOBES, LEFT_OBLIQUE, number, mm)
        history = history.with_stroke(
            trace_stroke(LOBES, LEFT_OBLIQUE, path, FRONT, one_slice=False)
        )
    return history.labels


def rises(lobes, fissure, slices):
    return [height_on(lobes, fissure, n) - height_on(LOBES, fissure, n) for n in slices]


def changed_slices(after, before=LOBES):
    return np.flatnonzero((after.voxels != before.voxels).any(axis=(1, 2))).tolist()


def divides(lobes, fissure, path):
    above, below = (set(labels_at(lobes, path + 4 * sign * UP)) - {0} for sign in (1, -1))
    return bool(above and below) and above <= set(fissure.above) and below <= set(fissure.below)


@pytest.mark.parametrize("mm", [-18, 15])
@pytest.mark.parametrize(
    ("fissure", "number"), [(LEFT_OBLIQUE, 9), (RIGHT_OBLIQUE, 9), (HORIZONTAL, 3)]
)
def test_a_stroke_across_the_lung_moves_the_whole_fissure(fissure, number, mm):
    path = raised(LOBES, fissure, number, mm)
    after = draw(LOBES, fissure, path)
    assert divides(after, fissure, path)
    others = (2, 4, 5) if fissure == HORIZONTAL else (5, 7, 8, 10)
    assert rises(after, fissure, others) == pytest.approx([mm] * len(others), abs=4)


@pytest.mark.parametrize("slices", [(4, 7, 10), (10, 4, 8, 5, 9, 6)])
def test_more_strokes_bring_neither_ripple_nor_overshoot(slices):
    after = draw_all(dict.fromkeys(slices, 15))
    assert rises(after, LEFT_OBLIQUE, range(4, 11)) == pytest.approx([15] * 7, abs=3)


def test_between_two_strokes_the_fissure_moves_as_they_do():
    after = draw_all({4: 18, 10: -18})
    assert rises(after, LEFT_OBLIQUE, range(4, 11)) == pytest.approx(np.linspace(18, -18, 7), abs=4)


def test_a_short_stroke_fades_out_over_the_next_slices():
    after = draw(LOBES, LEFT_OBLIQUE, raised(LOBES, LEFT_OBLIQUE, 9, 15)[3:10])
    assert {8, 9, 10} <= set(changed_slices(after)) <= set(range(7, 12))


@pytest.mark.parametrize("mm", [-12, 12])
@pytest.mark.parametrize(
    ("fissure", "number"),
    [(LEFT_OBLIQUE, 4), (RIGHT_OBLIQUE, 4), (RIGHT_OBLIQUE, 9), (HORIZONTAL, 4), (HORIZONTAL, 2)],
)
def test_the_fissure_is_told_from_where_the_stroke_lies(fissure, number, mm):
    assert guess_fissure(LOBES, FISSURES.values(), raised(LOBES, fissure, number, mm)) == fissure


def test_in_situs_inversus_the_horizontal_fissure_is_moved_in_the_left_lung():
    lobes, fissures = mirrored(LOBES), fissures_of(Anatomy("inversus"))
    path = raised(LOBES, HORIZONTAL, 3, 15)
    fissure = guess_fissure(lobes, fissures.values(), path * [-1, 1, 1])
    after = draw(lobes, fissure, path * [-1, 1, 1])
    expected = mirrored(draw(LOBES, HORIZONTAL, path))
    assert (after.voxels == 6).sum() > 1.2 * (lobes.voxels == 6).sum()
    assert (after.voxels != expected.voxels).sum() < 0.02 * (lobes.voxels == 6).sum()


def test_a_resected_lobe_never_comes_back():
    lobes = LOBES.with_voxels(np.where(LOBES.voxels == 3, 4, LOBES.voxels))
    fissures = fissures_of(Anatomy(absent=frozenset({"RU"})))
    assert list(fissures) == ["left-oblique", "right-oblique"]
    path = raised(LOBES, RIGHT_OBLIQUE, 9, -15)
    after = draw(lobes, fissures["right-oblique"], path)
    assert divides(after, fissures["right-oblique"], path) and 3 not in after.voxels


def test_a_stroke_can_be_confined_to_its_slice():
    path = raised(LOBES, LEFT_OBLIQUE, 9, 15)
    after = draw(LOBES, LEFT_OBLIQUE, path, one_slice=True)
    assert changed_slices(after) == [9]
    assert divides(after, LEFT_OBLIQUE, path)


def test_a_stroke_that_stops_short_is_carried_on_to_the_pleura():
    path = raised(LOBES, LEFT_OBLIQUE, 9, 18)
    after = draw(LOBES, LEFT_OBLIQUE, path[len(path) // 4 : -len(path) // 4])
    assert divides(after, LEFT_OBLIQUE, path)


def test_a_small_touch_up_leaves_the_far_end_of_the_fissure():
    path = raised(LOBES, LEFT_OBLIQUE, 9, 12)[3:8]
    after = draw(LOBES, LEFT_OBLIQUE, path)
    assert divides(after, LEFT_OBLIQUE, path)
    moved = positions_of(after.voxels != LOBES.voxels, LOBES)
    assert np.abs(moved[:, 0] - path[:, 0].mean()).max() < 35


def test_a_stroke_that_doubles_back_means_one_line():
    path = raised(LOBES, LEFT_OBLIQUE, 9, 15)
    assert divides(draw(LOBES, LEFT_OBLIQUE, [*path, *path[:8:-1]]), LEFT_OBLIQUE, path)


def test_a_stroke_on_a_slice_without_the_fissure_brings_it_there():
    assert set(LOBES.voxels[13].ravel()) == {0, 2, 5}
    inside = positions_of(LOBES.voxels == 2, LOBES)
    middle = inside[inside[:, 1] == inside[:, 1].min()].mean(axis=0)
    after = draw(LOBES, LEFT_OBLIQUE, [middle - [5, 0, 0], middle + np.array([5, 0, 0])])
    assert divides(after, LEFT_OBLIQUE, middle + np.outer(np.arange(-12, 13, 3), [1, 0, 0]))
    assert min(changed_slices(after)) >= 11


def test_a_horizontal_stroke_in_the_lower_lobe_makes_no_middle_lobe():
    after = draw(LOBES, HORIZONTAL, raised(LOBES, RIGHT_OBLIQUE, 11, -40))
    assert changed_slices(after) == []


def test_a_missing_middle_lobe_is_made_by_one_stroke():
    without = LOBES.with_voxels(np.where(LOBES.voxels == 4, 3, LOBES.voxels))
    after = draw(without, HORIZONTAL, line_on(LOBES, HORIZONTAL, 4))
    assert (after.voxels[LOBES.voxels == 4] == 4).mean() > 0.9
    assert np.array_equal(after.voxels == 5, LOBES.voxels == 5)


def test_correcting_the_next_slice_keeps_the_fissure_on_the_earlier_stroke():
    first = trace_stroke(
        LOBES, LEFT_OBLIQUE, raised(LOBES, LEFT_OBLIQUE, 9, 15), FRONT, one_slice=False
    )
    before = correct_fissure(LOBES, first)
    path = raised(LOBES, LEFT_OBLIQUE, 10, -15)
    after = draw(before, LEFT_OBLIQUE, path, earlier=[first])
    assert divides(after, LEFT_OBLIQUE, path)
    assert np.array_equal(after.voxels[9], before.voxels[9])


def test_a_sagittal_stroke_corrects_a_coronal_stack():
    y = LOBES.grid.to_ras([[n, 0, 0] for n in range(5, 11)])[:, 1]
    path = np.c_[np.full(6, -64.5), y, 8 - 1.2 * y]
    after = draw(LOBES, LEFT_OBLIQUE, path, normal=np.array([1.0, 0, 0]))
    assert divides(after, LEFT_OBLIQUE, path)
    assert not divides(LOBES, LEFT_OBLIQUE, path)


def test_an_axial_stroke_moves_the_fissure_forward():
    path = np.array([[-45, 12, 1.5], [-95, 12, 1.5]])
    after = draw(LOBES, LEFT_OBLIQUE, path, normal=UP)
    either_side = np.array([[-70, 18, 1.5], [-70, 6, 1.5]])
    assert labels_at(LOBES, either_side).tolist() == [1, 1]
    assert labels_at(after, either_side).tolist() == [1, 2]


def test_a_painted_island_on_the_same_slice_stays():
    voxels = LOBES.voxels.copy()
    row, column = LOBES.grid.to_indices(raised(LOBES, LEFT_OBLIQUE, 9, 50)[13]).astype(int)[1:]
    island = np.s_[9, row : row + 3, column : column + 3]
    assert (voxels[island] == 1).all()
    voxels[island] = 2
    after = draw(LOBES.with_voxels(voxels), LEFT_OBLIQUE, raised(LOBES, LEFT_OBLIQUE, 9, 12))
    assert (after.voxels[island] == 2).all()


@pytest.mark.parametrize("number", [3, 9, 12])
def test_stray_patches_of_the_wrong_lobe_do_not_mislead_a_stroke(number):
    rows = np.arange(LOBES.grid.shape[1])[:, None]
    lung_rows = np.nonzero(np.isin(LOBES.voxels, (1, 2)))[1]
    apex = (LOBES.voxels == 1) & (rows < lung_rows.min() + 4)
    base = (LOBES.voxels == 2) & (rows > lung_rows.max() - 4)
    spoilt = LOBES.with_voxels(np.where(apex | base, 3 - LOBES.voxels, LOBES.voxels))
    path = raised(LOBES, LEFT_OBLIQUE, number, -9)
    after, clean = (draw(lobes, LEFT_OBLIQUE, path).voxels for lobes in (spoilt, LOBES))
    assert np.array_equal(after[~apex & ~base], clean[~apex & ~base])


def test_tracing_a_fissure_where_it_is_changes_nothing_on_other_slices():
    assert set(changed_slices(draw(LOBES, LEFT_OBLIQUE, line_on(LOBES, LEFT_OBLIQUE, 9)))) <= {9}


def test_a_steep_stroke_is_followed():
    middle = line_on(LOBES, LEFT_OBLIQUE, 9)[13]
    path = middle + np.outer([-25, 25], [0.35, 0, 1])
    after = draw(LOBES, LEFT_OBLIQUE, path)
    beside = middle + np.outer(np.arange(-20, 21, 5), [0.35, 0, 1])
    sideways = np.array([5, 0, 0])
    assert set(labels_at(after, beside - sideways)) == {1}
    assert set(labels_at(after, beside + sideways)) == {2}


def test_on_a_3d_scan_the_fissure_moves_without_a_step_between_slices():
    lobes = chest(grid=coronal_grid((56, 72, 72), (4, 4, 4))).lobes
    path = raised(lobes, LEFT_OBLIQUE, 34, 20)
    after = draw(lobes, LEFT_OBLIQUE, path)
    assert divides(after, LEFT_OBLIQUE, path)
    moved = np.count_nonzero(after.voxels != lobes.voxels, axis=(1, 2))
    assert np.abs(np.diff(moved)).max() < 0.4 * moved[34]
    assert moved[20] > 0.3 * moved[34]


def test_the_order_of_the_axes_does_not_matter():
    path = raised(LOBES, LEFT_OBLIQUE, 9, 14)
    axial = reorient(LOBES, np.eye(3)[:, ::-1])
    turned_back = reorient(draw(axial, LEFT_OBLIQUE, path))
    assert np.count_nonzero(turned_back.voxels != draw(LOBES, LEFT_OBLIQUE, path).voxels) < 5


@pytest.mark.parametrize(
    ("path", "problem"),
    [
        (line_on(LOBES, RIGHT_OBLIQUE, 9), "wrong side"),
        (raised(LOBES, LEFT_OBLIQUE, 9, 400), "outside the left lung"),
        (line_on(LOBES, LEFT_OBLIQUE, 9)[[9, 9]], "too short"),
    ],
)
def test_a_misplaced_stroke_is_refused_by_name(path, problem):
    with pytest.raises(InputError, match="left oblique fissure") as refusal:
        draw(LOBES, LEFT_OBLIQUE, path)
    assert problem in str(refusal.value)
