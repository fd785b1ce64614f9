"""The order and the times of one slice's frames."""

import numpy as np

from lobemr.exams.dicom.image import DicomImage, Moment
from lobemr.images.series import usable_times

_DAY_SECONDS = 86_400
_CLOCKS = ("acquisition_time", "content_time")
_COUNTERS = ("temporal_position", "acquisition_number", "instance_number", "series_number")
# No heart beat is longer, and no gated cine has more phases.
_LONGEST_BEAT_MS, _MOST_PHASES = 2500, 50
_NO_ORDER = (
    "The frames of DICOM series {} have no times or numbers that give their order. "
    "Export the series again, and keep its acquisition times and instance numbers."
)


def sort_by_time(images: list[DicomImage]) -> list[DicomImage]:
    """Sort by each tag that all of them have; ties keep the order of files and of frames."""
    return [images[n] for n in _order(read_moments(images), len(images))]


def read_timing(images: list[DicomImage]) -> tuple[np.ndarray | None, np.ndarray | None, str]:
    """Work out the `times`, `ticks` and `fault` of a `Film` from its images in time order."""
    if len(images) == 1:
        return None, None, ""
    columns = read_moments(images)
    steps = {name: np.diff(values) for name, values in columns.items()}
    # A lost frame makes a step of twice the usual.
    counted = [
        steps[name] / np.percentile(steps[name], 50, method="lower")
        for name in _COUNTERS
        if name in steps and (steps[name] > 0).all()
    ]
    ticks = next((np.cumsum([0, *one], dtype=int) for one in counted if not (one % 1).any()), None)
    for name, unit in (("acquisition_time", 1), ("trigger_time", 0.001), ("vendor_seconds", 1)):
        if name in columns and (times := usable_times(columns[name] * unit)) is not None:
            return times, ticks, ""
    told_apart = np.any([step != 0 for step in steps.values()], axis=0)
    in_one_file = len({image.file for image in images}) == 1
    has_clock = any(np.ptp(columns[name]) for name in _CLOCKS if name in columns)
    if not (in_one_file or ticks is not None or (has_clock and told_apart.all())):
        return None, None, _NO_ORDER.format(images[0].file.series_number)
    clock = columns.get("acquisition_time", np.zeros(1))
    if np.ptp(clock) < 10:
        return None, ticks, ""
    # A clock that is cut to whole seconds still gives the rate of a long and even series.
    numbers = np.arange(len(images)) if ticks is None else ticks
    line = np.polyval(np.polyfit(numbers, clock - clock[0], 1), numbers)
    return usable_times(line) if np.abs(clock - clock[0] - line).max() < 0.6 else None, ticks, ""


def read_moments(images: list[DicomImage]) -> dict[str, np.ndarray]:
    """Gather the values of each field of `Moment` that all the images have, and that can order."""
    table = np.array([image.moment for image in images], float).T
    columns = dict(zip(Moment._fields, table, strict=True))
    for name in _CLOCKS:
        if np.ptp(columns[name]) > _DAY_SECONDS / 2:  # The series runs past midnight.
            columns[name] = (columns[name] + _DAY_SECONDS / 2) % _DAY_SECONDS
    columns = {name: values for name, values in columns.items() if np.isfinite(values).all()}
    if "trigger_time" in columns and np.ptp(columns["trigger_time"]) < _LONGEST_BEAT_MS:
        # In a real-time series it starts again at each heart beat, and would sort by phase.
        others = {name: values for name, values in columns.items() if name != "trigger_time"}
        restarts = np.diff(columns["trigger_time"][_order(others, len(images))]) < 0
        if len(images) > _MOST_PHASES or restarts.sum() > 2:
            return others if restarts.any() else columns
    return columns


def _order(columns: dict[str, np.ndarray], count: int) -> np.ndarray:
    return np.lexsort([np.arange(count), *reversed(columns.values())])
