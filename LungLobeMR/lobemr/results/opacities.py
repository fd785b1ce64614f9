"""Consolidation and pleural effusion, as the chest model called them or a reader has since.

They are kept as one uint16 volume, so that a file or a node holds all that is known of them. The
decimal digits of a voxel are, from the left: the opacity's number, its kind, its place (1 if the
lung mask had the voxel before any opacity was looked for, plus 2 if the lobes had it when its kind
was last set), and the lobe that it belongs to if it is lung.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from lobemr.anatomy.anatomy import Anatomy
from lobemr.anatomy.structures import LUNGS, Structure
from lobemr.errors import InputError
from lobemr.fissures.kinds import lung_labels
from lobemr.images.resample import resample
from lobemr.images.volume import Volume
from lobemr.results.flags import Flag

Kind = Literal["consolidation", "effusion", "dismissed"]
KINDS: tuple[Kind, ...] = ("consolidation", "effusion", "dismissed")
OPACITY_FLAGS = ("solid-lobe", "fluid")
# An opacity is said to lie in each lobe that holds this share of it.
_NAMED_SHARE = 0.15


@dataclass(frozen=True, eq=False)
class Opacity:
    """One airless region. Consolidation stands for atelectasis too, and is part of its lobes."""

    # From 1. It stays the same through every change.
    number: int
    kind: Kind
    side: Structure
    # Those that it lies in, or would as lung, the main one first. Empty if the labels have none.
    lobes: tuple[Structure, ...]
    ml: float
    # False once a reader has dismissed it, or has erased it from the lobes.
    flagged: bool
    # Its voxels, as indices into the labels' array.
    at: tuple[np.ndarray, ...]

    def describe(self) -> str:
        """Name it for a list, as in "Consolidation, RML, 85 ml"."""
        where = " and ".join(lobe.abbreviation for lobe in self.lobes)
        if self.kind == "effusion" or not where:
            where = self.side.key
        name = "Pleural effusion" if self.kind == "effusion" else self.kind.capitalize()
        return f"{name}, {where}, {self.ml:.0f} ml"


def encode_opacities(
    numbers: np.ndarray,
    is_effusion: np.ndarray,
    outlined: np.ndarray,
    inside: np.ndarray,
    lobes: np.ndarray,
) -> np.ndarray:
    """Pack the digits of each voxel. In a lung without lobes, `lobes` holds its UNDIVIDED label."""
    codes = 1000 * numbers.astype(int) + 100 * (1 + is_effusion) + 10 * (outlined + 2 * inside)
    return (codes + lobes).astype(np.uint16)


def list_opacities(opacities: Volume, labels: Volume, anatomy: Anatomy) -> tuple[Opacity, ...]:
    """List the opacities as they stand with these labels.

    An effusion that was since drawn into the lobes is consolidation, and consolidation that was
    erased from them is dismissed.
    """
    every = resample(opacities, labels.grid, linear=False).voxels
    everywhere = np.nonzero(every)
    numbers, found = every[everywhere] // 1000, []
    for number in np.unique(numbers).tolist():
        at = tuple(axis[numbers == number] for axis in everywhere)
        codes, present = every[at], labels.voxels[at]
        side = max(LUNGS, key=lambda lung: np.isin(codes % 10, lung_labels(lung)).sum())
        if anatomy.is_absent(side):
            continue
        kind, inside = KINDS[codes[0] // 100 % 10 - 1], present > 0
        erased = np.mean(_was_inside(codes) & ~inside) > 0.5
        if kind == "effusion" and np.mean(inside & ~_was_inside(codes)) > 0.5:
            kind = "consolidation"
        elif kind == "consolidation" and erased:
            kind = "dismissed"
        shares = np.bincount(np.where(inside, present, codes % 10), minlength=10) / len(codes)
        lobes = sorted(anatomy.lobes_of(side), key=lambda lobe: -shares[lobe.label])
        named = [lobe for lobe in lobes if anatomy.has_lobes and shares[lobe.label] > _NAMED_SHARE]
        ml, flagged = len(codes) * labels.grid.voxel_ml, kind != "dismissed" and not erased
        found.append(Opacity(number, kind, side, tuple(named), ml, flagged, at))
    return tuple(found)


def flag_opacities(opacities: Sequence[Opacity], labels: Volume) -> Iterator[Flag]:
    """Flag each opacity that stands, and say whether the lobes hold it."""
    for one in (one for one in opacities if one.flagged):
        lung, inside = one.side.name.lower(), np.mean(labels.voxels[one.at] > 0) > 0.5
        counted = "counted as lung" if inside else "not counted as lung"
        if one.kind == "effusion":
            message = f"A pleural effusion of {one.ml:.0f} ml seems to lie beside the {lung}"
            yield Flag("fluid", f"{message}, and is {counted}. Check that it is not consolidation.")
            continue
        where = " and ".join(lobe.name.lower() for lobe in one.lobes) or lung
        # An effusion lies where a lower lobe does, and can have much the same border.
        rival = ", and that it is not a pleural effusion" * ("lower" in where or not one.lobes)
        yield Flag(
            "solid-lobe",
            f"The {where} {'seem' if one.lobes[1:] else 'seems'} to hold {one.ml:.0f} ml of "
            f"consolidation or atelectasis, which is {counted}. Check its border{rival}.",
        )


def change_opacity(
    opacities: Volume, labels: Volume, anatomy: Anatomy, number: int, kind: Kind
) -> tuple[Volume, Volume]:
    """Give one opacity another kind. Return the opacities and the labels, changed only within it.

    Consolidation joins the lobes and an effusion leaves them. Where an opacity is dismissed, the
    lung mask is again what it was before any was looked for.
    """
    listed = {one.number: one for one in list_opacities(opacities, labels, anatomy)}
    if number not in listed or kind not in KINDS:
        raise InputError(f"Choose a listed opacity, and one of {', '.join(KINDS)} for it.")
    at, voxels = listed[number].at, labels.voxels.copy()
    every = resample(opacities, labels.grid, linear=False).voxels.copy()
    codes, inside = every[at], voxels[at] > 0
    outlined = codes // 10 % 2 == 1
    lobes = _find_lobes(listed[number], codes, labels, anatomy)
    if kind == "dismissed":
        # A voxel that a reader has added or erased stays so.
        inside = np.where(inside == _was_inside(codes), outlined, inside)
    else:
        inside[:] = kind == "consolidation"
    voxels[at] = lobes * inside
    remembered = lobes if anatomy.has_lobes else codes % 10
    every[at] = 1000 * number + 100 * (KINDS.index(kind) + 1) + 10 * (outlined + 2 * inside)
    every[at] += remembered.astype(np.uint16)
    return labels.with_voxels(every), labels.with_voxels(voxels)


def _was_inside(codes: np.ndarray) -> np.ndarray:
    return codes // 10 % 10 >= 2


def _find_lobes(one: Opacity, codes: np.ndarray, labels: Volume, anatomy: Anatomy) -> np.ndarray:
    """Find the label that each voxel of an opacity has, or would have as lung."""
    present = labels.voxels[one.at]
    if not anatomy.has_lobes:
        return np.where(present > 0, present, one.side.label if anatomy.parts == "lungs" else 1)
    own = [lobe.label for lobe in anatomy.lobes_of(one.side)]
    lobes = np.where(present > 0, present, codes % 10)
    # The lobe that the models gave it may since have been declared absent.
    if (lost := (present == 0) & ~np.isin(lobes, own)).any():
        from lobemr.fissures.borders import continue_lobes  # Slow to import.

        grown = continue_lobes(labels, one.side, labels.grid.to_ras(np.transpose(one.at)[lost]))
        lobes[lost] = own[-1] if grown is None else grown
    return lobes
