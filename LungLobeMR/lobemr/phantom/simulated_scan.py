"""Scanning a chest that breathes in three dimensions, with known ventilation and perfusion.

The simulation holds what the maps' method assumes away: tissue moves through the slice, each
slice is breathed to its own depth, gravity favours the back, the heart pushes the lung, and dark
bands shift with the breath. It shares no code with the registration that is tested on it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from lobemr.images.grid import Grid
from lobemr.images.orientation import coronal_grid
from lobemr.images.series import TimeSeries
from lobemr.images.volume import Volume
from lobemr.phantom.breath_motion import breath_field, sample
from lobemr.phantom.lung_disease import Disease, smooth_noise
from lobemr.phantom.simulation import FRAME_SECONDS, Patient, breath_curve, cardiac_phase
from lobemr.phantom.stack import Chest, with_noise
from lobemr.phantom.tissue_model import Body

# The pulse's amplitude in the lung's vessels and in the heart, as a share of their signal.
_VESSEL_PULSE, _HEART_PULSE = 0.12, 0.2
_CONSOLIDATION_SIGNAL = 0.5
_CLOCK_SECONDS = 0.02
_HEALTHY, _CALM = Disease(), Patient()


@dataclass(frozen=True)
class Physiology:
    """What stays the same from one scan of a person to the next. Lengths are an adult's."""

    # Of healthy lung at mid-depth, in ml/ml and in percent of the parenchyma's signal.
    ventilation: float = 0.18
    perfusion: float = 8.0
    # How many times larger each is at the very back than at the very front.
    ventilation_gravity: float = 1.6
    perfusion_gravity: float = 2.0
    # The spread of healthy lung, as a share of its mean.
    unevenness: float = 0.08
    front_wall_mm: float = 4.0
    side_wall_mm: float = 1.5
    # See `breath_field`.
    sideways: float = 0.3
    heart_push_mm: float = 1.5
    seed: int = 0


@dataclass(frozen=True)
class Protocol:
    """How the scanner is set."""

    slices: int = 8
    frames: int = 160
    pixels: int = 128
    pixel_mm: float = 3.3
    thickness_mm: float = 12.0
    # The percentage of the lung that lies before the stack, and behind it.
    uncovered: float = 1.5
    frame_seconds: float = FRAME_SECONDS
    # Of the parenchyma, in one frame.
    snr: float = 15.0
    # The share of the signal that is lost in a band.
    banding: float = 0.0
    # The spread of the coils' shading and of each slice's gain.
    shading: float = 0.2


@dataclass(frozen=True)
class BreathingExam:
    """A simulated exam, and what is true of it."""

    series: TimeSeries
    # The chest at mid-breath.
    truth: Chest
    # Indexed [slice, frame]: -1 is breathed out, 0 mid-breath, 1 breathed in.
    breath: np.ndarray
    # From this frame on, the signal is within 2% of its steady state.
    steady_from: int
    # In ml/ml, and in percent of the parenchyma's signal.
    ventilation: Volume
    perfusion: Volume
    # 1 ventilation only, 2 perfusion only, 3 both.
    defects: Volume


_USUAL, _STANDARD = Physiology(), Protocol()


