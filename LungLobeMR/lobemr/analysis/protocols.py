"""How an exam was acquired, so that visits are not compared silently across protocols."""

import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np

from lobemr.exams.exam import Exam

# Only numbers are taken from a header, since free text may hold a name.
_IN_HEADER = {
    "MagneticFieldStrength": "field strength (T)",
    "RepetitionTime": "TR (ms)",
    "EchoTime": "TE (ms)",
    "FlipAngle": "flip angle",
    "SliceThickness": "slice thickness (mm)",
}
# A protocol's numbers follow a child's growth and the scanner's limits by about this share.
_LEEWAY = 0.15


def describe_protocol(exam: Exam) -> dict[str, float]:
    """List the numbers of an exam's protocol, as far as its files state them."""
    grid = exam.stack.grid
    facts = {
        "pixel size (mm)": np.delete(grid.spacing, grid.slice_axis).mean(),
        "slice spacing (mm)": grid.spacing[grid.slice_axis],
        "frames a slice": np.median(exam.frame_counts),
    }
    if steps := [np.diff(f.times) for f in exam.films if f.times is not None and f.frame_count > 1]:
        facts["frame time (s)"] = np.median(np.concatenate(steps))
    stated = _read_header(exam.sources[0].path) if exam.sources else {}
    return {name: float(f"{value:.3g}") for name, value in (facts | stated).items()}


def compare_protocols(before: dict[str, float], after: dict[str, float]) -> list[str]:
    """List what differs, as in "flip angle 35 to 65"."""
    return [
        f"{name} {old:g} to {after[name]:g}"
        for name, old in before.items()
        if abs(after.get(name, old) - old) > _LEEWAY * max(old, after.get(name, old))
    ]


def _read_header(file: Path) -> dict[str, float]:
    from pydicom import dcmread

    facts: dict[str, float] = {}
    # pydicom's warnings quote the values they are about. An odd element elsewhere in the header
    # fails in many ways, and is no reason to refuse an exam that could be read.
    with warnings.catch_warnings(action="ignore"), suppress(Exception):
        # Enhanced DICOM has these deep in sequences, classic DICOM at the top.
        for element in dcmread(file, stop_before_pixels=True, force=True).iterall():
            keyword = element.keyword.removeprefix("Effective")
            if keyword in _IN_HEADER:
                with suppress(TypeError, ValueError):
                    facts.setdefault(_IN_HEADER[keyword], float(element.value))
    return facts
