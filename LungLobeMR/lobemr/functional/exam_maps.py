"""The slow step: from an exam's frames to maps that do not depend on the fissures."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from lobemr.errors import InputError
from lobemr.exams.exam import Exam
from lobemr.exams.film import Film
from lobemr.functional.amplitude_methods import METHODS
from lobemr.functional.defects import DEFAULT_RULE, DefectRule
from lobemr.functional.exam_rhythms import impossible_timing, settle_rhythms
from lobemr.functional.levelling import level_slices
from lobemr.functional.slice_maps import SliceMaps, measure_slice
from lobemr.functional.slice_quality import NO_LUNG, SliceQuality
from lobemr.functional.slice_rhythms import FEWEST_FRAMES, Expected
from lobemr.functional.slice_signals import SliceSignals
from lobemr.functional.stack_planes import find_planes, place_picture
from lobemr.functional.warping import Motion
from lobemr.images.grid import Grid
from lobemr.images.resample import resample
from lobemr.images.series import TimeSeries
from lobemr.images.volume import Volume
from lobemr.jobs.background import ProgressCallback, usable_cores

METHOD_NAMES = tuple(METHODS)
MAP_NAMES = (
    *("ventilation", "perfusion", "ventilation_delay", "blood_arrival", "blood_flow"),
    "loop_correlation",
)
_LEVELLED = ("ventilation", "perfusion")
# From each half of the series, and ready for levelling.
_WORKING_NAMES = (
    *(f"{name}_{part}" for name in _LEVELLED for part in ("first", "second", "smooth")),
    "weight",
)
# Slices are worked on side by side only while their frames together hold fewer pixels.
_PIXELS_AT_ONCE = 45_000_000
_MOST_FRAMES = 20_000


class MissingTimesError(InputError):
    """A series does not say, or says wrongly, when its frames were taken, and the user must."""


@dataclass(frozen=True)
class Settings:
    method: str = METHOD_NAMES[0]
    # Counted from 1.
    skip_slices: Sequence[int] = ()
    # In place of the times that the files state.
    frame_seconds: float | None = None
    # As recorded during the exam.
    pulse_bpm: float | None = None

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise InputError(f"The method is one of {', '.join(METHODS)}, not '{self.method}'.")
        if self.frame_seconds is not None and not 0.01 <= self.frame_seconds <= 2:
            raise InputError(
                "--frame-seconds is the time from one frame to the next, from 0.01 to 2 seconds, "
                f"such as 0.3; {self.frame_seconds:g} is not."
            )
        if self.pulse_bpm is not None and not 30 <= self.pulse_bpm <= 220:
            raise InputError(
                f"--pulse is in beats a minute, from 30 to 220; {self.pulse_bpm:g} is not."
            )
        object.__setattr__(self, "skip_slices", tuple(sorted(map(int, set(self.skip_slices)))))


DEFAULT_SETTINGS = Settings()


@dataclass(frozen=True, eq=False)
class FunctionMaps:
    """Maps on the stack's grid, over the lung and a margin. What was not measured is NaN.

    `frames`, `slices` and `motions` have an entry for each acquired slice.
    """

    grid: Grid
    arrays: Mapping[str, np.ndarray]
    settings: Settings
    frames: tuple[int, ...]
    slices: tuple[SliceQuality, ...]
    motions: tuple[Motion | None, ...]
    # The axis of `grid` across the slices, and for each plane along it the slice that it shows.
    slice_axis: int
    slice_of_plane: tuple[int, ...]
    # For each acquired slice, or empty in results that were stored without them.
    signals: tuple[SliceSignals | None, ...] = ()

    @property
    def is_levelled(self) -> bool:
        """Tell whether slices are brought to a common level, which version 0.2 did not do."""
        return "weight" in self.arrays

    def levelled(self) -> "FunctionMaps":
        """Bring ventilation and perfusion to a common tidal volume and height in the body."""
        if not self.is_levelled:
            return self
        shown = np.array(self.slice_of_plane)
        nearest = np.abs(shown - np.arange(len(self.slices))[:, None]).argmin(axis=1)
        planes = {
            name: self.arrays[name].swapaxes(0, self.slice_axis)[nearest]
            for name in ("weight", "ventilation_smooth", "perfusion_smooth")
        }
        back_mm = -nearest * self.grid.affine[1, self.slice_axis]
        pixel_mm = float(np.delete(self.grid.spacing, self.slice_axis).mean())
        maps, slices = level_slices(planes, self.slices, back_mm, pixel_mm)
        maps = {name: each[shown].swapaxes(0, self.slice_axis) for name, each in maps.items()}
        return replace(self, arrays={**self.arrays, **maps}, slices=slices)

    def for_rule(self, rule: DefectRule) -> "FunctionMaps":
        """Give the maps that a rule judges: a published rule takes them as they were measured."""
        if rule.name == DEFAULT_RULE.name or not self.is_levelled:
            return self
        measured = {name: self.arrays[f"{name}_measured"] for name in _LEVELLED}
        return replace(self, arrays={**self.arrays, **measured})

    def volume(self, name: str) -> Volume:
        """One of MAP_NAMES, "vessels" or "mean"."""
        return Volume(self.arrays[name], self.grid)

    def within(self, name: str, labels: Volume) -> Volume:
        """A map that is NaN outside `labels`. The margin is no lung, so show and export this."""
        lung = resample(labels, self.grid, linear=False).voxels > 0
        return Volume(np.where(lung, self.arrays[name], np.float32(np.nan)), self.grid)

    @property
    def method(self) -> str:
        return self.settings.method

    @property
    def ventilation(self) -> Volume:
        """Fractional ventilation, in ml/ml."""
        return self.volume("ventilation")

    @property
    def perfusion(self) -> Volume:
        """The pulse's amplitude, in percent of the parenchyma's signal."""
        return self.volume("perfusion")

    @property
    def ventilation_delay(self) -> Volume:
        """Milliseconds by which a voxel fills later than its slice's lung."""
        return self.volume("ventilation_delay")

    @property
    def blood_arrival(self) -> Volume:
        """Milliseconds by which the pulse arrives later than in its slice's lung."""
        return self.volume("blood_arrival")

    @property
    def blood_flow(self) -> Volume:
        """In ml/min/100 ml, in slices that show a large vessel."""
        return self.volume("blood_flow")

    @property
    def vessels(self) -> Volume:
        """1 in the large vessels, which count neither as defect nor as healthy lung."""
        return self.volume("vessels")

    @property
    def mean(self) -> Volume:
        """The mean of the registered frames."""
        return self.volume("mean")


