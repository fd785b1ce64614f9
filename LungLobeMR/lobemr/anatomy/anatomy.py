"""Which lobes one person has, and so what the values of their label map mean."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, cast

import numpy as np

from lobemr.anatomy.recognition import recognise_structure
from lobemr.anatomy.structures import (
    LEFT_MIDDLE,
    LOBES_BY_SITUS,
    LUNG_OF,
    LUNGS,
    RIGHT_MIDDLE,
    WHOLE_LUNG,
    Structure,
)
from lobemr.errors import InputError
from lobemr.images.volume import Volume

Situs = Literal["usual", "inversus"]
# Records and tables store situs solitus as "usual". People read, and may type, these names.
SITUS_NAMES: dict[Situs, str] = {"usual": "solitus", "inversus": "inversus"}
SITUS_CHOICES = ("auto", *SITUS_NAMES.values())
_SITUS_OF_MIDDLE: dict[str, Situs] = {RIGHT_MIDDLE.key: "usual", LEFT_MIDDLE.key: "inversus"}


@dataclass(frozen=True)
class Anatomy:
    """The structures in one label map. `Anatomy()` is the usual five lobes.

    `absent` holds the keys of lobes or lungs that were removed. `parts` is what the labels tell
    apart: "lobes", the two "lungs", or nothing but "lung".
    """

    situs: Situs = "usual"
    absent: frozenset[str] = frozenset()
    parts: Literal["lobes", "lungs", "lung"] = "lobes"

    def __post_init__(self) -> None:
        if strangers := set(self.absent) - {part.key for part in (*self._lobes, *LUNGS)}:
            short = {lobe.key: lobe.abbreviation for lobe in LUNG_OF}
            raise InputError(
                f"{', '.join(short.get(key, key) for key in sorted(strangers))} cannot be absent: "
                f"in situs {SITUS_NAMES[self.situs]}, the lobes are "
                f"{', '.join(lobe.abbreviation for lobe in self._lobes)}."
            )
        # A lung without lobes is an absent lung, and is always written so.
        absent = set(self.absent)
        for lung in LUNGS:
            lobes = {lobe.key for lobe in self._lobes if LUNG_OF[lobe] == lung}
            if lung.key in absent or lobes <= absent:
                absent = absent - lobes | {lung.key}
        if absent >= {lung.key for lung in LUNGS}:
            raise InputError("Both lungs are declared absent. Name only what was removed.")
        object.__setattr__(self, "absent", frozenset(absent))

    @classmethod
    def of(cls, structures: "Anatomy | Sequence[Structure]") -> "Anatomy":
        """Return the anatomy that has just these structures."""
        if isinstance(structures, Anatomy):
            return structures
        if WHOLE_LUNG.key in (part.key for part in structures):
            return cls(parts="lung")
        whole = cls(
            "inversus" if LEFT_MIDDLE in structures else "usual",
            parts="lungs" if set(structures) <= set(LUNGS) else "lobes",
        )
        return replace(whole, absent=frozenset(p.key for p in set(whole.expected) - {*structures}))

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Anatomy":
        """Read a result's record. One without `anatomy` has five lobes or two lungs."""
        if stored := record.get("anatomy"):
            # People do type into it.
            declared = Declared.parse(stored.get("situs"), stored.get("absent") or ())
            return declared.apply_to(cls(parts=stored.get("parts", "lobes")))
        return cls(parts="lungs" if len(record.get("volumes", ())) == len(LUNGS) else "lobes")

    def to_record(self) -> dict[str, Any]:
        """Build the entry to merge into a record."""
        return {
            "anatomy": {"situs": self.situs, "absent": sorted(self.absent), "parts": self.parts}
        }

    @property
    def has_lobes(self) -> bool:
        return self.parts == "lobes"

    @property
    def expected(self) -> tuple[Structure, ...]:
        """The rows of a table: every structure, absent or not, left before right, top down."""
        undivided = (replace(WHOLE_LUNG, label=1),)
        return {"lobes": self._lobes, "lungs": LUNGS, "lung": undivided}[self.parts]

    @property
    def structures(self) -> tuple[Structure, ...]:
        """The structures that the label map holds: `expected` less the absent ones."""
        return tuple(part for part in self.expected if not self.is_absent(part))

    @property
    def lungs(self) -> tuple[Structure, ...]:
        return tuple(lung for lung in LUNGS if not self.is_absent(lung))

    def lobes_of(self, lung: Structure) -> tuple[Structure, ...]:
        """List the lobes that this lung still has, from the top down."""
        return tuple(p for p in self._lobes if LUNG_OF[p] == lung and not self.is_absent(p))

    def is_absent(self, structure: Structure) -> bool:
        return bool({structure.key, LUNG_OF.get(structure, structure).key} & self.absent)

    def without(self, absent: frozenset[str], drawn: Iterable[Structure]) -> "Anatomy":
        """Mark as absent those of the keys that this situs has, and in which nothing is drawn."""
        empty = {part.key for part in (*self._lobes, *LUNGS)}
        empty -= {each.key for part in drawn for each in (part, LUNG_OF.get(part, part))}
        return replace(self, absent=absent & empty)

    def sides(self, labels: Volume) -> Volume:
        """Relabel lobes as their lungs, 1 left and 2 right."""
        if not self.has_lobes:
            return labels
        table = np.zeros(256, np.uint8)
        table[[lobe.label for lobe in LUNG_OF]] = [lung.label for lung in LUNG_OF.values()]
        return labels.with_voxels(table[labels.voxels])

    def describe(self) -> str:
        """Describe what is unusual, in sentences; empty if nothing is."""
        gone = [part for part in (*LUNGS, *self._lobes) if part.key in self.absent]
        mirrored = ["Situs inversus."] * (self.situs == "inversus")
        return " ".join([*mirrored, *(f"The {part.name.lower()} is absent." for part in gone)])

    @property
    def _lobes(self) -> tuple[Structure, ...]:
        return LOBES_BY_SITUS[self.situs]


