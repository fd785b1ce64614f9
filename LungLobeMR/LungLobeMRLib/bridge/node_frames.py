"""The frames behind a volume node: a sequence's, a multivolume's, or just its own."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import slicer

from lobemr.errors import InputError
from lobemr.images.grid import Grid
from lobemr.images.limits import check_size
from lobemr.images.series import TimeSeries, stated_times
from lobemr.images.volume import Volume
from LungLobeMRLib.bridge.dicom_database import instance_number, instances_of, position_of
from LungLobeMRLib.bridge.transforms import (
    grid_in_world,
    linear_to_world,
    points_in_world,
    sample_in_world,
    voxels_of,
)
from LungLobeMRLib.bridge.volume_nodes import add_volume, grey_voxels, local_grid, set_volume


@dataclass(frozen=True, eq=False)
class NodeFrames:
    """Views of the scene's own voxels, on a grid in the coordinates of `node`."""

    node: slicer.vtkMRMLScalarVolumeNode
    grid: Grid
    voxels: list[np.ndarray]
    # For each frame, the UIDs of its DICOM images.
    instances: list[list[str]]
    # False where the node's transform only makes up for a misreading that is undone here.
    transformed: bool = True
    # In seconds, as a sequence's index states them.
    times: np.ndarray | None = None

    @property
    def world_grid(self) -> Grid:
        return grid_in_world(self.grid, self.node) if self.transformed else self.grid

    def in_world(self) -> list[TimeSeries]:
        """Copy the frames as one series, or one for each slice if a warp shifts them singly."""
        check_size(self.grid.shape, "The volume", len(self.voxels))
        if not self.transformed or linear_to_world(self.node) is not None:
            return [TimeSeries(np.stack(self.voxels), self.world_grid, self.times)]
        if (slices := self._shifted_slices()) is not None:
            return slices
        grid = self.world_grid
        warped = [
            sample_in_world(Volume(frame, self.grid), self.node, grid, linear=True).voxels
            for frame in self.voxels
        ]
        return [TimeSeries(np.stack(warped), grid, self.times)]

    def _shifted_slices(self) -> list[TimeSeries] | None:
        """Split the slices if the warp only shifts each, as after loading uneven slices."""
        count, rows, columns = self.grid.shape
        in_plane = np.array(list(np.ndindex(1, 5, 5))) * [0, (rows - 1) / 4, (columns - 1) / 4]
        series = []
        for number in range(count):
            points = self.grid.to_ras(in_plane + np.array([number, 0, 0]))
            moved = points_in_world(points, self.node)
            if np.ptp(moved - points, axis=0).max() > 0.1:
                return None
            affine = self.grid.affine.copy()
            affine[:3, 3] = moved[0]
            pictures = np.stack([frame[number : number + 1] for frame in self.voxels])
            series.append(TimeSeries(pictures, Grid((1, rows, columns), affine), self.times))
        return series


def read_frames(node: slicer.vtkMRMLScalarVolumeNode) -> NodeFrames:
    if (sequence := sequence_of(node)) is not None:
        return _from_sequence(node, sequence)
    grid, instances = local_grid(node), instances_of(node)
    if node.IsA("vtkMRMLMultiVolumeNode"):
        frames = list(np.moveaxis(voxels_of(node.GetImageData()).reshape(*grid.shape, -1), -1, 0))
        each = len(instances) // len(frames)
        by_frame = [instances[n * each : (n + 1) * each] for n in range(len(frames))]
        return NodeFrames(node, grid, frames, by_frame)
    if len(instances) == grid.shape[0] > 1 and _at_one_place(instances):
        return _from_piled_frames(node, grid, instances)
    return NodeFrames(node, grid, [grey_voxels(node)], [instances])


def count_frames(node: slicer.vtkMRMLScalarVolumeNode) -> int:
    """Count the node's frames without reading them."""
    if (sequence := sequence_of(node)) is not None:
        return max(sequence.GetNumberOfDataNodes(), 1)
    if node.IsA("vtkMRMLMultiVolumeNode"):
        return node.GetNumberOfFrames()
    instances = instances_of(node)
    return len(instances) if len(instances) > 1 and _at_one_place(instances) else 1


def sequence_of(proxy: slicer.vtkMRMLNode) -> slicer.vtkMRMLSequenceNode | None:
    browser = browser_of(proxy)
    return browser and browser.GetSequenceNode(proxy)


def browser_of(proxy: slicer.vtkMRMLNode) -> slicer.vtkMRMLSequenceBrowserNode | None:
    scene = proxy.GetScene()
    browsers = scene.GetNodesByClass("vtkMRMLSequenceBrowserNode") if scene else ()
    return next((browser for browser in browsers if browser.IsProxyNodeID(proxy.GetID())), None)


def _from_sequence(
    proxy: slicer.vtkMRMLScalarVolumeNode, sequence: slicer.vtkMRMLSequenceNode
) -> NodeFrames:
    nodes = [sequence.GetNthDataNode(n) for n in range(sequence.GetNumberOfDataNodes())] or [proxy]
    grid = local_grid(nodes[0])
    if not all(grid.matches(local_grid(node)) for node in nodes):
        raise InputError(
            "The frames of this sequence do not all lie in one place. Load the exam again as a "
            "volume sequence, or run 'lobemr stack' on its folder and load that."
        )
    instances, times = [*map(instances_of, nodes)], None
    # Slicer's DICOM importer may make times up, so those come from the headers.
    if len(nodes) > 1 and sequence.GetIndexName() == "time" and not any(instances):
        with suppress(ValueError):
            index = np.array([sequence.GetNthIndexValue(n) for n in range(len(nodes))], float)
            times = stated_times(index, sequence.GetIndexUnit())
    return NodeFrames(proxy, grid, [*map(grey_voxels, nodes)], instances, times=times)


def _at_one_place(instances: list[str]) -> bool:
    first, last = position_of(instances[0]), position_of(instances[-1])
    return first is not None and last is not None and np.allclose(first, last, atol=0.05)


def _from_piled_frames(
    node: slicer.vtkMRMLScalarVolumeNode, grid: Grid, instances: list[str]
) -> NodeFrames:
    """Undo Slicer's loading of one slice's untimed frames as a volume's slices."""
    order = np.argsort([instance_number(instance) for instance in instances], kind="stable")
    affine = grid.affine.copy()
    affine[:3, 3] = position_of(instances[0])
    voxels = grey_voxels(node)
    return NodeFrames(
        node,
        Grid((1, *grid.shape[1:]), affine),
        [voxels[n : n + 1] for n in order],
        [[instances[n]] for n in order],
        transformed=linear_to_world(node) is not None,
    )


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
