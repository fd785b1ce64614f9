"""A free-breathing exam of the generated chest: each slice filmed in turn, with known maps."""

from dataclasses import dataclass, replace

import numpy as np

from lobemr.anatomy.structures import LEFT_LOWER, RIGHT_UPPER, Structure
from lobemr.images.series import TimeSeries
from lobemr.images.volume import Volume
from lobemr.phantom.contrast import LUNG
from lobemr.phantom.simulation import FRAME_SECONDS, Patient, Scene, film_scene
from lobemr.phantom.stack import Chest, chest, clean_slice, great_vessels_in, with_noise

_NOISE = LUNG / 15
# The radii of the defects in the right upper and the left lower lobe, for an adult's size.
DEFECT_MM = (50, 50)
_PATIENT = Patient(breaths_per_minute=16, pulse_bpm=74, unevenness=0.04, hysteresis_s=0.02)


@dataclass(frozen=True)
class BreathingExam:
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
    # 3 in the right upper lobe's defect of both, 1 in the left lower lobe's of ventilation.
    defects: Volume


def breathing_exam(
    *,
    slices: int = 8,
    frames: int = 24,
    pixels: int = 96,
    size: float = 1.0,
    seed: int = 0,
    defect_mm: tuple[float, float] = DEFECT_MM,
    patient: Patient = _PATIENT,
) -> BreathingExam:
    """Maps need 40 `frames` or more. `size` scales the body, and the diaphragm's travel with it."""
    random = np.random.default_rng(seed)
    truth = chest(slices=slices, pixels=pixels, size=size, seed=seed)
    lobes, grid = truth.lobes, truth.lobes.grid
    lung = lobes.voxels > 0
    points = grid.to_ras(np.moveaxis(np.indices(grid.shape), 0, -1)) / size
    defects = 3 * _ball(lobes, points, RIGHT_UPPER, defect_mm[0])
    defects += _ball(lobes, points, LEFT_LOWER, defect_mm[1])
    # Lying on the back sends more air and blood there.
    gravity = lung * (1 - points[..., 1] / 500)
    ventilation = gravity * np.where(defects > 0, 0.03, 0.17)
    perfusion = gravity * np.where(defects > 1, 1.5, 8.0)
    patient = replace(patient, travel_mm=size * patient.travel_mm)

    voxels, breath = np.empty((frames, *grid.shape), np.uint16), np.empty((slices, frames))
    for number in range(slices):
        picture = clean_slice(grid, number, size, 0)
        level = np.percentile(picture[lung[number]], 40) if lung[number].any() else LUNG
        blood = np.maximum(picture - 1.5 * level, 0) * lung[number]
        swing = perfusion[number] / 100 * (level + blood)
        scene = Scene(
            picture,
            lung[number],
            float(grid.spacing[1]),
            ventilation[number] * (1 - blood / np.maximum(picture, 1e-6)),
            swing + 0.25 * picture * great_vessels_in(grid, number, size),
            np.zeros(picture.shape),
            0.001 * np.hypot(points[number, ..., 0], points[number, ..., 2]) * lung[number],
        )
        filmed = film_scene(scene, patient, frames, random)
        voxels[:, number], breath[number] = with_noise(filmed.frames, random, _NOISE), filmed.breath
    series = TimeSeries(voxels, grid, FRAME_SECONDS * np.arange(frames))
    maps = (lobes.with_voxels(known) for known in (ventilation, perfusion, defects))
    return BreathingExam(series, truth, breath, filmed.steady_from, *maps)


def _ball(lobes: Volume, points: np.ndarray, lobe: Structure, radius_mm: float) -> np.ndarray:
    """1 in the middle of a lobe."""
    inside = lobes.voxels == lobe.label
    if not inside.any():
        return inside.view(np.uint8)
    near = np.linalg.norm(points - points[inside].mean(axis=0), axis=-1) < radius_mm
    return (near & inside).view(np.uint8)
