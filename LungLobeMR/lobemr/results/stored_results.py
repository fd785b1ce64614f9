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
        return replace(result, edited=True, reviewed=False)
    return result


def check_lies_on(labels: Volume, stack: Volume) -> None:
    """Refuse labels that were not made for this image."""
    lung_ml = np.count_nonzero(labels.voxels) * labels.grid.voxel_ml
    on_stack = resample(labels, stack.grid, linear=False).voxels > 0
    if on_stack.sum() * stack.grid.voxel_ml < 0.9 * lung_ml:
        raise InputError("The label map does not lie on this exam. Give the exam's own.")
