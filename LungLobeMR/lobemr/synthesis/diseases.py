"""Painting lungs with solid and collapsed lobes, consolidation, effusion and a missing lung.

All of it works on points within the lungs, in canvas millimetres: toward the back, the feet and
the patient's left. Each point gets a class of the chest network.
"""

from collections.abc import Callable

import numpy as np

from lobemr.segmentation.chest_frame import FLUID, LOWER, MIDDLE, PATCH, UPPER, USUAL
from lobemr.synthesis.fields import log_uniform

# By lobe label. The middle lobe is small, and the one that collapses most.
_CLASS_OF_LOBE = (0, UPPER, LOWER, UPPER, MIDDLE, LOWER)
_CHANCE_TO_BE_SOLID = (0.08, 0.35, 0.1, 0.12, 0.35)
_CHANCE_TO_COLLAPSE = (0.06, 0.1, 0.1, 0.65, 0.09)
# Where each lobe shrinks to, as a direction: toward the back, the feet and the mediastinum.
_COLLAPSES_TOWARD = {
    1: (-0.8, -0.5, 0.6),
    2: (0.6, 0.5, 0.9),
    3: (-0.1, -0.8, 0.8),
    4: (0.0, 0.0, 1.0),
    5: (0.6, 0.5, 0.9),
}
_FEWEST_POINTS = 30


