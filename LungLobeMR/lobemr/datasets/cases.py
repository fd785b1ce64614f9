"""One exam of a batch, and the names it goes by."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lobemr.exams.assembly import Frames

MAX_CASES = 100_000
# A word that says what a label map is, and not whose.
ROLE = "(lobes?|lungs?|seg(mentation)?|labels?|masks?|ref(erence)?|gt|manual|pred(iction)?|auto)"
_PORTABLE = re.compile(
    r"(?!(con|prn|aux|nul|com\d|lpt\d)(\.|$))\w([\w .,()+-]{0,60}[\w)])?", re.IGNORECASE
)


@dataclass(frozen=True)
class Case:
    name: str
    path: Path
    lung_mask: Path | None = None
    frames: Frames = None
    series: int | Sequence[int] | None = None
    # Why it cannot be segmented, where that is plain before trying.
    problem: str = ""

    @property
    def folder_name(self) -> str:
        """The name itself if every file system takes it; else a tame and still unique form."""
        if _PORTABLE.fullmatch(self.name):
            return self.name
        digest = hashlib.sha256(self.name.encode(errors="replace")).hexdigest()[:8]
        return re.sub(r"\W+", "_", self.name)[:40] + f"-{digest}"


def uniquely_named(cases: Iterable[Case]) -> list[Case]:
    """A repeated name gets " (2)", " (3)"; on Windows, names that differ in case are repeats."""
    cases = list(cases)
    given = {case.name.casefold() for case in cases}
    repeats: dict[str, int] = {}
    named = []
    for case in cases:
        key = case.name.casefold()
        number = repeats.get(key, 0) + 1
        while number > 1 and f"{key} ({number})" in given:
            number += 1
        repeats[key] = number
        named.append(case if number == 1 else replace(case, name=f"{case.name} ({number})"))
    return named
