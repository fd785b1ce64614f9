import numpy as np
import pytest

slicer = pytest.importorskip("slicer", reason="needs the slicer-core wheel")

import vtk

from lobemr.anatomy import structures
from lobemr.anatomy.anatomy import Anatomy
from lobemr.anatomy.structures import LOBES, LUNGS
from lobemr.errors import InputError
from lobemr.images.orientation import coronal_grid
from lobemr.images.volume import Volume
from LungLobeMRLib.bridge.node_records import is_edited, mark_lobes, record_of, store_record
from LungLobeMRLib.bridge.segment_reading import (
    all_segments,
    label_map_of,
    labels_of,
    lung_mask_of,
    masks_of,
    segment_ids,
    segmentation_grid,
    structure_of,
)
from LungLobeMRLib.bridge.segment_writing import add_segmentation, write_labels
from LungLobeMRLib.bridge.table_nodes import fill_table
from LungLobeMRLib.bridge.transforms import as_matrix, fill_image
from LungLobeMRLib.bridge.volume_nodes import add_volume, volume_of
from table_rows import rows_of

TURN_AND_SHIFT = np.array([[0, -1, 0, 10], [1, 0, 0, -20], [0, 0, 1, 30], [0, 0, 0, 1.0]])


@pytest.fixture
def lobes():
    voxels = np.zeros((4, 9, 14), np.uint8)
    for label in range(1, 6):
        voxels[1:3, 2 : 3 + label, 2 * label : 2 * label + 2] = label
    return Volume(voxels, coronal_grid(voxels.shape, (12, 2, 1.5)))


def put_under(node, transform):
    parent = node.GetScene().AddNewNodeByClass("vtkMRMLTransformNode")
    if isinstance(transform, np.ndarray):
        parent.SetMatrixTransformToParent(as_matrix(transform))
    else:
        parent.SetAndObserveTransformToParent(transform)
    node.SetAndObserveTransformNodeID(parent.GetID())


def bend():
    """Moves the middle of a 100 mm cube 8 mm to the right, and its corners nowhere."""
    source, target = vtk.vtkPoints(), vtk.vtkPoints()
    for corner in np.ndindex(2, 2, 2):
        for points in (source, target):
            points.InsertNextPoint(np.array(corner) * 100.0 - 50)
    source.InsertNextPoint(0, 0, 0)
    target.InsertNextPoint(8, 0, 0)
    spline = vtk.vtkThinPlateSplineTransform()
    spline.SetBasisToR()
    spline.SetSourceLandmarks(source)
    spline.SetTargetLandmarks(target)
    return spline


def add_segment(node, name, mask):
    """On a layer of its own, as 'Allow overlap' leaves a segment."""
    layer = fill_image(slicer.vtkOrientedImageData(), mask.voxels)
    layer.SetImageToWorldMatrix(as_matrix(mask.grid.ijk_to_ras))
    segment = slicer.vtkSegment()
    segment.SetName(name)
    segment.AddRepresentation("Binary labelmap", layer)
    node.GetSegmentation().AddSegment(segment, name)


def centre(volume):
    return volume.grid.to_ras(np.argwhere(volume.voxels > 0.5).mean(axis=0))


def test_a_volume_keeps_its_voxels_and_place(scene, lobes):
    back = volume_of(add_volume(scene, lobes, "MR"))
    assert np.array_equal(back.voxels, lobes.voxels)
    assert np.allclose(back.grid.affine, lobes.grid.affine)


def test_a_linear_transform_moves_the_grid_and_resamples_nothing(scene, lobes):
    node = add_volume(scene, lobes, "MR")
    put_under(node, TURN_AND_SHIFT)
    moved = volume_of(node)
    assert np.array_equal(moved.voxels, lobes.voxels)
    assert np.allclose(moved.grid.affine, TURN_AND_SHIFT @ lobes.grid.affine)


def test_warped_volumes_and_segments_land_where_slicer_shows_them(scene):
    voxels = np.zeros((41, 41, 41), np.uint8)
    voxels[19:22, 19:22, 19:22] = 1
    dot = Volume(voxels, coronal_grid(voxels.shape, (2, 2, 2)))
    image, segmentation = add_volume(scene, dot, "MR"), add_segmentation(scene, dot, LUNGS, "Dot")
    put_under(image, bend())
    put_under(segmentation, bend())
    assert np.allclose(centre(volume_of(image)), (8, 0, 0), atol=1)
    assert np.allclose(centre(labels_of(segmentation)), (8, 0, 0), atol=1.2)
    with pytest.raises(InputError, match="Harden"):
        write_labels(segmentation, dot, LUNGS)


