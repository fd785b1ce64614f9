"""Filming one coronal slice whose ventilation and perfusion are known.

The motion is written down in closed form: the organs inside the rib cage slide past a wall that
only widens. It shares nothing with the registration that is tested on it.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

FRAME_SECONDS = 0.3


@dataclass(frozen=True)
class Scene:
    """A slice at mid-breath, with rows from head to foot. All arrays have the picture's shape."""

    picture: np.ndarray
    lung: np.ndarray
    pixel_mm: float
    # The share of its signal that a pixel loses from breathing out to breathing in.
    ventilation: np.ndarray
    # Peak to peak, in the picture's unit.
    pulse_swing: np.ndarray
    filling_delay_s: np.ndarray
    arrival_s: np.ndarray


@dataclass(frozen=True)
class Patient:
    """How someone breathes, and how their heart beats."""

    breaths_per_minute: float = 15.0
    pulse_bpm: float = 70.0
    # Of the diaphragm, from breathing out to breathing in.
    travel_mm: float = 22.0
    # The spread of the breaths' depth and length, as a share of their means.
    unevenness: float = 0.15
    # How far the apex lags behind the base, and one side behind the other.
    hysteresis_s: float = 0.2
    # By this share the pulse changes in the course of a film.
    pulse_drift: float = 0.08
    heart_travel_mm: float = 1.5
    coughs: int = 0


@dataclass(frozen=True)
class Filmed:
    """Frames without noise, and each one's depth of breath, from about -1 (out) to 1 (in)."""

    frames: np.ndarray
    breath: np.ndarray
    # From this frame on, the signal is within 2% of its steady state.
    steady_from: int


def film_scene(
    scene: Scene,
    patient: Patient,
    count: int,
    random: np.random.Generator,
    frame_seconds: float = FRAME_SECONDS,
) -> Filmed:
    """Film `count` frames, from wherever breath and pulse then are."""
    times = frame_seconds * np.arange(count)
    clock = np.arange(-3, times[-1] + 3, 0.02)
    breath = breath_curve(clock, patient, random)
    beat = np.interp(times, clock, cardiac_phase(clock, breath, patient, random))
    excess = 0.8 * np.exp(-np.arange(count) / np.clip(count / 20, 0.5, 4))
    body = _MovingBody(scene, patient, random)
    swelling = (scene.ventilation / (2 - scene.ventilation)).astype(np.float32)
    lateness = (2 * np.pi * patient.pulse_bpm / 60 * scene.arrival_s).astype(np.float32)
    delays = np.rint(scene.filling_delay_s / 0.02).astype(int)
    swing = scene.pulse_swing.astype(np.float32)
    # Dark tissue starts furthest above its steady state, so contrast changes as well.
    tissue_level = np.float32(0.5 * np.percentile(scene.picture, 99))

    frames = np.empty((count, *scene.picture.shape), np.float32)
    for number, now in enumerate(np.searchsorted(clock, times)):
        phase = np.float32(beat[number]) - lateness
        wave = np.cos(phase) + 0.12 * np.sin(2 * phase)
        inside = scene.picture / (1 + swelling * breath[now - delays]) + swing / 2 * wave
        frame = body.move(inside, breath, now, float(np.cos(beat[number])))
        frames[number] = frame + np.float32(excess[number]) * np.minimum(frame, tissue_level)
    return Filmed(frames, np.interp(times, clock, breath), int((excess > 0.02).sum()))


def breath_curve(clock: np.ndarray, patient: Patient, random: np.random.Generator) -> np.ndarray:
    """Breaths of uneven depth and length, each with a rest after breathing out."""
    period = 60 / patient.breaths_per_minute
    count = int(2 * np.ptp(clock) / period) + 4
    lengths, depths, levels = np.clip(random.normal(1, patient.unevenness, (3, count)), 0.5, 1.8)
    starts = clock[0] - period * random.uniform() + period * np.r_[0, np.cumsum(lengths[:-1])]
    turns = np.interp(clock, starts, np.arange(count))
    depths /= depths[: int(turns[-1]) + 1].mean()
    curve = 2 * depths[turns.astype(int)] * np.abs(np.sin(np.pi * turns)) ** 3 - 1
    curve += 0.5 * np.interp(clock, starts, levels - 1)
    for moment in random.uniform(0.3, 0.9, patient.coughs) * clock[-1]:
        gasp, burst = (np.exp(-(((clock - moment - at) / 0.3) ** 2)) for at in (0, 0.7))
        curve += 1.8 * gasp - 1.3 * burst
    return curve.astype(np.float32)


