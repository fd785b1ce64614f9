"""Which film, and which of its frames, each plane of an exam's stack shows."""

import numpy as np
from scipy import ndimage

from lobemr.exams.assembly import with_frames
from lobemr.exams.exam import Exam
from lobemr.exams.film import Film
from lobemr.exams.frame_choice import frames_to_inspect
from lobemr.functional.slice_rhythms import FEWEST_FRAMES
from lobemr.images.grid import Grid
from lobemr.images.resample import resample
from lobemr.images.volume import Volume


def find_planes(exam: Exam) -> tuple[int, tuple[int, ...]]:
    """The stack's axis across the films, and the nearest film to each plane along it."""
    grid = exam.stack.grid
    normal = np.cross(*exam.films[0].grid.directions.T[1:])
    axis = int(np.abs(normal @ grid.directions).argmax())
    planes = grid.to_ras(np.arange(grid.shape[axis])[:, None] * np.eye(3)[axis]) @ normal
    films = np.array([film.grid.affine[:3, 3] @ normal for film in exam.films])
    return axis, tuple(np.abs(planes[:, None] - films).argmin(axis=1).tolist())


def place_picture(
    picture: np.ndarray, film: Film, grid: Grid, axis: int, plane: int, outside: float
) -> np.ndarray:
    """A picture on a film's grid, as one plane of `grid` with `axis` swapped to the front."""
    order = [axis, *(0 if other == axis else other for other in (1, 2))]
    affine = grid.affine[:, [*order, 3]]
    affine[:, 3] += plane * affine[:, 0]
    # Between unevenly spaced films, a plane shows the nearest.
    across = film.grid.affine[:3, 0]
    affine[:3, 3] -= film.grid.to_indices(affine[:3, 3])[0] * across
    affine[:3, 0] = across
    target = Grid((1, *np.take(grid.shape, order[1:])), affine)
    return resample(Volume(picture[None], film.grid), target, linear=False, outside=outside).voxels[
        0
    ]


def with_frames_that_fit(exam: Exam, mask: Volume) -> Exam:
    """Move an exam to the frames that a mask was drawn on, where mid-breath clearly fits worse."""
    frames = tuple(
        _best_frame(film, frame, resample(mask, film.grid, linear=False).voxels[0] != 0)
        for film, frame in zip(exam.films, exam.frames, strict=True)
    )
    return with_frames(exam, frames)


def _best_frame(film: Film, usual: int, lung: np.ndarray) -> int:
    """Find the frame that is darkest just inside the mask, against just outside."""
    steps = max(round(6 / film.grid.spacing[1]), 1)
    outside = ndimage.binary_dilation(lung, iterations=steps) & ~lung
    inside = lung & ~ndimage.binary_erosion(lung, iterations=steps)
    if film.frame_count < FEWEST_FRAMES or not outside.any():
        return usual
    numbers = [usual, *(n for n in frames_to_inspect(film.frame_count) if n >= FEWEST_FRAMES // 3)]
    frames = film.read_frames(numbers)
    wall, edge = (np.nan_to_num(frames[:, ring]).mean(axis=1) for ring in (outside, inside))
    contrast = wall - edge
    best = int(contrast.argmax())
    # A mask that follows no edge, such as a box within the lung, prefers no frame.
    clear = contrast[best] > max(1.08 * contrast[0], 0.25 * wall[best])
    return numbers[best] if clear else usual
