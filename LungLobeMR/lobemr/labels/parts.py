"""The lungs and lobes in a label map, a `.seg.nrrd` or a folder of masks. They may overlap."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial, reduce
from itertools import count, takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import SimpleITK as sitk

from lobemr.anatomy.anatomy import Anatomy
from lobemr.anatomy.recognition import recognise_structure
from lobemr.anatomy.structures import LUNG_OF, LUNGS, Structure
from lobemr.errors import InputError
from lobemr.images.grid import LPS_RAS, Grid
from lobemr.images.image_files import image_ending, is_image_file, read_image, read_volume
from lobemr.images.itk import grid_of
from lobemr.images.masks import centre_and_spread
from lobemr.images.orientation import reorient
from lobemr.images.resample import resample, same_voxels_on
from lobemr.images.volume import Volume
from lobemr.labels.label_mapping import HOW_TO_MAP, UNSTATED, LabelMapping, list_some
from lobemr.labels.sidecar import DICOM_SEG, read_original_record, split_ending

_LARGEST_LABEL = 65535
# In spreads: the centres of two lungs lie further apart, and those of one lung's lobes do not.
APART = 1


class Segment(NamedTuple):
    name: str
    terminology: str
    # Called only for the segments that are lung, of what may be a hundred organs.
    mask: Callable[[], np.ndarray]


@dataclass(frozen=True)
class Parts:
    """The segments that are lobes, lungs or WHOLE_LUNG, some perhaps empty, on one grid."""

    grid: Grid
    segments: dict[Structure, list[Segment]]
    # The names of the other segments.
    ignored: tuple[str, ...] = ()
    # Whether they are known by numbers alone, which nobody explained.
    guessed: bool = False

    @property
    def unclear(self) -> bool:
        """Whether they are labels 1 and 2 alone: listed as the left lobes, but maybe lungs."""
        return self.guessed and {part.label for part in self.segments} in ({1}, {2}, {1, 2})

    def mask(self, *structures: Structure) -> np.ndarray:
        """Make a mask of the union of these structures."""
        masks = (each.mask() for part in structures for each in self.segments.get(part, ()))
        return reduce(np.logical_or, masks, np.zeros(self.grid.shape, bool))

    def leftward(self, groups: Iterable[Iterable[Structure]] = ()) -> float:
        """Measure how far the left lobes, or a first group, lie left of the others, in spreads."""
        groups = groups or ([p for p in LUNG_OF if LUNG_OF[p] is lung] for lung in LUNGS)
        masks = [reorient(Volume(self.mask(*group), self.grid)) for group in groups]
        if not all(mask.voxels.any() for mask in masks):
            return 0
        (left, left_spread), (right, right_spread) = (
            centre_and_spread(mask.voxels, mask.grid.spacing) for mask in masks
        )
        return float(2 * (left[2] - right[2]) / (left_spread[2] + right_spread[2]))


def read_parts(path: Path, mapping: LabelMapping = UNSTATED) -> Parts:
    """Read a label map, a `.seg.nrrd`, or a folder with a mask file for each lobe."""
    if named := read_segments(path):
        with naming_file(path):
            unnamed = (
                {} if "segment_1" in mapping.meanings else _match_unnamed_segments(path, *named)
            )
            return parts_from_segments(*named, LabelMapping(unnamed | mapping.meanings))
    labels = read_volume(path)
    with naming_file(path):
        return parts_from_labels(labels, mapping)


def parts_from_labels(labels: Volume, mapping: LabelMapping = UNSTATED) -> Parts:
    values = np.unique(labels.voxels[labels.voxels != 0]).astype(float)
    # A NIfTI file that stores scaled integers gives labels such as 2.00002.
    numbers = np.rint(values)
    if not np.allclose(values, numbers.clip(0, _LARGEST_LABEL), rtol=0, atol=0.01):
        raise InputError(
            f"It holds values other than whole numbers from 0 to {_LARGEST_LABEL}, so it is an "
            "image or a probability map. Give the label map."
        )
    voxels = np.rint(labels.voxels) if labels.voxels.dtype.kind == "f" else labels.voxels
    meanings = mapping.interpret(sorted({int(number) for number in numbers} - {0}))
    segments: dict[Structure, list[Segment]] = {}
    for number, structure in meanings.items():
        segment = Segment(str(number), "", partial(np.equal, voxels, number))
        segments.setdefault(structure, []).append(segment)
    parts = Parts(labels.grid, segments, guessed=not mapping.states_numbers)
    # Other whole-body maps, TotalSegmentator 1's among them, have other organs at 10 to 14.
    if parts.guessed and 10 <= max(meanings, default=0) <= 14 and parts.leftward() <= APART:
        raise InputError(f"Its labels 10 to 14 do not lie as lobes do. {HOW_TO_MAP}")
    return parts


def parts_from_segments(
    grid: Grid, segments: Iterable[Segment], mapping: LabelMapping = UNSTATED
) -> Parts:
    found: dict[Structure, list[Segment]] = {}
    ignored = []
    for segment in segments:
        is_stated = (key := segment.name.strip().casefold()) in mapping.meanings
        structure = mapping.meanings[key] if is_stated else recognise_structure(*segment[:2])
        if structure is None:
            ignored.append(segment.name)
            continue
        twins = found.setdefault(structure, [])
        twin = next((other for other in twins if other.mask().any()), None)
        if twin and structure in LUNG_OF and not is_stated and segment.mask().any():
            raise InputError(
                f"The segments '{twin.name}' and '{segment.name}' are both the "
                f"{structure.name.lower()}. Merge them, or delete one."
            )
        twins.append(segment)
    if ignored and not found:
        raise InputError(
            f"None of its segments is known as a lung or a lobe: {list_some(ignored)}. Rename them "
            f"('Left upper lobe'), or state a label mapping such as '{ignored[0]}=LUL'."
        )
    return Parts(grid, found, tuple(ignored))


def read_segments(path: Path) -> tuple[Grid, list[Segment]] | None:
    """Read the segments of a `.seg.nrrd`, DICOM SEG or folder of masks; None for other files."""
    if path.is_dir():
        return _read_folder(path)
    if split_ending(path)[1] == DICOM_SEG:
        return _read_dicom_seg(path)
    if image_ending(path) not in (".nrrd", ".nhdr"):
        return None
    image = read_image(path)
    fields = {key: image.GetMetaData(key) for key in image.GetMetaDataKeys()}
    indices = list(takewhile(lambda index: f"Segment{index}_ID" in fields, count()))
    if not indices:
        return None
    grid = grid_of(image)
    try:
        layers = sitk.GetArrayFromImage(image).reshape(*grid.shape, -1)
        return grid, [_read_segment(fields, index, layers) for index in indices]
    except (ValueError, IndexError) as error:
        raise InputError(
            f"The segments in {path.name} do not fit its voxels. Save it again from Slicer."
        ) from error


def lobe_files(folder: Path) -> list[Path]:
    """List the masks named like lung_upper_lobe_left.nii.gz, or else like lung_left.nii.gz."""
    names = {path: split_ending(path)[0] for path in folder.iterdir() if is_image_file(path)}
    return sorted(
        path
        for path, name in names.items()
        # "RL07" is a case.
        if recognise_structure(name) in LUNG_OF
        and not (name.startswith(".") or any(map(str.isdigit, name)))
    ) or sorted(path for path, name in names.items() if name in ("lung_left", "lung_right"))


@contextmanager
def naming_file(path: Path) -> Iterator[None]:
    """Put the file's name before the message of an InputError."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from error


