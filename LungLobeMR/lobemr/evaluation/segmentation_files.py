"""One segmentation from disk: a label map, a `.seg.nrrd`, or a folder with a file for each lobe."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lobemr.anatomy.recognition import recognise_structure
from lobemr.anatomy.structures import LOBES
from lobemr.errors import InputError
from lobemr.evaluation.case_names import without_ending
from lobemr.evaluation.lobe_masks import Masks, Segment, masks_from_labels, masks_from_segments
from lobemr.evaluation.mapping import UNSTATED, LabelMapping
from lobemr.images.image_files import image_ending, is_image_file, read_volume
from lobemr.images.resample import same_voxels_on
from lobemr.labels.segment_files import read_segments


def read_masks(path: Path, mapping: LabelMapping = UNSTATED) -> Masks:
    if path.is_dir():
        return _from_lobe_files(path)
    if image_ending(path) in (".nrrd", ".nhdr"):
        grid, segments = read_segments(path)
        if segments:
            with _naming(path):
                named = (Segment(each.name, each.terminology, each.mask) for each in segments)
                return masks_from_segments(named, grid, mapping)
    labels = read_volume(path)
    with _naming(path):
        return masks_from_labels(labels, mapping)


def label_files(folder: Path) -> list[Path]:
    return sorted(p for p in folder.iterdir() if is_image_file(p) and not p.name.startswith("."))


def lobe_files(folder: Path) -> list[Path]:
    """Those named like TotalSegmentator's lung_upper_lobe_left.nii.gz. "RL07" is a case."""
    names = {path: without_ending(path.name) for path in label_files(folder)}
    return [
        path
        for path, name in names.items()
        if recognise_structure(name) in LOBES and not any(map(str.isdigit, name))
    ]


def _from_lobe_files(folder: Path) -> Masks:
    grid, segments = None, []
    for path in lobe_files(folder):
        volume = read_volume(path)
        grid = grid or volume.grid
        mask = same_voxels_on(volume.with_voxels(volume.voxels > 0.5), grid)
        if mask is None:
            raise InputError(f"The lobes in {folder.name} differ in grid. Export them together.")
        segments.append(Segment(without_ending(path.name), "", mask.voxels.view))
    if grid is None:
        raise InputError(f"{folder} holds no file named after a lobe. Give a label map.")
    with _naming(folder):
        return masks_from_segments(segments, grid)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from error
