import numpy as np
import pytest

slicer = pytest.importorskip("slicer", reason="needs the slicer-core wheel")

from fissure_drawing import (
    FRONT,
    height_on,
    mirrored,
    raised,
    sides_in,
    stack,
    true_strokes,
    worst_dice,
)
from lobemr.anatomy import structures
from lobemr.anatomy.anatomy import Anatomy
from lobemr.anatomy.structures import LOBES
from lobemr.errors import InputError
from lobemr.fissures.kinds import HORIZONTAL, LEFT_OBLIQUE
from lobemr.images.orientation import coronal_grid
from lobemr.images.volume import Volume
from LungLobeMRLib.bridge.segment_reading import all_segments, labels_of, masks_of
from LungLobeMRLib.bridge.segment_writing import add_segmentation, write_labels
from LungLobeMRLib.bridge.transforms import as_matrix, fill_image
from LungLobeMRLib.bridge.volume_nodes import add_volume
from LungLobeMRLib.fissures.curves import curves_of
from LungLobeMRLib.fissures.drawing import draw_stroke, follow_curves, hand_over_added_lung
from LungLobeMRLib.fissures.journal import forget_recent, strokes_of

TRUTH = stack().lobes
PATH = raised(TRUTH, LEFT_OBLIQUE, 9, 15)


def add_segment(node, name, mask):
    layer = fill_image(slicer.vtkOrientedImageData(), mask)
    layer.SetImageToWorldMatrix(as_matrix(TRUTH.grid.ijk_to_ras))
    return node.AddSegmentFromBinaryLabelmapRepresentation(layer, name)


def segmentation_of(scene, masks):
    node = scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    for name, mask in masks.items():
        add_segment(node, name, mask)
    return node


def names_in(node):
    return {segment.GetName() for segment in all_segments(node).values()}


def lobes_in(node):
    return labels_of(node, TRUTH.grid)


@pytest.fixture
def node(scene):
    return add_segmentation(scene, TRUTH, LOBES, "Lobes")


@pytest.mark.parametrize("names", [["Segment_1"], ["a", "b"], ["Left lung", "Right lung"]])
@pytest.mark.parametrize("touching", [False, True])
def test_one_or_two_lung_segments_become_five_lobes(scene, names, touching):
    sides = sides_in(TRUTH).voxels.copy()
    if touching:
        sides[2, 40:46, 38:50], sides[2, 40:46, 50:62] = 2, 1
    masks = [sides > 0] if len(names) == 1 else [sides == 1, sides == 2]
    node = segmentation_of(scene, dict(zip(names, masks, strict=True)))
    first, *others = true_strokes(TRUTH)
    draw_stroke(node, first.fissure, first.points, FRONT)
    assert names_in(node) == {"Left upper lobe", "Left lower lobe", "Right lung"}
    for stroke in others:
        draw_stroke(node, stroke.fissure, stroke.points, FRONT)
    assert names_in(node) == {lobe.name for lobe in LOBES}
    assert np.array_equal(lobes_in(node).voxels > 0, sides > 0)
    assert worst_dice(lobes_in(node).voxels, TRUTH.voxels) > 0.97


def test_a_label_map_loaded_as_a_segmentation_keeps_its_other_fissures(scene):
    node = segmentation_of(scene, {f"Segment_{n}": TRUTH.voxels == n for n in range(1, 6)})
    note = draw_stroke(node, None, raised(TRUTH, HORIZONTAL, 3, 12), FRONT)
    assert note == "Moved the whole horizontal fissure."
    after = lobes_in(node).voxels
    assert set(after[after != TRUTH.voxels]) == {4}
    assert set(TRUTH.voxels[after != TRUTH.voxels]) == {3}


def test_a_stroke_in_situs_inversus_keeps_three_lobes_on_the_left(scene):
    node = add_segmentation(scene, mirrored(TRUTH), Anatomy("inversus"), "Lobes")
    before = names_in(node)
    draw_stroke(node, None, raised(TRUTH, HORIZONTAL, 3, 12) * [-1, 1, 1], FRONT)
    assert names_in(node) == before
    assert (lobes_in(node).voxels == 6).sum() > 1.2 * (TRUTH.voxels == 4).sum()


def test_lungs_named_the_wrong_way_round_are_refused(scene):
    sides = sides_in(TRUTH).voxels
    node = segmentation_of(scene, {"Left lung": sides == 2, "Right lung": sides == 1})
    with pytest.raises(InputError, match="patient's right"):
        draw_stroke(node, LEFT_OBLIQUE, PATH, FRONT)