class BreathingChest:
    """A body with its disease, ready to be scanned any number of times."""

    def __init__(
        self, body: Body, disease: Disease = _HEALTHY, physiology: Physiology = _USUAL
    ) -> None:
        self.body, lung = body, body.lobes > 0
        random = np.random.default_rng(physiology.seed)
        back, down, left = body.positions
        height = back / np.ptp(back.ravel()[lung.any(axis=(1, 2))])
        solid = lung & disease.consolidated
        self._defects = [lung & ill | solid for ill in (disease.unventilated, disease.unperfused)]
        self._ventilation, self._perfusion = (
            np.float32(level * gravity**height)
            * (1 + physiology.unevenness * smooth_noise(body, 40, random))
            * np.where(ill, np.float32(disease.kept), lung)
            * ~solid
            for level, gravity, ill in zip(
                (physiology.ventilation, physiology.perfusion),
                (physiology.ventilation_gravity, physiology.perfusion_gravity),
                self._defects,
                strict=True,
            )
        )
        swelling = self._ventilation / (1 - self._ventilation / 2)
        walls = body.size * physiology.front_wall_mm, body.size * physiology.side_wall_mm
        self._field = breath_field(body, swelling, *walls, physiology.sideways)

        self.level = float(np.median(body.signal[lung]))
        blood = body.blood * ~solid
        signal = np.maximum(body.signal, np.float32(_CONSOLIDATION_SIGNAL) * solid)
        parenchyma = np.minimum(signal, 1.5 * self.level) * (1 - blood)
        supplied = np.where(self._defects[1], np.float32(disease.kept), 1)
        pulse = self._perfusion / 100 * parenchyma
        pulse += blood * signal * np.where(lung, _VESSEL_PULSE * supplied, _HEART_PULSE)
        # The heart lies in front of the lungs' middle, below it and to the left.
        rays = [
            at / body.size - to for at, to in zip((back, down, left), (-35, 35, 20), strict=True)
        ]
        reach = np.sqrt(sum(ray**2 for ray in rays)) / 55
        push = physiology.heart_push_mm * body.size / 55 * np.exp((1 - reach**2) / 2)
        slopes = np.gradient(signal, *map(float, body.grid.spacing))
        push *= sum(ray * slope for ray, slope in zip(rays, slopes, strict=True))
        self._tissue = np.stack([signal, parenchyma * swelling, pulse, push], -1, dtype=np.float32)

    def still(self, depth: float, grid: Grid, snr: float = 15, seed: int = 0) -> Chest:
        """Take a 3D image in a held breath, with its true lobes.

        `depth` is in tidal breaths from mid-breath: -0.5 is breathed out, and 2 a deep breath in.
        """
        points = origins = self._points(grid)
        for _ in range(4):
            origins = points - depth * sample(self._field, origins)
        signal = _diluted(sample(self._tissue, origins), depth)
        image = with_noise(signal, np.random.default_rng(seed), self.level / snr)
        return Chest(Volume(image, grid), Volume(_nearest(self.body.lobes, origins), grid))

    def slice_grid(self, protocol: Protocol) -> Grid:
        """Plan coronal slices that are spread evenly over the depth of the lungs."""
        inside = self.body.grid.to_ras(np.argwhere(self.body.lobes)[::7])
        low, high = np.percentile(inside, [protocol.uncovered, 100 - protocol.uncovered], axis=0)
        step = (high - low)[1] / protocol.slices
        shape = (protocol.slices, protocol.pixels, protocol.pixels)
        affine = coronal_grid(shape, (step, protocol.pixel_mm, protocol.pixel_mm)).affine.copy()
        affine[:3, 3] += (low + high) / 2 - (0, 0, 15 * self.body.size)
        return Grid(shape, affine)

    def scan(
        self,
        protocol: Protocol = _STANDARD,
        patient: Patient = _CALM,
        tidal: Sequence[float] | float = 1.0,
        seed: int = 0,
        grid: Grid | None = None,
    ) -> BreathingExam:
        """Record each slice in turn, breathed `tidal` times as deeply as usual: one or one a slice.

        The true maps are those of a usual breath, where each slice's tissue lies at mid-breath.
        """
        random = np.random.default_rng(seed)
        grid = grid or self.slice_grid(protocol)
        voxel = self.body.grid.spacing
        # Three soft layers make up the slice's profile.
        blur = np.array([protocol.thickness_mm / 7, *0.4 * grid.spacing[1:]]) / voxel
        tissue = ndimage.gaussian_filter(self._tissue, [*blur, 0], truncate=2.5)
        layers = np.outer([-1, 0, 1], [protocol.thickness_mm / 3 / voxel[0], 0, 0]).astype("f4")
        rows, columns = np.meshgrid(*(np.linspace(-1, 1, n) for n in grid.shape[1:]), indexing="ij")
        tilt = random.uniform(-1.5, 1.5, 2)
        coils = protocol.shading * (tilt[0] * rows + tilt[1] * columns + 2 * (columns**2 - rows**2))
        detuning = np.float32(np.hypot(rows + 0.1 * tilt[0], columns + 0.1 * tilt[1]))

        frames = np.empty((protocol.frames, *grid.shape), np.uint16)
        breaths, truths = [], []
        tidals = np.broadcast_to(tidal, grid.shape[:1])
        for number, (plane, share) in enumerate(zip(self._points(grid), tidals, strict=True)):
            points = plane + layers[:, None, None]
            field = sample(self._field, points)
            depths, breath, phase = _rhythms(protocol, patient, float(share), rows, columns, random)
            # Pictures half a pixel apart are close enough to interpolate between.
            furthest = np.abs(field * voxel).max() * np.ptp(depths)
            levels = np.linspace(
                depths.min(),
                depths.max() + 1e-3,
                int(2 * furthest / grid.spacing[1]) + 2,
                dtype="f4",
            )
            pictures = np.stack([sample(tissue, points - at * field).mean(axis=0) for at in levels])
            pictures[..., 0] = _diluted(pictures, levels[:, None, None])
            bands = np.exp(-(((detuning + 0.01 * levels[:, None, None] - 0.75) / 0.05) ** 2))
            pictures *= (1 - protocol.banding * bands)[..., None]
            clean = _in_time(pictures, (depths - levels[0]) / (levels[1] - levels[0]), phase)
            # Dark tissue starts furthest above its steady state, so contrast changes as well.
            excess = 0.8 * np.exp(-np.arange(len(clean)) / np.clip(len(clean) / 20, 0.5, 4))
            clean += excess.astype("f4")[:, None, None] * np.minimum(clean, 0.45)
            gain = float(np.exp(protocol.shading * random.uniform(-1, 1)))
            clean *= gain * np.float32(np.exp(coils))
            frames[:, number] = with_noise(clean, random, gain * self.level / protocol.snr)
            breaths.append(breath)
            truths.append(self._truth(points - np.float32(share - 1) / 2 * field, tissue))

        image, lobes, *known = (Volume(np.array(each), grid) for each in zip(*truths, strict=True))
        series = TimeSeries(frames, grid, protocol.frame_seconds * np.arange(protocol.frames))
        steady_from = int((excess > 0.02).sum())
        return BreathingExam(series, Chest(image, lobes), np.array(breaths), steady_from, *known)

    def _points(self, grid: Grid) -> np.ndarray:
        indices = np.moveaxis(np.indices(grid.shape), 0, -1)
        return self.body.grid.to_indices(grid.to_ras(indices)).astype(np.float32)

    def _truth(self, points: np.ndarray, tissue: np.ndarray) -> tuple[np.ndarray, ...]:
        """Give a slice's image, lobes, ventilation, perfusion and defects, from its layers."""
        lobes = _nearest(self.body.lobes, points)
        layers = np.maximum((lobes > 0).sum(axis=0), 1)
        lung = (layers > 1) & (lobes[1] > 0)
        ventilation, perfusion, unventilated, unperfused = (
            lung * _nearest(known, points).sum(axis=0) / layers
            for known in (self._ventilation, self._perfusion, *self._defects)
        )
        image = (1000 * sample(tissue, points)[..., 0].mean(axis=0)).astype(np.uint16)
        defects = ((unventilated > 0.5) + 2 * (unperfused > 0.5)).astype(np.uint8)
        return image, lobes[1] * lung, ventilation, perfusion, defects


