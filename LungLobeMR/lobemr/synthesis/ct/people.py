"""Which scans are of one person, and what that person is used for."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable

from lobemr.synthesis.pusterla.manifest import Member

# Pusterla's shares.
SHARES = {"train": 0.7, "validate": 0.15, "test": 0.15}
_NUMBERED_PERSON = re.compile(
    r"(.*[\W_])??(sub-[a-z\d]+|(patient|pat|subject|subj|sub|case|p)[-_ ]?\d+(?![\d.]|[-_]\d{3,}))"
)
_BEFORE_A_VISIT = re.compile(
    r".*?\d(?=[-_ ]+(scan|visit|ses|study|series|time|tp?\d|v\d|baseline|follow|fu|pre|post|insp"
    r"|exp|(19|20)\d\d-?[01]\d-?[0-3]\d(?!\d)))"
)
_NO_ID = re.compile(r"(anon[a-z]*|unknown|none|n/?a|removed|patient|[\W_0]*)", re.IGNORECASE)


def person_marks(name: str, subject: str, patient_id: str, digest: str) -> list[str]:
    """Scans that share any of these are of one person. They are hashed, as they are stored.

    A `subject` that the user gives overrules the name and the patient ID, but the very same
    voxels are always the same person.
    """
    clues = [subject or person_in(name)]
    if not subject and not _NO_ID.fullmatch(patient_id):
        clues.append(patient_id)
    return [digest, *(hashed(clue.strip().casefold()) for clue in clues)]


def person_in(name: str) -> str:
    """ "p07" of "P07_visit2"; the whole name if it shows no such pattern."""
    name = name.casefold()
    found = _BEFORE_A_VISIT.match(name) or _NUMBERED_PERSON.match(name)
    return found[0] if found else name


def next_use(members: Iterable[Member]) -> str:
    """For a new person: any use that has nobody yet, then the one furthest below its share."""
    counts = Counter({member.subject.casefold(): member.use for member in members}.values())
    total = counts.total() + 1
    empty = [use for use in SHARES if not counts[use]]
    return empty[0] if empty else max(SHARES, key=lambda use: SHARES[use] * total - counts[use])


def hashed(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
