"""Scoring one prediction against one reference, and showing where the two differ."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lobemr.anatomy.anatomy import NOTHING_DECLARED, Anatomy, Declared
from lobemr.anatomy.structures import LEFT_MIDDLE, LUNG_OF, RIGHT_MIDDLE, WHOLE_LUNG, Structure
from lobemr.errors import InputError
from lobemr.evaluation.common_grid import Pair, align_masks, settle_content
from lobemr.evaluation.describe import median, quartile
from lobemr.evaluation.lobe_masks import LUNG_BIT, Content, Masks, bit_of
from lobemr.evaluation.metrics import Boundaries, boundary_distances, dice, hausdorff_by_slice, xor
from lobemr.images.masks import large_parts
from lobemr.images.volume import Volume
from lobemr.labels.label_mapping import list_some

# The slices along each axis of an array in CORONAL order.
PLANES = ("coronal", "axial", "sagittal")
MISSED, EXTRA, AGREED = 1, 2, 3


@dataclass(frozen=True)
class Score:
    """One structure's metrics by column name, and its Hausdorff distance in each slice."""

    structure: Structure
    metrics: dict[str, float]
    slice_hd_mm: np.ndarray
    in_reference: bool
    in_prediction: bool
    # Whether the person is known not to have it.
    removed: bool

    @property
    def absent(self) -> bool:
        return self.removed or not (self.in_reference or self.in_prediction)


@dataclass(frozen=True)
class Comparison:
    scores: dict[Structure, Score]
    reference_content: Content
    prediction_content: Content
    resampled: bool
    slice_plane: str
    notes: tuple[str, ...]
    # Whether a person changed the prediction; None if nothing tells.
    edited: bool | None
    anatomy: Anatomy


def compare(
    reference: Masks,
    prediction: Masks,
    *,
    consensus: bool = False,
    slice_plane: str | None = None,
    declared: Declared = NOTHING_DECLARED,
) -> Comparison:
    """Score the lung and, if the reference has lobes, each lobe. A missing one scores worst."""
    pair, *contents = prepare_pair(reference, prediction, consensus=consensus)
    field = (prediction if reference.content == "nothing" else reference).field
    # The slices of a 3D scan are coronal, as in Pusterla.
    axis = field.slice_axis if field.has_thick_slices else 0
    axis = PLANES.index(slice_plane) if slice_plane else axis
    # Every voxel of a lone slice touches the outside, so its boundary is taken in its plane.
    solid = [each for each in range(3) if field.shape[each] > 1 or pair.grid.shape[each] > 1]
    both = pair.reference, pair.prediction
    surfaces = [Boundaries(bits, solid or [0]) for bits in both]
    outlines = [Boundaries(bits, set(range(3)) - {axis}) for bits in both]
    lung_sizes = [int(np.count_nonzero(bits > LUNG_BIT if consensus else bits)) for bits in both]
    drawn = [_lobes_in(bits) for bits in both]
    anatomy = _find_anatomy(drawn[0], declared, (reference.recorded, prediction.recorded))

    def score(structure: Structure) -> Score:
        bit = bit_of(structure)
        masks = [bits & bit != 0 for bits in both]
        sizes = [int(np.count_nonzero(mask)) for mask in masks]
        lengths = boundary_distances(surfaces[0].of(bit), surfaces[1].of(bit), pair.grid)
        by_slice = hausdorff_by_slice(outlines[0].of(bit), outlines[1].of(bit), pair.grid, axis)
        totals = sizes if structure is WHOLE_LUNG else lung_sizes
        metrics = {
            "dice": dice(*masks),
            "xor": xor(*masks),
            "hd_mm": lengths.hd,
            "hd95_mm": lengths.hd95,
            "avg_hd_mm": lengths.average,
            "assd_mm": lengths.pooled_average,
            "slice_hd_median_mm": median(by_slice) or 0.0,
            "slice_hd_q3_mm": quartile(by_slice, 3) or 0.0,
            "reference_ml": sizes[0] * pair.grid.voxel_ml,
            "prediction_ml": sizes[1] * pair.grid.voxel_ml,
            "reference_percent": 100 * sizes[0] / max(totals[0], 1),
            "prediction_percent": 100 * sizes[1] / max(totals[1], 1),
        }
        return Score(
            structure, metrics, by_slice, sizes[0] > 0, sizes[1] > 0, anatomy.is_absent(structure)
        )

    notes = []
    for role, masks, content in zip(
        ("reference", "prediction"), (reference, prediction), contents, strict=True
    ):
        if content == "lungs":
            notes.append(f"the {role} has lungs but no lobes")
        elif masks.content == "unclear":
            notes.append(f"labels 1 and 2 of the {role} were read as left lobes")
        if masks.edited:
            notes.append(f"the {role} was edited")
        if masks.ignored:
            notes.append(f"ignored in the {role}: {list_some(masks.ignored, 5)}")
    lobes = [lobe for lobe in LUNG_OF if lobe in (*anatomy.expected, *drawn[0], *drawn[1])]
    scores = {each: score(each) for each in [*lobes * (contents[0] != "lungs"), WHOLE_LUNG]}
    return Comparison(
        scores,
        contents[0],
        contents[1],
        pair.resampled,
        PLANES[axis],
        tuple(notes),
        prediction.edited,
        anatomy,
    )


