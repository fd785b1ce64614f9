"""Reading label maps, and finding out whether they hold lobes or lungs."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from lobemr.anatomy.recognition import WHOLE_LUNG, recognise_structure
from lobemr.anatomy.structures import (
    LEFT_LUNG,
    LOBES,
    LUNG_LABEL_OF_LOBE,
    LUNGS,
    RIGHT_LUNG,
    Structure,
)
from lobemr.errors import InputError
from lobemr.images.grid import Grid
from lobemr.images.image_files import read_volume
from lobemr.images.masks import centre_and_spread
from lobemr.images.orientation import reorient
from lobemr.images.volume import Volume
from lobemr.labels.endings import DICOM_SEG, SEG_NRRD, split_ending
from lobemr.labels.segment_files import Segment, read_segments
from lobemr.labels.sidecar import describes, read_record

Labelled = tuple[Volume, tuple[Structure, ...]]
# A mask that does not tell left from right.
UNDIVIDED = (replace(WHOLE_LUNG, label=1),)
# Whole-body label maps have over a hundred values; an MR image has more.
_MOST_LABELS = 128
# In spreads: the centres of two lungs lie further apart, and those of one lung's lobes do not.
_APART = 1


def read_labels(path: Path) -> Labelled:
    """The labels in our numbering, and their structures: LOBES, LUNGS or UNDIVIDED."""
    if found := _segments_in(path):
        return _from_segments(*found, path)
    labels = read_volume(path)
    values = set(np.unique(labels.voxels).tolist()) - {0}
    if values == {255}:
        return labels.with_voxels((labels.voxels > 0).view(np.uint8)), UNDIVIDED
    if not values <= {lobe.label for lobe in LOBES}:
        raise InputError(
            f"{path.name} is not a label map of lobes (values 0 to 5) or lungs (0 to 2). "
            "Give a file that 'lobemr segment' wrote, or a .seg.nrrd with named segments."
        )
    labels = labels.with_voxels(labels.voxels.astype(np.uint8))
    if max(values, default=0) > len(LUNGS):
        sides = labels.with_voxels(np.array(LUNG_LABEL_OF_LOBE, np.uint8)[labels.voxels])
        # Many maps number the right lung first, which puts 1 and 2 right of the rest.
        if _leftward(sides) < -_APART:
            raise InputError(
                f"In {path.name}, labels 1 and 2 lie on the patient's right. Renumber it as 1 left "
                "upper, 2 left lower, 3 right upper, 4 right middle, 5 right lower, or give a "
                ".seg.nrrd with named segments."
            )
        return labels, LOBES
    if (record := read_record(path)) and describes(record, path):
        return labels, LUNGS if len(record["volumes"]) == len(LUNGS) else LOBES
    if values == {1}:
        return labels, UNDIVIDED
    if values and _leftward(labels) <= _APART:
        raise InputError(
            f"{path.name} has no label above 2, but 1 and 2 do not lie where the left and the "
            "right lung do. Renumber it so, or give a .seg.nrrd with named segments."
        )
    return labels, LUNGS


def read_lung_mask(path: Path) -> Volume:
    """A mask file; of a Slicer segmentation, the lungs and lobes, or all if none is named so."""
    if not (found := _segments_in(path)):
        return read_volume(path)
    grid, segments = found
    lungs = [
        segment for segment in segments if recognise_structure(segment.name, segment.terminology)
    ]
    mask = np.zeros(grid.shape, np.uint8)
    # A value for each keeps the border where the two lungs touch.
    for value, segment in enumerate(lungs or segments, start=1):
        mask[segment.mask()] = min(value, 255)
    return Volume(mask, grid)


def may_hold_labels(path: Path) -> bool:
    """Whether there is a file at `path` that cannot be shown to be a plain image."""
    if not path.is_file() or path.stat().st_size == 0:
        return False
    if read_record(path) is not None or split_ending(path)[1] == SEG_NRRD:
        return True
    try:
        values = np.unique(np.nan_to_num(read_volume(path).voxels))
    except InputError:
        return True
    return len(values) <= _MOST_LABELS and bool(abs(float(values[0])) <= 1)


def _segments_in(path: Path) -> tuple[Grid, list[Segment]] | None:
    ending = split_ending(path)[1]
    if ending == DICOM_SEG:
        raise InputError(f"{path.name}: labels are not read from DICOM. Give a .seg.nrrd file.")
    if not ending.endswith(".nrrd"):
        return None
    grid, segments = read_segments(path)
    return (grid, segments) if segments else None


def _from_segments(grid: Grid, segments: list[Segment], path: Path) -> Labelled:
    known = [
        (recognise_structure(segment.name, segment.terminology), segment) for segment in segments
    ]
    for structures in (LOBES, LUNGS, UNDIVIDED):
        label_of = {structure.key: structure.label for structure in structures}
        members = [(label_of[s.key], segment) for s, segment in known if s and s.key in label_of]
        if not members:
            continue
        labels = np.zeros(grid.shape, np.uint8)
        for label, segment in members:
            mask = segment.mask()
            if not np.isin(labels[mask], (0, label)).all():
                raise InputError(
                    f"'{segment.name}' overlaps another segment in {path.name}. "
                    "Subtract one from the other in the Segment Editor."
                )
            labels[mask] = label
        return Volume(labels, grid), structures
    raise InputError(
        f"No segment in {path.name} is a lung or a lobe. Name them as in 'Left upper lobe'."
    )


def _leftward(sides: Volume) -> float:
    """How far the left lung lies to the left of the right one, in spreads; 0 for one lung."""
    upright = reorient(sides)
    lungs = [upright.voxels == lung.label for lung in (LEFT_LUNG, RIGHT_LUNG)]
    if not all(lung.any() for lung in lungs):
        return 0
    (left, left_spread), (right, right_spread) = (
        centre_and_spread(lung, upright.grid.spacing) for lung in lungs
    )
    return float(2 * (left[2] - right[2]) / max(left_spread[2] + right_spread[2], 1e-6))
