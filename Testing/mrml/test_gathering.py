"""Finding an exam's frames in the scene, where it has no files."""

import numpy as np
import pytest

slicer = pytest.importorskip("slicer", reason="needs the slicer-core wheel")

from lobemr.errors import InputError
from lobemr.images.grid import Grid
from lobemr.images.orientation import coronal_grid
from lobemr.images.series import TimeSeries
from lobemr.images.volume import Volume
from LungLobeMRLib.bridge.dicom_database import check_same_patient
from LungLobeMRLib.bridge.node_frames import add_sequence, frames_of, sequence_of
from LungLobeMRLib.bridge.volume_nodes import add_volume
from LungLobeMRLib.logic.exam_sources import find_slices, source_of

GRID = coronal_grid((4, 6, 6), (12, 2, 2))


def add_slice(scene, number, *, study=None, frames=3, sideways_mm=0):
    """A sequence of one slice whose pixels are 10 × its number + the frame's."""
    affine = GRID.affine.copy()
    affine[:3, 3] = GRID.to_ras([number, 0, sideways_mm / 2])
    voxels = np.ones((frames, 1, 6, 6), np.int16) * np.arange(frames).reshape(-1, 1, 1, 1)
    proxy = add_sequence(scene, TimeSeries(voxels + 10 * number, Grid((1, 6, 6), affine)), "MR")
    if study:
        tree = scene.GetSubjectHierarchyNode()
        tree.SetItemUID(tree.CreateItem(tree.GetSceneItemID(), proxy), "DICOM", proxy.GetID())
        slicer.vtkSlicerSubjectHierarchyModuleLogic.InsertDicomSeriesInHierarchy(
            tree, f"patient of {study}", study, proxy.GetID()
        )
    return proxy


def test_any_one_slice_brings_the_others_in_order_of_position(scene):
    nodes = {number: add_slice(scene, number) for number in (2, 0, 3, 1)}
    exam = source_of(find_slices(nodes[3])).read()
    assert exam.stack.grid.matches(GRID)
    assert [film.read_frames([1]).max() for film in exam.films] == [1, 11, 21, 31]


def test_another_patients_slices_are_never_taken(scene):
    ours = [add_slice(scene, number, study="1.2") for number in (0, 1)]
    theirs = add_slice(scene, 2, study="1.3")
    assert find_slices(ours[0]) == ours
    check_same_patient(*ours, "The map")
    with pytest.raises(InputError, match="another patient"):
        check_same_patient(ours[0], theirs, "The map")


def test_a_slice_that_is_loaded_twice_is_refused_with_the_way_out(scene):
    nodes = [add_slice(scene, number) for number in (0, 1, 2, 1)]
    with pytest.raises(InputError, match="Open exam"):
        find_slices(nodes[0])


@pytest.mark.parametrize("odd", [{"frames": 5}, {"sideways_mm": 7}])
def test_a_slice_of_another_scan_is_left_out(scene, odd):
    nodes = [add_slice(scene, 0), add_slice(scene, 1)]
    add_slice(scene, 2, **odd)
    assert find_slices(nodes[0]) == nodes


def test_still_pictures_stay_alone(scene):
    whole = Volume(np.ones(GRID.shape), GRID)
    nodes = [add_volume(scene, whole.cropped(np.s_[n : n + 1, :, :]), "MR") for n in range(2)]
    assert find_slices(nodes[0]) == nodes[:1]


def test_a_sequence_whose_frames_move_is_refused(scene):
    proxy = add_slice(scene, 0)
    sequence_of(proxy).GetNthDataNode(1).SetOrigin(0, 50, 0)
    with pytest.raises(InputError, match="do not all lie in one place"):
        frames_of(proxy)
