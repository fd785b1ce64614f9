"""One step of optical flow in which the lung may slide along whatever borders it."""

import numpy as np
from scipy import linalg, ndimage

from lobemr.images.separable import axis_weights

# Pixels between the nodes of a field.
NODE_STEP = 3
# How strongly neighbouring nodes hold together, against one pixel on a clear edge.
_STIFFNESS = 2.0
# What is left of that hold along the lung's border.
_FRICTION = 0.02


class SlidingFlow:
    """The nodes of a displacement field over a picture, and the springs between them.

    Across the lung's border the springs hold only the motion towards that border.
    """

    def __init__(self, lung: np.ndarray) -> None:
        self._lung = lung
        self.shape = tuple((size - 2) // NODE_STEP + 2 for size in lung.shape)
        self._rows, self._columns = (
            axis_weights(nodes, np.arange(size) / NODE_STEP)
            for nodes, size in zip(self.shape, lung.shape, strict=True)
        )
        inside = self.gather(lung.astype(np.float32)) > 0.3
        self.in_lung = self.gather(lung.astype(np.float32)) / NODE_STEP**2
        slope = np.array(np.gradient(ndimage.gaussian_filter(lung.astype(np.float32), 2.5)))
        self._normal = slope / (np.hypot(*slope) + 1e-6)
        # Here a pixel mixes lung with wall, or wall pulls at the lung's nodes.
        self._border = (self.spread(inside.astype(np.float32)) > 0.1) & ~ndimage.binary_erosion(
            lung, border_value=1
        )
        self._near = ndimage.binary_dilation(lung)
        facing = self.gather(slope**2)
        facing = np.maximum((facing / (facing.sum(axis=0) + 1e-12)) ** 2, _FRICTION)
        self._down = _STIFFNESS * np.where(
            inside[1:] != inside[:-1], np.minimum(facing[:, 1:], facing[:, :-1]), 1
        )
        self._across = _STIFFNESS * np.where(
            inside[:, 1:] != inside[:, :-1], np.minimum(facing[..., 1:], facing[..., :-1]), 1
        )

    def gather(self, pixels: np.ndarray) -> np.ndarray:
        """Sum pixel values onto the nodes around them."""
        return self._rows.T @ (pixels @ self._columns)

    def spread(self, nodes: np.ndarray) -> np.ndarray:
        """Interpolate node values at each pixel."""
        return self._rows @ nodes.astype(np.float32, copy=False) @ self._columns.T

    def look_at(self, picture: np.ndarray, faint: np.ndarray | float, stiffness: float = 1) -> None:
        """Prepare to align pictures with this one. Edges less steep than `faint` count little."""
        slope = np.array(np.gradient(picture))
        weight = 1 / ((slope**2).sum(axis=0) + faint**2)
        slope = np.where(self._border, self._normal * (self._normal * slope).sum(axis=0), slope)
        self._pull = (-weight * slope).astype(np.float32)
        self.certainty = self.gather(weight * slope**2)
        self._flat = (self._lung * (weight * faint**2) ** 3).astype(np.float32)
        # Brighter than the parenchyma around it, a pixel is partly wall or vessel.
        level = self.spread(self._around(self.gather(self._flat * picture)))
        share = np.minimum(level / np.maximum(picture, 1e-6), 1)
        self._pull_of_level = self.gather(self._pull * share * self._near)
        self._stiffness = stiffness
        down, across = stiffness * self._down, stiffness * self._across
        diagonal = self.certainty + 1e-3
        diagonal[:, 1:] += down
        diagonal[:, :-1] += down
        diagonal[..., 1:] += across
        diagonal[..., :-1] += across
        # With a node's two components side by side, the equations form a narrow band.
        bands = np.zeros((2 * self.shape[1] + 1, *self.shape, 2))
        bands[0] = np.moveaxis(diagonal, 0, -1)
        bands[1, ..., 0] = self.gather(weight * slope[0] * slope[1])
        bands[2, :, :-1] = -np.moveaxis(across, 0, -1)
        bands[-1, :-1] = -np.moveaxis(down, 0, -1)
        self._factor = linalg.cholesky_banded(
            bands.reshape(len(bands), -1), lower=True, check_finite=False
        )

    def forces(self, differences: np.ndarray) -> np.ndarray:
        """How each difference from the picture pulls at the nodes: [picture, axis, row, column]."""
        forces = np.stack([self.gather(differences * pull) for pull in self._pull], axis=1)
        # The parenchyma darkens as it fills. Taken for motion, that would erase the ventilation.
        darkening = self._around(self.gather(differences * self._flat))
        return forces - darkening[:, None] * self._pull_of_level

    def _around(self, sums: np.ndarray) -> np.ndarray:
        """Means over the flat parenchyma around each node, from its gathered values."""
        rows, columns = (axis_weights(size, np.arange(size), 1.6) for size in self.shape)
        return rows @ sums @ columns.T / (rows @ self.gather(self._flat) @ columns.T + 0.01)

    def solve(self, forces: np.ndarray, fields: np.ndarray | None = None) -> np.ndarray:
        """The steps that these forces cause, against the tension already in `fields`."""
        if fields is not None:
            forces = forces.copy()
            down = self._stiffness * self._down * np.diff(fields, axis=2)
            across = self._stiffness * self._across * np.diff(fields, axis=3)
            forces[:, :, :-1] += down
            forces[:, :, 1:] -= down
            forces[..., :-1] += across
            forces[..., 1:] -= across
        columns = np.moveaxis(forces, 1, -1).reshape(len(forces), -1).T
        steps = linalg.cho_solve_banded((self._factor, True), columns, check_finite=False)
        return np.moveaxis(steps.T.reshape(len(forces), *self.shape, 2), -1, 1).astype(np.float32)
