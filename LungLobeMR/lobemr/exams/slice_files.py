"""A folder with one NIfTI file for each slice, as dcm2niix writes a series-per-slice exam."""

import re
from contextlib import suppress
from pathlib import Path

import numpy as np

from lobemr.exams.series_option import is_chosen
from lobemr.exams.stacking import SAME_PLACE_MM, are_parallel, normal_of
from lobemr.images.formats.nifti import NiftiFile
from lobemr.images.image_files import image_ending

_MOST_FILES = 1000
# One patient's slices follow each other within this time, and the next patient's do not.
_LONGEST_PAUSE_SECONDS = 600
_NOT_MAGNITUDE = {"PHASE", "REAL", "IMAGINARY"}


def find_slice_files(folder: Path, series: str = "") -> list[Path]:
    """List the NIfTI files directly in a folder that are the slices of one exam, or else none.

    A time series is preferred to still images. `series` keeps to the files whose sidecars have
    those DICOM numbers or that description. An unreadable file may be a slice: it is refused.
    """
    paths = sorted(path for path in folder.iterdir() if image_ending(path).startswith(".nii"))
    groups: dict[tuple[object, ...], dict[Path, NiftiFile]] = {}
    for path in paths if 1 < len(paths) <= _MOST_FILES else ():
        if path.name.startswith("."):
            continue
        file = NiftiFile(path)
        said, grid = file.sidecar, file.grid
        description = str(said.get("SeriesDescription") or said.get("ProtocolName") or "")
        wanted = not series or is_chosen(series, said.get("SeriesNumber"), description)
        words = set(re.findall(r"\w+", f"{said.get('ImageType')} {description}".upper()))
        if wanted and 1 in grid.shape and not words & _NOT_MAGNITUDE:
            name = re.sub(r"[\W\d_]+", "", description)
            alike = str(said.get("EchoTime")), str(said.get("ImageType")), grid.shape, name
            groups.setdefault((file.frame_count > 1, *alike), {})[path] = file
    timed = [group for key, group in groups.items() if key[0]]
    stacks = [group for group in timed or groups.values() if len(group) > 1]
    return list(stacks[0]) if len(stacks) == 1 and _are_one_exam([*stacks[0].values()]) else []


def _are_one_exam(files: list[NiftiFile]) -> bool:
    """Tell one patient's slices from a cohort with one slice of each patient."""
    grids = [file.grid.plane(file.grid.slice_axis, 0) for file in files]
    offsets = np.array([grid.affine[:3, 3] - grids[0].affine[:3, 3] for grid in grids])
    gaps = np.diff(np.sort(offsets @ normal_of(grids[0])))
    patients = {str(file.sidecar.get("PatientID")) for file in files}
    parallel = all(are_parallel(grids[0], grid) for grid in grids)
    if len(patients) > 1 or not parallel or gaps.min() < SAME_PLACE_MM:
        return False
    with suppress(KeyError, ValueError):
        clocks = [str(file.sidecar["AcquisitionTime"]).split(":") for file in files]
        pauses = np.diff(np.sort(np.array(clocks, float) @ [3600, 60, 1]))
        # An anonymiser gives all files one time.
        if pauses.min() > 0:
            return bool(pauses.max() < _LONGEST_PAUSE_SECONDS)
    in_line = np.abs(np.cross(offsets, normal_of(grids[0]))).max() < 1
    return bool(in_line and len(files) > 2 and np.ptp(gaps) < 0.05 * gaps.min())
