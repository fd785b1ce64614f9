"""Sorting images into runs: the like images of one series, by slice and then by time."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeVar

import numpy as np

from lobemr.errors import InputError
from lobemr.exams.dicom.identity import find_scattered_studies
from lobemr.exams.dicom.image import DicomImage
from lobemr.exams.dicom.pixels import read_pictures
from lobemr.exams.dicom.timing import read_moments, sort_by_time
from lobemr.exams.stacking import PARALLEL

Item = TypeVar("Item")

# The stated positions of one slice's frames may always differ by the first of these, and by up to
# the second where that is under a quarter of the slice's thickness.
_SAME_SLICE_MM, _WIDEST_JITTER_MM = 0.1, 2.0
# So many still images of one slice, with no pause this long between them, are a time series.
_FEWEST_SPLIT, _PAUSE_SECONDS = 10, 10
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
    """Make A key that is equal for images that can be frames or slices of one another."""
    spacing = tuple(round(step, 3) for step in image.spacing)
    return image.file.pixels.rows, image.file.pixels.columns, spacing, image.image_type


def runs_of(images: Sequence[DicomImage]) -> list[Run]:
    images = _drop_copies(images)
    files = {image.file for image in images}
    files_in = Counter(file.study_uid for file in files)
    scattered = find_scattered_studies(
        (f.patient_id, f.study_date, f.series_uid, f.study_uid) for f in files
    )

    def identity(image: DicomImage) -> tuple[Hashable, Hashable]:
        file = image.file
        # Some anonymisers give every file UIDs of its own, which then say nothing.
        if files_in[file.study_uid] == 1 and file.frame_count is None:
            return (file.patient_id, file.study_date), (file.series_number, file.path.parent)
        if file.study_uid in scattered:
            return (file.patient_id, file.study_date), (file.series_number, file.series_uid)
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
    return _join_split_frames(runs)


def _echo(image: DicomImage) -> tuple[float, float]:
    return image.echo_time or 0, image.echo_number or 0


def _drop_copies(images: Sequence[DicomImage]) -> list[DicomImage]:
    # More than the UID is compared, because other anonymisers give all files the same one.
    def identity(image: DicomImage) -> Hashable:
        file = image.file
        uid = file.sop_instance_uid or file.path
        series = file.study_uid, file.study_date, file.series_uid, image.image_type, _echo(image)
        return uid, file.patient_id, series, image.index, image.position, image.moment

    # A PACS may give new UIDs to what is sent again. Only the pixels can tell.
    def instant(image: DicomImage) -> Hashable:
        file = image.file
        series = file.patient_id, file.study_uid, file.study_date, image.image_type, _echo(image)
        return (
            series,
            image.index,
            image.position,
            image.orientation,
            image.moment.series_number,
            image.moment.acquisition_time,
        )

    def pixels(image: DicomImage) -> Hashable:
        with suppress(InputError):
            return hashlib.sha1(read_pictures([image]).data).digest()
        return image

    images = [min(same, key=lambda one: one.file.truncated) for same in group_by(images, identity)]
    # A copy may be numbered anew as well, which only a clock finer than seconds can show.
    is_fine = any((image.moment.acquisition_time or 0) % 1 for image in images)
    twins = [
        same
        for near in group_by(images, instant)
        if len(near) > 1
        for same in (
            [near] if is_fine and len(near) < 4 else group_by(near, lambda one: one.moment)
        )
        if len(same) > 1
    ]
    copies = {
        copy
        for same in twins
        for alike in group_by(same, pixels)
        for copy in sorted(alike, key=lambda one: one.file.series_uid)[1:]
    }
    return [image for image in images if image not in copies]


def _sort_into_slices(images: list[DicomImage]) -> list[list[DicomImage]]:
    heights = np.array([image.position for image in images]) @ images[0].normal
    order = np.argsort(heights, kind="stable")
    jitter = np.clip(images[0].thickness / 4, _SAME_SLICE_MM, _WIDEST_JITTER_MM)
    slices = np.split(order, np.flatnonzero(np.diff(heights[order]) > jitter) + 1)
    # Thick slices that overlap lie as close as jittering frames, but add up to more.
    if any(np.ptp(heights[numbers]) > jitter for numbers in slices):
        slices = np.split(order, np.flatnonzero(np.diff(heights[order]) > _SAME_SLICE_MM) + 1)
    return [sort_by_time([images[n] for n in sorted(numbers)]) for numbers in slices]


def _join_split_frames(runs: list[Run]) -> list[Run]:
    """Join still images that are the frames of a time series, exported as a series each."""

    def protocol(run: Run) -> Hashable:
        image, file = run.first, run.first.file
        name = re.sub(r"[\W\d_]+", "", file.description)
        return file.patient_id, file.study_date, format_of(image), _echo(image), file.sequence, name

    stills = [run for run in runs if max(map(len, run.slices)) == 1]
    for plane in group_by_orientation(stills, lambda run: run.first):
        for pool in (pool for pool in group_by(plane, protocol) if len(pool) >= _FEWEST_SPLIT):
            studies = {images[0]: run.study for run in pool for images in run.slices}
            slices = _sort_into_slices(list(studies))
            takes = [take for images in slices for take in _split_at_pauses(images, studies)]
            if max(map(len, takes)) < _FEWEST_SPLIT:
                continue
            first, file = pool[0], pool[0].first.file
            in_one = len(set(studies.values())) == 1
            study = first.study if in_one else (file.patient_id, file.study_date)
            runs = [run for run in runs if run.first not in studies]
            runs += [Run([take], study, first.localiser, first.echo) for take in takes]
    return runs


def _split_at_pauses(
    images: list[DicomImage], studies: dict[DicomImage, Hashable]
) -> list[list[DicomImage]]:
    """Split one slice's images where the clock pauses, or with no clock where the study changes."""
    clock = read_moments(images).get("acquisition_time", np.zeros(1))
    if not np.ptp(clock):
        return group_by(images, studies.get)
    images, clock = [images[n] for n in np.argsort(clock, kind="stable")], np.sort(clock)
    ends = [0, *(np.flatnonzero(np.diff(clock) > _PAUSE_SECONDS) + 1), len(images)]
    return [sort_by_time(images[start:end]) for start, end in pairwise(ends)]
