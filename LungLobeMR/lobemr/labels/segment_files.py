"""The segments in a `.seg.nrrd` file, as Slicer saves it: in layers, with any label values."""

from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from lobemr.errors import InputError
from lobemr.images.grid import Grid
from lobemr.images.image_files import read_image
from lobemr.images.itk import grid_of


@dataclass(frozen=True, eq=False)
class Segment:
    name: str
    terminology: str
    layer: np.ndarray
    label: int

    def mask(self) -> np.ndarray:
        return self.layer == self.label


def read_segments(path: Path) -> tuple[Grid, list[Segment]]:
    """The list is empty for a plain label map."""
    image = read_image(path)
    grid = grid_of(image)
    fields = {key: image.GetMetaData(key) for key in image.GetMetaDataKeys()}
    indices = list(takewhile(lambda index: f"Segment{index}_ID" in fields, count()))
    if not indices:
        return grid, []
    try:
        layers = sitk.GetArrayFromImage(image).reshape(*grid.shape, -1)
        return grid, [_segment(fields, index, layers) for index in indices]
    except (ValueError, IndexError) as error:
        raise InputError(
            f"The segments in {path.name} do not fit its voxels. Save it again from Slicer."
        ) from error


def _segment(fields: dict[str, str], index: int, layers: np.ndarray) -> Segment:
    def field(key: str, default: str = "") -> str:
        return fields.get(f"Segment{index}_{key}", default)

    tags = dict(tag.partition(":")[::2] for tag in field("Tags").split("|"))
    # Before Slicer 4.11 each segment had a layer to itself, and neither field.
    layer, label = int(field("Layer", str(index))), int(field("LabelValue", "1"))
    return Segment(field("Name"), tags.get("TerminologyEntry", ""), layers[..., layer], label)
