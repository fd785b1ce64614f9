"""What the numbers of a label map mean: as the user states it, or by the usual numberings."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from lobemr.anatomy.recognition import recognise_structure
from lobemr.anatomy.structures import LEFT_MIDDLE, LOBES, LUNG_OF, RIGHT_MIDDLE, Structure
from lobemr.errors import InputError

PRESETS = {
    "lobes": ",".join(f"{lobe.label}={lobe.key}" for lobe in LUNG_OF),
    "lungs": "1=left,2=right",
    "totalsegmentator": ",".join(f"{lobe.label + 9}={lobe.key}" for lobe in LOBES)
    + ",other=ignore",
}
HOW_TO_MAP = (
    "State a label mapping, such as '10=LUL,11=LLL,12=RUL,13=RML,14=RLL', '255=lung', "
    "'lobes,6=ignore' or 'totalsegmentator'."
)
# Whole-body label maps have over a hundred values; an image has more.
MOST_LABELS = 128


@dataclass(frozen=True)
class LabelMapping:
    """`meanings` is keyed by number or lower-case segment name; None means "ignore"."""

    meanings: dict[str, Structure | None]

    @classmethod
    def parse(cls, text: str) -> "LabelMapping":
        """Read entries such as "10=LU" between commas or semicolons. They overrule a preset."""
        presets: dict[str, Structure | None] = {}
        meanings: dict[str, Structure | None] = {}
        for entry in filter(None, map(str.strip, re.split("[,;]", text))):
            if entry.lower() in PRESETS:
                presets |= cls.parse(PRESETS[entry.lower()]).meanings
                continue
            key, _, target = (part.strip() for part in entry.rpartition("="))
            key = str(int(key)) if key.isdecimal() else key.casefold()
            structure = recognise_structure(target)
            if not key or (structure is None and target.lower() != "ignore"):
                raise InputError(f"'{entry}' is not a label mapping. {HOW_TO_MAP}")
            if structure and key in ("0", "other"):
                raise InputError(f"'{key}' can only be ignored. Remove '{entry}'.")
            if meanings.setdefault(key, structure) is not structure:
                raise InputError(f"The label mapping gives '{key}' two meanings. Remove one.")
        return cls(presets | meanings)

    @property
    def states_numbers(self) -> bool:
        return any(key.isdecimal() and meant for key, meant in self.meanings.items())

    def interpret(self, numbers: Sequence[int]) -> dict[int, Structure]:
        """Map numbers to their structures, given all numbers but 0 in a label map."""
        unstated = {number for number in numbers if str(number) not in self.meanings}
        usual = {} if self.states_numbers else _guess_numbering(unstated)
        meanings = usual | self.meanings
        unknown = [str(number) for number in numbers if str(number) not in meanings]
        if unknown and "other" not in meanings:
            is_image = len(unknown) > MOST_LABELS
            advice = "Give the label map, not the image." if is_image else HOW_TO_MAP
            raise InputError(f"It holds unknown labels: {list_some(unknown)}. {advice}")
        return {number: meant for number in numbers if (meant := meanings.get(str(number)))}


UNSTATED = LabelMapping({})


def list_some(names: Sequence[str], most: int = 12) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def _guess_numbering(numbers: set[int]) -> dict[str, Structure | None]:
    if numbers == {255}:
        return LabelMapping.parse("255=lung").meanings
    # One of TotalSegmentator's lobes may have been removed.
    if len(numbers & set(range(10, 15))) >= 4 and max(numbers) <= MOST_LABELS:
        return LabelMapping.parse("totalsegmentator").meanings
    ours = LabelMapping.parse("lobes").meanings
    if RIGHT_MIDDLE.label in numbers:
        del ours[str(LEFT_MIDDLE.label)]
    return ours
