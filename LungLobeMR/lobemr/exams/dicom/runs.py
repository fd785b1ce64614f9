"""Sorting images into runs: the like images of one series, by slice and then by time."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from lobemr.exams.dicom.image import DicomImage, Moment
from lobemr.exams.stacking import PARALLEL
from lobemr.images.series import usable_times

Item = TypeVar("Item")

# The stated positions of one slice's frames may always differ by the first of these, and by up to
# the second where that is under a quarter of the slice's thickness.
_SAME_SLICE_MM, _WIDEST_JITTER_MM = 0.1, 2.0
_DAY_SECONDS = 86_400
_CLOCKS = ("acquisition_time", "content_time")
_LOCALISER = re.compile(r"locali[sz]er|scout|survey|(?<![a-z])loc(?![a-z])", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Run:
    # Each slice's images in time order; the slices in order along their normal.
    slices: list[list[DicomImage]]
    # Equal for the runs of one patient's one visit.
    study: Hashable
    localiser: bool
    # Which of its series' echoes it holds, counted from 0.
    echo: int

    @property
    def first(self) -> DicomImage:
        return self.slices[0][0]


def group_by(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups: dict[Hashable, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def group_by_orientation(
    items: Iterable[Item], image_of: Callable[[Item], DicomImage]
) -> list[list[Item]]:
    groups: list[list[Item]] = []
    for same in group_by(items, lambda item: image_of(item).orientation):
        cosines = np.array(image_of(same[0]).orientation)
        for group in groups:
            if np.abs(cosines - image_of(group[0]).orientation).max() < PARALLEL / 2:
                group += same
                break
        else:
            groups.append(same)
    return groups


def format_of(image: DicomImage) -> Hashable:
    """A key that is equal for images that can be frames or slices of one another."""
    spacing = tuple(round(step, 3) for step in image.spacing)
    return image.file.pixels.rows, image.file.pixels.columns, spacing, image.image_type


def runs_of(images: Sequence[DicomImage]) -> list[Run]:
    images = _drop_copies(images)
    files_in = Counter(file.study_uid for file in {image.file for image in images})

    def identity(image: DicomImage) -> tuple[Hashable, Hashable]:
        file = image.file
        # Some anonymisers give every file UIDs of its own, which then say nothing.
        if files_in[file.study_uid] == 1 and file.frame_count is None:
            return (file.patient_id, file.study_date), (file.series_number, file.path.parent)
        # Others give every visit the same.
        study = file.patient_id, file.study_uid, file.study_date
        return study, (file.series_number, file.series_uid)

    runs = []
    for series in group_by(images, identity):
        planes = group_by_orientation(series, lambda image: image)
        first = series[0]
        named = _LOCALISER.search(" ".join([first.file.description, *first.image_type]))
        # A few pictures in each of several planes.
        localiser = bool(named) or (len(planes) > 2 and max(map(len, planes)) <= 15)
        for plane in planes:
            for like in group_by(plane, format_of):
                echoes = sorted(group_by(like, _echo), key=lambda images: _echo(images[0]))
                runs += [
                    Run(_sort_into_slices(echo), identity(first)[0], localiser, number)
                    for number, echo in enumerate(echoes)
                ]
    return runs


def _echo(image: DicomImage) -> tuple[float, float]:
    return image.echo_time or 0, image.echo_number or 0


def _drop_copies(images: Sequence[DicomImage]) -> list[DicomImage]:
    # More than the UID is compared, because other anonymisers give all files the same one.
    def identity(image: DicomImage) -> Hashable:
        file = image.file
        uid = file.sop_instance_uid or file.path
        series = file.study_uid, file.study_date, file.series_uid, image.image_type, _echo(image)
        return uid, file.patient_id, series, image.index, image.position, image.moment

    copies = group_by(images, identity)
    return [min(same, key=lambda image: image.file.truncated) for same in copies]


def _sort_into_slices(images: list[DicomImage]) -> list[list[DicomImage]]:
    heights = np.array([image.position for image in images]) @ images[0].normal
    order = np.argsort(heights, kind="stable")
    jitter = np.clip(images[0].thickness / 4, _SAME_SLICE_MM, _WIDEST_JITTER_MM)
    slices = np.split(order, np.flatnonzero(np.diff(heights[order]) > jitter) + 1)
    # Thick slices that overlap lie as close as jittering frames, but add up to more.
    if any(np.ptp(heights[numbers]) > jitter for numbers in slices):
        slices = np.split(order, np.flatnonzero(np.diff(heights[order]) > _SAME_SLICE_MM) + 1)
    return [_sort_by_time([images[n] for n in sorted(numbers)]) for numbers in slices]


def _sort_by_time(images: list[DicomImage]) -> list[DicomImage]:
    """Sort by each tag that all of them have; ties keep the order of files and of frames."""
    columns = _moments(images).values()
    return [images[n] for n in sorted(range(len(images)), key=lambda n: [c[n] for c in columns])]


def frame_times(images: list[DicomImage]) -> np.ndarray | None:
    """Seconds since the first of one slice's images, by the first clock that ticks with each."""
    columns = _moments(images)
    for name, unit in (("acquisition_time", 1), ("trigger_time", 0.001), ("vendor_seconds", 1)):
        if name in columns and (times := usable_times(columns[name] * unit)) is not None:
            return times
    # A clock that is cut to whole seconds still gives the rate of a long and even film.
    clock, numbers = columns.get("acquisition_time", np.zeros(1)), np.arange(len(images))
    if np.ptp(clock) < 10:
        return None
    line = np.polyval(np.polyfit(numbers, clock - clock[0], 1), numbers)
    return usable_times(line) if np.abs(clock - clock[0] - line).max() < 0.6 else None


def _moments(images: list[DicomImage]) -> dict[str, np.ndarray]:
    """The values of each field of `Moment` that all the images have."""
    table = np.array([image.moment for image in images], float).T
    columns = dict(zip(Moment._fields, table, strict=True))
    for name in _CLOCKS:
        if np.ptp(columns[name]) > _DAY_SECONDS / 2:  # The film runs past midnight.
            columns[name] = (columns[name] + _DAY_SECONDS / 2) % _DAY_SECONDS
    return {name: values for name, values in columns.items() if np.isfinite(values).all()}
