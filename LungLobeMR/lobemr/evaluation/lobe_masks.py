"""One segmentation as it is compared: five lobes and the lung, which may overlap."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from lobemr.anatomy.recognition import WHOLE_LUNG, recognise_structure
from lobemr.anatomy.structures import LOBES, LOBES_OF, Structure
from lobemr.errors import InputError
from lobemr.evaluation.mapping import HOW_TO_MAP, PRESETS, UNSTATED, LabelMapping
from lobemr.images.grid import Grid
from lobemr.images.masks import bounding_box
from lobemr.images.orientation import reorient
from lobemr.images.volume import Volume

STRUCTURES = (*LOBES, WHOLE_LUNG)
LUNG_BIT = 1
LARGEST_LABEL = 65535
# Labels 1 and 2 alone are "unclear": two lungs, or the two left lobes.
Content = Literal["lobes", "lungs", "unclear", "nothing"]


def bit_of(structure: Structure) -> int:
    return 1 << structure.label if structure in LOBES else LUNG_BIT


@dataclass(frozen=True)
class Masks:
    """`bits` has each structure's `bit_of` set; it is cropped from `field`, in CORONAL order."""

    bits: Volume
    field: Grid
    content: Content
    ignored: tuple[str, ...] = ()


class Segment(NamedTuple):
    name: str
    terminology: str
    # Called only for the segments that are lung, of what may be a hundred organs.
    mask: Callable[[], np.ndarray]


def masks_from_labels(labels: Volume, mapping: LabelMapping = UNSTATED) -> Masks:
    whole = reorient(labels)
    inside = _cropped(whole)
    # A NIfTI file that stores scaled integers gives labels such as 2.00002.
    voxels = np.rint(inside.voxels) if inside.voxels.dtype.kind == "f" else inside.voxels
    is_whole = voxels is inside.voxels or np.allclose(inside.voxels, voxels, rtol=0, atol=0.01)
    if not is_whole or voxels.min() < 0 or voxels.max() > LARGEST_LABEL:
        raise InputError(
            f"It holds values other than whole numbers from 0 to {LARGEST_LABEL}, so it is an "
            "image or a probability map. Give the label map."
        )
    voxels = voxels.astype(np.uint16, order="C")
    table = np.zeros(LARGEST_LABEL + 1, np.uint8)
    table[voxels] = 1
    table[0] = 0
    present = np.flatnonzero(table).tolist()
    is_stated = any(key.isdecimal() and meant for key, meant in mapping.meanings.items())
    usual = "255=lung" if present == [255] else PRESETS["lobes"]
    meanings = ({} if is_stated else LabelMapping.parse(usual).meanings) | mapping.meanings
    unknown = [str(label) for label in present if str(label) not in meanings]
    if unknown and not mapping.ignores_others:
        advice = "Give the label map, not the image." if len(unknown) > 200 else HOW_TO_MAP
        raise InputError(f"It holds unknown labels: {listed(unknown)}. {advice}")
    found = {label: meant for label in present if (meant := meanings.get(str(label)))}
    table[:] = 0
    table[list(found)] = [bit_of(structure) | LUNG_BIT for structure in found.values()]
    is_unclear = not is_stated and found and set(found) <= {1, 2}
    content = "unclear" if is_unclear else _content(found.values())
    return Masks(_cropped(inside.with_voxels(table[voxels])), whole.grid, content)


def masks_from_segments(
    segments: Iterable[Segment], grid: Grid, mapping: LabelMapping = UNSTATED
) -> Masks:
    bits = np.zeros(grid.shape, np.uint8)
    names: dict[Structure, str] = {}
    lungs, ignored, any_recognised = [], [], False
    for segment in segments:
        is_stated = (key := segment.name.strip().casefold()) in mapping.meanings
        structure = mapping.meanings[key] if is_stated else recognise_structure(*segment[:2])
        if structure is None:
            ignored.append(segment.name)
            continue
        any_recognised = True
        if not (mask := segment.mask()).any():
            continue
        if structure not in LOBES:
            lungs.append((structure, mask))
        elif structure in names and not is_stated:
            raise InputError(
                f"The segments '{names[structure]}' and '{segment.name}' are both the "
                f"{structure.name.lower()}. Merge them, or delete one."
            )
        else:
            bits |= mask * np.uint8(bit_of(structure) | LUNG_BIT)
            names[structure] = segment.name
    if ignored and not any_recognised:
        raise InputError(
            f"None of its segments is known as a lung or a lobe: {listed(ignored)}. Rename them "
            f"('Left upper lobe'), or state a label mapping such as '{ignored[0]}=LU'."
        )
    for structure, mask in lungs:
        # A lung segment lying over lobes must not hide what they leave out.
        if not any(lobe in names for lobe in LOBES_OF.get(structure, LOBES)):
            bits |= mask
    whole = reorient(Volume(bits, grid))
    content = _content([*names, *(structure for structure, _ in lungs)])
    return Masks(_cropped(whole), whole.grid, content, tuple(ignored))


def listed(names: list[str] | tuple[str, ...], most: int = 12) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def _content(structures: Iterable[Structure]) -> Content:
    found = set(structures)
    return "lobes" if found & set(LOBES) else "lungs" if found else "nothing"


def _cropped(volume: Volume) -> Volume:
    inside = volume.voxels != 0
    return volume.cropped(bounding_box(inside) if inside.any() else (slice(0, 1),) * 3)