def _match_unnamed_segments(
    correction: Path, grid: Grid, segments: list[Segment]
) -> dict[str, Structure | None]:
    """Map "Segment_N" to label N of the result beside a correction, if it still lies there.

    Slicer names the labels of a loaded map so, but new segments too.
    """
    record = read_original_record(correction) or {}
    original = correction.parent / (split_ending(correction)[0] + record.get("labels_ending", ""))
    masks = {segment.name.casefold(): segment.mask for segment in segments}
    if not is_image_file(original) or not any(name.startswith("segment_") for name in masks):
        return {}
    before = resample(read_volume(original), grid, linear=False).voxels
    meanings: dict[str, Structure | None] = {}
    for part in Anatomy.from_record(record).structures:
        if (name := f"segment_{part.label}") in masks:
            now, then = masks[name](), before == part.label
            if 2 * np.sum(now & then) < min(now.sum(), then.sum()):
                raise InputError(
                    f"Segment_{part.label} does not lie where the "
                    f"{part.name.lower()} was. Name the segments, as in 'Left upper lobe'."
                )
            meanings[name] = part
    return meanings


def _read_segment(fields: dict[str, str], index: int, layers: np.ndarray) -> Segment:
    def field(key: str, default: str = "") -> str:
        return fields.get(f"Segment{index}_{key}", default)

    tags = dict(tag.partition(":")[::2] for tag in field("Tags").split("|"))
    # Before Slicer 4.11 each segment had a layer to itself, and neither field.
    layer, label = layers[..., int(field("Layer", str(index)))], int(field("LabelValue", "1"))
    return Segment(field("Name"), tags.get("TerminologyEntry", ""), partial(np.equal, layer, label))


def _read_dicom_seg(path: Path) -> tuple[Grid, list[Segment]]:
    from pydicom.errors import InvalidDicomError

    try:
        import highdicom

        # The warnings of highdicom and pydicom quote header values, names among them.
        with warnings.catch_warnings(action="ignore"):
            seg = highdicom.seg.segread(path)
            volume = seg.get_volume()
    except (ImportError, InvalidDicomError, AttributeError, RuntimeError, ValueError) as error:
        raise InputError(
            f"{path.name} cannot be read as a DICOM Segmentation, which needs highdicom and evenly "
            f"spaced slices ({type(error).__name__}). Give a .seg.nrrd file."
        ) from None
    grid = Grid(volume.spatial_shape, LPS_RAS @ volume.affine)
    layers = np.moveaxis(volume.array, -1, 0)
    return grid, [
        Segment(seg.get_segment_description(number).segment_label, "", partial(np.less, 0.5, layer))
        for number, layer in zip(seg.segment_numbers, layers, strict=True)
    ]


def _read_folder(folder: Path) -> tuple[Grid, list[Segment]]:
    grid, segments = None, []
    for path in lobe_files(folder):
        volume = read_volume(path)
        grid = grid or volume.grid
        mask = same_voxels_on(volume.with_voxels(volume.voxels > 0.5), grid)
        if mask is None:
            raise InputError(
                f"The lobes in {folder.name} are on different grids. Export them together."
            )
        segments.append(Segment(split_ending(path)[0], "", mask.voxels.view))
    if grid is None:
        raise InputError(f"{folder.name} holds no file named after a lobe. Give a label map.")
    return grid, segments
