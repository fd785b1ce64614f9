"""NIfTI, NRRD and MetaImage files."""

from pathlib import Path

import SimpleITK as sitk

from lobemr.errors import InputError
from lobemr.files import written_whole
from lobemr.images.itk import from_itk, to_itk
from lobemr.images.series import TimeSeries
from lobemr.images.volume import Volume


def read_volume(path: Path) -> Volume:
    """A 2D or 3D image or label map."""
    try:
        return from_itk(sitk.ReadImage(str(path)))
    except RuntimeError as error:
        raise InputError(f"{path.name} is not a readable image.") from error


def write_volume(volume: Volume, path: Path) -> None:
    with written_whole(path) as scratch:
        sitk.WriteImage(to_itk(volume), str(scratch), useCompression=True)


def read_series(path: Path) -> TimeSeries:
    volume = read_volume(path)
    return TimeSeries(volume.voxels[None], volume.grid)
