"""Reasons to check a result. A flag asks for a look; it changes no voxel."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from lobemr.anatomy.anatomy import Anatomy
from lobemr.anatomy.orientation_check import contradicted_axes, lies_on_its_back
from lobemr.anatomy.structures import LUNG_OF, LUNGS
from lobemr.exams.exam import Exam
from lobemr.exams.stacking import normal_of
from lobemr.images.masks import bounding_box
from lobemr.images.orientation import reorient
from lobemr.images.volume import Volume
from lobemr.results.measures import count_lung_slices, find_cut_edges, has_gap, measure_volumes

# How much each flag weighs when results are sorted for review.
WEIGHTS = {
    **dict.fromkeys(("orientation", "odd-size", "situs-contradicted", "absent-contradicted"), 8),
    **dict.fromkeys(("situs-inversus", "function-failed"), 7),
    **dict.fromkeys(("low-certainty", "solid-lobe", "fluid"), 6),
    **dict.fromkeys(("missing-lobe", "missing-lung", "empty-slice", "wide-gap"), 5),
    "function-limited": 4,
    **dict.fromkeys(("fragmented-lobe", "fragmented-lung", "situs-unknown", "small-lung"), 3),
    **dict.fromkeys(("odd-shares", "cut-off", "no-data"), 2),
    "few-slices": 1,
}
# Percentiles 0.5 and 99.5, rounded outward, of 280 adults in the TotalSegmentator dataset.
USUAL_SHARE_PERCENT = {
    "LU": (14, 37),
    "LL": (9, 32),
    "RU": (11, 33),
    "RM": (3, 16),
    "RL": (11, 34),
    "left": (33, 56),
    "right": (44, 67),
}
# The share of the lung with two lobes, which most lobectomies on either side take out of range.
_UNOPERATED_PERCENT = (40, 52)
_MIRROR_IMAGE = {"LU": "RU", "LM": "RM", "LL": "RL", "RU": "LU", "RL": "LL"}
_MIRROR_IMAGE |= {"left": "right", "right": "left"}
# From a premature baby's lungs to a very tall man's at a full breath.
POSSIBLE_ML = (20, 9500)
MAX_WIDTH_MM = 400
# Five slices across an adult's lungs lie closer than this.
MAX_STEP_MM = 45
MIN_SLICES = 5
MIN_CERTAINTY = 0.9
MAX_STRAY_PERCENT = 10


@dataclass(frozen=True)
class Flag:
    """`code` is a key of WEIGHTS, for tables; `message` is for the reader."""

    code: str
    message: str


def find_flags(
    labels: Volume,
    anatomy: Anatomy,
    lung_certainty: float | None = None,
    plane_overruled: bool = False,
    findings: Sequence[Flag] = (),
) -> tuple[Flag, ...]:
    """List all that is uncertain about a label map, the gravest first."""
    if not labels.voxels.any():
        return (Flag("missing-lung", "The segmentation is empty."),)
    slices = count_lung_slices(labels)
    coverage = list(_check_coverage(labels, anatomy, slices, plane_overruled))
    whole = not any(flag.code in ("cut-off", "few-slices") for flag in coverage)
    flags = [
        *findings,
        *_check_orientation(labels, anatomy, plane_overruled, findings),
        *coverage,
        *_check_size(labels, whole=slices >= MIN_SLICES),
        *_check_parts(labels, anatomy, whole=whole),
    ]
    if whole and anatomy.has_lobes and not anatomy.absent:
        flags += _check_balance(labels, anatomy, findings)
    if lung_certainty is not None and lung_certainty < MIN_CERTAINTY:
        message = f"The network is unsure of the lung mask ({lung_certainty:.2f}). Check it."
        flags.append(Flag("low-certainty", message))
    return tuple(sorted(flags, key=lambda flag: -WEIGHTS.get(flag.code, 0)))


def find_exam_flags(exam: Exam) -> tuple[Flag, ...]:
    """Flag a gap between the acquired slices, which the evenly spaced stack no longer shows."""
    normal = normal_of(exam.films[0].grid)
    steps = np.diff(sorted(film.grid.affine[:3, 3] @ normal for film in exam.films))
    # A skipped slice counts too, unless the slices are so thin that no fissure is lost in it.
    if steps.size and steps.max() > np.clip(1.8 * np.median(steps), 20, MAX_STEP_MM):
        message = (
            f"Two neighbouring slices lie {steps.max():.0f} mm apart. What lies between them is "
            "a guess. Check that the exam is complete."
        )
        return (Flag("wide-gap", message),)
    return ()


def describe_coverage(flags: Sequence[Flag]) -> str:
    """How much of the lung the exam covered, for a table's cell: "whole" or "in part"."""
    partial = {"cut-off", "few-slices", "empty-slice", "wide-gap", "no-data"}
    return "in part" if any(flag.code in partial for flag in flags) else "whole"


def flag_codes(flags: Sequence[Flag]) -> str:
    """Join the codes for a table's cell. Spaces, since some spreadsheets split at semicolons."""
    return " ".join(dict.fromkeys(flag.code for flag in flags))


