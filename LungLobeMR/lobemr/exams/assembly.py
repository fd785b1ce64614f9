"""Building one stack from slices, whether they come from files or from Slicer's sequences."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lobemr.errors import InputError
from lobemr.exams.exam import Exam
from lobemr.exams.film import Film, split_into_films
from lobemr.exams.frame_choice import find_mid_breath_frame, frames_to_inspect
from lobemr.exams.stacking import normal_of, slice_order, stack_slices
from lobemr.images.image_files import FrameSource
from lobemr.images.volume import Volume

# None to choose from the images; else one frame for all slices, or one for each in order.
Frames = int | Sequence[int] | None

# Slices closer than this are those of a 3D scan, which shows them all at one moment.
_THINNEST_2D_MM = 4


def assemble_exam(series: Sequence[FrameSource], frames: Frames = None) -> Exam:
    """Build an exam from one series of whole volumes, or one series a slice in any order."""
    if len(series) != 1:
        return stack_films([film for one in series for film in split_into_films(one)], frames)
    # The series has its grid already, and the result stays on it.
    grid, films = series[0].grid, split_into_films(series[0])
    chosen = _choose_frames(films, frames)
    if len(set(chosen)) == 1:
        voxels = series[0].read(chosen[:1])[0]
    else:
        pictures = [film.read_frames([n])[0] for film, n in zip(films, chosen, strict=True)]
        voxels = np.stack(pictures, grid.slice_axis)
    return Exam(Volume(voxels, grid), tuple(films), chosen)


def stack_films(
    films: Sequence[Film], frames: Frames = None, *, as_map: bool = False, front_first: bool = False
) -> Exam:
    """Build an exam from one frame of each slice. The slices may come in any order.

    They are stacked along their normal, or with `front_first` from front to back if coronal.
    """
    if not films:
        raise InputError("There are no slices to stack. Choose at least one series.")
    films = [films[number] for number in slice_order([film.grid for film in films])]
    if front_first and normal_of(films[0].grid)[1] > 0.7:
        films = films[::-1]
    chosen = _choose_frames(films, frames)
    used = zip(films, chosen, strict=True)
    pictures = [Volume(film.read_frames([frame]), film.grid) for film, frame in used]
    stack, notes = stack_slices(pictures, as_map=as_map)
    return Exam(stack, tuple(films), chosen, notes=tuple(notes))


def with_frames(exam: Exam, frames: Frames) -> Exam:
    """Restack an exam at other frames, on the same grid and without reading its headers again."""
    chosen = _choose_frames(exam.films, frames)
    if chosen == exam.frames:
        return exam
    grid, axis = exam.stack.grid, exam.stack.grid.slice_axis
    used = zip(exam.films, chosen, strict=True)
    pictures = [Volume(film.read_frames([frame]), film.grid) for film, frame in used]
    are_planes = len(pictures) == grid.shape[axis] and all(
        picture.grid.matches(grid.plane(axis, n)) for n, picture in enumerate(pictures)
    )
    if are_planes:
        voxels = np.stack([picture.voxels[0] for picture in pictures], axis)
    else:
        voxels = stack_slices(pictures)[0].voxels
    return replace(exam, stack=Volume(voxels, grid), frames=chosen)


def _choose_frames(films: Sequence[Film], frames: Frames) -> tuple[int, ...]:
    if frames is None:
        return _mid_breath_frames(films)
    chosen = tuple(int(frame) for frame in np.atleast_1d(frames))
    if len(chosen) == 1:
        chosen *= len(films)
    if len(chosen) != len(films):
        raise InputError(
            f"{len(chosen)} frames were given for {len(films)} slices. "
            "Give one frame for all slices, or one for each."
        )
    for number, (film, frame) in enumerate(zip(films, chosen, strict=True), start=1):
        if not 0 <= frame < film.frame_count:
            choice = (
                f"Choose from 0 to {film.frame_count - 1}"
                if film.frame_count > 1
                else "It has only frame 0"
            )
            raise InputError(f"Slice {number} of {len(films)} has no frame {frame}. {choice}.")
    return chosen


def _mid_breath_frames(films: Sequence[Film]) -> tuple[int, ...]:
    if all(film.frame_count == 1 for film in films):
        return (0,) * len(films)
    if not _acquired_together(films):
        return tuple(_mid_breath_of([film]) for film in films)
    # Eight slices spread through the volume show the breath as well as all of them.
    return (_mid_breath_of(films[:: math.ceil(len(films) / 8)]),) * len(films)


def _mid_breath_of(films: Sequence[Film]) -> int:
    numbers = frames_to_inspect(films[0].frame_count)
    return numbers[
        find_mid_breath_frame(np.stack([film.read_frames(numbers) for film in films], axis=1))
    ]


def _acquired_together(films: Sequence[Film]) -> bool:
    if len(films) == 1 or len({(film.frame_count, film.grid.shape) for film in films}) > 1:
        return False
    span = np.linalg.norm(films[-1].grid.affine[:3, 3] - films[0].grid.affine[:3, 3])
    return bool(span / (len(films) - 1) < _THINNEST_2D_MM - 0.01)
