"""Reading a segmentation as one label map in our numbering, with its anatomy."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lobemr.anatomy.anatomy import NOTHING_DECLARED, Anatomy, Declared
from lobemr.anatomy.recognition import recognise_structure
from lobemr.anatomy.sides import has_two_lungs
from lobemr.anatomy.structures import (
    LEFT_LOWER,
    LEFT_MIDDLE,
    LEFT_UPPER,
    LUNG_OF,
    LUNGS,
    RIGHT_LUNG,
    RIGHT_MIDDLE,
    WHOLE_LUNG,
    Structure,
)
from lobemr.errors import InputError
from lobemr.images.image_files import is_image_file, read_volume
from lobemr.images.volume import Volume
from lobemr.labels.label_mapping import HOW_TO_MAP, MOST_LABELS, UNSTATED, LabelMapping
from lobemr.labels.parts import (
    APART,
    Parts,
    naming_file,
    parts_from_labels,
    read_parts,
    read_segments,
)
from lobemr.labels.sidecar import (
    SEG_NRRD,
    describes,
    find_record,
    read_record,
    split_ending,
)


class LabelMap(NamedTuple):
    """`labels` is uint8, and holds no values but those of `anatomy.structures`."""

    labels: Volume
    anatomy: Anatomy


def read_labels(
    path: Path, mapping: LabelMapping = UNSTATED, declared: Declared = NOTHING_DECLARED
) -> LabelMap:
    """Read a label map, a `.seg.nrrd` or a folder of masks, with what its record says of it."""
    record = find_record(path)
    recorded = Anatomy.from_record(record) if record else None
    parts = read_parts(path, mapping)
    # What we wrote ourselves needs no guessing, however its lobes lie.
    if recorded and parts.guessed and path.is_file() and describes(record, path):
        meant = {part.label: part for part in recorded.expected}
        parts = Parts(parts.grid, {meant.get(p.label, p): s for p, s in parts.segments.items()})
    with naming_file(path):
        return join_parts(parts, declared, recorded)


def join_parts(
    parts: Parts, declared: Declared = NOTHING_DECLARED, recorded: Anatomy | None = None
) -> LabelMap:
    """Paint the finest parts into one label map. What is drawn overrules what was recorded."""
    if parts.unclear:
        parts = _settle_lungs_or_lobes(parts, declared, recorded)
    # Many maps number the right lung first, which puts 1 and 2 right of the rest.
    elif parts.guessed and parts.leftward() < -APART:
        raise InputError(
            "Labels 1 and 2 lie on the patient's right. Renumber it as 1 left upper, 2 left "
            f"lower, 3 right upper, 4 right middle, 5 right lower. Or: {HOW_TO_MAP}"
        )
    recorded = recorded or Anatomy()
    drawn = [part for part in parts.segments if parts.mask(part).any()]
    anatomy = declared.apply_to(_find_anatomy(drawn or list(parts.segments), parts, recorded))
    voxels = np.zeros(parts.grid.shape, np.uint8)
    if anatomy.parts == "lung":
        voxels[parts.mask(*drawn)] = 1
        return LabelMap(Volume(voxels, parts.grid), anatomy)
    for part in drawn:
        if part not in (LUNG_OF if anatomy.has_lobes else LUNGS):
            continue
        if part not in anatomy.structures:
            raise InputError(
                f"It holds a {part.name.lower()}, which contradicts the situs or the absent "
                "parts that were declared. Correct one or the other."
            )
        if voxels[mask := parts.mask(part)].any():
            raise InputError(
                f"'{parts.segments[part][0].name}' overlaps another segment. "
                "Subtract one from the other in the Segment Editor."
            )
        voxels[mask] = part.label
    return LabelMap(Volume(voxels, parts.grid), anatomy)


def read_lung_mask(path: Path) -> Volume:
    """Read any mask. Among other organs the lungs and lobes count, or all if none is named so."""
    if not (named := read_segments(path)):
        mask = read_volume(path)
        if mask.voxels.max() >= 10:
            with suppress(InputError):
                return join_parts(parts_from_labels(mask)).labels
        return mask
    grid, segments = named
    lungs = [segment for segment in segments if recognise_structure(*segment[:2])]
    voxels = np.zeros(grid.shape, np.uint8)
    # A value for each keeps the border where the two lungs touch.
    for value, segment in enumerate(lungs or segments, start=1):
        voxels[segment.mask()] = min(value, 255)
    return Volume(voxels, grid)


def holds_labels(path: Path, *, if_unreadable: bool = False) -> bool:
    """Tell whether a file is a segmentation and not an image, by its record, ending or voxels."""
    if not is_image_file(path) or path.stat().st_size == 0:
        return False
    if read_record(path) is not None or split_ending(path)[1] == SEG_NRRD:
        return True
    try:
        values = np.unique(np.nan_to_num(read_volume(path).voxels))
    except InputError:
        return if_unreadable
    return len(values) <= MOST_LABELS and bool(abs(float(values[0])) <= 1)


def _settle_lungs_or_lobes(parts: Parts, declared: Declared, recorded: Anatomy | None) -> Parts:
    """Decide whether labels 1 and 2 are a mask, the two lungs, or the lobes of a lone left lung."""
    absent = declared.absent | (recorded.absent if recorded else set())
    was = recorded.parts if recorded else None
    lungs = Parts(parts.grid, {LUNGS[p.label - 1]: each for p, each in parts.segments.items()})
    if len(parts.segments) == 2:
        if parts.leftward([[LEFT_UPPER], [LEFT_LOWER]]) > APART:
            return lungs
        # Lobes that were ours, unless someone has since made two lungs of them, right one first.
        were_lobes = was == "lobes" and parts.leftward([[LEFT_LOWER], [LEFT_UPPER]]) <= APART
        if were_lobes or RIGHT_LUNG.key in absent:
            return parts
    elif LEFT_UPPER in parts.segments:
        # Of two lungs one was erased, or they were joined.
        if was == "lungs" and not has_two_lungs(Volume(parts.mask(LEFT_UPPER), parts.grid)):
            return lungs
        return Parts(parts.grid, {WHOLE_LUNG: parts.segments[LEFT_UPPER]})
    elif was == "lungs" or "left" in absent:
        return lungs
    elif RIGHT_LUNG.key in absent:
        return parts
    raise InputError(
        "It has no label above 2, but 1 and 2 do not lie where the left and the right lung do. "
        "Renumber them, declare the right lung absent, or give a .seg.nrrd with named segments."
    )


def _find_anatomy(drawn: list[Structure], parts: Parts, recorded: Anatomy) -> Anatomy:
    middles = [lobe for lobe in (RIGHT_MIDDLE, LEFT_MIDDLE) if lobe in drawn]
    if len(middles) > 1:
        raise InputError("It holds a middle lobe on each side. Join one of them to its neighbour.")
    # An empty segment still tells the situs, where nothing else does.
    middles += [lobe for lobe in (RIGHT_MIDDLE, LEFT_MIDDLE) if lobe in parts.segments]
    found = Anatomy(Anatomy.of(middles[:1]).situs if middles else recorded.situs)
    found = found.without(recorded.absent, drawn)
    if set(drawn) & set(LUNG_OF):
        return found
    if not drawn:
        return replace(found, parts=recorded.parts)
    return replace(found, parts="lungs" if set(drawn) & set(LUNGS) else "lung")
