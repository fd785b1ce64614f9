"""Which of a list's own columns reach the tables. Their cells decide, whatever they are called."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from lobemr.datasets.cases import Case
from lobemr.errors import InputError
from lobemr.tables.cells import holds_date, read_numbers
from lobemr.tables.csv_reading import fold_column

_FILE = re.compile(r"\w\.(nii|nrrd|mh[ad]|dcm|ima|zip|pdf|png|jpe?g|docx?|xlsx?|csv)\b|\\", re.I)


def choose_columns(
    cases: Sequence[Case], people: Sequence[str], keep: Collection[str], say: Callable[[str], None]
) -> list[Case]:
    """Keep numbers, `group`, categories that subjects share, and the columns named in `keep`.

    `people` has each case's subject, or "" where nothing shows that it is not another's.
    """
    names = dict.fromkeys(name for case in cases for name in case.columns)
    asked = {fold_column(name) for name in keep}
    if unknown := sorted(asked - set(names)):
        raise InputError(
            f"There is no column '{unknown[0]}' to keep. "
            f"The list's own columns are: {', '.join(names) or 'none'}."
        )
    kept, withheld, refused = [], [], []
    # By column that never changes for a child: its whole numbers, if it holds nothing else.
    fixed: dict[str, set[int]] = {}
    for name in names:
        # Who has each value.
        holders = defaultdict(set)
        for case, person in zip(cases, people, strict=True):
            if cell := case.columns.get(name):
                holders[cell].add(person)
        known = [person for each in holders.values() for person in each if person]
        is_fixed = len(known) == len(set(known))
        is_numeric = not any(isinstance(value, str) for value in read_numbers(list(holders)))
        is_dated = bool(holders) and (all if is_numeric else any)(map(holds_date, holders))
        if is_fixed and all(re.fullmatch(r"\d{1,4}(\.0)?", cell) for cell in holders):
            fixed[name] = {int(float(cell)) for cell in holders}
        # A long whole number that never changes for a child identifies it, and measures nothing.
        is_code = is_fixed and all(re.fullmatch(r"\d{5,}(\.0)?", cell) for cell in holders)
        spellings: dict[str, set[str]] = defaultdict(set)
        for cell, each in holders.items():
            spellings[cell.casefold()] |= each - {""}
        is_shared = all(len(each) > 1 for each in spellings.values()) and not is_dated
        if name == "group":
            kept.append(name)
        elif holders and ((is_dated and is_fixed) or any(map(_FILE.search, holders))):
            refused.append(name)
        elif name in asked or is_shared or (is_numeric and not (is_code or is_dated)):
            kept.append(name)
        else:
            withheld.append(name)
    split = _find_split_dates(list(names), fixed) - asked - {"group"}
    withheld += [name for name in kept if name in split]
    kept = [name for name in kept if name not in split]
    if refused:
        say(f"Columns left out, as they may hold dates of birth or files: {', '.join(refused)}.")
    if withheld:
        say(
            f"Columns left out, as they may identify people: {', '.join(withheld)}. "
            "To have one in the tables, name it with --keep-columns."
        )
    return [
        replace(case, columns={name: case.columns.get(name, "") for name in kept}) for case in cases
    ]


def _find_split_dates(names: Sequence[str], fixed: dict[str, set[int]]) -> set[str]:
    """Find three columns side by side that could be the year, month and day of a birth."""
    found: set[str] = set()
    for three in zip(names, names[1:], names[2:], strict=False):
        month, day, year = sorted(max(fixed.get(name) or {0}) for name in three)
        if 1 <= month <= 12 and day <= 31 and 1900 <= year <= 2100:
            found.update(three)
    return found