def _lobes_in(bits: np.ndarray) -> list[Structure]:
    present = np.bitwise_or.reduce(bits, axis=None)
    return [lobe for lobe in LUNG_OF if present & bit_of(lobe)]


def _find_anatomy(
    drawn: list[Structure], declared: Declared, records: tuple[Anatomy, ...]
) -> Anatomy:
    """Find a person's anatomy from the reference's lobes, the user's word, and then the records."""
    middles = [lobe for lobe in (RIGHT_MIDDLE, LEFT_MIDDLE) if lobe in drawn]
    recorded = next((each for each in records if each != Anatomy()), Anatomy())
    whole = Anatomy(declared.situs or (Anatomy.of(middles[:1]) if middles else recorded).situs)
    # A method cannot excuse a miss by calling the lobe absent.
    anatomy = declared.apply_to(whole.without(recorded.absent, drawn))
    if strays := [lobe for lobe in drawn if lobe not in anatomy.structures]:
        raise InputError(
            f"The reference holds a {strays[0].name.lower()}, which contradicts its situs or the "
            "absent parts that were declared. Correct one or the other."
        )
    return anatomy


def prepare_pair(
    reference: Masks, prediction: Masks, *, consensus: bool
) -> tuple[Pair, Content, Content]:
    """Return the voxels that `compare` scores, and what each of the two holds."""
    pair, first, second = settle_content(
        align_masks(reference, prediction), reference.content, prediction.content
    )
    return (_inside_consensus(pair) if consensus else pair), first, second


def _inside_consensus(pair: Pair) -> Pair:
    """Cut the lobes to where both have lung. The lung is not cut, or it would always score 1."""
    both = pair.reference, pair.prediction
    inside = pair.reference & pair.prediction & LUNG_BIT != 0
    left_in_both = np.bitwise_and(*(np.bitwise_or.reduce(bits[inside]) for bits in both))
    # Cutting would erase a missing lobe from the reference too, and so hide the miss.
    uncut = LUNG_BIT | sum(bit_of(lobe) for lobe in LUNG_OF if not left_in_both & bit_of(lobe))
    first, second = (np.where(inside, bits, bits & uncut) for bits in both)
    return replace(pair, reference=first, prediction=second)


class Disagreement(NamedTuple):
    """A map of one structure's errors. `focus` is a RAS point in the largest, if any."""

    labels: Volume
    reference_lung: Volume
    focus: np.ndarray | None


def find_disagreement(
    reference: Masks, prediction: Masks, structure: Structure, *, consensus: bool = False
) -> Disagreement:
    pair, *_ = prepare_pair(reference, prediction, consensus=consensus)
    first, second = (bits & bit_of(structure) != 0 for bits in (pair.reference, pair.prediction))
    labels = first * np.uint8(MISSED) + second * np.uint8(EXTRA)
    wrong = first ^ second
    places = np.argwhere(large_parts(wrong) if wrong.any() else first)
    focus = None
    if len(places):
        # The centre of a curved error lies outside it, so take the voxel nearest to that.
        points = pair.grid.to_ras(places)
        focus = points[np.square(points - points.mean(axis=0)).sum(axis=1).argmin()]
    lung = (pair.reference != 0).astype(np.uint8)
    return Disagreement(Volume(labels, pair.grid), Volume(lung, pair.grid), focus)
