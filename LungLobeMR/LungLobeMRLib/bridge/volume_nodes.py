"""Volume nodes to and from Volumes."""

import numpy as np
import slicer
import vtk

from lobemr.errors import InputError
from lobemr.images.grid import Grid
from lobemr.images.volume import Volume
from LungLobeMRLib.bridge.transforms import (
    as_array,
    as_matrix,
    fill_image,
    grid_in_world,
    linear_to_world,
    sample_in_world,
    voxels_of,
)


def grid_of_extent(extent: tuple[int, ...] | list[int], ijk_to_ras: np.ndarray) -> Grid:
    """Return the grid of a VTK image, whose first index need not be 0."""
    first, last = np.reshape(extent, (3, 2)).T
    shift = np.eye(4)
    shift[:3, 3] = first
    return Grid.from_ijk_to_ras(tuple(last - first + 1)[::-1], ijk_to_ras @ shift)


def local_grid(node: slicer.vtkMRMLVolumeNode) -> Grid:
    """Return the node's grid before any parent transform."""
    image = node.GetImageData()
    if image is None or image.GetNumberOfPoints() == 0:
        raise InputError("The chosen volume is empty. Load an image and choose it.")
    matrix = vtk.vtkMatrix4x4()
    node.GetIJKToRASMatrix(matrix)
    return grid_of_extent(image.GetExtent(), as_array(matrix))


def world_grid(node: slicer.vtkMRMLVolumeNode) -> Grid:
    """Return the grid of `volume_of(node)`."""
    return grid_in_world(local_grid(node), node)


def grey_voxels(node: slicer.vtkMRMLScalarVolumeNode) -> np.ndarray:
    """Return a view of the node's own memory."""
    voxels = voxels_of(node.GetImageData())
    if voxels.ndim != 3:
        raise InputError(
            "The chosen volume has several values in each voxel (colours, vectors or frames). "
            "Choose a grey-scale volume."
        )
    return voxels


def volume_of(node: slicer.vtkMRMLScalarVolumeNode) -> Volume:
    """Copy the voxels where Slicer shows them. Only a warping transform resamples them."""
    grid = world_grid(node)
    if linear_to_world(node) is not None:
        return Volume(grey_voxels(node).copy(), grid)
    local = Volume(grey_voxels(node), local_grid(node))
    return sample_in_world(local, node, grid, linear=not node.IsA("vtkMRMLLabelMapVolumeNode"))


def add_volume(
    scene: slicer.vtkMRMLScene, volume: Volume, name: str, kind: str = "vtkMRMLScalarVolumeNode"
) -> slicer.vtkMRMLScalarVolumeNode:
    node = scene.AddNewNodeByClass(kind, scene.GenerateUniqueName(name))
    set_volume(node, volume)
    node.CreateDefaultDisplayNodes()
    return node


def add_volume_like(
    other: slicer.vtkMRMLTransformableNode, volume: Volume, name: str
) -> slicer.vtkMRMLScalarVolumeNode:
    """Add `volume` at its place in the world, under `other`'s linear transform."""
    if (to_world := linear_to_world(other)) is None:
        return add_volume(other.GetScene(), volume, name)
    node = add_volume(other.GetScene(), move_volume(volume, np.linalg.inv(to_world)), name)
    node.SetAndObserveTransformNodeID(other.GetTransformNodeID())
    return node


def move_volume(volume: Volume, matrix: np.ndarray) -> Volume:
    return Volume(volume.voxels, Grid(volume.grid.shape, matrix @ volume.grid.affine))


def set_volume(node: slicer.vtkMRMLScalarVolumeNode, volume: Volume) -> None:
    node.SetIJKToRASMatrix(as_matrix(volume.grid.ijk_to_ras))
    node.SetAndObserveImageData(fill_image(vtk.vtkImageData(), volume.voxels))
