"""Reading a slice's amplitudes where they tell of the parenchyma, and of nothing else.

A vessel or the chest wall that moves through the slice changes a pixel as ventilation does, and
no registration within the slice undoes that. But only what is in the slice can leave it, so the
darkest pixels of a neighbourhood are nearly free of this error. They get the weight.
"""

import numpy as np
from scipy import ndimage

from lobemr.functional.denoising import blur, fill_in
from lobemr.functional.registered_tissue import Tissue

# A pixel has half the weight if it is brighter by this share than the darkest ones nearby; if it
# is brighter, or darker as in a band, than the coils explain; or at this many pixels from the edge.
_ABOVE_NEIGHBOURS, _ABOVE_SHADING, _BELOW_SHADING, _EDGE_PIXELS = 0.03, 0.15, 0.22, 1.7
_WIDEST_PIXELS = 8
# Ever narrower means: each one's width in pixels, and by what share of the slice's level the lung
# may be expected to differ from the wider mean before it.
_NARROWING = ((3, 0.4), (1.4, 0.3))
# Consolidation is this many times as bright as the parenchyma, and this many pixels across.
_SOLID_BRIGHTNESS, _SOLID_PIXELS = 2.0, 5


class Parenchyma:
    """How far each pixel of a slice tells of its parenchyma: `weight`, from 0 to 1."""

    def __init__(self, tissue: Tissue, vessels: np.ndarray) -> None:
        self._lung = lung = tissue.lung
        brightness = np.log(tissue.level)
        self.excess = np.maximum(brightness - _lower_envelope(brightness, lung), 0)
        off = brightness - np.log(tissue.shading)
        broad = ndimage.grey_opening(off * lung * ~vessels, _SOLID_PIXELS)
        solid = broad > np.log(_SOLID_BRIGHTNESS)
        depth = np.maximum(ndimage.distance_transform_edt(lung), 0.5)
        errors = (
            self.excess / _ABOVE_NEIGHBOURS,
            np.maximum(off, 0) / _ABOVE_SHADING,
            np.maximum(-off - 0.1, 0) / (_BELOW_SHADING - 0.1),
        )
        # Consolidation is all bright, and counts as much as an ordinary pixel.
        variance = np.where(solid, 3, 1 + sum(error**2 for error in errors))
        variance += (_EDGE_PIXELS / depth) ** 4 + 1e3 * vessels
        self.weight = (lung / variance).astype(np.float32)

    def smooth(self, amplitudes: np.ndarray, power: float = 1) -> np.ndarray:
        """Average complex amplitudes as widely as their scatter requires, and no more widely.

        Each narrower mean replaces the wider one as far as it has the evidence for it. A `power`
        under 1 evens out the weights, for a map that motion through the slice harms less.
        """
        weight = self.weight**power + np.float32(1e-6) * self._lung
        near = fill_in(amplitudes, weight, _NARROWING[-1][0])
        scatter = float(np.mean(((amplitudes - near).real ** 2 * weight)[self._lung]))
        level = max(float(np.percentile(np.abs(near[self._lung]), 75)), 1e-6)
        smooth = fill_in(amplitudes, weight, _WIDEST_PIXELS)
        for width, spread in _NARROWING:
            prior = np.float32(scatter / (spread * level) ** 2 + 1e-4)
            smooth = (blur(weight * amplitudes, width) + prior * smooth) / (
                blur(weight, width) + prior
            )
        return smooth


def _lower_envelope(brightness: np.ndarray, lung: np.ndarray) -> np.ndarray:
    """Follow the darkest pixels of each neighbourhood, given the logarithm of the brightness."""
    inside = lung + np.float32(1e-6)
    envelope = fill_in(brightness, inside, 2.5)
    for _ in range(4):
        above = np.clip((brightness - envelope) / 0.08, -1.5, 12)
        envelope = fill_in(brightness, inside * np.exp(-above), 2.5)
    return envelope
