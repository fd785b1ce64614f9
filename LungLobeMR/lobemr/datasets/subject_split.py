"""Splitting by subject, so that nobody is both learnt from and scored on."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from lobemr.datasets.cases import Case
from lobemr.errors import InputError

USES = ("train", "validate", "test")
_SYNONYMS = {"training": "train", "testing": "test"}
_SYNONYMS |= dict.fromkeys(("val", "valid", "validation"), "validate")
_NUMBERED_PERSON = re.compile(
    r"(.*[\W_])??(sub-[a-z\d]+|(patient|pat|subject|subj|sub|case|p)[-_ ]?\d+(?![\d.]|[-_]\d{3,}))"
)
_BEFORE_A_VISIT = re.compile(
    r".*?\d(?=[-_ ]+(scan|visit|ses|study|series|time|tp?\d|v\d|baseline|follow|fu|pre|post|insp"
    r"|exp|(19|20)\d\d(-?[01]\d-?[0-3]\d)?(?![\d.])))"
)


def parse_use(text: str, where: str) -> str:
    use = _SYNONYMS.get(text.lower(), text.lower())
    if use not in USES:
        raise InputError(f"{where}: the use is {text!r}. Write one of {', '.join(USES)}.")
    return use


def person_marks(subject: str, image_digest: str) -> list[str]:
    """Return the marks of a scan. Scans that share any mark are of one person.

    They are hashed, as training sets store them.
    """
    clues = {subject.strip().casefold(), strip_visit(subject)} - {""}
    return [image_digest, *sorted(map(hash_text, clues))]


def strip_visit(name: str) -> str:
    """Return "p07" for "P07_visit2", and the whole name if it shows no such pattern."""
    name = name.strip().casefold()
    found = _BEFORE_A_VISIT.match(name) or _NUMBERED_PERSON.match(name)
    return found[0] if found else name


def hash_text(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def next_use(uses: Iterable[str], shares: Mapping[str, float]) -> str:
    """Choose a new person's use, given those of the others: the one furthest below its share."""
    counts = Counter(use for use in uses if use in shares)
    total = counts.total() + 1
    empty = [use for use in shares if not counts[use]]
    return empty[0] if empty else max(shares, key=lambda use: shares[use] * total - counts[use])


def stated_use(scans: Iterable[tuple[str, str]]) -> str:
    """Return the use that the names and uses of one person's scans agree on, if any has one."""
    by_use = {use: name for name, use in scans if use}
    if len(by_use) > 1:
        clash = " and ".join(f"{name} ({use})" for use, name in by_use.items())
        raise InputError(
            f"{clash} are of one person. Give them one use, or if they are of different people, "
            "each their own subject."
        )
    return next(iter(by_use), "")


def split_by_subject(
    cases: Sequence[Case], digests: Sequence[str], shares: Mapping[str, float]
) -> list[str]:
    """Return each case's use. `digests` stand for the images' voxels."""
    people: list[tuple[set[str], list[int]]] = []
    for index, (case, digest) in enumerate(zip(cases, digests, strict=True)):
        marks, own = set(person_marks(case.subject, digest)), [index]
        for kin in [person for person in people if not person[0].isdisjoint(marks)]:
            people.remove(kin)
            marks, own = marks | kin[0], kin[1] + own
        people.append((marks, own))
    # This order is random, and yet the same however the files are named.
    groups = sorted((own for _, own in people), key=lambda own: min(digests[i] for i in own))
    stated = [stated_use((cases[i].name, cases[i].use) for i in own) for own in groups]
    drawn: list[str] = []
    for _ in range(stated.count("")):
        drawn.append(next_use(stated + drawn, shares))
    drawn.sort(key=USES.index)
    uses = [use or drawn.pop() for use in stated]
    by_index = {index: use for own, use in zip(groups, uses, strict=True) for index in own}
    return [by_index[index] for index in range(len(cases))]
