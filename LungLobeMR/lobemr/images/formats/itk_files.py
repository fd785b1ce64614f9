"""MetaImage and NRRD files through SimpleITK, guarded against its ways of failing."""

import shutil
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from lobemr.errors import InputError
from lobemr.images.formats.channels import LARGEST_VECTOR, grey_of
from lobemr.images.formats.checksums import is_intact
from lobemr.images.formats.plain_paths import openable, scratch_folder
from lobemr.images.formats.quiet import captured_stderr
from lobemr.images.itk import grid_of, to_itk
from lobemr.images.limits import check_size
from lobemr.images.series import TimeSeries
from lobemr.images.volume import Volume

# Says whether the values of a voxel are colours, a vector or a list of frames.
COMPONENT_KIND = "NRRD_kinds[pixel]"


def read_metaimage(path: Path) -> TimeSeries:
    with scratch_folder() as scratch:
        image = read_with_itk(openable(path, scratch), "MetaImageIO", path.name)
    return series_of(image, path.name)


def write_with_itk(volume: Volume, path: Path, metadata: Mapping[str, str]) -> None:
    image = to_itk(volume)
    for key, value in metadata.items():
        image.SetMetaData(key, value)
    # ITK knows lower-case endings only, so it writes under a plain name.
    with scratch_folder() as scratch:
        plain = scratch / f"image{path.suffix.lower()}"
        try:
            with captured_stderr():
                sitk.WriteImage(image, str(plain), useCompression=True)
        except RuntimeError as error:
            raise InputError(
                f"The image could not be written in {plain.parent.parent}, the folder for "
                "temporary files. Make room there, or save it as .nii.gz."
            ) from error
        shutil.copyfile(plain, path)


def read_with_itk(path: Path, image_io: str, name: str) -> sitk.Image:
    damaged = InputError(
        f"{name} is truncated or damaged, lacks its data file, or is not the kind of image "
        "that its ending says. Copy or export it again."
    )
    reader = sitk.ImageFileReader()
    reader.SetImageIO(image_io)
    reader.SetFileName(str(path))
    try:
        with captured_stderr() as complaints:
            reader.ReadImageInformation()
            size, channels = reader.GetSize(), reader.GetNumberOfComponents()
            if len(size) not in (2, 3, 4) or min(size) < 1:
                raise InputError(f"{name} is not a 2D, 3D or 4D image. Export it as one.")
            check_size(size[:3], name, channels * (size[3] if len(size) == 4 else 1))
            image = reader.Execute()
    except RuntimeError as error:
        raise damaged from error
    # Of a damaged data file MetaIO prints this, and carries on with whatever was in memory.
    if b"Uncompress failed" in complaints or not is_intact(path):
        raise damaged
    return image


def series_of(image: sitk.Image, name: str = "The image") -> TimeSeries:
    """A 2D, 3D or 4D image, or a 3D one whose components are frames."""
    grid = grid_of(image)
    channels = image.GetNumberOfComponentsPerPixel()
    listed = image.HasMetaDataKey(COMPONENT_KIND) and image.GetMetaData(COMPONENT_KIND) == "list"
    voxels = sitk.GetArrayFromImage(image)
    voxels = voxels.reshape(-1, *grid.shape, channels)
    if len(voxels) == 1 and (listed or channels > LARGEST_VECTOR):
        voxels = np.swapaxes(voxels, 0, -1)
    return TimeSeries(grey_of(voxels, name), grid)