def _nearest(volume: np.ndarray, points: np.ndarray) -> np.ndarray:
    indices = np.clip(np.rint(points).astype(int), 0, np.array(volume.shape) - 1)
    return volume[*np.moveaxis(indices, -1, 0)]


def _diluted(tissue: np.ndarray, depth: np.ndarray | float) -> np.ndarray:
    """Spread the parenchyma's signal over the volume that it has at this depth of breath."""
    signal, loss = tissue[..., 0], depth * tissue[..., 1]
    return signal - loss * signal / np.maximum(signal + loss, 1e-6)


def _rhythms(
    protocol: Protocol,
    patient: Patient,
    tidal: float,
    rows: np.ndarray,
    columns: np.ndarray,
    random: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Draw each pixel's depth of breath by frame, the breath's curve and the pulse's phase."""
    times = protocol.frame_seconds * np.arange(protocol.frames)
    clock = np.arange(-3, times[-1] + 3, _CLOCK_SECONDS)
    breath = breath_curve(clock, patient, random)
    beat = np.interp(times, clock, cardiac_phase(clock, breath, patient, random))
    now = np.searchsorted(clock, times)
    # The apex lags behind the base, and one side behind the other.
    lag = patient.hysteresis_s * (np.clip(0.3 - rows, 0, 1) + 0.3 * np.tanh(5 * columns))
    lagged = breath[now[:, None, None] - np.rint(lag / _CLOCK_SECONDS).astype(int)]
    # The pulse takes 0.2 s from the middle of the picture to its edge.
    late = 2 * np.pi * patient.pulse_bpm / 60 * 0.2 * np.hypot(rows, columns)
    phase = (beat % (2 * np.pi)).astype("f4")[:, None, None] - np.float32(late)
    # A deeper breath starts from the same rest.
    return (tidal * (lagged + 1) - 1) / 2, breath[now], phase


def _in_time(pictures: np.ndarray, levels: np.ndarray, phase: np.ndarray) -> np.ndarray:
    """Read each pixel at its level of [level, row, column, channel], and add the pulse."""
    below = np.minimum(levels.astype(np.int32), len(pictures) - 2)
    share, size = np.float32(levels - below), below[0].size
    at = below * size + np.arange(size, dtype=np.int32).reshape(below.shape[1:])
    signal, pulse, push = (
        (1 - share) * flat.take(at) + share * flat[size:].take(at)
        for flat in (pictures[..., channel].ravel() for channel in (0, 2, 3))
    )
    wave = np.cos(phase)
    # The heart moves ahead of the pulse that it sends out.
    return signal + (pulse * (wave + 0.12 * np.sin(2 * phase)) + push * np.cos(phase + 0.7)) / 2
