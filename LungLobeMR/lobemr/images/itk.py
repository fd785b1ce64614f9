"""Converting to and from SimpleITK, which works in LPS."""

import numpy as np
import SimpleITK as sitk

from lobemr.images.grid import LPS_RAS, Grid
from lobemr.images.volume import Volume


def grid_of(image: sitk.Image | sitk.ImageFileReader) -> Grid:
    """Read the grid of the first three axes. A 2D image becomes one slice of 1 mm."""
    dimension = image.GetDimension()
    axes = min(dimension, 3)
    directions = np.reshape(image.GetDirection(), (dimension, dimension))
    ijk_to_lps = np.eye(4)
    ijk_to_lps[:axes, :axes] = (directions * image.GetSpacing())[:axes, :axes]
    ijk_to_lps[:axes, 3] = image.GetOrigin()[:axes]
    return Grid.from_ijk_to_ras((*image.GetSize(), 1)[2::-1], LPS_RAS @ ijk_to_lps)


def to_itk(volume: Volume) -> sitk.Image:
    voxels = volume.voxels
    image = sitk.GetImageFromArray(voxels.astype(np.uint8) if voxels.dtype == bool else voxels)
    ijk_to_lps = LPS_RAS @ volume.grid.ijk_to_ras
    spacing = volume.grid.spacing[::-1]
    image.SetSpacing(spacing.tolist())
    image.SetDirection((ijk_to_lps[:3, :3] / spacing).ravel().tolist())
    image.SetOrigin(ijk_to_lps[:3, 3].tolist())
    return image
