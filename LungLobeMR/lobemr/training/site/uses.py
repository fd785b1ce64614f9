"""Giving each person one use, so that nobody is both learnt from and scored on."""

from collections.abc import Sequence

from lobemr.errors import InputError
from lobemr.training.site.finding import Entry

_VALIDATED_SHARE = 0.2


def uses_of(entries: Sequence[Entry], marks: Sequence[list[str]]) -> list[str]:
    """Exams that share a mark are of one person. A use that the user gave holds for all theirs."""
    people: list[tuple[set[str], list[int]]] = []
    for index, own in enumerate(marks):
        kin = [person for person in people if not person[0].isdisjoint(own)]
        people = [person for person in people if person[0].isdisjoint(own)]
        people.append((set(own).union(*(k[0] for k in kin)), sum((k[1] for k in kin), [index])))

    # A first mark is the digest of the image, so this order is random and yet fixed.
    groups = sorted((group for _, group in people), key=lambda g: min(marks[i][0] for i in g))
    stated = [_stated_use([entries[index] for index in group]) for group in groups]
    in_play = len(groups) - stated.count("test")
    wanted = 0 if "validate" in stated else max(round(_VALIDATED_SHARE * in_play), 1)
    uses = [""] * len(entries)
    for group, use in zip(groups, stated, strict=True):
        if not use:
            use, wanted = "validate" if wanted > 0 else "train", wanted - 1
        for index in group:
            uses[index] = use
    return uses


def _stated_use(entries: list[Entry]) -> str:
    by_use = {entry.use: entry.case.name for entry in entries if entry.use}
    if len(by_use) > 1:
        clash = " and ".join(f"{name} ({use})" for use, name in by_use.items())
        raise InputError(
            f"{clash} are of one person. Give them one use, or if they are of different people, "
            "each their own subject."
        )
    return next(iter(by_use), "")
