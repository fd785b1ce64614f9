"""Writing a result in the format its file name asks for, with its record."""

import warnings
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from lobemr.errors import InputError
from lobemr.images.image_files import write_volume
from lobemr.labels.endings import DICOM_SEG, SEG_NRRD, split_ending
from lobemr.results.destination import check_destination
from lobemr.results.record import sha256_of, write_record
from lobemr.results.result import Result
from lobemr.results.seg_nrrd import segment_fields
from lobemr.storage.staging import staged_file


def save_result(result: Result, path: Path, *, overwrite: bool = False) -> Path:
    """Returns the path of the record."""
    inputs = [*result.inputs, *{file for file, _ in result.source_frames}]
    check_destination(path, inputs, overwrite=overwrite)
    labels = result.labels.with_voxels(result.labels.voxels.astype(np.uint8, copy=False))
    ending = split_ending(path)[1]
    with staged_file(path) as scratch:
        if ending == DICOM_SEG:
            check_dicom_seg(result.sources)
            from lobemr.results.dicom_seg import dicom_seg

            # The warnings of highdicom and pydicom quote header values, names among them.
            with warnings.catch_warnings(action="ignore"):
                dicom_seg(result).save_as(scratch)
        else:
            write_volume(labels, scratch, segment_fields(result) if ending == SEG_NRRD else {})
        # The record lands first: a label map without one would pass for somebody's own work.
        return write_record(result, path, sha256_of(scratch))


def check_dicom_seg(sources: Sequence[object]) -> None:
    """Refuse a DICOM SEG that cannot be written for an exam with these sources."""
    if not sources:
        raise InputError(
            "A DICOM SEG refers to the exam's DICOM files, and this exam was not read from "
            "DICOM. Export as .seg.nrrd or .nii.gz instead."
        )
    if find_spec("highdicom") is None:
        raise InputError(
            "DICOM SEG needs highdicom. Use Slicer 5.12 or later, which has it; outside Slicer, "
            "run: pip install highdicom"
        )
