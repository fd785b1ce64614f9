"""Lobes from Network-1, -2 or -3, and lungs from Network-3."""

import hashlib
from weakref import WeakKeyDictionary

import numpy as np
from scipy.special import softmax

from lobemr.anatomy.structures import LOBES
from lobemr.images.separable import resample_axes, stretch_axes
from lobemr.images.volume import Volume
from lobemr.segmentation.lobes import Division, divide_into_lobes
from lobemr.segmentation.model_folder import IMAGE_AND_MASK, MASKED
from lobemr.segmentation.models import Network
from lobemr.segmentation.pusterla.pictures import PictureFrame, PictureSettings, network_input

_PIXELS_PER_CALL = 2 * 256**2
_CERTAIN = 20
# Network-3 is asked for the lungs and then for their lobes, and one run answers both.
_last_run: WeakKeyDictionary[Network, tuple[bytes, np.ndarray]] = WeakKeyDictionary()


def lobes_by_pictures(image: Volume, sides: np.ndarray, network: Network) -> Division:
    """Each lung keeps exactly its own voxels, and gets only lobes of its side."""
    settings, lung = network.settings(PictureSettings), sides > 0
    if network.preprocessing == MASKED:
        frame = PictureFrame.child_scale(lung, image.grid.spacing, settings.lung_area_cm2)
        layers = [frame.masked_pictures(image.voxels, lung)]
    else:
        frame, layers = whole_pictures(image)
        if network.preprocessing == IMAGE_AND_MASK:
            layers.append(frame.pictures(lung))
    return divide_into_lobes(sides, _scores(layers, network)[1:], frame.to_stack(settings.matrix))


def lung_by_pictures(image: Volume, network: Network) -> np.ndarray:
    """Each voxel's chance of being in any lobe."""
    frame, layers = whole_pictures(image)
    scores = _scores(layers, network)
    return resample_axes(1 - softmax(scores, axis=0)[0], frame.to_stack(scores.shape[-1]))


def whole_pictures(image: Volume) -> tuple[PictureFrame, list[np.ndarray]]:
    frame = PictureFrame.whole(image.grid.shape, image.grid.spacing)
    return frame, [frame.pictures(image.voxels - image.voxels.min())]


def _scores(layers: list[np.ndarray], network: Network) -> np.ndarray:
    """Logits of the background and the lobes, as (classes, slices, rows, columns)."""
    settings = network.settings(PictureSettings)
    pictures = stretch_axes(np.stack(layers, axis=1), (settings.matrix, settings.matrix))
    inputs = np.stack([network_input(each, high_pass=settings.high_pass) for each in pictures])
    key = hashlib.sha256(inputs.tobytes()).digest()
    last = _last_run.get(network)
    if last is None or last[0] != key:
        scores = np.zeros((len(inputs), 1 + len(LOBES), *inputs.shape[2:]), np.float32)
        # A slice with an empty mask, or with no picture, is background without asking.
        scores[:, 0] = _CERTAIN
        shown = np.flatnonzero(layers[-1].any(axis=(1, 2)))
        size = _PIXELS_PER_CALL // settings.matrix**2
        for first in range(0, len(shown), size):
            batch = shown[first : first + size]
            scores[batch] = network.scores(inputs[batch])
        last = _last_run[network] = key, scores.swapaxes(0, 1)
    return last[1]
