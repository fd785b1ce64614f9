"""The false ventilation of lung that the breath carries to where the coils see it less well."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from lobemr.functional.denoising import blur
from lobemr.functional.registered_tissue import Tissue
from lobemr.functional.signals import fit_columns
from lobemr.functional.slice_rhythms import SliceRhythms

# A slope of brightness, as a share per millimetre, that is anatomy as likely as not.
_STEEPEST_COILS = 0.005


def coil_darkening(found: SliceRhythms, tissue: Tissue) -> np.ndarray:
    """Estimate the share of its signal that each pixel loses over a breath by moving alone."""
    motion, rhythms = found.registered.motion, found.rhythms
    by_depth = -fit_columns(rhythms.design, motion.weights, rhythms.used)[:1]
    moved = replace(motion, fields=np.tensordot(by_depth, motion.fields, 1))
    return -(moved.dense_fields(tissue.lung.shape)[0] * _coil_slopes(tissue)).sum(axis=0)


def _coil_slopes(tissue: Tissue) -> np.ndarray:
    """Fit the slope that all even tissue shares, as a share per pixel along rows and columns."""
    brightness = np.log(tissue.level)
    slopes = np.array(np.gradient(brightness))
    steep = _STEEPEST_COILS * tissue.pixel_mm
    # Anatomy is uneven, and the air is as dark as the noise.
    uneven = blur(ndimage.laplace(brightness) ** 2, 1)
    weights = (tissue.level > 0.6 * tissue.shading) / (1 + uneven / steep**2)
    places = np.indices(brightness.shape) / np.reshape(brightness.shape, (2, 1, 1)) - 0.5
    for slope, place in zip(slopes, places, strict=True):
        design, line = np.stack([np.ones(place.size), place.ravel()]), np.zeros(2)
        for _ in range(5):
            robust = weights.ravel() / (1 + ((slope.ravel() - line @ design) / steep) ** 2) ** 2
            line = np.linalg.solve(
                (design * robust) @ design.T + 0.1 * np.eye(2), design * robust @ slope.ravel()
            )
        slope[:] = line[0] + line[1] * place
    return slopes
