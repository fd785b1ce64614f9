"""From a DICOM folder or file to one stack."""

from collections import Counter
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from lobemr.errors import InputError
from lobemr.exams.assembly import Frames, stack_films
from lobemr.exams.dicom.candidates import Candidate, find_candidates
from lobemr.exams.dicom.choice import (
    Visit,
    describe_candidate,
    list_series_numbers,
    series_name,
)
from lobemr.exams.dicom.headers import images_in
from lobemr.exams.dicom.image import TILED, DicomImage, UnusableScan
from lobemr.exams.dicom.kinds_of_scan import kind_of_scan
from lobemr.exams.dicom.pixels import read_pictures
from lobemr.exams.dicom.runs import Run, runs_of
from lobemr.exams.dicom.timing import read_timing
from lobemr.exams.dicom.value_scale import ValueScale
from lobemr.exams.exam import Exam
from lobemr.exams.film import Film, SliceSource
from lobemr.exams.series_option import Series
from lobemr.images.limits import check_size

# No MR scanner sees this far, so a wider picture is made of tiles.
_WIDEST_VIEW_MM = 650
# A frame may be said to lie this far from its slice's middle position, or half a pixel if more.
_JITTER_MM = 1.5


def read_dicom(
    paths: Sequence[Path],
    frames: Frames,
    series: Series,
    *,
    as_map: bool,
    containing: Path | None = None,
) -> Exam:
    images, unusable = [], []
    seen: dict[Hashable, Any] = {}
    for path in paths:
        try:
            images += images_in(path, seen, as_map=as_map)
        except UnusableScan as error:
            unusable.append(error)
    if not images and unusable:
        raise unusable[0]
    if not images:
        raise InputError(
            "The DICOM holds no grey image with a position in the patient. "
            "Export the MR series themselves, not screenshots or reports."
        )
    visit = Visit(*find_candidates(runs_of(images), as_map=as_map), of_maps=as_map)
    chosen = visit.choose(series, containing)
    runs = [run for candidate in chosen for run in candidate.runs]
    _check_usable(runs, unusable, others={image.file.series_uid for image in images})
    slices = [images for run in runs for images in run.slices]
    if as_map and len({image.scale.unit for images in slices for image in images}) > 1:
        raise InputError("The slices of the map are in different units. Choose one map's series.")

    exam = stack_films([_make_film(images, as_map) for images in slices], frames, as_map=as_map)
    notes = list(exam.notes)
    first, description = runs[0].first, describe_candidate(Candidate(runs))
    if not as_map and first.kind not in ("", "derived"):
        notes.append(f"These are {first.kind} images, not the magnitude.")
    if others := [one for one in visit.listed if not set(one.runs) <= set(runs)]:
        kinds = ", ".join(sorted({one.kind or kind_of_scan(one) for one in others}))
        left_out = f" Left out: DICOM series {list_series_numbers(others)} ({kinds})."
        notes.append(f"Used: {description}." + left_out * (series is None))
    incomplete = "" if as_map or len(paths) == 1 else _describe_missing(runs, exam.films, images)
    return replace(
        exam,
        series_name=series_name(chosen),
        unit=first.scale.unit,
        notes=(*notes, *filter(None, [incomplete])),
        description=description,
        incomplete=incomplete,
    )


def _check_usable(runs: list[Run], unusable: list[UnusableScan], others: set[str]) -> None:
    slices = [images for run in runs for images in run.slices]
    files = dict.fromkeys(image.file for images in slices for image in images)
    others = others - {file.series_uid for file in files}
    for error in unusable:
        # It may be a slice of this exam, unless it is known to belong to another series.
        if error.series_uid not in others:
            raise error
    pixels = runs[0].first.file.pixels
    check_size((len(slices), pixels.rows, pixels.columns), "The exam", max(map(len, slices)))
    for run in runs:
        if _is_tiled(run, len(slices)):
            raise UnusableScan(run.first.file.label, fault=TILED)
    for file in files:
        if file.truncated:
            raise UnusableScan(file.label)


