"""Finding what unaffected lung would show in each slice, so that slices can be compared.

Each slice is recorded during other breaths, and gravity sends more air and blood to the back.
A slice's own best lung tells its level, unless the slice is ill throughout. So that evidence is
weighed against what the other slices and the diaphragm's excursion lead one to expect.
Levels are handled as logarithms, so the spreads below are shares, and costs are log-likelihoods.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_STEP = 0.025
# How much unaffected lung varies within a slice.
_WITHIN_SLICE = 0.16
# How far a slice's level strays from what gravity and its excursion explain.
_BETWEEN_SLICES = 0.11
# How plausible it is, against that, that a spoilt slice reads several times too high.
_SPOILT = 0.004
# How much higher the level is at the very back than at the very front: mean and spread.
_GRAVITY = 0.45, 0.3
# The same for the excursion of equal breaths; its curvature; and its error of measurement.
_EXCURSION_SLOPE, _EXCURSION_BEND, _EXCURSION_ERROR = (0.7, 0.4), 0.5, 0.1
_TIDAL_SPREAD = 0.3
# A level at which no lung lies is as plausible as if the first share did. Over the second share,
# more lung adds little.
_ILL_THROUGHOUT, _AMPLE = 0.04, 0.3
# Disease only lowers a value, so lung that lies this far above a level speaks against that level.
_ABOVE, _COST_ABOVE = (1.2, 1.6), 50.0

# A slice's values, and their weights, which sum to 1 at most.
Samples = Sequence[tuple[np.ndarray, np.ndarray]]


class Level(NamedTuple):
    """The value of unaffected lung in a slice, and its standard error as a share."""

    value: float
    error: float


def tidal_volumes(excursions: np.ndarray, depths: np.ndarray) -> np.ndarray:
    """Estimate the logarithm of each slice's tidal volume, against the exam's usual one.

    `depths` run from about -0.5 at the front to 0.5 at the back. The excursion of equal breaths
    changes smoothly between them, so what is left over is the breath's own depth.
    """
    slope, spread = _EXCURSION_SLOPE
    smooth = np.column_stack([10 + 0 * depths, spread * depths, _EXCURSION_BEND * depths**2])
    covariance = smooth @ smooth.T + (_TIDAL_SPREAD**2 + _EXCURSION_ERROR**2) * np.eye(len(depths))
    return _TIDAL_SPREAD**2 * np.linalg.solve(covariance, np.log(excursions) - slope * depths)


def most_and_best(samples: Samples, depths: np.ndarray, tidal: np.ndarray) -> np.ndarray:
    """Give the lung's 75th and 98th percentiles, with the expected levels taken out."""
    expected = np.exp(_GRAVITY[0] * depths + tidal)
    values = np.concatenate([v / level for (v, _), level in zip(samples, expected, strict=True)])
    order = np.argsort(values)
    reached = np.cumsum(np.concatenate([w * len(w) for _, w in samples])[order])
    return np.interp([0.75, 0.98], reached / reached[-1], values[order])


def find_levels(
    samples: Samples, depths: np.ndarray, tidal: np.ndarray, *, mostly_ill: bool
) -> list[Level]:
    """Find each slice's level. In a lung that is `mostly_ill`, the little that is left sets it."""
    top = np.log(max(np.percentile(values, 99) for values, _ in samples) + 1e-9)
    grid = top + np.arange(-4, 1, _STEP)
    apart = grid[:, None] - grid
    if mostly_ill:
        # A few stray pixels must not lift the level above the lung that is left.
        highest = most_and_best(samples, depths, tidal)[1] * np.exp(_GRAVITY[0] * depths + tidal)
        samples = [(np.minimum(v, 1.3 * h), w) for (v, w), h in zip(samples, highest, strict=True)]
    shares = np.array(
        [np.bincount(_nearest(np.log(v + 1e-12) - grid[0], grid), w, len(grid)) for v, w in samples]
    )
    held = shares @ np.exp(-0.5 * (apart / _WITHIN_SLICE) ** 2)
    above = shares @ np.interp(apart, np.log(_ABOVE), (0, 1))
    # As a rule, a little lung above the level is an artefact, and costs next to nothing.
    ample, cost = (_AMPLE / 3, above) if mostly_ill else (_AMPLE, above**2)
    own = ((held + _ILL_THROUGHOUT) / (held + ample)) ** 2 * np.exp(-_COST_ABOVE * cost)

    # Every line that gravity could draw through the levels is tried, and weighed by how it fits.
    slopes = _GRAVITY[0] + _GRAVITY[1] * np.linspace(-3, 3, 25)
    expected = _nearest((grid - grid[0])[:, None, None] + slopes[:, None] * depths + tidal, grid)
    straying = (1 + (apart / _BETWEEN_SLICES) ** 2 / 20) ** -10.5
    if not mostly_ill:
        straying += _SPOILT * ((apart > 0) & (apart < 1.2))
    fits = (own @ straying)[range(len(samples)), expected]
    lines = np.log(fits).sum(axis=2) - 0.5 * ((slopes - _GRAVITY[0]) / _GRAVITY[1]) ** 2
    lines = np.exp(lines - lines.max())
    levels = []
    for number, evidence in enumerate(own):
        without = lines / fits[..., number]
        others = np.bincount(expected[..., number].ravel(), without.ravel(), len(grid))
        belief = np.cumsum(evidence * (straying @ others))
        low, middle, high = np.interp([0.16, 0.5, 0.84], belief / belief[-1], grid + _STEP / 2)
        levels.append(Level(float(np.exp(middle)), float(high - low) / 2))
    return levels


def _nearest(offsets: np.ndarray, grid: np.ndarray) -> np.ndarray:
    return np.clip(np.rint(offsets / _STEP), 0, len(grid) - 1).astype(int)
