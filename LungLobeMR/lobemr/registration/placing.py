"""Deciding how a map is aligned, whether it fits already, and whether to refuse it."""

import itertools
from collections.abc import Iterable

import numpy as np
from scipy import ndimage

from lobemr.errors import InputError
from lobemr.images.grid import Grid
from lobemr.images.masks import large_parts
from lobemr.images.resample import resample, respace
from lobemr.images.volume import Volume
from lobemr.registration.alignment import Alignment, in_view, sample
from lobemr.registration.deformable import deform, volume_ratio
from lobemr.registration.outline_fit import LungShape, find_outline, fit_outline, rate_fit

# A fit that moves the lung less than this, on average, shows that the map fits already.
_FITS_MM = 3.0
_LEVEL = 0.4
# A map shows the lungs if it has an edge along this share of their surface.
_CLEAR_EDGE = 0.6
_WAY_OUT = (
    "Check that it is of the same person and the right way up. Give the image that was taken with "
    "it (--anatomy), or measure it where it lies (--no-register)."
)


class _NoFitError(InputError):
    """The outline is not that of these lungs."""


class Signal:
    """What stands out from a map's dark background, as the lungs do in a gas scan."""

    def __init__(self, values: Volume, lung: LungShape) -> None:
        voxels = np.nan_to_num(values.voxels.astype(np.float32), posinf=0, neginf=0)
        self.grid, lowest = values.grid, voxels.min()
        values = respace(
            values.with_voxels(voxels), np.maximum(values.grid.spacing, 2.5), linear=True
        )
        smooth = ndimage.gaussian_filter(values.voxels, 2 / values.grid.spacing)
        # Clipped, so that a bright trachea or marker does not pass for the whole signal.
        clipped = np.minimum(smooth, np.percentile(smooth[smooth >= smooth.mean(dtype="f")], 90))
        split = clipped.mean()
        for _ in range(10 * bool(np.ptp(clipped))):
            split = (clipped[clipped > split].mean() + clipped[clipped <= split].mean()) / 2
        bright = smooth > split
        dark, high = (np.median(smooth[p]) if p.any() else 0 for p in (~bright, bright))
        # An edge lies at a share of the signal near it, so that a dim lobe keeps its outline.
        reach = 2 * np.ceil(8 / values.grid.spacing).astype(int) + 1
        least = (
            max(0.35 * (high - dark), 5 * np.median(np.abs(smooth[~bright] - dark)) / _LEVEL, 1e-20)
            if (~bright).any()
            else 1
        )
        near = np.clip(ndimage.maximum_filter(smooth - dark, reach), least, max(high - dark, least))
        shares = (smooth - dark) / near
        mask = large_parts(shares > _LEVEL, 0.02) & (high > 2 * abs(dark))
        shares[~mask & (shares > _LEVEL)] = 0
        self.outline = find_outline(values.with_voxels(shares), _LEVEL)
        seen = lung.ml * in_view(values.grid, lung.points).mean()
        inside = values.grid.to_ras(np.argwhere(mask))
        share = in_view(lung.view, inside).sum() * values.grid.voxel_ml / seen if seen else 1
        self.is_lung_sized = bool(mask.any() and 0.1 < share < 2.4 and mask.mean() < 0.6)
        # A magnitude image has noise there, where a map has zeros, NaN or both signs.
        self.has_noise_floor = bool(
            self.is_lung_sized and np.median(values.voxels[~mask]) > 0 and lowest >= 0
        )
        self.ml = len(inside) * values.grid.voxel_ml


def align_alone(values: Volume, signal: Signal, lung: LungShape, *, gas: bool) -> Alignment:
    """Align a map that came with no image: by its outline if it has one, else by its header."""
    if gas or signal.is_lung_sized:
        try:
            return align_by_outline(signal, lung)
        except _NoFitError:
            # A perfusion map also shows the heart, and may follow the lungs' edge all the same.
            if gas or _rate_edges(values, lung)[0] < _CLEAR_EDGE:
                raise
    if not _is_placed(values.grid, lung):
        raise InputError(f"Its header does not say where it lies in the patient. {_WAY_OUT}")
    if _rate_edges(values, lung)[1]:
        raise InputError(f"It shows the lungs in another place than the lobes. {_WAY_OUT}")
    return Alignment()


