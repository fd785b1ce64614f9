"""The files in a batch's output folder."""

from pathlib import Path

from lobemr.results.json_format import JsonFormat

TABLE = "lobes.csv"
PAGE = "report.html"
CASES = "cases"
# In each case's folder.
LABELS = "lobes.nii.gz"
OUTCOME = ".outcome"
# Marks the output folder as ours, and remembers the table that was last written.
MARKER = ".batch"
MARKER_FORMAT = JsonFormat("lobemr batch", 1)


def is_batch_output(folder: Path) -> bool:
    if folder.name == CASES:
        folder = folder.parent
    return MARKER_FORMAT.read(folder / MARKER) is not None
