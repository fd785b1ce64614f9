"""From slices filmed in time to one stack. Files and Slicer's sequences both come through here."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lobemr.errors import InputError
from lobemr.exams.exam import Exam, SliceSource
from lobemr.exams.frame_choice import frames_to_inspect, mid_breath_frame
from lobemr.exams.stacking import slice_order, stack_slices
from lobemr.images.grid import Grid
from lobemr.images.series import TimeSeries
from lobemr.images.volume import Volume

# None to choose from the images; else one frame for all slices, or one for each in order.
Frames = int | Sequence[int] | None

# Slices closer than this are those of a 3D scan, which shows them all at one moment.
_THINNEST_2D_MM = 4


@dataclass(frozen=True)
class Film:
    """One slice's frames, read only on demand so that a whole exam never sits in memory."""

    # Of shape (1, rows, columns).
    grid: Grid
    count: int
    # Gives the (len(numbers), rows, columns) pictures of those frames.
    read: Callable[[Sequence[int]], np.ndarray]
    sources: Sequence[SliceSource] = ()


def assemble_exam(series: Sequence[TimeSeries], frames: Frames = None) -> Exam:
    """The stack of one series of whole volumes, or of one series for each slice in any order."""
    if len(series) != 1:
        return stack_films(
            [film for one in series for film in _films(one, _slice_axis(one.grid))], frames
        )
    # The series has its grid already, and the result stays on it.
    grid = series[0].grid
    axis = _slice_axis(grid)
    films = _films(series[0], axis)
    chosen = _chosen_frames(films, frames)
    if len(set(chosen)) == 1:
        voxels = series[0].frames[chosen[0]]
        # A view would keep every other frame in memory.
        voxels = voxels.copy() if films[0].count > 1 else voxels
    else:
        pictures = [film.read([frame])[0] for film, frame in zip(films, chosen, strict=True)]
        voxels = np.stack(pictures, axis)
    return Exam(Volume(voxels, grid), chosen, tuple(film.count for film in films))


def stack_films(films: Sequence[Film], frames: Frames = None, *, as_map: bool = False) -> Exam:
    if not films:
        raise InputError("There are no slices to stack. Choose at least one series.")
    films = [films[number] for number in slice_order([film.grid for film in films])]
    chosen = _chosen_frames(films, frames)
    used = list(zip(films, chosen, strict=True))
    pictures = [Volume(film.read([frame]), film.grid) for film, frame in used]
    stack, notes = stack_slices(pictures, as_map=as_map)
    exam = Exam(stack, chosen, tuple(film.count for film in films))
    sources = tuple(film.sources[frame] for film, frame in used if film.sources)
    return replace(exam, sources=sources, notes=tuple(notes))


def _slice_axis(grid: Grid) -> int:
    """A lone slice's axis, else one with clearly the widest spacing, else the file's last."""
    if 1 in grid.shape:
        return grid.shape.index(1)
    return int(np.argmax(grid.spacing * [1.2, 1, 1]))


def _films(series: TimeSeries, axis: int) -> list[Film]:
    slices = np.moveaxis(series.frames, axis + 1, 0)
    affine = series.grid.affine[:, [axis, *(other for other in range(3) if other != axis), 3]]

    def film(number: int) -> Film:
        placed = affine.copy()
        placed[:, 3] += number * affine[:, 0]
        grid = Grid((1, *slices.shape[2:]), placed)
        return Film(grid, len(series.frames), lambda numbers: slices[number][list(numbers)])

    return [film(number) for number in range(len(slices))]


def _chosen_frames(films: Sequence[Film], frames: Frames) -> tuple[int, ...]:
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
        if not 0 <= frame < film.count:
            choice = (
                f"Choose from 0 to {film.count - 1}" if film.count > 1 else "It has only frame 0"
            )
            raise InputError(f"Slice {number} of {len(films)} has no frame {frame}. {choice}.")
    return chosen


def _mid_breath_frames(films: Sequence[Film]) -> tuple[int, ...]:
    if all(film.count == 1 for film in films):
        return (0,) * len(films)
    if not _filmed_together(films):
        return tuple(_mid_breath_of([film]) for film in films)
    # Eight slices spread through the volume show the breath as well as all of them.
    return (_mid_breath_of(films[:: math.ceil(len(films) / 8)]),) * len(films)


def _mid_breath_of(films: Sequence[Film]) -> int:
    numbers = frames_to_inspect(films[0].count)
    return numbers[mid_breath_frame(np.stack([film.read(numbers) for film in films], axis=1))]


def _filmed_together(films: Sequence[Film]) -> bool:
    if len(films) == 1 or len({(film.count, film.grid.shape) for film in films}) > 1:
        return False
    span = np.linalg.norm(films[-1].grid.affine[:3, 3] - films[0].grid.affine[:3, 3])
    return bool(span / (len(films) - 1) < _THINNEST_2D_MM - 0.01)