class SickLungs:
    """`classes` of lung `points` (3, n), which start aerated and which each method paints.

    `lobes_at` gives the lobe at any points, continued past the pleura. `ragged` is smooth noise
    of unit variance at the points.
    """

    def __init__(
        self,
        points: np.ndarray,
        on_left: np.ndarray,
        lobes_at: Callable[[np.ndarray], np.ndarray],
        ragged: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        self._points, self._on_left, self._lobes_at = points, on_left, lobes_at
        self._ragged, self._rng = ragged, rng
        # Fissures are moved, so that they must be seen and cannot be remembered.
        self._slip = rng.normal(0, (5, 6, 0)).astype(np.float32)[:, None]
        self._lobes = lobes_at(points + self._slip)
        self.classes = np.full(len(on_left), USUAL, np.uint8)

    def consolidate_lobe(self, places: np.ndarray) -> None:
        """Turn a lobe solid: throughout, but for a little air, or only on one side of a front."""
        rng = self._rng
        lobe = 1 + rng.choice(5, p=_CHANCE_TO_BE_SOLID)
        inside = np.flatnonzero((self._lobes == lobe) & (self._on_left == (lobe < 3)))
        if len(inside) < _FEWEST_POINTS:
            return
        if _CLASS_OF_LOBE[lobe] == LOWER and rng.random() < 0.35:
            # An oblique fissure can be nearly a plane. It bulges upward, where fluid would sag.
            normal = (1, np.tan(rng.uniform(0.6, 1.1)), rng.normal(0, 0.15))
            bow, share = -rng.uniform(0.0008, 0.004), rng.uniform(0.35, 0.6)
            self.classes[self._below_level(lobe < 3, places, normal, bow, share)] = LOWER
            return
        kind = rng.random()
        share = 1 if kind < 0.7 else rng.uniform(0.8, 1) if kind < 0.85 else rng.uniform(0.2, 0.6)
        depth = self._along(rng.normal(size=3), inside) + rng.uniform(0, 25) * self._ragged[inside]
        solid = inside[depth <= np.quantile(depth, share)]
        self.classes[solid] = _CLASS_OF_LOBE[lobe] if share > 0.7 else PATCH

    def collapse_lobe(self) -> None:
        """Shrink a lobe toward the mediastinum. Its neighbours take the room that it leaves."""
        rng = self._rng
        lobe = 1 + rng.choice(5, p=_CHANCE_TO_COLLAPSE)
        lung = np.flatnonzero(self._on_left == (lobe < 3))
        inside = lung[self._lobes[lung] == lobe]
        if len(inside) < _FEWEST_POINTS:
            return
        toward = (_COLLAPSES_TOWARD[lobe] + rng.normal(0, 0.15, 3)) * (1, 1, -1 if lobe < 3 else 1)
        depth = self._along(toward, inside)
        anchor = self._points[:, inside[depth >= np.quantile(depth, 0.8)]].mean(1, keepdims=True)
        if _CLASS_OF_LOBE[lobe] == MIDDLE:
            solid = self._middle_wedge(lung, inside, anchor)
        else:
            # The fissure retreats, and the further the more it lies toward the side wall.
            before = self._points[:, lung]
            outward = np.maximum(np.sign(toward[2]) * (anchor[2] - before[2]), 0)
            retreat = toward[:2, None] / np.linalg.norm(toward[:2]) * rng.uniform(0.3, 1.6)
            before[:2] += (before[:2] - anchor[:2]) * rng.uniform(0.1, 0.9) - retreat * outward
            solid = self._lobes_at(before + self._slip) == lobe
        self.classes[lung[solid]] = _CLASS_OF_LOBE[lobe]

    def _middle_wedge(self, lung: np.ndarray, lobe: np.ndarray, anchor: np.ndarray) -> np.ndarray:
        """Which of `lung` is a wedge with its base on the heart and its tip toward the wall."""
        rng = self._rng
        whole = self._points[:, lobe]
        anchor[1] = whole[1].mean() + rng.normal(-5, 12)
        back, down, left = self._points[:, lung] - anchor
        slope_back, slope_out = rng.normal((-0.2, 0), (0.25, 0.15))
        middle = slope_back * back - slope_out * left + rng.uniform(0, 2) * self._ragged[lung]
        # The base lies anywhere from the front of the heart to its right border.
        base, length = np.ptp(whole[2]) * np.array(
            [rng.uniform(0, 0.3), log_uniform(rng, 0.3, 1.3)]
        )
        taper = np.clip(1 + (left + base) / length, 1e-3, 1.2)
        if rng.random() < 0.6:
            rear = np.quantile(whole[0], 0.97) - anchor[0] + rng.normal(5, 15)
            half_height = rng.uniform(8, 24) * taper
            half_height *= np.clip((rear - back) / log_uniform(rng, 3, 70), 0, 1)
            return np.abs(down - middle) < half_height - 0.5
        down = (down - middle) * rng.uniform(1.2, 2.8) / taper + middle
        before = anchor + np.stack([back, down, left], dtype=np.float32)
        return (self._lobes_at(before + self._slip) == 4) & (taper > 0.05)

    def add_effusion(self, on_left: bool, places: np.ndarray) -> None:
        """Fill a lung's space to a level, from behind or from below, and up along the wall.

        `places` are the points in the scanner, where a level is flat however the body is warped.
        """
        rng = self._rng
        # Levels that slope as an oblique fissure does are the hardest, so they come most often.
        tilt = rng.uniform(0.4, 1.2) if rng.random() < 0.5 else rng.uniform(-0.1, np.pi / 2 + 0.1)
        normal, bow = (np.cos(tilt), np.sin(tilt), rng.normal(0, 0.02)), rng.uniform(-0.012, 0.01)
        if np.count_nonzero(self._on_left == on_left) >= _FEWEST_POINTS:
            share = rng.triangular(0.05, 0.4, 0.65)
            fluid = self._below_level(on_left, places, normal, max(bow, 0), share)
            self.classes[fluid] = FLUID

    def _below_level(
        self, on_left: bool, places: np.ndarray, normal: tuple[float, ...], bow: float, share: float
    ) -> np.ndarray:
        """Find the `share` of a lung beyond a plane, whose edges rise by `bow` per mm²."""
        lung = np.flatnonzero(self._on_left == on_left)
        outward = (places[2, lung] - places[2, lung].mean()) * (1 if on_left else -1)
        outward += self._rng.uniform(0, 30) * (bow > 0)
        depth = np.divide(normal, np.linalg.norm(normal)) @ places[:, lung] + bow * outward**2
        return lung[depth > np.quantile(depth, 1 - share)]

    def remove_lung(self, on_left: bool) -> None:
        self.classes[self._on_left == on_left] = FLUID

    def add_patches(self) -> None:
        """Add plugs of mucus and patches of consolidation, which may cross fissures."""
        rng = self._rng
        for at in rng.integers(len(self.classes), size=rng.integers(1, 5)):
            radii = log_uniform(rng, 8, 38) * rng.lognormal(0, 0.25, (3, 1))
            offsets = (self._points - self._points[:, at, None]) / radii.astype(np.float32)
            inside = (offsets**2).sum(axis=0) < 1 + rng.uniform(0, 0.5) * self._ragged
            self.classes[inside & (self.classes == USUAL)] = PATCH

    def _along(self, direction: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        return (direction / np.linalg.norm(direction)).astype(np.float32) @ self._points[:, chosen]
