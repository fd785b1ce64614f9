"""The lungs and lobes: label values, names, colours and SNOMED CT codes."""

from dataclasses import dataclass
from typing import NamedTuple


class Code(NamedTuple):
    """A SNOMED CT concept."""

    value: str
    meaning: str


ANATOMICAL_STRUCTURE = Code("123037004", "Anatomical Structure")
LEFT = Code("7771000", "Left")
RIGHT = Code("24028007", "Right")
_LUNG = Code("39607008", "Lung")
_UPPER = Code("45653009", "Upper lobe of lung")
_MIDDLE = Code("72481006", "Middle lobe of right lung")
_LOWER = Code("90572001", "Lower lobe of lung")
# Neither Slicer's terminologies nor DICOM's have a left middle lobe.
_ANY_LOBE = Code("31094006", "Lobe of lung")


@dataclass(frozen=True)
class Structure:
    """A lung or a lobe. `key` names it in tables, `name` in Slicer and in messages."""

    label: int
    key: str
    name: str
    colour: tuple[int, int, int]
    code: Code
    modifier: Code | None

    @property
    def abbreviation(self) -> str:
        """The short name for screens and pages, such as "RML". A lung keeps its name."""
        return f"{self.key}L" if self.key.isupper() else self.name

    @property
    def terminology(self) -> str:
        """The entry in the seven-field form that Slicer stores with a segment."""
        category, kind, modifier = (
            f"SCT^{code.value}^{code.meaning}" if code else "^^"
            for code in (ANATOMICAL_STRUCTURE, self.code, self.modifier)
        )
        return (
            "Segmentation category and type - 3D Slicer General Anatomy list"
            f"~{category}~{kind}~{modifier}~Anatomic codes - DICOM master list~^^~^^"
        )


# Okabe and Ito's palette, which colour-blind readers can tell apart.
LEFT_UPPER = Structure(1, "LU", "Left upper lobe", (230, 159, 0), _UPPER, LEFT)
LEFT_LOWER = Structure(2, "LL", "Left lower lobe", (204, 121, 167), _LOWER, LEFT)
RIGHT_UPPER = Structure(3, "RU", "Right upper lobe", (86, 180, 233), _UPPER, RIGHT)
RIGHT_MIDDLE = Structure(4, "RM", "Right middle lobe", (240, 228, 66), _MIDDLE, None)
RIGHT_LOWER = Structure(5, "RL", "Right lower lobe", (0, 158, 115), _LOWER, RIGHT)
LEFT_MIDDLE = Structure(6, "LM", "Left middle lobe", RIGHT_MIDDLE.colour, _ANY_LOBE, LEFT)
LEFT_LUNG = Structure(1, "left", "Left lung", (213, 94, 0), _LUNG, LEFT)
RIGHT_LUNG = Structure(2, "right", "Right lung", (0, 114, 178), _LUNG, RIGHT)
# Both lungs as one segment. It is in no label map's numbering, hence label 0.
WHOLE_LUNG = Structure(
    0, "lung", "Whole lung", (150, 150, 150), _LUNG, Code("51440002", "Right and left")
)

# The usual five, which the networks learn. For a patient's labels, ask their `Anatomy`.
LOBES = (LEFT_UPPER, LEFT_LOWER, RIGHT_UPPER, RIGHT_MIDDLE, RIGHT_LOWER)
LUNGS = (LEFT_LUNG, RIGHT_LUNG)
LOBES_OF = {LEFT_LUNG: LOBES[:2], RIGHT_LUNG: LOBES[2:]}
LOBES_BY_SITUS = {
    "usual": LOBES,
    "inversus": (LEFT_UPPER, LEFT_MIDDLE, LEFT_LOWER, RIGHT_UPPER, RIGHT_LOWER),
}
# Every lobe that anyone can have, in the order of tables.
LUNG_OF = dict.fromkeys((LEFT_UPPER, LEFT_MIDDLE, LEFT_LOWER), LEFT_LUNG) | dict.fromkeys(
    (RIGHT_UPPER, RIGHT_MIDDLE, RIGHT_LOWER), RIGHT_LUNG
)

# Index with a lobe label to get its lung's label.
LUNG_LABEL_OF_LOBE = (0, 1, 1, 2, 2, 2)
