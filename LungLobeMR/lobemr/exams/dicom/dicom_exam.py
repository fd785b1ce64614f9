"""From a DICOM folder or file to one stack."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from lobemr.errors import InputError
from lobemr.exams.assembly import Frames, stack_films
from lobemr.exams.dicom.candidates import find_candidates
from lobemr.exams.dicom.choice import choose_candidates, list_series_numbers, series_name
from lobemr.exams.dicom.headers import images_in
from lobemr.exams.dicom.image import TILED, DicomImage, UnusableScan
from lobemr.exams.dicom.pixels import read_pictures
from lobemr.exams.dicom.runs import Run, frame_times, runs_of
from lobemr.exams.exam import Exam
from lobemr.exams.film import Film, SliceSource
from lobemr.images.limits import check_size

# No MR scanner sees this far, so a wider picture is made of tiles.
_WIDEST_VIEW_MM = 650
# A frame may be said to lie this far from its slice's middle position, or half a pixel if more.
_JITTER_MM = 1.5


def read_dicom(
    paths: Sequence[Path], frames: Frames, series: int | Sequence[int] | None, *, as_map: bool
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
    likely, aside = find_candidates(runs_of(images), as_map=as_map)
    chosen = choose_candidates(likely, aside, series)
    runs = [run for candidate in chosen for run in candidate.runs]
    _check_usable(runs, unusable, others={image.file.series_uid for image in images})
    slices = [images for run in runs for images in run.slices]
    if as_map and len({image.scale.unit for images in slices for image in images}) > 1:
        raise InputError("The slices of the map are in different units. Choose one map's series.")

    exam = stack_films([_make_film(images, as_map) for images in slices], frames, as_map=as_map)
    notes = list(exam.notes)
    if aside and series is None:
        kinds = ", ".join(sorted({one.kind or "lone image" for one in aside}))
        notes.append(f"Left out: DICOM series {list_series_numbers(aside)} ({kinds}).")
    first = runs[0].first
    if not as_map and first.kind not in ("", "derived"):
        notes.append(f"These are {first.kind} images, not the magnitude.")
    return replace(exam, series_name=series_name(chosen), unit=first.scale.unit, notes=tuple(notes))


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
    """Whether it is a mosaic. Programs that cut one into slices often leave its marks behind."""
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
    reader = partial(_read_frames, images, as_map)
    return Film(grid, len(images), frame_times(images), reader, sources)


def _read_frames(images: list[DicomImage], as_map: bool, numbers: Sequence[int]) -> np.ndarray:
    wanted = [images[n] for n in numbers]
    # Frames are read long after their headers, and an OSError's text has the file's name.
    with suppress(OSError):
        if all(image.file.path.stat().st_mtime_ns == image.file.modified for image in wanted):
            return read_pictures(wanted, as_map=as_map)
    raise InputError("A file of the exam has changed or can no longer be read. Run this again.")
