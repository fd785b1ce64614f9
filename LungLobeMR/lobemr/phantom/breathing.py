"""A free-breathing exam of the generated chest, with two defects and known maps."""

import functools

import numpy as np

from lobemr.anatomy.structures import LEFT_LOWER, RIGHT_UPPER, Structure
from lobemr.phantom.lung_disease import Disease
from lobemr.phantom.simulated_scan import BreathingChest, BreathingExam, Physiology, Protocol
from lobemr.phantom.simulation import Patient
from lobemr.phantom.stack import THICKNESS_SHARE, chest_grid
from lobemr.phantom.tissue_model import Body, generated_body

# The radii of the defects in the right upper and the left lower lobe, for an adult's size.
DEFECT_MM = (50, 50)
_PATIENT = Patient(breaths_per_minute=16, pulse_bpm=74, unevenness=0.04, hysteresis_s=0.02)
_PHYSIOLOGY = Physiology(ventilation=0.17, ventilation_gravity=1.4, perfusion_gravity=1.4)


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
    """Scan the generated chest, scaled by `size`. Maps need 40 `frames` or more.

    The right upper lobe has a defect of both ventilation and perfusion, and the left lower lobe
    one of ventilation.
    """
    grid = chest_grid(slices, pixels, size)
    thickness = min(THICKNESS_SHARE * grid.spacing[0], 15)
    protocol = Protocol(slices, frames, thickness_mm=thickness, shading=0)
    return _ill_chest(size, *defect_mm).scan(protocol, patient, seed=seed, grid=grid)


@functools.lru_cache(2)
def _ill_chest(size: float, upper_mm: float, lower_mm: float) -> BreathingChest:
    body = generated_body()
    upper, lower = _ball(body, RIGHT_UPPER, upper_mm), _ball(body, LEFT_LOWER, lower_mm)
    return BreathingChest(body.scaled(size), Disease(upper | lower, upper, 0.18), _PHYSIOLOGY)


def _ball(body: Body, lobe: Structure, radius_mm: float) -> np.ndarray:
    """Mark the middle of a lobe."""
    inside = body.lobes == lobe.label
    squares = (
        (at - np.broadcast_to(at, inside.shape)[inside].mean()) ** 2 for at in body.positions
    )
    return inside & (sum(squares) < radius_mm**2)