def cardiac_phase(
    clock: np.ndarray, breath: np.ndarray, patient: Patient, random: np.random.Generator
) -> np.ndarray:
    """The pulse drifts, wanders from beat to beat, and quickens on breathing in."""
    drift = random.choice([-1, 1]) * np.linspace(-0.5, 0.5, len(clock))
    seconds = np.arange(clock[0], clock[-1] + 1)
    wander = np.interp(clock, seconds, random.normal(0, 0.25, len(seconds)))
    rate = patient.pulse_bpm / 60 * (1 + patient.pulse_drift * (drift + wander + 0.3 * breath))
    return 2 * np.pi * (random.uniform() + np.cumsum(rate) * (clock[1] - clock[0]))


class _MovingBody:
    """For each pixel of a frame, where its tissue lies at mid-breath."""

    def __init__(self, scene: Scene, patient: Patient, random: np.random.Generator) -> None:
        self.still = not scene.lung.any() or patient.travel_mm == 0
        if self.still:
            return
        indices = np.indices(scene.lung.shape, dtype=np.float32)
        self.rows: np.ndarray = indices[0]
        self.columns: np.ndarray = indices[1]
        self.wall = scene.picture.astype(np.float32)
        self.middle, self.half_width = _cage(scene.lung, scene.pixel_mm)
        row_numbers = np.nonzero(scene.lung)[0]
        top, dome = row_numbers.min(), np.percentile(row_numbers, 93)
        height = np.clip((self.rows - top) / max(dome - top, 1), 0, 1)
        across = (self.columns - self.middle[:, None]) / self.half_width[:, None]
        # The mediastinum follows less than the domes, and one dome travels further.
        share = (1 - 0.35 * np.exp(-((across / 0.25) ** 2))) * (
            1 + random.uniform(-0.12, 0.12) * np.tanh(3 * across)
        )
        reach = patient.travel_mm / 2 / scene.pixel_mm
        self.descent = reach * share * height ** np.float32(random.uniform(1, 1.5))
        self.widening = 0.12 * reach / self.half_width.max()
        self.lift = 0.08 * reach
        lag = patient.hysteresis_s * (1 - height + 0.3 * np.tanh(3 * across))
        self.lag = np.rint(lag / 0.02).astype(int)
        self.lag_of_wall = round(patient.hysteresis_s / 0.02)
        near_heart = ((self.rows - (0.25 * top + 0.75 * dome)) * scene.pixel_mm / 45) ** 2
        self.beating = (patient.heart_travel_mm / scene.pixel_mm * np.tanh(5 * across)) * np.exp(
            -near_heart - (across / 0.5) ** 2
        )
        self.cage = np.clip((1 - np.abs(across)) * self.half_width[:, None] + 0.5, 0, 1)
        self.cage[: max(top - 2, 0)] = 0

    def move(self, inside: np.ndarray, breath: np.ndarray, now: int, beat: float) -> np.ndarray:
        if self.still:
            return inside
        widened = float(breath[now - self.lag_of_wall])
        middle, half_width = self.middle[:, None], self.half_width[:, None]
        columns = middle + (self.columns - middle) / (1 + self.widening * widened)
        wall_at = [self.rows + self.lift * widened, columns]
        rows = wall_at[0] - self.descent * breath[now - self.lag]
        # What slides keeps its place across the cage, whose width changes with height.
        there = [np.interp(rows, self.rows[:, 0], of) for of in (self.middle, self.half_width)]
        columns = there[0] + (columns - middle) / half_width * there[1]
        organs = _sample(inside, [rows, columns + beat * self.beating])
        cage = _sample(self.cage, wall_at)
        return cage * organs + (1 - cage) * _sample(self.wall, wall_at)


def _cage(lung: np.ndarray, pixel_mm: float) -> tuple[np.ndarray, np.ndarray]:
    """The middle and half width of the rib cage in each row. It never narrows downwards."""
    columns = np.arange(lung.shape[1])
    first = np.where(lung, columns, np.inf).min(axis=1)
    last = np.where(lung, columns, -np.inf).max(axis=1)
    top = int(lung.any(axis=1).argmax())
    # The higher apex alone would make the cage jump sideways where the other begins.
    apex = slice(top, top + round(20 / pixel_mm) + 1)
    first[: apex.stop], last[: apex.stop] = first[apex].min(), last[apex].max()
    first, last = (
        ndimage.gaussian_filter1d(edge, 4 / pixel_mm).astype(np.float32)
        for edge in (np.minimum.accumulate(first), np.maximum.accumulate(last))
    )
    return (first + last) / 2, (last - first) / 2 + 1


def _sample(picture: np.ndarray, at: list[np.ndarray]) -> np.ndarray:
    return ndimage.map_coordinates(picture, at, output=np.float32, order=1, mode="nearest")