def _is_tiled(run: Run, slice_count: int) -> bool:
    """Tell whether a run is a mosaic. Programs that cut one up often leave its marks behind."""
    image, file = run.first, run.first.file
    shape = file.pixels.rows, file.pixels.columns
    marked = {"MOSAIC", "VFRAME"}.intersection(image.image_type) or file.tile_count > 1
    if not marked or file.tile_count == 1 or max(shape) < 2 * file.acquired_pixels:
        return False
    if np.multiply(shape, image.spacing).max() > _WIDEST_VIEW_MM:
        return True
    # A mosaic has one position for all its slices.
    return (len(run.slices) if file.tile_count else slice_count) == 1


def _make_film(images: list[DicomImage], as_map: bool) -> Film:
    first, positions = images[0], np.array([image.position for image in images])
    middle = np.median(positions, axis=0)
    if np.linalg.norm(positions - middle, axis=1).max() > max(_JITTER_MM, min(first.spacing) / 2):
        raise InputError(
            f"A slice of series {first.file.series_number} moves from frame to frame. "
            "Put the frames of one position into a folder of their own."
        )
    grid = replace(first, position=tuple(middle)).grid
    sources = [
        SliceSource(
            image.file.path,
            image.file.sop_instance_uid,
            None if image.file.frame_count is None else image.index + 1,
        )
        for image in images
    ]
    reader = partial(_read_frames, _on_one_scale(images), as_map)
    times, ticks, fault = read_timing(images)
    return Film(grid, len(images), times, reader, sources, ticks, fault)


def _on_one_scale(images: list[DicomImage]) -> list[DicomImage]:
    """Undo Philips's scale slope where it differs by frame, which would pass for signal."""
    stretches = np.array([image.scale.stretch for image in images])
    if not stretches.min() > 0 or np.ptp(stretches) < 1e-4 * stretches.min():
        return images
    factors = (np.median(stretches) / stretches).tolist()
    return [
        replace(one, scale=ValueScale(one.scale.slope * factor, one.scale.intercept * factor))
        for one, factor in zip(images, factors, strict=True)
    ]


def _describe_missing(runs: list[Run], films: Sequence[Film], images: list[DicomImage]) -> str:
    """Say what the files show to be missing, as in an exam that is still arriving."""
    in_series = Counter(image.file.series_uid for image in images)
    counts = [len(frames) for run in runs for frames in run.slices]
    for run in runs:
        file, fewest = run.first.file, min(map(len, run.slices))
        found = max(in_series[file.series_uid], sum(map(len, run.slices)))
        for has, announced, what in (
            (fewest, file.announced_frames, "frames of a slice"),
            (found, file.announced_images, "images"),
        ):
            if has < announced:
                return f"DICOM series {file.series_number} has {has} of its {announced} {what}."
    if lost := sum(f.ticks[-1] + 1 - f.frame_count for f in films if f.ticks is not None):
        return f"Frames that are missing between others, by their times or numbers: {lost}."
    *others, shortest = sorted(counts, reverse=True)
    # Slices that otherwise agree show any shortfall. Else it must be a clear one.
    agree = len(others) > 1 and others[0] == others[-1]
    if others and shortest < others[0] * (1 if agree else 0.8):
        return f"A slice has {shortest} frames, where another has {others[0]}."
    return ""


def _read_frames(images: list[DicomImage], as_map: bool, numbers: Sequence[int]) -> np.ndarray:
    wanted = [images[n] for n in numbers]
    # Frames are read long after their headers, and an OSError's text has the file's name.
    with suppress(OSError):
        if all(image.file.path.stat().st_mtime_ns == image.file.modified for image in wanted):
            return read_pictures(wanted, as_map=as_map)
    raise InputError("A file of the exam has changed or can no longer be read. Run this again.")
