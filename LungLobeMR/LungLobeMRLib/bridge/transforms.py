"""From a node's own coordinates to the world, through linear and warping parent transforms."""

import numpy as np
import slicer
import vtk
from vtkmodules.util import numpy_support

from lobemr.images.grid import Grid
from lobemr.images.resample import resample
from lobemr.images.volume import Volume


def as_array(matrix: vtk.vtkMatrix4x4) -> np.ndarray:
    return np.reshape(matrix.GetData(), (4, 4))


def as_matrix(array: np.ndarray) -> vtk.vtkMatrix4x4:
    matrix = vtk.vtkMatrix4x4()
    matrix.DeepCopy(array.ravel().tolist())
    return matrix


def voxels_of(image: vtk.vtkImageData) -> np.ndarray:
    """Return a view of the image's memory, indexed [k, j, i] and then by any component."""
    values = numpy_support.vtk_to_numpy(image.GetPointData().GetScalars())
    return values.reshape(*image.GetDimensions()[::-1], *values.shape[1:])


def fill_image(image: vtk.vtkImageData, voxels: np.ndarray) -> vtk.vtkImageData:
    """Give `image` a copy of [k, j, i] voxels."""
    values = voxels.astype(np.uint8) if voxels.dtype == bool else voxels
    image.SetDimensions(*voxels.shape[::-1])
    image.GetPointData().SetScalars(numpy_support.numpy_to_vtk(values.ravel(), deep=True))
    return image


def linear_to_world(node: slicer.vtkMRMLTransformableNode) -> np.ndarray | None:
    """Return the 4 × 4 matrix of the node's parent transforms, or None if one warps."""
    matrix = vtk.vtkMatrix4x4()
    if parent := node.GetParentTransformNode():
        if not parent.IsTransformToWorldLinear():
            return None
        parent.GetMatrixTransformToWorld(matrix)
    return as_array(matrix)


def points_in_world(points: np.ndarray, node: slicer.vtkMRMLTransformableNode) -> np.ndarray:
    """Move (n, 3) points from the node's own coordinates to the world."""
    transform = vtk.vtkGeneralTransform()
    node_parent = node.GetParentTransformNode()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(node_parent, None, transform)
    return np.array([transform.TransformDoublePoint(*point) for point in points])


def grid_in_world(grid: Grid, node: slicer.vtkMRMLTransformableNode) -> Grid:
    """Move `grid` to the world. Under a warp, fit a regular grid that holds all of it."""
    if (matrix := linear_to_world(node)) is not None:
        return Grid(grid.shape, matrix @ grid.affine)
    # A lone slice still needs two planes of samples to fix its third axis.
    axes = [np.linspace(0, size - 1, min(size, 9)) if size > 1 else [0, 0.1] for size in grid.shape]
    indices = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 3)
    warped = points_in_world(grid.to_ras(indices), node)
    affine = np.eye(4)
    affine[:3] = np.linalg.lstsq(np.c_[indices, np.ones(len(indices))], warped, rcond=None)[0].T
    # Segmentations and image files cannot hold shear, so square the axes up.
    fitted = Grid(grid.shape, affine)
    left, _, right = np.linalg.svd(fitted.directions)
    affine[:3, :3] = left @ right * fitted.spacing
    return cover_points(Grid(grid.shape, affine), warped, keep_extent=False)


def cover_points(grid: Grid, points: np.ndarray, *, keep_extent: bool) -> Grid:
    """Shift and resize `grid` in whole voxels to hold `points`, and if asked its old extent."""
    indices = np.rint(grid.to_indices(points))
    if keep_extent:
        indices = np.vstack([indices, np.zeros(3), np.array(grid.shape) - 1])
    first, last = indices.min(axis=0), indices.max(axis=0)
    affine = grid.affine.copy()
    affine[:3, 3] = grid.to_ras(first)
    return Grid(tuple(last - first + 1), affine)


def sample_in_world(
    local: Volume, node: slicer.vtkMRMLTransformableNode, grid: Grid, *, linear: bool
) -> Volume:
    """Resample `local`, which is in the node's own coordinates, on a world grid."""
    if linear_to_world(node) is not None:
        return resample(Volume(local.voxels, grid_in_world(local.grid, node)), grid, linear=linear)
    from_world = vtk.vtkGeneralTransform()
    node.GetParentTransformNode().GetTransformFromWorld(from_world)
    to_source = vtk.vtkGeneralTransform()
    to_source.PostMultiply()
    to_source.Concatenate(as_matrix(grid.ijk_to_ras))
    to_source.Concatenate(from_world)
    to_source.Concatenate(as_matrix(np.linalg.inv(local.grid.ijk_to_ras)))

    reslice = vtk.vtkImageReslice()
    voxels = local.voxels.astype(np.float32) if linear else local.voxels
    reslice.SetInputData(fill_image(vtk.vtkImageData(), voxels))
    reslice.SetResliceTransform(to_source)
    reslice.SetInterpolationMode(vtk.VTK_RESLICE_LINEAR if linear else vtk.VTK_RESLICE_NEAREST)
    reslice.SetOutputOrigin(0, 0, 0)
    reslice.SetOutputSpacing(1, 1, 1)
    reslice.SetOutputExtent([end for size in grid.shape[::-1] for end in (0, size - 1)])
    reslice.Update()
    return Volume(voxels_of(reslice.GetOutput()).copy(), grid)
