"""Which group each case is in, from a CSV."""

from collections.abc import Collection
from pathlib import Path

from lobemr.errors import InputError
from lobemr.evaluation.case_names import folded, matched
from lobemr.evaluation.evaluating import ALL_CASES
from lobemr.evaluation.lobe_masks import listed
from lobemr.tables.csv_reading import Row, read_csv

MAX_GROUPS = 30
_ALIASES = dict.fromkeys(
    ["case_id", "case_name", "id", "subject", "subject_id", "patient_id", "file"], "case"
)


def read_groups(path: Path, cases: Collection[str], column: str = "") -> dict[str, str]:
    """The group of each of `cases` that has one, from `column`: "group", or the only other one."""
    try:
        rows = read_csv(path, ["case"])
    except InputError:
        rows = read_csv(path, ["case"], _ALIASES)
    column = _group_column(rows, column, path)
    spellings: dict[str, str] = {}
    groups: dict[str, str] = {}
    for row in rows:
        if row["case"] and (name := " ".join(row[column].split())):
            group = spellings.setdefault(folded(name).rstrip("."), name)
            if groups.setdefault(row["case"], group) != group:
                raise InputError(
                    f"{path.name}, line {row.line}: case {row['case']} is in both "
                    f"'{groups[row['case']]}' and '{group}'. Keep one row."
                )
    if not groups:
        raise InputError(f"The column '{column}' of {path.name} is empty. Fill in the groups.")
    partners = matched(groups, cases)
    found = {partners[name]: group for name, group in groups.items() if name in partners}
    if not found:
        raise InputError(
            f"{path.name} gives a group to none of the cases. Its 'case' column should hold "
            f"their names: {listed(list(cases), 3)}."
        )
    if len(set(found.values())) > MAX_GROUPS or ALL_CASES in found.values():
        raise InputError(
            f"The column '{column}' of {path.name} must hold at most {MAX_GROUPS} groups, none "
            f"named '{ALL_CASES}'. Choose another column."
        )
    return found


def _group_column(rows: list[Row], wanted: str, path: Path) -> str:
    columns = [name for name in dict.fromkeys(n for row in rows for n in row.cells) if name]
    others = [name for name in columns if name != "case"]
    for name in others:
        if name.replace("_", "") == "".join(filter(str.isalnum, (wanted or "group").casefold())):
            return name
    if not wanted and len(others) == 1:
        return others[0]
    raise InputError(
        f"{path.name} has no filled column '{wanted or 'group'}'. Add it, or name the column to "
        f"group by: {listed(others) or 'it has no other'}."
    )
