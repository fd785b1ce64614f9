import numpy as np
import pytest

from lobemr.images.image_files import read_series, write_volume
from lobemr.phantom import breathing_exam

slicer = pytest.importorskip("slicer")

from LungLobeMRLib.bridge.volume_nodes import add_volume, volume_of


@pytest.fixture(scope="module")
def series():
    return breathing_exam(slices=2, frames=3, pixels=16).series


def test_a_sequence_that_slicer_saved_is_read_frame_for_frame(scene, series, tmp_path):
    sequence = scene.AddNewNodeByClass("vtkMRMLSequenceNode")
    for number in range(3):
        sequence.SetDataNodeAtValue(add_volume(scene, series.frame(number), "frame"), str(number))
    storage = scene.AddNewNodeByClass("vtkMRMLVolumeSequenceStorageNode")
    storage.SetFileName(str(tmp_path / "exam.seq.nrrd"))
    assert storage.WriteData(sequence)
    saved = read_series(tmp_path / "exam.seq.nrrd")
    assert np.array_equal(saved.frames, series.frames)
    assert saved.grid.matches(series.grid)


def test_slicer_puts_our_nifti_in_the_same_place(scene, series, tmp_path):
    write_volume(series.frame(0), tmp_path / "stack.nii.gz")
    node = scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode")
    storage = scene.AddNewNodeByClass("vtkMRMLVolumeArchetypeStorageNode")
    storage.SetFileName(str(tmp_path / "stack.nii.gz"))
    assert storage.ReadData(node)
    loaded = volume_of(node)
    assert loaded.grid.matches(series.grid)
    assert np.array_equal(loaded.voxels, series.frames[0])
