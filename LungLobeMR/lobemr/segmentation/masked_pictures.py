"""Pusterla's scale and normalisation, which pseudo-MR and real MR must share."""

import numpy as np

# The ufSSFP protocol: 425 mm over 256 pixels.
MATRIX = 256
CHILD_PIXEL_MM = 425 / MATRIX
# The paper gives no figure. This is 1.7 L of lung, 14 cm deep: our estimate for its mean age of 12.
CHILD_LUNG_AREA_CM2 = 120.0
_DARKEST_LUNG = 0.05


def mean_lung_area_cm2(lung: np.ndarray, spacing: np.ndarray) -> float:
    """Over the slices of a non-empty mask, in coronal order, that hold more than a speck of it."""
    areas = np.count_nonzero(lung, axis=(1, 2))
    return float(areas[areas > 0.005 * areas.max()].mean() * spacing[1] * spacing[2] / 100)


def child_scale_pixel_mm(
    lung: np.ndarray, spacing: np.ndarray, area_cm2: float = CHILD_LUNG_AREA_CM2
) -> float:
    """The pixel size at which these lungs fill as many pixels as a child's do in ufSSFP."""
    return CHILD_PIXEL_MM * (mean_lung_area_cm2(lung, spacing) / area_cm2) ** 0.5


def mask_and_normalise(picture: np.ndarray, lung: np.ndarray) -> np.ndarray:
    """One slice: 0 outside the boolean `lung`, and the logarithm from 0.05 to 1 inside it.

    The scanner's gain cancels. Lung never reaches 0, so its outline stays in the picture.
    """
    result = np.zeros(picture.shape, np.float32)
    if not lung.any():
        return result
    signal = picture[lung].astype(np.float64)
    signal -= min(signal.min(), 0)
    logarithm = np.log(np.maximum(signal, max(0.01 * signal.mean(), 1e-30)))
    dark, bright = np.percentile(logarithm, [0.5, 99.5])
    share = np.clip((logarithm - dark) / max(bright - dark, 1e-3), 0, 1)
    result[lung] = _DARKEST_LUNG + (1 - _DARKEST_LUNG) * share
    return result


def is_normalised(lung_values: np.ndarray) -> bool:
    """Whether they span just the range that `masked_and_normalised` gives."""
    return bool(np.allclose([lung_values.min(), lung_values.max()], [_DARKEST_LUNG, 1], atol=1e-4))
