"""Whether an image shows the lung's vessels, or only noise that a network could take for them."""

import numpy as np
from scipy import ndimage

# Noise alone is near 0, breath-hold gradient echo below 0.9, and clear vessels above 1.2.
_SKEW_FROM_NONE_TO_CLEAR = (0.85, 1.35)
_LEAST_CELLS = 200


def vessel_visibility(contrast: np.ndarray, lung_share: np.ndarray) -> float:
    """From 0 to 1, for a picture in the lobe frame.

    Noise strays as far below its surroundings as above, while vessels are only ever brighter.
    """
    whole = lung_share > 0.95
    # A thin stack has no cell with lung before and behind it.
    for box in ((3, 5, 5), (1, 7, 7)):
        core = ndimage.minimum_filter(whole, box)
        if core.sum() >= _LEAST_CELLS:
            detail = (contrast - ndimage.uniform_filter(contrast, (1, 7, 7)))[core]
            skew = np.mean((detail - detail.mean()) ** 3) / (detail.std() + 1e-4) ** 3
            return float(np.interp(skew, _SKEW_FROM_NONE_TO_CLEAR, (0, 1)))
    return 0.0