def test_other_segments_and_a_kept_outline_stay_as_they_are(node):
    masks = {"Lung": TRUTH.voxels > 0, "Nodule": np.zeros(TRUTH.grid.shape, bool)}
    masks["Nodule"][9, 40:50, 70:75] = True
    ids = [add_segment(node, name, mask) for name, mask in masks.items()]
    draw_stroke(node, LEFT_OBLIQUE, PATH, FRONT)
    assert np.array_equal(list(masks_of(node, ids, TRUTH.grid).values()), list(masks.values()))


def test_a_reference_volume_on_another_grid_does_not_resample_the_outline(scene, node):
    grid = coronal_grid((40, 40, 40), (7, 7, 7))
    other = add_volume(scene, Volume(np.zeros(grid.shape, np.uint8), grid), "3D scan")
    node.SetReferenceImageGeometryParameterFromVolumeNode(other)
    draw_stroke(node, LEFT_OBLIQUE, PATH, FRONT)
    assert labels_of(node).grid.matches(TRUTH.grid)
    assert np.array_equal(labels_of(node).voxels > 0, TRUTH.voxels > 0)


def test_strokes_follow_a_segmentation_that_is_moved(scene, node):
    transform = scene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    turn = np.array([[0.8, -0.6, 0, 10], [0.6, 0.8, 0, -20], [0, 0, 1, 30], [0, 0, 0, 1]])
    transform.SetMatrixTransformToParent(as_matrix(turn))
    node.SetAndObserveTransformNodeID(transform.GetID())
    draw_stroke(node, LEFT_OBLIQUE, PATH @ turn[:3, :3].T + turn[:3, 3], turn[:3, :3] @ FRONT)
    (curve,) = curves_of(node).values()
    assert curve.GetParentTransformNode() is transform
    node.SetAndObserveTransformNodeID(None)
    assert height_on(lobes_in(node), LEFT_OBLIQUE, 9) == pytest.approx(np.median(PATH[:, 2]), abs=2)
    scene.RemoveNode(curve)
    follow_curves(node)
    assert np.array_equal(lobes_in(node).voxels, TRUTH.voxels)


def test_deleting_a_curve_keeps_what_was_painted_since(scene, node):
    draw_stroke(node, LEFT_OBLIQUE, PATH, FRONT)
    voxels, expected = lobes_in(node).voxels, TRUTH.voxels.copy()
    for each in (voxels, expected):
        each[9, 20:23, 66:70], each[9, 38:41, 70:73] = 2, 0
    write_labels(node, TRUTH.with_voxels(voxels))
    forget_recent()
    scene.RemoveNode(*curves_of(node).values())
    follow_curves(node)
    assert np.array_equal(lobes_in(node).voxels, expected)
    assert strokes_of(node) == []


def test_a_curve_dragged_out_of_the_lung_is_put_back(node):
    draw_stroke(node, LEFT_OBLIQUE, PATH, FRONT)
    (curve,) = curves_of(node).values()
    for number in range(curve.GetNumberOfControlPoints()):
        curve.SetNthControlPointPosition(number, -70, 0, 400 + 10 * number)
    with pytest.raises(InputError, match="outside the left lung"):
        follow_curves(node)
    assert np.allclose(curve.GetNthControlPointPosition(0), strokes_of(node)[0].points[0])


def test_paint_that_overlaps_another_lobe_wins_at_the_next_stroke(node):
    draw_stroke(node, LEFT_OBLIQUE, PATH, FRONT)
    voxels = lobes_in(node).voxels
    assert (voxels[11, 60:63, 70:73] == 2).all()
    voxels[11, 60:63, 70:73] = 1
    write_labels(node, TRUTH.with_voxels(voxels), (structures.LEFT_UPPER,))
    draw_stroke(node, LEFT_OBLIQUE, raised(TRUTH, LEFT_OBLIQUE, 5, 9), FRONT)
    assert (lobes_in(node).voxels[11, 60:63, 70:73] == 1).all()


def test_a_new_segment_of_lung_is_handed_to_the_lobes_of_both_lungs(scene):
    added = np.zeros(TRUTH.grid.shape, bool)
    added[6] = TRUTH.voxels[6] > 0
    node = add_segmentation(scene, TRUTH.with_voxels(TRUTH.voxels * ~added), LOBES, "Lobes")
    ml = hand_over_added_lung(node, [add_segment(node, "Segment_6", added)])
    assert ml == pytest.approx(added.sum() * TRUTH.grid.voxel_ml)
    assert names_in(node) == {lobe.name for lobe in LOBES}
    assert np.array_equal(sides_in(lobes_in(node)).voxels, sides_in(TRUTH).voxels)
    assert (lobes_in(node).voxels[added] == TRUTH.voxels[added]).mean() > 0.97
    with pytest.raises(InputError, match="no added lung"):
        hand_over_added_lung(node)
