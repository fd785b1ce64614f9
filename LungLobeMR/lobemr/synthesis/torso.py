"""An invented torso around a pair of lungs, from the head to the bowel.

It need not be right, only varied: it shows a network all that is dark yet not lung.
Positions are canvas millimetres: toward the back, the feet and the patient's left.
"""

import numpy as np
from scipy import ndimage

from lobemr.images.masks import bounding_box
from lobemr.images.separable import stretch_axes
from lobemr.synthesis import tissues
from lobemr.synthesis.canvas import AXES_MM, SHAPE, SPACING_MM, Point, Region, ellipsoid, tube
from lobemr.synthesis.fields import smooth_field

_COARSE = 2


class Torso:
    """Draws tissue codes around `lungs`, a mask on the canvas, without touching the lungs."""

    def __init__(self, lungs: np.ndarray, rng: np.random.Generator) -> None:
        self.codes = np.zeros(SHAPE, np.uint8)
        self._rng = rng
        self._lungs = lungs
        (self._front, self._back), (self._apex, _), (self._right, self._left) = (
            (axis[part.start], axis[part.stop - 1])
            for axis, part in zip(AXES_MM, bounding_box(lungs), strict=True)
        )
        self._middle = (self._right + self._left) / 2
        self._broad, self._lumpy, self._fine = (
            smooth_field(rng, AXES_MM, wavelength)[0] for wavelength in (130, 50, 20)
        )
        self._outside_cage_mm = self._distance_from_rib_cage()
        self._inside = (self._outside_cage_mm < 2) & ~lungs
        self._draw_limbs_and_head()
        self._draw_wall()
        self._draw_abdomen()
        self._draw_mediastinum()
        self._draw_spine_and_airways()

    def add_stomach_gas(self) -> None:
        """A bubble under the left dome, the thing most often mistaken for lung."""
        rng = self._rng
        back, left = rng.uniform(-45, 25), self._middle + rng.uniform(35, 85)
        radii = rng.uniform((18, 8, 14), (45, 32, 42))
        centre = (back, self._dome(left) + radii[1] + rng.uniform(0, 20), left)
        box, gas = ellipsoid(centre, radii, self._lumpy)
        near_lung = ndimage.binary_dilation(self._lungs[box], iterations=int(rng.integers(2, 5)))
        self._fill(ellipsoid(centre, radii + 6, self._lumpy), self._organ(), self._inside)
        self.codes[box][gas & ~near_lung & self._inside[box]] = tissues.GAS

    def _distance_from_rib_cage(self) -> np.ndarray:
        cage = self._lungs[::_COARSE, ::_COARSE, ::_COARSE]
        for axis in (2, 0):
            cage = np.logical_or.accumulate(cage, axis) & np.flip(
                np.logical_or.accumulate(np.flip(cage, axis), axis), axis
            )
        cage = np.logical_or.accumulate(cage, axis=1)
        distance = ndimage.distance_transform_edt(~cage) * _COARSE * SPACING_MM
        return stretch_axes(ndimage.uniform_filter(distance.astype(np.float32), 3), SHAPE)

    def _draw_limbs_and_head(self) -> None:
        rng, apex, middle = self._rng, self._apex, self._middle
        neck = rng.uniform(38, 62)
        self._limb((15, apex, middle), (-5, apex - 130, middle), neck)
        head = np.array([-25, apex - rng.uniform(140, 200), middle])
        self._fill(ellipsoid(head, (95, 105, 72), self._broad), tissues.FAT)
        self._fill(ellipsoid(head, (86, 97, 64), self._lumpy), self._organ())
        for _ in range(4):
            sinus = head + rng.uniform((-70, 0, -35), (0, 70, 35))
            self._fill(ellipsoid(sinus, rng.uniform(7, 22, 3), self._fine), tissues.GAS)
        raised = rng.random() < 0.25
        for edge, outward in ((self._right, -1), (self._left, 1)):
            radius = rng.uniform(32, 55)
            shoulder = np.array(
                [15, apex + rng.uniform(0, 35), edge + outward * rng.uniform(20, 50)]
            )
            self._limb((20, apex + 5, middle), shoulder, rng.uniform(42, 62))
            swing = (rng.uniform(-40, 50), -300 if raised else 380, outward * rng.uniform(10, 110))
            self._limb(shoulder, shoulder + swing, radius)
            self._fill(tube(shoulder, shoulder + swing, 11), tissues.CORTEX)
            self._fill(ellipsoid(shoulder, (22, 22, 22), self._fine), tissues.MARROW)
            if rng.random() < 0.4:
                breast = (self._front - 10, rng.uniform(0, 50), middle + outward * 90)
                self._fill(ellipsoid(breast, rng.uniform(40, 70, 3), self._broad), tissues.FAT)

    def _limb(self, start: Point, end: Point, radius: float) -> None:
        box, skin = tube(start, end, radius)
        self.codes[box][skin & (self.codes[box] == tissues.AIR)] = tissues.FAT
        box, flesh = tube(start, end, radius - self._rng.uniform(3, 14))
        self.codes[box][flesh] = self._marbled(box)[flesh]

    def _marbled(self, box: tuple[slice, ...]) -> np.ndarray:
        """Muscle with sheets of fat between its bellies."""
        sheets = np.abs(self._lumpy[box]) < self._rng.uniform(0.05, 0.4)
        return np.where(sheets, np.uint8(tissues.FAT), np.uint8(tissues.MUSCLE))

    def _draw_wall(self) -> None:
        rng, depth = self._rng, self._outside_cage_mm
        back, down, _ = np.ix_(*AXES_MM)
        # The wall is thickest at the shoulders.
        muscle_mm = rng.uniform(8, 20) + rng.uniform(5, 30) * np.exp(
            -(((down - self._apex) / 90) ** 2)
        )
        bulge = depth - 3 * self._broad
        skin = bulge < muscle_mm + rng.choice([3, 6, 12, 25])
        self.codes[skin & (self.codes == tissues.AIR)] = tissues.FAT
        whole = (slice(None),) * 3
        np.copyto(self.codes, self._marbled(whole), where=(bulge < muscle_mm) | (depth < 9))
        ribs = np.sin((down + 0.45 * back) * 2 * np.pi / rng.uniform(24, 32)) > 0.4
        ribs &= (down < 170) & (down > self._apex - 10)
        self.codes[ribs & (depth > 2) & (depth < 9)] = rng.choice([tissues.MARROW, tissues.CORTEX])

    def _draw_abdomen(self) -> None:
        rng, middle, inside = self._rng, self._middle, self._inside
        self.codes[inside] = tissues.MUSCLE
        self.codes[inside & (self._lumpy > rng.uniform(-0.5, 1.2))] = tissues.FAT
        right_dome, left_dome = self._dome(middle - 70), self._dome(middle + 70)
        bowel = inside & (AXES_MM[1][:, None] > max(right_dome, left_dome) + 50)
        loops = self._fine + 0.6 * self._broad
        self.codes[bowel & (loops < -0.4)] = self._organ()
        self.codes[bowel & (loops - 0.7 * self._lumpy > rng.uniform(1.2, 2.8))] = tissues.GAS
        for centre, radii in (
            ((40, left_dome + 50, middle + 85), (50, 60, 45)),
            ((-10, right_dome + 55, middle - 55), (100, rng.uniform(65, 100), 105)),
            ((35, right_dome + 150, middle - 65), (26, 52, 28)),
            ((35, left_dome + 125, middle + 65), (26, 52, 28)),
        ):
            self._fill(ellipsoid(centre, radii, self._broad), self._organ(), inside)

    def _draw_mediastinum(self) -> None:
        rng, middle, inside = self._rng, self._middle, self._inside
        heart = np.array([self._front * 0.42, self._dome(middle + 50) - 42, middle + 20])
        radii = np.array([52, 50, 64]) * rng.uniform(0.85, 1.15)
        blood = tissues.BLOOD
        self._fill(ellipsoid(heart, radii + rng.uniform(0, 7), self._broad), tissues.FAT, inside)
        self._fill(ellipsoid(heart, radii, self._broad), tissues.MYOCARDIUM, inside)
        self._fill(ellipsoid(heart - (0, 0, 8), radii - (9, 9, 16), self._lumpy), blood, inside)
        septum = ellipsoid(heart + np.array([0, 4, 18]), 0.7 * radii, self._broad)
        self._fill(septum, tissues.MYOCARDIUM, inside)
        for _ in range(4):
            chamber = heart + rng.uniform(-0.4, 0.4, 3) * radii
            self._fill(ellipsoid(chamber, rng.uniform(15, 30, 3), self._lumpy), blood, inside)
        arch = (0, self._apex + 55, middle + 15)
        for start, end, radius in (
            (heart - (0, 20, 30), arch, 15),
            (arch, (self._back - 55, self._apex + 70, middle + 25), 13),
            ((self._back - 55, self._apex + 70, middle + 25), (10, 300, middle + 8), 11),
            ((-10, self._apex + 20, middle - 25), (0, 300, middle - 22), 10),
            ((0, -18, middle - 50), (5, -25, middle + 50), 11),
        ):
            self._fill(tube(start, end, radius), blood, inside)

    def _draw_spine_and_airways(self) -> None:
        rng, apex, middle = self._rng, self._apex, self._middle
        depth = self._back - rng.uniform(38, 52)
        box, spine = tube(
            (depth - 12, apex - 90, middle), (depth, 340, middle), rng.uniform(14, 19)
        )
        discs = (AXES_MM[1][box[1], None] % rng.uniform(22, 30)) < 5
        self._fill((box, spine), tissues.MARROW)
        self._fill((box, spine & discs), self._organ())
        self._fill(
            tube((depth + 14, apex - 90, middle), (depth + 26, 340, middle), 7), self._organ()
        )
        carina = np.array([rng.uniform(-8, 10), apex + rng.uniform(65, 90), middle - 3])
        radius = rng.uniform(6.5, 10.5)
        for end, share in (
            ((rng.uniform(-45, -10), apex - 130, middle), 1.0),
            (carina + np.array([5, 36, -30]), 0.75),
            (carina + np.array([5, 32, 44]), 0.65),
        ):
            self._fill(tube(carina, end, radius * share), tissues.GAS)

    def _dome(self, left_mm: float) -> float:
        """How far down the lung reaches, midway between front and back."""
        back, column = np.searchsorted(AXES_MM[0], 10), np.searchsorted(AXES_MM[2], left_mm)
        rows = np.flatnonzero(self._lungs[back, :, column - 4 : column + 5].any(axis=1))
        return float(AXES_MM[1][rows[-1]]) if len(rows) else 70.0

    def _organ(self) -> int:
        return tissues.FIRST_ORGAN + int(self._rng.integers(tissues.ORGAN_COUNT))

    def _fill(self, region: Region, code: int, within: np.ndarray | None = None) -> None:
        box, mask = region
        self.codes[box][mask if within is None else mask & within[box]] = code
