"""A user's statement of what label numbers or segment names mean."""

import re
from dataclasses import dataclass

from lobemr.anatomy.recognition import recognise_structure
from lobemr.anatomy.structures import LOBES, Structure
from lobemr.errors import InputError

PRESETS = {
    "lobes": ",".join(f"{lobe.label}={lobe.key}" for lobe in LOBES),
    "lungs": "1=lung,2=lung",
    "totalsegmentator": ",".join(f"{lobe.label + 9}={lobe.key}" for lobe in LOBES)
    + ",other=ignore",
}
HOW_TO_MAP = (
    "State a label mapping, such as '10=LU,11=LL,12=RU,13=RM,14=RL', '255=lung', "
    "'lobes,6=ignore' or 'totalsegmentator'."
)


@dataclass(frozen=True)
class LabelMapping:
    """`meanings` is keyed by number or lower-case segment name; None means "ignore"."""

    meanings: dict[str, Structure | None]

    @classmethod
    def parse(cls, text: str) -> "LabelMapping":
        """From entries such as "10=LU" or a preset's name, between commas or semicolons."""
        entries = re.split("[,;]", text)
        expanded = ",".join(PRESETS.get(entry.strip().lower(), entry) for entry in entries)
        meanings: dict[str, Structure | None] = {}
        for entry in filter(str.strip, expanded.split(",")):
            key, _, target = (part.strip() for part in entry.rpartition("="))
            key = str(int(key)) if key.isdecimal() else key.casefold()
            structure = recognise_structure(target)
            if not key or (structure is None and target.lower() != "ignore"):
                raise InputError(f"'{entry.strip()}' is no label mapping. {HOW_TO_MAP}")
            if structure and key in ("0", "other"):
                raise InputError(f"'{key}' can only be ignored. Remove '{entry.strip()}'.")
            if meanings.setdefault(key, structure) is not structure:
                raise InputError(f"The label mapping gives '{key}' two meanings. Remove one.")
        return cls(meanings)

    @property
    def ignores_others(self) -> bool:
        return "other" in self.meanings


UNSTATED = LabelMapping({})
