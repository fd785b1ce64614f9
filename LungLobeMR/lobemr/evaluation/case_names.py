"""Telling that two spellings mean one case."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection

from lobemr.datasets.cases import ROLE

_ENDING = re.compile(r"(\.seg)?\.(nii(\.gz)?|nrrd|nhdr|mha|mhd)$", re.IGNORECASE)


def without_ending(file_name: str) -> str:
    return _ENDING.sub("", file_name)


def is_role(name: str) -> bool:
    """Whether a name such as "lobes" says what a file is, and not whose."""
    return re.fullmatch(ROLE, name, re.IGNORECASE) is not None


def folded(text: str) -> str:
    """Without letter case, and with accents stored one way: macOS and Windows differ."""
    return unicodedata.normalize("NFKC", text).casefold()


def matched(names: Collection[str], others: Collection[str]) -> dict[str, str]:
    """Each name's partner in `others`: the same text, or else the only one spelled like it."""
    partners = {name: name for name in names if name in others}
    alike: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, group in enumerate((names, others)):
        for name in group:
            if name not in partners:
                alike[_loosely(name)][side].append(name)
    return partners | {a[0]: b[0] for a, b in alike.values() if len(a) == len(b) == 1}


def natural_order(name: str) -> list[str]:
    """A sort key that puts case2 before case10."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def _loosely(name: str) -> str:
    """Without letter case, a role such as "_gt", or the leading zeros that spreadsheets drop."""
    bare = re.sub(rf"([-_. ]{ROLE})+$", "", folded(without_ending(name)))
    return re.sub(r"(?<![\d.])0+(?=\d)", "", bare)
