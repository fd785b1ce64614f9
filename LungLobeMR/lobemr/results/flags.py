"""Reasons to doubt a result. A flag asks for a look; it changes no voxel."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from lobemr.anatomy.anatomy import Anatomy
from lobemr.anatomy.orientation_check import contradicted_axes, lies_on_its_back
from lobemr.images.masks import bounding_box
from lobemr.images.volume import Volume
from lobemr.results.measures import count_lung_slices, find_cut_edges, has_gap, measure_volumes

# How much each flag weighs when results are sorted by doubt.
WEIGHTS = {
    "orientation": 8,
    "low-certainty": 6,
    "missing-lobe": 5,
    "missing-lung": 5,
    "empty-slice": 5,
    "fragmented-lobe": 3,
    "fragmented-lung": 3,
    "odd-shares": 2,
    "cut-off": 2,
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
    """List all that is doubtful about a label map, the gravest first."""
    if not labels.voxels.any():
        return (Flag("missing-lung", "The segmentation is empty."),)
    slices = count_lung_slices(labels)
    flags = [
        *findings,
        *_check_orientation(labels, anatomy, plane_overruled),
        *_check_coverage(labels, anatomy, slices, plane_overruled),
        *_check_parts(labels, anatomy, whole=slices >= MIN_SLICES),
    ]
    if lung_certainty is not None and lung_certainty < MIN_CERTAINTY:
        message = f"The network is unsure of the lung ({lung_certainty:.2f}). Check the outline."
        flags.append(Flag("low-certainty", message))
    return tuple(sorted(flags, key=lambda flag: -WEIGHTS.get(flag.code, 0)))


def flag_codes(flags: Sequence[Flag]) -> str:
    """Join the codes for a table's cell. Spaces, since some spreadsheets split at semicolons."""
    return " ".join(dict.fromkeys(flag.code for flag in flags))


def _check_orientation(labels: Volume, anatomy: Anatomy, plane_overruled: bool) -> Iterator[Flag]:
    if plane_overruled:
        yield Flag(
            "orientation",
            "The header says this slice is axial, but it was read as the coronal picture it "
            "appears to be. Check left and right.",
        )
        return
    if anatomy.parts == "lung":
        return
    labels = anatomy.sides(labels)
    if lies_on_its_back(labels):
        yield Flag(
            "orientation",
            "The lungs' shape says that the header exchanges head-foot and front-back, as when "
            "coronal slices are saved as axial. The lobes follow the header and are then wrong.",
        )
    elif axes := contradicted_axes(labels):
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
        yield Flag("cut-off", f"The field of view cuts off lung{where}, so volumes are too small.")
    if has_gap(labels):
        yield Flag("empty-slice", "A slice within the lungs holds none, so volumes are too small.")
    if slices < MIN_SLICES:
        count = "one slice holds" if slices == 1 else f"{slices} slices hold"
        guess = ", too few to place fissures" if anatomy.has_lobes else ""
        yield Flag("few-slices", f"Only {count} lung{guess}. Volumes are of what was imaged.")


def _check_parts(labels: Volume, anatomy: Anatomy, *, whole: bool) -> Iterator[Flag]:
    """Shares and connections mean little in a few slices, so they need a `whole` lung."""
    kind = "lobe" if anatomy.has_lobes else "lung"
    for entry in measure_volumes(labels, anatomy):
        name = entry.structure.name.lower()
        if entry.ml == 0:
            yield Flag(f"missing-{kind}", f"The {name} is missing.")
        elif whole and entry.structure.key in USUAL_SHARE_PERCENT:
            stray = _stray_percent(labels.voxels == entry.structure.label)
            if stray > MAX_STRAY_PERCENT:
                message = f"The {name} is in pieces: {stray:.0f}% lies apart from the largest."
                yield Flag(f"fragmented-{kind}", message)
            low, high = USUAL_SHARE_PERCENT[entry.structure.key]
            if not low <= entry.share_percent <= high:
                yield Flag(
                    "odd-shares",
                    f"The {name} is {entry.share_percent:.1f}% of the lung volume; "
                    f"{low} to {high}% is usual in adults.",
                )


def _stray_percent(mask: np.ndarray) -> float:
    mask = mask[bounding_box(mask)]
    pieces, _ = ndimage.label(mask, np.ones((3, 3, 3)))
    sizes = np.bincount(pieces[mask])
    return float(100 * (1 - sizes.max() / sizes.sum()))