def _check_orientation(
    labels: Volume, anatomy: Anatomy, plane_overruled: bool, findings: Sequence[Flag]
) -> Iterator[Flag]:
    if anatomy.situs == "inversus":
        yield Flag(
            "situs-inversus",
            "The lobes are those of situs inversus, with three on the patient's left. A header "
            "that exchanges left and right looks the same: check the side of the heart.",
        )
    if plane_overruled:
        yield Flag(
            "orientation",
            "The header says this slice is axial, but it was read as the coronal picture it "
            "appears to be. Check left and right.",
        )
        return
    labels = anatomy.sides(labels)
    # The templates are of two lungs.
    if not all((labels.voxels == lung.label).any() for lung in LUNGS):
        return
    # An effusion makes a right lung as small as a left one.
    has_fluid = any(flag.code == "fluid" for flag in findings)
    expected = ["left-right"] * (anatomy.situs == "inversus" or has_fluid)
    if lies_on_its_back(labels):
        yield Flag(
            "orientation",
            "The lungs' shape says that the header exchanges head-foot and front-back, as when "
            "coronal slices are saved as axial. The lobes follow the header and are then wrong.",
        )
    elif axes := [axis for axis in contradicted_axes(labels) if axis not in expected]:
        causes = "a wrong header, or situs inversus" if "left-right" in axes else "a wrong header"
        yield Flag(
            "orientation",
            f"The lungs' shape contradicts the header's {' and '.join(axes)} direction "
            f"({causes}?). The labels follow the header; nothing was flipped.",
        )


def _check_coverage(
    labels: Volume, anatomy: Anatomy, slices: int, plane_overruled: bool
) -> Iterator[Flag]:
    if edges := find_cut_edges(labels):
        where = "" if plane_overruled else f" ({', '.join(edges)})"
        yield Flag(
            "cut-off",
            f"The lung was covered in part: the field of view cuts it off{where}, so volumes are "
            "too small.",
        )
    if has_gap(labels):
        yield Flag("empty-slice", "A slice within the lungs holds none, so volumes are too small.")
    if slices < MIN_SLICES:
        count = "one slice holds" if slices == 1 else f"{slices} slices hold"
        guess = ", too few to place fissures" if anatomy.has_lobes else ""
        yield Flag("few-slices", f"The lung was covered in part: only {count} lung{guess}.")


def _check_size(labels: Volume, *, whole: bool) -> Iterator[Flag]:
    upright = reorient(labels)
    ml = np.count_nonzero(labels.voxels) * labels.grid.voxel_ml
    columns = bounding_box(upright.voxels > 0)[2]
    width = (columns.stop - columns.start) * upright.grid.spacing[2]
    if ml > POSSIBLE_ML[1] or width > MAX_WIDTH_MM or (whole and ml < POSSIBLE_ML[0]):
        spacing = " × ".join(f"{mm:.3g}" for mm in sorted(labels.grid.spacing))
        yield Flag(
            "odd-size",
            f"Lungs of {ml:.0f} ml and {width:.0f} mm across are not a person's. "
            f"Check the voxel spacing in the header, which says {spacing} mm.",
        )


def _check_parts(labels: Volume, anatomy: Anatomy, *, whole: bool) -> Iterator[Flag]:
    """Shares and connections mean little in part of a lung, so they need a `whole` lung."""
    if anatomy.parts == "lung":
        return
    kind = "lobe" if anatomy.has_lobes else "lung"
    volumes = measure_volumes(labels, anatomy)
    filled = {LUNG_OF.get(entry.structure, entry.structure) for entry in volumes if entry.ml}
    for lung in set(anatomy.lungs) - filled:
        yield Flag("missing-lung", f"The {lung.name.lower()} is absent or airless.")
    for entry in volumes:
        part, name = entry.structure, entry.structure.name.lower()
        if entry.ml == 0 and LUNG_OF.get(part) in filled:
            yield Flag("missing-lobe", f"The {name} is missing.")
        if entry.ml == 0 or not whole:
            continue
        if (stray := _stray_percent(labels.voxels == part.label)) > MAX_STRAY_PERCENT:
            message = f"The {name} is in pieces: {stray:.0f}% lies apart from the largest."
            yield Flag(f"fragmented-{kind}", message)
        low, high = USUAL_SHARE_PERCENT[
            _MIRROR_IMAGE[part.key] if anatomy.situs == "inversus" else part.key
        ]
        # What is left after a resection has no usual share.
        if len(filled) == 2 and not anatomy.absent and not low <= entry.share_percent <= high:
            yield Flag(
                "odd-shares",
                f"The {name} is {entry.share_percent:.1f}% of the lung volume; "
                f"{low} to {high}% is usual in adults.",
            )


def _check_balance(labels: Volume, anatomy: Anatomy, findings: Sequence[Flag]) -> Iterator[Flag]:
    """Flag a lung that is as small as after a lobectomy, unless an effusion explains that."""
    sides = anatomy.sides(labels).voxels
    percents = [100 * np.count_nonzero(sides == x.label) / np.count_nonzero(sides) for x in LUNGS]
    for lung, percent in zip(LUNGS, percents, strict=True):
        low, high = _UNOPERATED_PERCENT
        least = low if len(anatomy.lobes_of(lung)) == 2 else 100 - high
        if 0 < percent < least and not any(flag.code == "fluid" for flag in findings):
            yield Flag(
                "small-lung",
                f"The {lung.name.lower()} is only {percent:.0f}% of the lung volume. If a lobe "
                "was removed, declare it absent: all lobes were assumed to be there.",
            )


def _stray_percent(mask: np.ndarray) -> float:
    mask = mask[bounding_box(mask)]
    pieces, _ = ndimage.label(mask, np.ones((3, 3, 3)))
    sizes = np.bincount(pieces[mask])
    return float(100 * (1 - sizes.max() / sizes.sum()))
