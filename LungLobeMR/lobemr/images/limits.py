"""How large an image may be. A real exam has about 100 million voxels in all its frames."""

import math
from collections.abc import Sequence

from lobemr.errors import InputError

MAX_VOXELS_A_FRAME = 500_000_000
MAX_VOXELS_IN_ALL = 2_000_000_000


def check_size(shape: Sequence[int], subject: str, frames: int = 1) -> None:
    """Call this with a header's numbers, before any voxel is read."""
    voxels = math.prod(int(size) for size in shape)
    if voxels > MAX_VOXELS_A_FRAME or voxels * frames > MAX_VOXELS_IN_ALL:
        sizes = " × ".join(str(size) for size in (*shape, frames) if size != 1)
        raise InputError(
            f"{subject} is too large: {sizes} voxels. The limit is {MAX_VOXELS_A_FRAME:,} in "
            f"one frame and {MAX_VOXELS_IN_ALL:,} in all frames. Crop it or resample it."
        )
