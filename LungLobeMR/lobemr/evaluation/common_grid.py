"""Putting a reference and a prediction on one grid, in patient space."""

import math
from dataclasses import dataclass, replace

import numpy as np

from lobemr.anatomy.structures import LEFT_LOWER, LEFT_UPPER
from lobemr.errors import InputError
from lobemr.evaluation.lobe_masks import LUNG_BIT, Content, Masks, bit_of
from lobemr.images.grid import Grid
from lobemr.images.resample import resample, same_voxels_on
from lobemr.images.volume import Volume

MAX_VOXELS = 500_000_000
_APART = (
    "The reference and the prediction do not meet in patient space. Check that they are of the "
    "same exam, and that both kept the image's origin and orientation."
)
_Box = tuple[np.ndarray, np.ndarray]
_LEFT_LOBES = bit_of(LEFT_UPPER) | bit_of(LEFT_LOWER)


@dataclass(frozen=True)
class Pair:
    """The bits of both, on the part of the reference's lattice that holds them."""

    reference: np.ndarray
    prediction: np.ndarray
    grid: Grid
    resampled: bool


def align_masks(reference: Masks, prediction: Masks) -> Pair:
    """Put both on the reference's grid, grown where a predicted voxel would be lost."""
    field = reference.field
    if "nothing" in (reference.content, prediction.content):
        # An empty segmentation is saved with no meaningful position.
        given = (reference if prediction.content == "nothing" else prediction).bits
        bits, none = np.ascontiguousarray(given.voxels), np.zeros(given.grid.shape, np.uint8)
        first, second = (bits, none) if prediction.content == "nothing" else (none, bits)
        return Pair(first, second, given.grid, resampled=False)

    same_field = field.matches(prediction.field)
    boxes = [_box(masks.bits.grid, field) for masks in (reference, prediction)]
    if not same_field and ((boxes[0][0] >= boxes[1][1]) | (boxes[1][0] >= boxes[0][1])).any():
        raise InputError(_APART)
    if 1 in field.shape and 1 in prediction.field.shape:
        # Files disagree on the thickness of a lone slice; it stays one slice.
        lone = field.slice_axis
        boxes[1][0][lone], boxes[1][1][lone] = 0, 1
    start = np.minimum(boxes[0][0], boxes[1][0])
    grid = _part(field, (start, np.maximum(boxes[0][1], boxes[1][1])))
    if math.prod(grid.shape) > MAX_VOXELS:
        raise InputError(
            f"On the reference's grid the two span over {MAX_VOXELS:,} voxels. Check that both "
            "state their spacing in millimetres."
        )

    def placed(part: Volume, box: _Box) -> np.ndarray:
        bits = np.zeros(grid.shape, np.uint8)
        bits[tuple(map(slice, box[0] - start, box[1] - start))] = part.voxels
        return bits

    target = _part(field, boxes[1])
    unchanged = same_voxels_on(prediction.bits, target)
    moved = unchanged or resample(prediction.bits, target, linear=False)
    pair = Pair(placed(reference.bits, boxes[0]), placed(moved, boxes[1]), grid, not unchanged)
    # On one grid, no overlap is a total miss and must count; on two, it is the wrong file.
    if not same_field and not (pair.reference & pair.prediction).any():
        raise InputError(_APART)
    return pair


def _box(grid: Grid, lattice: Grid) -> _Box:
    """Find the start and stop of the indices of `lattice` whose centres can lie in `grid`."""
    corners = lattice.to_indices(grid.corners())
    start = np.ceil(corners.min(axis=0) - 1e-6).astype(int)
    stop = np.floor(corners.max(axis=0) + 1e-6).astype(int) + 1
    return start, np.maximum(stop, start + 1)


def _part(lattice: Grid, box: _Box) -> Grid:
    affine = lattice.affine.copy()
    affine[:3, 3] = lattice.to_ras(box[0])
    return Grid(tuple(box[1] - box[0]), affine)


def settle_content(
    pair: Pair, reference: Content, prediction: Content
) -> tuple[Pair, Content, Content]:
    """Decide whether "unclear" labels are lungs or lobes, and clear the lobe bits of lungs."""
    if reference == "unclear" and prediction != "lobes":
        reference = _by_shape(pair.reference, pair)
    elif reference == "unclear":
        reference = _by_partner(pair.reference, pair.prediction)
    if prediction == "unclear" and reference != "lobes":
        prediction = _by_shape(pair.prediction, pair)
    elif prediction == "unclear":
        prediction = _by_partner(pair.prediction, pair.reference)
    if reference == "lungs":
        pair = replace(pair, reference=pair.reference & LUNG_BIT)
    if prediction == "lungs":
        pair = replace(pair, prediction=pair.prediction & LUNG_BIT)
    return pair, reference, prediction


def _by_shape(bits: np.ndarray, pair: Pair) -> Content:
    """Tell lungs from lobes by shape: one label is a mask, and two lungs lie side by side."""
    places = [np.argwhere(bits & bit_of(lobe)) for lobe in (LEFT_UPPER, LEFT_LOWER)]
    if not all(map(len, places)):
        return "lungs"
    first, second = pair.grid.to_ras([each.mean(axis=0) for each in places])
    return "lungs" if np.abs(first - second).argmax() == 0 else "lobes"


def _by_partner(bits: np.ndarray, lobes: np.ndarray) -> Content:
    """Tell lungs from lobes by the partner: lungs cover much more than its left lobes."""
    shared = lobes[(bits != 0) & (lobes != 0)]
    covers_much = shared.size > np.count_nonzero(lobes) / 4
    mostly_left = np.count_nonzero(shared & _LEFT_LOBES) > shared.size * 3 / 4
    return "lungs" if covers_much and not mostly_left else "lobes"
