"""The files in a batch's output folder."""

from pathlib import Path

from lobemr.datasets.cases import Case
from lobemr.storage.json_format import JsonFormat

TABLE = "lobes.csv"
PAGE = "report.html"
CASES = "cases"
# In each case's folder.
LABELS = "lobes.nii.gz"
OUTCOME = ".outcome"
OUTCOME_FORMAT = JsonFormat("lobemr batch outcome", 1)
# Marks the output folder as ours, and remembers the table that was last written.
MARKER = ".batch"
MARKER_FORMAT = JsonFormat("lobemr batch", 1)


def case_name_of(folder: Path) -> str:
    """The case that a batch keeps in `folder`, whose own name may be a tamed form of it."""
    rows = (OUTCOME_FORMAT.read(folder / OUTCOME) or {}).get("rows")
    name = str(rows[0]["case"]) if rows else folder.name
    # Someone who renamed the folder meant the new name.
    return name if Case(name, folder).folder_name == folder.name else folder.name


def is_batch_output(folder: Path) -> bool:
    if folder.name == CASES:
        folder = folder.parent
    return MARKER_FORMAT.read(folder / MARKER) is not None
