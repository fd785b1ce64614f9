"""The shapes that bound the lungs of an adult, and the fissures that divide them."""

import numpy as np

from lobemr.anatomy import structures
from lobemr.phantom.solids import Points, ellipsoid, tube

# How far the diaphragm moves either way from mid-breath.
_DIAPHRAGM_TRAVEL_MM = 11


def at_mid_breath(at: Points, breath: float) -> Points:
    """Where the organs at these points lie at mid-breath. `breath` is -1 when out, 1 when in."""
    carried = np.clip((100 - at.z) / 145, 0, 1)
    return Points(at.x, at.y, at.z + breath * _DIAPHRAGM_TRAVEL_MM * carried)


def rib_cage(at: Points, margin: float = 0) -> np.ndarray:
    """Two domes side by side, each leaning back and in towards its apex."""
    height = np.clip((at.z + 85) / (200 + margin), 0, 1)
    taper = np.sqrt(1 - height**2.7) + 1e-4
    across = np.abs(at.x) - (52 - 10 * height)
    width = (np.where(across > 0, 80, 75 - 25 * height) + margin) * taper
    depth = (88 + margin) * taper
    inside = np.abs(across / width) ** 2.3 + np.abs((at.y + 22 * height**2) / depth) ** 2.3 < 1
    return inside & (height < 1)


def height_above_diaphragm(at: Points) -> np.ndarray:
    """The liver holds the right dome higher, and both fall furthest at the back and sides."""
    top = np.where(at.x > 0, -44, -60).astype(np.float32)
    reach = ((np.abs(at.x) - 56) / 78) ** 2 + ((at.y - 14) / 108) ** 2
    return at.z - top + 68 * reach**1.25


def heart(at: Points, margin: float = 0) -> np.ndarray:
    ventricles = ellipsoid(at, (-28, 34, -36), (62 + margin, 44 + margin, 42 + margin), lean=0.3)
    atria = ellipsoid(at, (6, 14, -22), (40 + margin, 44 + margin, 44 + margin))
    return ventricles | atria


def aorta(at: Points, margin: float = 0) -> np.ndarray:
    arch = (-4, 24, -10), (10, 28, 28), (2, 16, 58), (-16, -14, 64), (-24, -38, 42)
    return tube(at, 12 + margin, *arch, (-18, -36, -40), (-6, -18, -130), (-4, -6, -300))


def great_vessels(at: Points, margin: float = 0) -> np.ndarray:
    """The pulmonary trunk and arteries, and the caval veins."""
    return (
        tube(at, 11 + margin, (-20, 42, 0), (-20, 18, 30), (-36, -14, 30))
        | tube(at, 9 + margin, (-16, 8, 24), (38, 0, 14))
        | tube(at, 9 + margin, (20, 14, 100), (25, 14, 10), (24, -4, -70), (22, 0, -300))
    )


def airways(at: Points, margin: float = 0) -> np.ndarray:
    carina = (2, -14, 40)
    trachea = tube(at, 8 + margin, (0, 16, 220), (0, 4, 115), carina)
    return trachea | tube(at, 6 + margin, (30, -18, 18), carina, (-34, -20, 12))


def lobes_at(at: Points, breath: float) -> np.ndarray:
    moved = at_mid_breath(at, breath)
    # The mediastinum is as wide as the spine behind, and a thin sheet behind the sternum.
    half_width = np.interp(at.y, [-90, -55, -25, 20, 60], [27, 22, 13, 17, 5])
    lung = (
        rib_cage(at)
        & (height_above_diaphragm(moved) > 0)
        & (np.abs(at.x) > half_width)
        & ~ellipsoid(moved, (-20, 38, -70), (62, 62, 42))  # The heart's seat on the diaphragm.
        & ~(heart(moved, 3) | aorta(moved, 3) | great_vessels(moved, 2) | airways(moved, 3))
    )
    x, y, z = moved
    bow = ((np.abs(x) - 60) / 60) ** 2
    left = np.where(
        z > -10 - 1.2 * y - 6 * bow, structures.LEFT_UPPER.label, structures.LEFT_LOWER.label
    )
    front = np.where(
        z > 6 - 5 * bow - 0.1 * y, structures.RIGHT_UPPER.label, structures.RIGHT_MIDDLE.label
    )
    right = np.where(z > -2 - 1.0 * y - 6 * bow, front, structures.RIGHT_LOWER.label)
    return (np.where(x > 0, right, left) * lung).astype(np.uint8)
