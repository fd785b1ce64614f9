"""The generated exam, as a sequence in the scene."""

import slicer

from lobemr.images.series import TimeSeries
from lobemr.images.volume import Volume
from lobemr.phantom.breathing import breathing_exam
from lobemr.phantom.perfusion import perfusion_map
from LungLobeMRLib.bridge.volumes import add_volume, set_volume


def add_sample_exam(scene: slicer.vtkMRMLScene) -> slicer.vtkMRMLScalarVolumeNode:
    """Adds a perfusion map too, and returns the exam."""
    exam = breathing_exam(pixels=160)
    add_volume(scene, perfusion_map(exam.truth.lobes), "Generated perfusion")
    return add_sequence(scene, exam.series, "Generated exam")


def add_sequence(
    scene: slicer.vtkMRMLScene, series: TimeSeries, name: str
) -> slicer.vtkMRMLScalarVolumeNode:
    """Returns the proxy: the volume that shows the current frame."""
    sequence = scene.AddNewNodeByClass("vtkMRMLSequenceNode", f"{name} frames")
    sequence.SetIndexName("frame")
    sequence.SetIndexUnit("")
    frame = slicer.vtkMRMLScalarVolumeNode()
    for number, voxels in enumerate(series.frames):
        set_volume(frame, Volume(voxels, series.grid))
        sequence.SetDataNodeAtValue(frame, str(number))
    proxy = add_volume(scene, Volume(series.frames[0], series.grid), name)
    browser = scene.AddNewNodeByClass("vtkMRMLSequenceBrowserNode", f"{name} browser")
    browser.AddProxyNode(proxy, sequence, False)
    browser.SetIndexDisplayFormat("%.0f")
    browser.SelectFirstItem()
    return proxy
