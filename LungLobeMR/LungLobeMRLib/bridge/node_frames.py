"""The frames behind a volume node: a sequence's, a multivolume's, or just its own."""

from contextlib import suppress

import numpy as np
import slicer

from lobemr.errors import InputError
from lobemr.images.limits import check_size
from lobemr.images.series import TimeSeries, stated_times
from lobemr.images.volume import Volume
from LungLobeMRLib.bridge.dicom_database import instances_of
from LungLobeMRLib.bridge.transforms import linear_to_world, sample_in_world, voxels_of
from LungLobeMRLib.bridge.volume_nodes import (
    add_volume,
    grey_voxels,
    local_grid,
    set_volume,
    world_grid,
)


def frames_of(node: slicer.vtkMRMLScalarVolumeNode) -> TimeSeries:
    """Copy all frames where Slicer shows them. Only a warping transform resamples them."""
    grid, world, times = local_grid(node), world_grid(node), None
    check_size(grid.shape, "The volume", count_frames(node))
    if node.IsA("vtkMRMLMultiVolumeNode"):
        frames = list(np.moveaxis(voxels_of(node.GetImageData()).reshape(*grid.shape, -1), -1, 0))
    else:
        nodes = frame_nodes(node)
        if not all(grid.matches(local_grid(each)) for each in nodes):
            raise InputError(
                "The frames of this sequence do not all lie in one place. Open the exam's own "
                "folder or file with Open exam."
            )
        frames, sequence = [*map(grey_voxels, nodes)], sequence_of(node)
        # Slicer's DICOM importer may make times up.
        if sequence and sequence.GetIndexName() == "time" and not instances_of(nodes[0]):
            with suppress(ValueError):
                index = np.array([*map(sequence.GetNthIndexValue, range(len(nodes)))], float)
                times = stated_times(index, sequence.GetIndexUnit()) if nodes[1:] else None
    if linear_to_world(node) is None:
        frames = [sample_in_world(Volume(f, grid), node, world, linear=True).voxels for f in frames]
    return TimeSeries(np.stack(frames), world, times)


def frame_nodes(node: slicer.vtkMRMLScalarVolumeNode) -> list[slicer.vtkMRMLScalarVolumeNode]:
    """List the volumes of the node's sequence, or else the node alone."""
    if (sequence := sequence_of(node)) is None:
        return [node]
    return [*map(sequence.GetNthDataNode, range(sequence.GetNumberOfDataNodes()))] or [node]


def count_frames(node: slicer.vtkMRMLScalarVolumeNode) -> int:
    """Count the node's frames without reading them."""
    is_multivolume = node.IsA("vtkMRMLMultiVolumeNode")
    return node.GetNumberOfFrames() if is_multivolume else len(frame_nodes(node))


def sequence_of(proxy: slicer.vtkMRMLNode) -> slicer.vtkMRMLSequenceNode | None:
    browser = browser_of(proxy)
    return browser and browser.GetSequenceNode(proxy)


def browser_of(proxy: slicer.vtkMRMLNode) -> slicer.vtkMRMLSequenceBrowserNode | None:
    scene = proxy.GetScene()
    browsers = scene.GetNodesByClass("vtkMRMLSequenceBrowserNode") if scene else ()
    return next((browser for browser in browsers if browser.IsProxyNodeID(proxy.GetID())), None)


def add_sequence(
    scene: slicer.vtkMRMLScene, series: TimeSeries, name: str
) -> slicer.vtkMRMLScalarVolumeNode:
    """Add a sequence, and return its proxy: the volume that shows the current frame."""
    sequence = scene.AddNewNodeByClass("vtkMRMLSequenceNode", f"{name} frames")
    timed = series.times is not None
    sequence.SetIndexName("time" if timed else "frame")
    sequence.SetIndexUnit("s" if timed else "")
    frame = slicer.vtkMRMLScalarVolumeNode()
    for number, voxels in enumerate(series.frames):
        set_volume(frame, Volume(voxels, series.grid))
        sequence.SetDataNodeAtValue(
            frame, str(number if series.times is None else series.times[number])
        )
    proxy = add_volume(scene, Volume(series.frames[0], series.grid), name)
    browser = scene.AddNewNodeByClass("vtkMRMLSequenceBrowserNode", f"{name} browser")
    browser.AddProxyNode(proxy, sequence, False)
    browser.SetIndexDisplayFormat("%.1f" if timed else "%.0f")
    browser.SelectFirstItem()
    return proxy
