"""From a DICOM folder or file to one stack."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from lobemr.errors import InputError
from lobemr.exams.assembly import Frames, stack_films
from lobemr.exams.dicom.candidates import find_candidates
from lobemr.exams.dicom.choice import choose_candidates, series_name, series_numbers
from lobemr.exams.dicom.headers import images_in
from lobemr.exams.dicom.image import DicomImage, UnusableScan
from lobemr.exams.dicom.pixels import read_pictures
from lobemr.exams.dicom.runs import frame_times, runs_of
from lobemr.exams.exam import Exam
from lobemr.exams.film import Film, SliceSource
from lobemr.images.limits import check_size


def read_dicom(
    paths: Sequence[Path], frames: Frames, series: int | Sequence[int] | None, *, as_map: bool
) -> Exam:
    images, unusable = [], []
    seen: dict[Hashable, Any] = {}
    for path in paths:
        try:
            images += images_in(path, seen)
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
    slices = [images for candidate in chosen for images in candidate.slices]
    _check_usable(slices, unusable, others={image.file.series_uid for image in images})

    exam = stack_films([_make_film(images, as_map) for images in slices], frames, as_map=as_map)
    exam = replace(exam, series_name=series_name(chosen))
    if aside and series is None:
        note = (
            f"Left out as localisers, derived or lone images: DICOM series {series_numbers(aside)}."
        )
        return replace(exam, notes=(*exam.notes, note))
    return exam


def _check_usable(
    slices: list[list[DicomImage]], unusable: list[UnusableScan], others: set[str]
) -> None:
    images = [image for images in slices for image in images]
    others = others - {image.file.series_uid for image in images}
    for error in unusable:
        # It may be a slice of this exam, unless it is known to belong to another series.
        if error.series_uid not in others:
            raise error
    pixels = images[0].file.pixels
    shape = len(slices), pixels.rows, pixels.columns
    check_size(shape, "The exam", max(map(len, slices)))
    for image in images:
        if "MOSAIC" in image.image_type:
            raise InputError(
                "The series is a Siemens mosaic, with many slices tiled into each picture. "
                "Convert it to NIfTI with dcm2niix, or export it without mosaic."
            )
        if image.file.truncated:
            raise UnusableScan(image.file.label)
    for first, *later in slices:
        if any(
            math.dist(first.position, image.position) > min(first.spacing) / 2 for image in later
        ):
            raise InputError(
                f"A slice of series {first.file.series_number} moves within its plane from frame "
                "to frame. Put the frames of one position into a folder of their own."
            )


def _make_film(images: list[DicomImage], as_map: bool) -> Film:
    grid = images[0].grid
    sources = [
        SliceSource(
            image.file.path,
            image.file.sop_instance_uid,
            None if image.file.frame_count is None else image.index + 1,
            grid,
        )
        for image in images
    ]
    reader = partial(_read_frames, images, as_map)
    return Film(grid, len(images), frame_times(images), reader, sources)


def _read_frames(images: list[DicomImage], as_map: bool, numbers: Sequence[int]) -> np.ndarray:
    return read_pictures([images[n] for n in numbers], as_map=as_map)
