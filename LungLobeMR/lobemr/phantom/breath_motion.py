"""How a chest moves in three dimensions when each part of its lung takes in its share of air.

The rib cage widens and its front rises. The rest of the room that the air needs is made by a
flow within the cage, which slides along the wall and leaves through the abdomen. Its divergence
is the local ventilation, so mass is conserved and a dead lobe also moves less.
"""

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.linalg import cg

from lobemr.images.separable import stretch_axes
from lobemr.phantom.tissue_model import Body, between

_CELL_MM = 8
# How readily the mediastinum and the spine give way, against the lung.
_MEDIASTINUM = 0.2


def breath_field(
    body: Body, swelling: np.ndarray, front_wall_mm: float, side_wall_mm: float, sideways: float
) -> np.ndarray:
    """Compute the displacement over one breath in, in voxels, indexed [slice, row, column, axis].

    `swelling` is each voxel's gain in volume over its volume at mid-breath. `sideways` is how
    readily tissue gives way across the body, against along it: near 0, each part of the diaphragm
    follows only the lung above it.
    """
    lung, spacing = body.lobes > 0, body.grid.spacing
    back, _, left = body.positions
    behind = back.ravel()[lung.any(axis=(1, 2))]
    deepening = front_wall_mm / np.ptp(behind)
    widening = 2 * side_wall_mm / np.ptp(left.ravel()[lung.any(axis=(0, 1))])
    cage = np.maximum.accumulate(between(between(lung, 2), 0), axis=1)

    shape = np.ceil(spacing * lung.shape / (_CELL_MM * body.size)).astype(int)
    room = stretch_axes(cage, shape)
    inside = room > 0.3
    # The back of the diaphragm moves furthest in someone who lies on their back.
    yielding = np.maximum(np.maximum.accumulate(lung, axis=1), np.float32(_MEDIASTINUM))
    yielding = stretch_axes(yielding * np.exp(0.6 * back / np.ptp(behind)), shape)
    source = stretch_axes(lung * (swelling - np.float32(deepening + widening)), shape)
    # A cell on the lung's border swells as its lung does, or the border would lag behind.
    source *= room / np.maximum(stretch_axes(lung, shape), 0.6 * room + 1e-6)
    cell = spacing * lung.shape / shape
    flow = _flow(source, yielding * room * inside, np.array([sideways, 1, sideways]) / cell**2)
    flow /= np.maximum(room, 0.3)
    nearest = ndimage.distance_transform_edt(~inside, return_distances=False, return_indices=True)
    field = stretch_axes(flow[:, *nearest] * (cell / spacing)[:, None, None, None], lung.shape)
    field *= cage
    field[0] += deepening * (back - behind.max()) / spacing[0]
    field[2] += widening * left / spacing[2]
    return np.ascontiguousarray(np.moveaxis(field, 0, -1))


def _flow(source: np.ndarray, yielding: np.ndarray, by_axis: np.ndarray) -> np.ndarray:
    """Solve for the potential flow, in cells, that has this divergence and an open lower end."""
    cells = np.arange(source.size).reshape(source.shape)
    ease = yielding.ravel()
    outlet = 2 * by_axis[1] * ease * (np.indices(source.shape)[1] == source.shape[1] - 1).ravel()
    system, faces = sparse.diags(outlet + 1e-9), []
    identity = sparse.identity(source.size, format="csr")
    for axis, weight in enumerate(by_axis):
        near, far = (np.delete(cells, end, axis).ravel() for end in (-1, 0))
        step = identity[near] - identity[far]
        faces.append(sparse.diags(weight * np.minimum(ease[near], ease[far])) @ step)
        system = system + step.T @ faces[-1]
    open_cells = ease > 0
    system = system.tocsr()[open_cells][:, open_cells]
    pressure = np.zeros(source.size)
    scaling = sparse.diags(1 / system.diagonal())
    pressure[open_cells] = cg(system, source.ravel()[open_cells], maxiter=400, M=scaling)[0]
    flow = []
    for axis, face in enumerate(faces):
        through = (face @ pressure).reshape(np.delete(cells, 0, axis).shape)
        through = np.pad(through, [(int(n == axis),) * 2 for n in range(3)], "edge")
        flow.append((np.delete(through, 0, axis) + np.delete(through, -1, axis)) / 2)
    return np.array(flow)


def sample(volume: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Interpolate a [slice, row, column, channel] volume linearly at [..., axis] indices."""
    depth, height, width, channels = volume.shape
    places = np.clip(points.reshape(-1, 3), 0, np.array([depth, height, width], "f4") - 1.001)
    corner = places.astype(np.int32)
    shares = np.repeat((places - corner).astype(np.float32).T[..., None], channels, axis=2)
    rows, steps = volume.reshape(-1, channels), (height * width, width, 1)
    first = corner @ np.array(steps)

    def along(axis: int, offset: int) -> np.ndarray:
        if axis == 3:
            return rows[offset:].take(first, axis=0)
        near, far = along(axis + 1, offset), along(axis + 1, offset + steps[axis])
        return near + shares[axis] * (far - near)

    return along(0, 0).reshape(*points.shape[:-1], channels)