def align_by_outline(signal: Signal, lung: LungShape) -> Alignment:
    """Align a scan that shows only the lungs, or refuse it."""
    outline = signal.outline
    if len(outline):
        alignment, fit = fit_outline(outline, lung, signal.grid)
        mirrored = (
            fit if fit.outside < 0.03 else fit_outline(outline * (-1, 1, 1), lung, signal.grid)[1]
        )
        if mirrored.cost < 0.8 * fit.cost and mirrored.outside < min(fit.outside - 0.02, 0.04):
            raise InputError(f"It fits the lungs only with left and right swapped. {_WAY_OUT}")
        placed = alignment.to_exam(outline)
        gain = 1 / np.linalg.det(alignment.matrix)
        shift = (placed - outline).mean(0)
        most_outside = 0.04 if signal.ml > 0.3 * lung.ml else -1
        # Shape alone hardly tells people apart. So a loose fit or a small outline needs the
        # header's support. Only a clear outline may claim the room that the heart leaves in a
        # deep breath.
        if abs(shift[0]) < 20 and np.linalg.norm(shift) < 40 and _is_placed(signal.grid, lung):
            most_outside = 0.06 + 0.2 * max(gain - 1, 0) * (fit.matched > 0.7)
        if fit.outside <= most_outside and fit.matched > 0.35 and 0.45 < gain < 2.4:
            return alignment if alignment.moved_mm(outline) > _FITS_MM else Alignment("fits")
    raise _NoFitError(f"Its outline cannot be made to fit the lungs. {_WAY_OUT}")


def align_by_anatomy(scan: Volume, lung: LungShape, images: tuple[Volume, ...] = ()) -> Alignment:
    """Align the lung mask `scan` of another image, or refuse it. `images` are as in `deform`."""
    shape = LungShape(scan)
    outline = find_outline(scan.with_voxels(scan.voxels > 0), 0.5)
    start = fit_outline(outline, lung, scan.grid)[0]
    if (
        not images
        and start.moved_mm(outline) < 1.5 * _FITS_MM
        and rate_fit(outline, lung).matched > 0.9
    ):
        return Alignment("fits")
    alignment = deform(shape, lung, start.matrix, images)
    ratios = sample(volume_ratio(alignment), shape.points)
    matched = rate_fit(alignment.to_exam(outline), lung).matched
    if ratios.min() <= 0 or not 0.35 < ratios.mean() < 2.9 or matched < 0.85:
        raise InputError(
            "The lungs of the two images cannot be made to fit. Check that they are of one person "
            "and the right way up, and that 'lobemr segment' finds the lungs in both."
        )
    return alignment


def fits_as_masked(values: Volume, labels: Volume, *, sparse: bool) -> bool:
    """Tell whether a map was masked by this lung. A `sparse` one, of defects, need not fill it."""
    filled = np.nan_to_num(values.voxels) != 0
    lung = resample(labels, values.grid, linear=False).voxels > 0
    lung &= filled.any(axis=tuple({0, 1, 2} - {values.grid.slice_axis}), keepdims=True)
    both = (filled & lung).sum()
    if sparse and both < 0.6 * lung.sum():
        return bool(both >= 0.8 * filled.sum())
    return bool(both >= max(0.97 * filled.sum(), (0.6 if sparse else 0.9) * lung.sum()))


def _is_placed(grid: Grid, lung: LungShape) -> bool:
    """Tell a real position from what programs write when they know none: 1 mm from the origin."""
    return not np.allclose(np.abs(grid.affine[:3]).sum(1), 1) or lung.view.matches(grid)


def _rate_edges(values: Volume, lung: LungShape) -> tuple[float, bool]:
    """Measure the share of the lung's surface that is an edge of a map, and tell whether much more
    of it would be if the lung or only the diaphragm were moved.
    """
    points = find_outline(lung.distance, 0)
    points = points[in_view(values.grid, points)]
    across = 9 * lung.slopes(points, sample(lung.distance, points))
    values = values.with_voxels(np.nan_to_num(values.voxels.astype(np.float32), posinf=0, neginf=0))

    def rate(chosen: np.ndarray, shifts: Iterable[tuple[int, ...]]) -> tuple[float, bool]:
        if chosen.sum() < 30:
            return 0, False
        outer, inner = (points + across)[chosen], (points - across)[chosen]
        steps = np.array([sample(values, outer + s) - sample(values, inner + s) for s in shifts])
        least = np.percentile(np.abs(steps), 90) / 3
        shares = np.maximum((steps > least).mean(1), (steps < -least).mean(1))
        return shares[0], shares.max() > max(_CLEAR_EDGE, shares[0] + 0.15)

    half = np.arange(len(points)) % 2 == 0
    share, shifted = rate(half, itertools.product((0, -8, 8, -16, 16), repeat=3))
    dome = (across[:, 2] < -6) & (points[:, 2] < lung.centre[2])
    return share, shifted or rate(dome, ((0, 0, mm) for mm in (0, *range(-60, 61, 3))))[1]
