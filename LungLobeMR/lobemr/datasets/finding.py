"""`find_cases`: the one way to get cases from a folder or a list."""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from lobemr.datasets.cases import MAX_CASES, Case, number_repeats
from lobemr.datasets.folders import cases_in_folder
from lobemr.datasets.list_columns import choose_columns
from lobemr.datasets.lists import ALIASES, PERSON_COLUMNS, cases_from_rows
from lobemr.datasets.naming import name_cases
from lobemr.datasets.visits import split_visits
from lobemr.errors import InputError
from lobemr.tables.csv_reading import read_csv

LIST_ENDINGS = (".csv", ".tsv", ".txt", ".xlsx")


def find_cases(
    source: Path,
    output: Path | None = None,
    say: Callable[[str], None] = lambda message: None,
    *,
    root: Path | None = None,
    aliases: Mapping[str, str] | None = None,
    keep: Collection[str] = (),
    remember: bool = True,
) -> list[Case]:
    """Find the exams of a folder or a list, each with a subject and a name of its own.

    `output` is passed over, and with `remember` holds what a rerun needs. A list's paths
    start from `root`, or else from the list's folder. `aliases` gives more names for its columns,
    and `keep` names further ones for the tables.
    """
    study = output if remember else None
    if source.is_dir():
        cases = split_visits(_within_limit(cases_in_folder(source, output, say)), study)
        cases = name_cases(cases, say, source, study)
    elif not source.exists():
        raise InputError(f"There is no folder or file {source}. Check the path.")
    elif source.suffix.lower() in LIST_ENDINGS:
        rows = read_csv(source, ["path"], {**ALIASES, **(aliases or {})}, max_rows=MAX_CASES)
        listed = split_visits(cases_from_rows(rows, root or source.parent, say), study)
        cases = name_cases(listed, say, None, study)
        # An exam that is only its own subject may be another's second visit.
        stated = any(row[column] for row in rows for column in ("subject", *PERSON_COLUMNS))
        people = [c.subject * (stated or c.subject != c.name) for c in cases]
        cases = choose_columns(cases, people, keep, say)
    else:
        raise InputError(
            f"{source.name} is neither a folder nor a list. Save a spreadsheet as CSV or .xlsx; "
            "for one exam, use 'lobemr segment'."
        )
    if not cases:
        raise InputError(
            f"There are no exams in {source}. Give a folder of image files or DICOM "
            "sub-folders, or a list with a row for each exam."
        )
    named = number_repeats(cases)
    if repeats := sum(a.name != b.name for a, b in zip(cases, named, strict=True)):
        say(f"Case names that repeat an earlier one, and so end in (2), (3) and on: {repeats}")
    return named


def _within_limit(cases: list[Case]) -> list[Case]:
    if len(cases) > MAX_CASES:
        raise InputError(f"{len(cases)} exams are over the limit of {MAX_CASES}. Split the batch.")
    return cases
