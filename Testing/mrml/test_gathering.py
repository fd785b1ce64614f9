import numpy as np
import pytest

slicer = pytest.importorskip("slicer", reason="needs the slicer-core wheel")

import vtk

from lobemr.errors import InputError
from lobemr.exams.assembly import assemble_exam
from lobemr.images.grid import Grid
from lobemr.images.orientation import coronal_grid
from lobemr.images.series import TimeSeries
from lobemr.images.volume import Volume
from LungLobeMRLib.bridge.dicom_database import INSTANCE_UIDS, check_same_patient
from LungLobeMRLib.bridge.exam_slices import find_siblings, find_used_instances
from LungLobeMRLib.bridge.node_frames import add_sequence, read_frames, sequence_of
from LungLobeMRLib.bridge.transforms import fill_image
from LungLobeMRLib.bridge.volume_nodes import add_volume

GRID = coronal_grid((4, 6, 6), (12, 2, 2))


def add_slice(scene, number, *, study=None, description="ufSSFP", frames=3, sideways_mm=0, scan=""):
    """A sequence of one slice whose pixels are 10 × its number + the frame's."""
    affine = GRID.affine.copy()
    affine[:3, 3] = GRID.to_ras([number, 0, sideways_mm / 2])
    voxels = np.ones((frames, 1, 6, 6), np.int16) * np.arange(frames).reshape(-1, 1, 1, 1)
    proxy = add_sequence(scene, TimeSeries(voxels + 10 * number, Grid((1, 6, 6), affine)), "MR")
    if study:
        tree = scene.GetSubjectHierarchyNode()
        item = tree.CreateItem(tree.GetSceneItemID(), proxy)
        tree.SetItemUID(item, "DICOM", proxy.GetID())
        tree.SetItemAttribute(item, "DICOM.SeriesDescription", description)
        slicer.vtkSlicerSubjectHierarchyModuleLogic.InsertDicomSeriesInHierarchy(
            tree, f"patient of {study}", study, proxy.GetID()
        )
        for frame in range(frames):
            sequence_of(proxy).GetNthDataNode(frame).SetAttribute(
                INSTANCE_UIDS, f"{scan}{number}.{frame}"
            )
    return proxy


def likely(node):
    return [part.node for part in find_siblings(node).likely]


def stack(parts, frames=None):
    return assemble_exam([series for part in parts for series in part.in_world()], frames).stack


@pytest.mark.parametrize("study", ["1.2", None])
def test_any_one_slice_brings_the_others_in_order_of_position(scene, study):
    nodes = {number: add_slice(scene, number, study=study) for number in (2, 0, 3, 1)}
    siblings = find_siblings(nodes[3])
    assert not siblings.ambiguous
    assert likely(nodes[3]) == [nodes[number] for number in range(4)]
    stacked = stack(siblings.likely, [0, 1, 2, 1])
    assert stacked.grid.matches(GRID)
    assert stacked.voxels[:, 0, 0].tolist() == [0, 11, 22, 31]


def test_the_images_used_are_those_of_the_chosen_frames(scene):
    parts = [read_frames(add_slice(scene, number, study="1.2")) for number in (1, 0, 2)]
    assert find_used_instances(parts, [2, 0, 1]) == ["0.2", "1.0", "2.1"]


def test_another_patients_slices_are_never_taken_or_offered(scene):
    ours = [add_slice(scene, number, study="1.2") for number in (0, 1)]
    theirs = add_slice(scene, 2, study="1.3")
    assert [part.node for part in find_siblings(ours[0]).candidates] == ours
    check_same_patient(*ours, "The map")
    with pytest.raises(InputError, match="another patient"):
        check_same_patient(ours[0], theirs, "The map")


def test_a_second_protocol_on_the_same_slices_needs_no_question(scene):
    first, second = (
        [add_slice(scene, number, study="1.2", description=name, scan=name) for number in range(3)]
        for name in ("ufSSFP_1", "ufSSFP_2")
    )
    assert (likely(first[2]), likely(second[0])) == (first, second)
    assert not find_siblings(first[2]).ambiguous


def test_a_series_that_was_loaded_twice_needs_no_question(scene):
    nodes = [add_slice(scene, number, study="1.2") for number in (0, 0, 1, 1)]
    assert not find_siblings(nodes[1]).ambiguous
    assert likely(nodes[1]) == [nodes[1], nodes[2]]


def test_descriptions_may_number_the_slices(scene):
    nodes = [add_slice(scene, n, study="1.2", description=f"ufSSFP_s{n}") for n in range(3)]
    assert likely(nodes[1]) == nodes
    assert not find_siblings(nodes[1]).ambiguous


def test_a_slice_scanned_twice_is_a_question_and_the_chosen_one_stays(scene):
    nodes = [add_slice(scene, number, study="1.2") for number in (0, 1, 2)]
    nodes.append(add_slice(scene, 1, study="1.2", scan="again"))
    assert find_siblings(nodes[3]).ambiguous
    assert likely(nodes[3]) == [nodes[0], nodes[3], nodes[2]]


@pytest.mark.parametrize(
    ("study", "odd"),
    [("1.2", {"description": "other"}), (None, {"frames": 5}), (None, {"sideways_mm": 7})],
)
def test_a_doubtful_slice_at_a_new_position_is_a_question(scene, study, odd):
    nodes = [add_slice(scene, 0, study=study), add_slice(scene, 1, study=study)]
    add_slice(scene, 2, study=study, **odd)
    assert find_siblings(nodes[0]).ambiguous
    assert likely(nodes[0]) == nodes


def test_still_pictures_without_dicom_tags_stay_alone(scene):
    whole = Volume(np.ones(GRID.shape), GRID)
    nodes = [add_volume(scene, whole.cropped(np.s_[n : n + 1, :, :]), "MR") for n in range(2)]
    assert likely(nodes[0]) == nodes[:1]


def test_a_sequence_whose_frames_move_is_refused(scene):
    proxy = add_slice(scene, 0)
    sequence_of(proxy).GetNthDataNode(1).SetOrigin(0, 50, 0)
    with pytest.raises(InputError, match="do not all lie in one place"):
        read_frames(proxy)


def test_slices_that_a_warp_spaces_unevenly_keep_their_own_pixels(scene):
    node = add_volume(scene, Volume(np.indices(GRID.shape)[0] * 10, GRID), "MR")
    # As Slicer loads a stack with a missing slice: the last one lies 12 mm further back.
    field = fill_image(vtk.vtkImageData(), np.zeros((2, 4, 2)))
    field.AllocateScalars(vtk.VTK_DOUBLE, 3)
    field.GetPointData().GetScalars().Fill(0)
    for i, k in np.ndindex(2, 2):
        field.SetScalarComponentFromDouble(i, 0, k, 1, -12)
    field.SetOrigin(-50, -18, -50)
    field.SetSpacing(100, 12, 100)
    warp = slicer.vtkOrientedGridTransform()
    warp.SetDisplacementGridData(field)
    transform = scene.AddNewNodeByClass("vtkMRMLTransformNode")
    transform.SetAndObserveTransformToParent(warp)
    node.SetAndObserveTransformNodeID(transform.GetID())

    stacked = stack([read_frames(node)])
    assert stacked.voxels[:, 0, 0].tolist() == [0, 10, 20, 25, 30]
    assert np.allclose(stacked.grid.affine, GRID.affine)
