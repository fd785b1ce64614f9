"""How a slice moves from frame to frame, and undoing that motion."""

from dataclasses import dataclass

import numpy as np

from lobemr.images.separable import axis_weights

# So many samples at a time stay in the processor's cache, which doubles the speed.
_CHUNK_SAMPLES = 40_000


@dataclass(frozen=True, eq=False)
class Motion:
    """Where the reference frame's tissue lies in each frame, as a sum of a few fields.

    Frame t is displaced by `weights[t] @ fields`, in pixels along rows and columns. A field is
    given at nodes `step` pixels apart, the first of which is at pixel `origin`.
    """

    # Indexed [frame, field].
    weights: np.ndarray
    # Indexed [field, axis, node row, node column].
    fields: np.ndarray
    origin: tuple[float, float]
    step: tuple[float, float]

    def dense_fields(self, shape: tuple[int, ...]) -> np.ndarray:
        """The fields at each pixel of a picture of this shape."""
        rows, columns = (
            axis_weights(nodes, (np.arange(size) - origin) / step)
            for nodes, size, origin, step in zip(
                self.fields.shape[2:], shape, self.origin, self.step, strict=True
            )
        )
        return rows @ self.fields.astype(np.float32) @ columns.T

    def displacement(self, frame: int, shape: tuple[int, ...]) -> np.ndarray:
        """One frame's displacement at each pixel, indexed [axis, row, column]."""
        return np.tensordot(self.weights[frame], self.dense_fields(shape), 1)

    def register(self, frames: np.ndarray) -> np.ndarray:
        """The frames with their tissue where the reference has it. No intensity is scaled."""
        return warp_frames(frames, self.weights, self.dense_fields(frames.shape[1:]))

    def on_finer_pixels(self, origin: np.ndarray, scale: np.ndarray) -> "Motion":
        """The same motion in a picture where pixel p of this one lies at `origin + scale * p`."""
        first, step = origin + scale * self.origin, scale * self.step
        fields = (self.fields * scale[:, None, None]).astype(np.float32)
        return Motion(self.weights, fields, (first[0], first[1]), (step[0], step[1]))


def warp_frames(
    frames: np.ndarray, weights: np.ndarray, fields: np.ndarray, still: np.ndarray | None = None
) -> np.ndarray:
    """Sample each frame at its displaced pixels, linearly.

    Linear sampling blurs more between pixels than on them, which would flicker with the breath.
    Given the registered picture, `still`, that blur is taken out again.
    """
    count, height, width = frames.shape
    home = np.indices((height, width), dtype=np.float32).reshape(2, -1)
    fields = fields.reshape(len(fields), 2, -1).astype(np.float32, copy=False)
    weights = weights.astype(np.float32, copy=False)
    if still is not None:
        padded = np.pad(still, 1, mode="edge")
        bend_down = ((padded[2:, 1:-1] + padded[:-2, 1:-1]) / 2 - still).ravel()
        bend_across = ((padded[1:-1, 2:] + padded[1:-1, :-2]) / 2 - still).ravel()
    warped = np.empty((count, height * width), np.float32)
    chunk = max(_CHUNK_SAMPLES // (height * width), 1)
    for start in range(0, count, chunk):
        part = slice(start, start + chunk)
        source = frames[part].astype(np.float32, copy=False).ravel()
        down = np.clip(weights[part] @ fields[:, 0] + home[0], 0, height - 1.001)
        across = np.clip(weights[part] @ fields[:, 1] + home[1], 0, width - 1.001)
        row, column = np.floor(down), np.floor(across)
        down -= row
        across -= column
        at = (row * width + column).astype(np.intp)
        at += height * width * np.arange(len(at))[:, None]
        upper, lower = source.take(at), source[width:].take(at)
        upper += across * (source[1:].take(at) - upper)
        lower += across * (source[width + 1 :].take(at) - lower)
        upper += down * (lower - upper)
        if still is not None:
            upper -= down * (1 - down) * bend_down + across * (1 - across) * bend_across
        warped[part] = upper
    return warped.reshape(frames.shape)