def test_an_empty_volume_node_is_refused(scene):
    with pytest.raises(InputError, match="empty"):
        volume_of(scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode"))


def test_segments_get_fixed_names_colours_and_terminology_even_when_empty(scene, lobes):
    lobes.voxels[lobes.voxels == 4] = 0
    node = add_segmentation(scene, lobes, LOBES, "Lobes")
    segments = list(all_segments(node).values())
    assert [segment.GetName() for segment in segments] == [lobe.name for lobe in LOBES]
    assert [segment.GetTerminology() for segment in segments] == [s.terminology for s in LOBES]
    assert len({segment.GetColor() for segment in segments}) == 5
    assert np.array_equal(labels_of(node).voxels, lobes.voxels)


def test_situs_and_absent_lobes_travel_with_the_node(scene, lobes):
    anatomy = Anatomy("inversus", frozenset({"RU"}))
    mirrored = lobes.with_voxels(np.uint8([0, 1, 2, 0, 6, 5])[lobes.voxels])
    labels, found = label_map_of(add_segmentation(scene, mirrored, anatomy, "Lobes"))
    assert found == anatomy
    assert np.array_equal(labels.voxels, mirrored.voxels)


def test_a_result_follows_its_volumes_transform(scene, lobes):
    image = add_volume(scene, lobes, "MR")
    put_under(image, TURN_AND_SHIFT)
    moved = volume_of(image)
    node = add_segmentation(scene, moved, LOBES, "Lobes", image)
    assert segmentation_grid(node).matches(moved.grid)
    image.GetParentTransformNode().SetMatrixTransformToParent(as_matrix(np.eye(4)))
    assert np.array_equal(labels_of(node, grid=lobes.grid).voxels, lobes.voxels)


def test_labels_do_not_depend_on_segment_order_layers_or_layer_values(scene, lobes):
    node = scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    for lobe in reversed(LOBES):
        add_segment(node, lobe.key, lobes.with_voxels(lobes.voxels == lobe.label))
    assert np.array_equal(labels_of(node, grid=lobes.grid).voxels, lobes.voxels)
    node.GetSegmentation().CollapseBinaryLabelmaps(False)
    assert node.GetSegmentation().GetNumberOfLayers() == 1
    assert np.array_equal(labels_of(node, grid=lobes.grid).voxels, lobes.voxels)


def test_terminology_survives_a_rename_but_may_not_contradict_it(scene, lobes):
    node = add_segmentation(scene, lobes, LOBES, "Lobes")
    segment = node.GetSegmentation().GetNthSegment(0)
    segment.SetName("Oberlappen")
    assert structure_of(segment) == structures.LEFT_UPPER
    segment.SetName("Right upper lobe")
    with pytest.raises(InputError, match="terminology of the left upper lobe"):
        labels_of(node)


def test_overlapping_and_doubled_lobes_are_refused(scene, lobes):
    node = add_segmentation(scene, lobes, LOBES[:4], "Lobes")
    add_segment(node, "RLL", lobes.with_voxels(lobes.voxels >= 4))
    with pytest.raises(InputError, match="'RLL' overlaps"):
        labels_of(node)
    add_segment(node, "RL", lobes.with_voxels(lobes.voxels == 5))
    with pytest.raises(InputError, match="both the right lower lobe"):
        labels_of(node)


@pytest.mark.parametrize(
    ("names", "count"),
    [(["Lungs", "Heart", "Aorta"], 1), (["a", "b"], 2), (["Segment_1", "Segment_2", "7"], 3)],
)
def test_the_lung_mask_is_the_segments_that_are_lung(scene, lobes, names, count):
    node = scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    for label, name in enumerate(names, 1):
        add_segment(node, name, lobes.with_voxels(lobes.voxels == label))
    assert np.array_equal(lung_mask_of(node).voxels, (lobes.voxels > 0) & (lobes.voxels <= count))


def test_many_segments_with_no_lung_among_them_are_refused(scene, lobes):
    node = scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    for name in ("Liver", "Heart", "Aorta"):
        add_segment(node, name, lobes.with_voxels(lobes.voxels == 1))
    with pytest.raises(InputError, match="which segments are lung"):
        lung_mask_of(node)


def test_writing_keeps_ids_other_segments_and_surfaces_and_can_be_undone(scene, lobes):
    node = add_segmentation(scene, lobes, LOBES, "Lobes")
    corner = np.zeros(lobes.grid.shape, bool)
    corner[0, 0, :2] = True
    add_segment(node, "Marker", lobes.with_voxels(corner))
    node.GetSegmentation().CollapseBinaryLabelmaps(False)
    node.CreateClosedSurfaceRepresentation()
    ids = segment_ids(node)
    history = slicer.vtkSegmentationHistory()
    history.SetSegmentation(node.GetSegmentation())
    history.SaveState()

    rolled = lobes.with_voxels(np.roll(lobes.voxels, 1, axis=1))
    assert write_labels(node, rolled) == ids
    assert np.array_equal(labels_of(node).voxels, rolled.voxels)
    assert np.array_equal(masks_of(node, ["Marker"], lobes.grid)["Marker"], corner)
    assert node.GetSegmentation().ContainsRepresentation("Closed surface")
    history.RestorePreviousState()
    assert np.array_equal(labels_of(node).voxels, lobes.voxels)


def test_only_a_change_of_voxels_counts_as_an_edit(scene, lobes, tmp_path):
    node = add_segmentation(scene, lobes, LOBES, "Lobes")
    store_record(node, {"note": 'a; "b" 100%'})
    mark_lobes(node, edited=False)
    node.GetSegmentation().GetNthSegment(0).SetColor(0, 0, 0)
    put_under(node, TURN_AND_SHIFT)
    node.HardenTransform()
    storage = scene.AddNewNodeByClass("vtkMRMLSegmentationStorageNode")
    storage.SetFileName(str(tmp_path / "lobes.seg.nrrd"))
    storage.SetCropToMinimumExtent(True)
    assert storage.WriteData(node) and storage.ReadData(node)
    assert record_of(node) == {"note": 'a; "b" 100%'}
    assert not is_edited(node)

    edited = labels_of(node)
    edited.voxels[1, 2, 2] = 2
    write_labels(node, edited)
    assert is_edited(node)


def test_tables_keep_numbers_as_numbers_and_text_as_text(scene):
    node = scene.AddNewNodeByClass("vtkMRMLTableNode")
    fill_table(node, [{"old": 1}])
    fill_table(node, [{"case": "007", "ml": 1.5}, {"case": None, "ml": 2}])
    assert rows_of(node) == [{"case": "007", "ml": 1.5}, {"case": "", "ml": 2.0}]
