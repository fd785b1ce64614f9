"""Where a simulated lung is ill, and how much function is left there."""

from dataclasses import dataclass

import numpy as np

from lobemr.images.separable import stretch_axes
from lobemr.phantom.tissue_model import Body


@dataclass(frozen=True, eq=False)
class Disease:
    """Masks on the body's grid. A consolidation has neither ventilation nor perfusion."""

    unventilated: np.ndarray | bool = False
    unperfused: np.ndarray | bool = False
    # The share of its function that a defect keeps.
    kept: float = 0.2
    consolidated: np.ndarray | bool = False


def patches(
    body: Body, share: float, random: np.random.Generator, across_mm: float = 45
) -> np.ndarray:
    """Choose `share` of the lung, in irregular patches about `across_mm` wide in an adult."""
    return _lowest(smooth_noise(body, across_mm, random), body, share)


def wedges(body: Body, share: float, random: np.random.Generator, count: int = 4) -> np.ndarray:
    """Choose `share` of the lung, in cones from the hilum to the pleura that stop at fissures."""
    places, angle = body.positions, np.full(body.grid.shape, np.inf, np.float32)
    lung = np.argwhere(body.lobes)
    for tip in lung[random.integers(len(lung), size=count)]:
        aim = np.array([along.ravel()[at] for along, at in zip(places, tip, strict=True)])
        hilum = np.array([0, 0, 35 * body.size * np.sign(aim[2])])
        rays = [np.float32(along - start) for along, start in zip(places, hilum, strict=True)]
        cosine = sum(ray * np.float32(to) for ray, to in zip(rays, aim - hilum, strict=True))
        cosine /= np.sqrt(sum(ray**2 for ray in rays) + 1) * np.linalg.norm(aim - hilum)
        angle = np.minimum(angle, 1 - cosine + 2 * (body.lobes != body.lobes[tuple(tip)]))
    return _lowest(angle, body, share)


def smooth_noise(body: Body, across_mm: float, random: np.random.Generator) -> np.ndarray:
    """Draw a random field of unit spread whose features are about `across_mm` wide."""
    nodes = np.ceil(body.grid.spacing * body.grid.shape / (across_mm * body.size / 1.5))
    field = stretch_axes(random.standard_normal(nodes.astype(int)), body.grid.shape)
    return field / field.std()


def _lowest(values: np.ndarray, body: Body, share: float) -> np.ndarray:
    lung = body.lobes > 0
    return lung & (values < np.quantile(values[lung], share))