def is_long_film(exam: Exam) -> bool:
    """Whether any slice has the FEWEST_FRAMES that maps need."""
    return max(exam.frame_counts) >= FEWEST_FRAMES


def check_film(exam: Exam, settings: Settings) -> None:
    """Refuse what `compute_maps` would, so that a caller can do so before it segments."""
    if not exam.is_time_series:
        raise InputError(
            "This is a still image. Ventilation and perfusion need a free-breathing time series, "
            f"with at least {FEWEST_FRAMES} frames of each slice."
        )
    if max(exam.frame_counts) > _MOST_FRAMES:
        raise InputError(f"A slice has over {_MOST_FRAMES} frames. Give a part of the series.")
    if strange := [n for n in settings.skip_slices if not 1 <= n <= len(exam.films)]:
        raise InputError(
            f"There is no slice {strange[0]} to skip: they are numbered 1 to {len(exam.films)}."
        )
    long = [film for film in exam.films if film.frame_count >= FEWEST_FRAMES]
    if any(film.times_at(settings.frame_seconds) is None for film in long):
        raise MissingTimesError(
            "The series does not say when its frames were taken. Give the time from one frame "
            "to the next with --frame-seconds, such as 0.3."
        )


def compute_maps(
    exam: Exam,
    lung: Volume,
    settings: Settings = DEFAULT_SETTINGS,
    progress: ProgressCallback | None = None,
) -> FunctionMaps:
    """Register each slice to its frame in the stack, and map it. `lung` is 0 outside the lung."""
    check_film(exam, settings)
    report = progress or (lambda share, step: None)
    lung = lung.with_voxels((lung.voxels > 0).view(np.uint8))
    axis, slice_of_plane = find_planes(exam)
    grid, count = exam.stack.grid, len(exam.films)

    def measure(number: int, expected: Expected) -> SliceMaps:
        film = exam.films[number]
        inside = resample(lung, film.grid, linear=False).voxels[0] > 0
        if number + 1 in settings.skip_slices:
            done = SliceMaps.left_out("left out by the user")
        else:
            done = _measure_film(film, exam.frames[number], inside, settings, expected)
        area = float(inside.sum() * np.prod(film.grid.spacing[1:]) / 100)
        return replace(done, quality=replace(done.quality, lung_cm2=area))

    largest = max(film.frame_count * int(np.prod(film.grid.shape)) for film in exam.films)
    workers = int(np.clip(_PIXELS_AT_ONCE // largest, 1, usable_cores()))
    found: list[SliceMaps] = []
    report(0, f"Mapping slice 1 of {count}")
    # Imported late: a fresh Slicer lacks it until the panel, which needs this file, installs it.
    from threadpoolctl import threadpool_limits

    # On matrices this small, BLAS's own threads mostly wait for each other.
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(workers) as pool:
        try:
            for done in pool.map(measure, range(count), [Expected(settings.pulse_bpm)] * count):
                found.append(done)
                report(len(found) / count, f"Mapped slice {len(found)} of {count}")
        finally:
            pool.shutdown(cancel_futures=True)
        if reason := impossible_timing(found):
            raise MissingTimesError(reason)
        found = settle_rhythms(found, measure, settings.pulse_bpm)

    arrays = {
        name: np.full(grid.shape, np.nan, np.float32) for name in (*MAP_NAMES, *_WORKING_NAMES)
    }
    arrays["vessels"] = np.zeros(grid.shape, np.uint8)
    arrays["mean"] = exam.stack.voxels.astype(np.float32)
    for plane, number in enumerate(slice_of_plane):
        for name in arrays.keys() & found[number].maps.keys():
            picture = found[number].maps[name].astype(np.float32, copy=False)
            placed = place_picture(picture, exam.films[number], grid, axis, plane, np.nan)
            arrays[name].swapaxes(0, axis)[plane] = placed == 1 if name == "vessels" else placed
    arrays |= {f"{name}_measured": arrays[name] for name in _LEVELLED}
    return FunctionMaps(
        grid,
        arrays,
        settings,
        tuple(map(int, exam.frames)),
        tuple(each.quality for each in found),
        tuple(each.motion for each in found),
        axis,
        slice_of_plane,
        tuple(each.signals for each in found),
    ).levelled()


def registered_film(exam: Exam, maps: FunctionMaps) -> TimeSeries:
    """The exam's frames with the motion in `maps` undone. A slice without maps stays as it is."""
    if not maps.grid.matches(exam.stack.grid) or any(
        motion and len(motion.weights) != count
        for motion, count in zip(maps.motions, exam.frame_counts, strict=False)
    ):
        raise InputError("The maps were made from another exam. Compute them again.")
    # A slice with few frames would cut all the others short, so it holds its last one.
    longest = max(exam.films, key=lambda film: film.frame_count)
    voxels = np.zeros((longest.frame_count, *maps.grid.shape), exam.stack.voxels.dtype)
    for plane, number in enumerate(maps.slice_of_plane):
        film, motion = exam.films[number], maps.motions[number]
        frames = motion.register(film.read_frames()) if motion else film.read_frames()
        for frame, volume in enumerate(voxels):
            picture = frames[min(frame, len(frames) - 1)]
            placed = place_picture(picture, film, maps.grid, maps.slice_axis, plane, 0)
            volume.swapaxes(0, maps.slice_axis)[plane] = placed
    return TimeSeries(voxels, maps.grid, longest.times_at(maps.settings.frame_seconds))


def _measure_film(
    film: Film, frame: int, inside: np.ndarray, settings: Settings, expected: Expected
) -> SliceMaps:
    if not inside.any():
        return SliceMaps.left_out(NO_LUNG)
    times = film.times_at(settings.frame_seconds)
    footward = -film.grid.directions[2, 1:]
    return measure_slice(
        film.read_frames(),
        np.arange(film.frame_count) if times is None else np.asarray(times, float),
        inside,
        frame,
        film.grid.spacing[1:],
        footward=(footward[0], footward[1]),
        method=settings.method,
        expected=expected,
    )
