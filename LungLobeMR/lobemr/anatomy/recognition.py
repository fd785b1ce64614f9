"""Which lung or lobe a segment is, from its terminology or its name."""

import re

from lobemr.anatomy.structures import (
    LEFT,
    LEFT_LOWER,
    LEFT_LUNG,
    LEFT_MIDDLE,
    LEFT_UPPER,
    LUNG_OF,
    LUNGS,
    RIGHT,
    RIGHT_LOWER,
    RIGHT_LUNG,
    RIGHT_MIDDLE,
    RIGHT_UPPER,
    WHOLE_LUNG,
    Structure,
)
from lobemr.errors import InputError

_BY_CODES = {
    (structure.code.value, structure.modifier.value if structure.modifier else ""): structure
    for structure in (*LUNG_OF, *LUNGS, WHOLE_LUNG)
} | {(RIGHT_MIDDLE.code.value, RIGHT.value): RIGHT_MIDDLE, (WHOLE_LUNG.code.value, ""): WHOLE_LUNG}
# SNOMED CT also has concepts with the side built in.
_BY_CODES |= {
    (code, modifier): structure
    for code, side, structure in [
        ("44714003", LEFT, LEFT_UPPER),
        ("41224006", LEFT, LEFT_LOWER),
        ("42400003", RIGHT, RIGHT_UPPER),
        ("266005", RIGHT, RIGHT_LOWER),
        ("44029006", LEFT, LEFT_LUNG),
        ("3341006", RIGHT, RIGHT_LUNG),
    ]
    for modifier in ("", side.value)
}

_SPELLINGS = {
    "left": "left l lt",
    "right": "right r rt",
    "upper": "upper superior",
    "middle": "middle mid",
    "lower": "lower inferior",
    "lung": "lung lungs wholelung",
    "lobe": "lobe",
    "": "of the whole both total entire mask seg segment segmentation label",
}
_MEANINGS = {word: {meaning} for meaning, words in _SPELLINGS.items() for word in words.split()}
_MEANINGS |= {f"{side}lung": {side, "lung"} for side in ("left", "right")}
_MEANINGS |= {
    abbreviation: set(lobe.name.lower().split())
    for lobe in LUNG_OF
    for abbreviation in (lobe.key.lower(), f"{lobe.key.lower()}l")
}
_BY_WORDS = {
    frozenset(structure.name.lower().split()[:-1]): structure for structure in (*LUNG_OF, *LUNGS)
} | {frozenset({"middle"}): RIGHT_MIDDLE}


def recognise_structure(name: str, terminology: str | None = None) -> Structure | None:
    """Return the lobe, lung or WHOLE_LUNG that a segment stands for, or None.

    Raises InputError if the name says one structure and the terminology another.
    """
    named, coded = _from_name(name), _from_terminology(terminology or "")
    if named is None or coded is None or named is coded:
        return named or coded
    # A lobe cut from a copy of a lung keeps the lung's terminology.
    # The left middle lobe's code says no more than "a left lobe".
    if coded is WHOLE_LUNG or LUNG_OF.get(named) is (LEFT_LUNG if coded is LEFT_MIDDLE else coded):
        return named
    if named is WHOLE_LUNG and coded in LUNGS and name.strip().lower() == "lung":
        return coded
    raise InputError(
        f"The segment named '{name}' has the terminology of the {coded.name.lower()}. "
        "Correct its name, or its terminology (double-click its colour in Slicer)."
    )


def _from_terminology(entry: str) -> Structure | None:
    # Fields 2 and 3 are the type and its modifier, each as scheme^value^meaning.
    codes = [field.split("^") for field in entry.split("~")[2:4]]
    if len(codes) != 2 or any(len(code) != 3 for code in codes):
        return None
    return _BY_CODES.get((codes[0][1], codes[1][1]))


def _from_name(name: str) -> Structure | None:
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    # One foreign word is enough: "right upper lobe tumour" is no lobe.
    if not all(word in _MEANINGS for word in words):
        return None
    meanings = {meaning for word in words for meaning in _MEANINGS[word]} - {""}
    if meanings == {"lung"}:
        return WHOLE_LUNG
    found = _BY_WORDS.get(frozenset(meanings - {"lung", "lobe"}))
    if found not in LUNGS or name.strip().lower() in ("left", "right"):
        return found
    # "Left lobe" is the liver's, and "L1" a vertebra.
    return found if "lung" in meanings and "lobe" not in meanings else None