@dataclass(frozen=True)
class Declared:
    """What the user has said of a person's anatomy. A `situs` of None is to be found out."""

    situs: Situs | None = None
    absent: frozenset[str] = frozenset()

    @classmethod
    def parse(cls, situs: str | None = None, absent: str | Iterable[str] = "") -> "Declared":
        """Read `--situs` and `--absent`, or the cells of a list. Empty text declares nothing."""
        word = (situs or "").strip().lower().removeprefix("situs").strip() or "auto"
        word = {"solitus": "usual", "normal": "usual"}.get(word, word)
        if word not in ("auto", *SITUS_NAMES):
            raise InputError(f"The situs is auto, solitus or inversus, not '{situs}'.")
        keys = frozenset(_parse_absent(absent if isinstance(absent, str) else ",".join(absent)))
        # Naming a middle lobe says which lung had three.
        implied = next((side for key, side in _SITUS_OF_MIDDLE.items() if key in keys), None)
        declared = cls(implied if word == "auto" else cast(Situs, word), keys)
        declared.apply_to(Anatomy())
        return declared

    def apply_to(self, found: Anatomy) -> Anatomy:
        """Overrule the situs that was found, and add the absent parts."""
        return Anatomy(self.situs or found.situs, found.absent | self.absent, found.parts)


def _parse_absent(text: str) -> Iterable[str]:
    for entry in filter(None, map(str.strip, re.split(r"[,;+/&]|\band\b", text))):
        if entry.lower() in ("none", "no", "-"):
            continue
        # "RM RL" are two lobes, and "right middle lobe" is one.
        for name in [entry] if recognise_structure(entry) else entry.split():
            structure = recognise_structure(name)
            if structure is None or structure is WHOLE_LUNG:
                raise InputError(
                    f"'{entry}' is not a lobe or a lung. Name what is absent as "
                    f"{', '.join(lobe.abbreviation for lobe in LUNG_OF)}, left or right."
                )
            yield structure.key


NOTHING_DECLARED = Declared()
