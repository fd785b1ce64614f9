"""Reading a result from disk, and checking that it belongs to an exam."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from lobemr.anatomy.anatomy import NOTHING_DECLARED, Declared
from lobemr.errors import InputError
from lobemr.images.resample import resample
from lobemr.images.volume import Volume
from lobemr.labels.label_mapping import UNSTATED, LabelMapping
from lobemr.labels.label_maps import read_labels
from lobemr.labels.sidecar import describes, find_record
from lobemr.results.result import Result

_STEP_MM = 4
# An outline that has nothing to do with the image fits by half; the lungs' own, by 0.9 or more.
_LEAST_FIT = 0.75
_LEAST_FIT_FROM_ANOTHER_GRID = 0.8


def read_result(
    path: Path, mapping: LabelMapping = UNSTATED, declared: Declared = NOTHING_DECLARED
) -> Result:
    """Read any segmentation with its record. If it has changed since, it is edited, not reviewed.

    Without a record nothing is known of it, and `edited` is False: see `sidecar.is_edited`.
    """
    labels, anatomy = read_labels(path, mapping, declared)
    record = find_record(path)
    result = replace(Result.from_record(labels, anatomy, record or {}), inputs=(path,))
    if record and not describes(record, path):
        return replace(result, edited=True, reviewed=False, reader="")
    return result


def check_lies_on(labels: Volume, stack: Volume) -> None:
    """Refuse labels that were made for another image.

    Exams of one protocol can share a grid, so the outline must also follow the image's edges.
    """
    lung = resample(labels, stack.grid, linear=False).voxels > 0
    inside = lung.sum() * stack.grid.voxel_ml
    to_stack = np.linalg.inv(stack.grid.affine) @ labels.grid.affine
    same_voxels = np.allclose(to_stack, np.rint(to_stack), atol=0.05)
    if inside < 0.9 * np.count_nonzero(labels.voxels) * labels.grid.voxel_ml:
        fits = False
    elif _shows_edges(stack):
        # The longer reach forgives a cautious outline, but a stranger's too, so it must fit better.
        fit = max(_outline_fit(lung, stack, 1), _outline_fit(lung, stack, 2) - 0.1)
        fits = fit >= (_LEAST_FIT if same_voxels else _LEAST_FIT_FROM_ANOTHER_GRID)
    else:
        fits = same_voxels
    if not fits:
        raise InputError(
            "The label map does not lie on this exam: its outline is not that of the lungs in the "
            "image. Give the labels that were made for this exam and these frames."
        )


def _shows_edges(stack: Volume) -> bool:
    """Whether an image is more than blank or noise, in which neighbours are unrelated."""
    rows = np.nan_to_num(stack.voxels).swapaxes(int(np.argmax(stack.grid.shape)), 2)
    return bool(np.diff(rows.astype(np.float32)).var() < rows.var())


def _outline_fit(lung: np.ndarray, stack: Volume, steps: int) -> float:
    """The share of the outline, within slices, that is brighter some steps outside than inside."""
    rises = []
    for axis in {0, 1, 2} - {stack.grid.slice_axis}:
        mask, image = (np.moveaxis(voxels, axis, 0) for voxels in (lung, stack.voxels))
        reach = max(steps, round(steps * _STEP_MM / stack.grid.spacing[axis]))
        at, *rest = np.nonzero(mask[1:] != mask[:-1])
        before, after = (
            image[(np.clip(at + offset, 0, len(mask) - 1), *rest)].astype(float)
            for offset in (1 - reach, reach)
        )
        rises.append(np.where(mask[(at, *rest)], after - before, before - after))
    rise = np.concatenate(rises)
    return float(np.sum(rise > 0) + 1) / float(np.sum(np.abs(rise) > 0) + 1)
