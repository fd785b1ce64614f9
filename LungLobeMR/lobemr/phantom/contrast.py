"""How bright each point of the chest is in a balanced steady-state image."""

import numpy as np

from lobemr.phantom import thorax
from lobemr.phantom.solids import Points, ellipsoid, tube
from lobemr.phantom.vessel_trees import blood_share

AIR, LUNG, BONE, MUSCLE, LIVER, SPLEEN = 0.0, 0.09, 0.22, 0.32, 0.42, 0.52
MARROW, KIDNEY, FAT, BLOOD, FLUID = 0.5, 0.66, 0.85, 0.95, 1.0


def signal_at(at: Points, breath: float) -> np.ndarray:
    """Each organ is painted over those before it."""
    moved = thorax.at_mid_breath(at, breath)
    signal = np.zeros(at.shape, np.float32)
    cage = thorax.rib_cage(at)
    _paint_wall(signal, at)
    signal[cage] = 0.7 * FAT
    _paint_abdomen(signal, moved, cage)
    _paint_mediastinum(signal, moved)
    _paint_spine(signal, at)
    lung = thorax.lobes_at(at, breath) > 0
    in_lung = Points(*(np.broadcast_to(along, at.shape)[lung] for along in moved))
    # Lying on the back packs the lung more densely there.
    parenchyma = LUNG * (1 - in_lung.y / 300)
    signal[lung] = parenchyma + (BLOOD - parenchyma) * blood_share(in_lung)
    return signal * _texture(at)


def _body(at: Points, inset: float) -> np.ndarray:
    side = at.mirror()
    width = np.interp(at.z, [-300, -190, -90, 40, 100], [158, 148, 160, 158, 170]) - inset
    depth = np.interp(at.z, [-300, -60, 30, 100, 150], [105, 116, 112, 92, 56]) - inset
    middle = np.interp(at.z, [0, 150], [0, -22])
    below_shoulders = at.z < 168 - 0.2 * side.x - inset
    trunk = (side.x / width) ** 2.8 + np.abs((at.y - middle) / depth) ** 2.8 < 1
    neck = tube(at, 54 - inset, (0, -18, 120), (0, 0, 300))
    arms = tube(side, 44 - inset, (168, -18, 92), (208, -22, -40), (216, -16, -300))
    return trunk & below_shoulders | neck | arms


def _paint_wall(signal: np.ndarray, at: Points) -> None:
    side = at.mirror()
    signal[_body(at, 0)] = FAT
    muscle = _body(at, 9)
    signal[muscle] = MUSCLE
    signal[muscle & thorax.rib_cage(at, 15) & ~thorax.rib_cage(at, 12)] = 0.8 * FAT
    signal[muscle & ellipsoid(side, (128, -8, 62), (13, 36, 40), lean=0.6)] = FAT
    ribs = thorax.rib_cage(at, 9) & ~thorax.rib_cage(at, 2) & (at.z > -160)
    signal[ribs & ((at.z + 0.45 * at.y) % 26 < 11)] = 1.2 * MARROW
    signal[tube(side, 7, (18, 46, 92), (80, 22, 116), (150, -10, 124))] = MARROW
    signal[tube(side, 11, (168, -18, 92), (208, -22, -40), (216, -16, -300))] = FAT
    signal[ellipsoid(side, (164, -18, 96), (22, 22, 22))] = 0.9 * FAT
    signal[tube(side, 5, (14, 12, 80), (26, 8, 130), (28, 8, 300))] = BLOOD


def _paint_abdomen(signal: np.ndarray, at: Points, cage: np.ndarray) -> None:
    height = thorax.height_above_diaphragm(at)
    abdomen = cage & (height < 0)
    bowel = np.sin(at.x / 9 + np.sin(at.z / 13)) * np.sin(at.z / 8 + at.y / 15) > 0.15
    for inside, brightness in (
        (bowel & (at.z < -135), LIVER),
        (ellipsoid(at, (62, 8, -98), (105, 100, 78), lean=-0.25), LIVER),
        (ellipsoid(at, (-92, -38, -112), (38, 44, 48), lean=0.3), SPLEEN),
        (ellipsoid(at, (-56, 26, -102), (42, 40, 36)), MUSCLE),
        (ellipsoid(at, (-56, 26, -102), (35, 33, 29)), 0.8 * FLUID),
        (ellipsoid(at, (-56, 46, -94), (18, 12, 12)), AIR),
        (ellipsoid(at.mirror(), (62, -42, -190), (27, 26, 52), lean=-0.4), KIDNEY),
        (tube(at, 4, (100, 20, -100), (56, 6, -96), (24, -4, -72), (70, -36, -108)), BLOOD),
        (height > -4, MUSCLE),
    ):
        signal[abdomen & inside] = brightness


def _paint_mediastinum(signal: np.ndarray, at: Points) -> None:
    signal[thorax.heart(at)] = MUSCLE
    signal[thorax.heart(at, -4)] = BLOOD
    signal[ellipsoid(at, (-46, 28, -40), (41, 33, 31), lean=0.35)] = MUSCLE
    signal[ellipsoid(at, (-42, 28, -38), (32, 23, 21), lean=0.35)] = BLOOD
    signal[thorax.great_vessels(at)] = 0.9 * BLOOD
    signal[thorax.aorta(at, 2)] = MUSCLE
    signal[thorax.aorta(at)] = BLOOD
    signal[thorax.airways(at)] = AIR


def _paint_spine(signal: np.ndarray, at: Points) -> None:
    forward = at.y + 54 - 22 * np.minimum((at.z / 150) ** 2, 1.6)
    signal[(np.abs(at.x) < 25) & (forward < -8) & (signal > 0) & (at.y > -95)] = MUSCLE
    column = at.x**2 + forward**2 < 17**2
    signal[column] = MARROW
    signal[column & (at.z % 25 < 7)] = BONE
    signal[at.x**2 + (forward + 25) ** 2 < 7**2] = FLUID


def _texture(at: Points) -> np.ndarray:
    """Mottling, and coils that see the front and back best."""
    mottle = np.sin(at.x / 7 + 2 * np.sin(at.z / 11)) * np.sin(at.z / 6 + at.y / 9)
    return (1 + 0.05 * mottle) * (0.9 + 0.2 * (at.y / 110) ** 2) / (1 + (at.z / 330) ** 2)
