"""The files in a batch's output folder, and the cases that it holds."""

from pathlib import Path

from lobemr.datasets.cases import Case
from lobemr.storage.json_format import JsonFormat
from lobemr.tables.csv_reading import read_csv

CASES = "cases"
# The one file that holds the exams' paths, and so perhaps their patients' names.
PATHS = "IDENTIFYING-paths.csv"
# Marks the folder as a batch's output.
MARKER = ".batch"
MARKER_FORMAT = JsonFormat("lobemr batch", 2)

# In each case's folder.
IMAGE, LABELS, DRAWN_LABELS = "image.nii.gz", "lobes.nii.gz", "lobes.seg.nrrd"
OUTCOME = ".outcome"
OUTCOME_FORMAT = JsonFormat("lobemr batch outcome", 2)


def is_batch_output(folder: Path) -> bool:
    """Tell whether `folder` is a batch's output folder, or the folder of its cases."""
    if folder.name == CASES:
        folder = folder.parent
    return MARKER_FORMAT.read(folder / MARKER) is not None


def batch_cases(output: Path) -> list[Case]:
    """List the cases that have lobes in a batch's output. Their `labels` are those lobes."""
    output = output.parent if output.name == CASES else output
    rows = read_csv(output / PATHS, ["case", "path"]) if (output / PATHS).is_file() else []
    paths = {row["case"]: Path(row["path"]) for row in rows}
    cases = []
    for folder in sorted((output / CASES).glob("*")):
        if labels := find_result(folder):
            outcome = OUTCOME_FORMAT.read(folder / OUTCOME) or {}
            row = (outcome.get("rows") or [{}])[0]
            case = Case(str(row.get("case", folder.name)), folder)
            # Someone who renamed the folder meant the new name.
            name = case.name if case.folder_name == folder.name else folder.name
            subject = row.get("subject", name)
            cases.append(Case(name, paths.get(name, folder / IMAGE), subject, labels=labels))
    return cases


def find_result(folder: Path) -> Path | None:
    """Find the lobes in a case's folder. A correction saved from Slicer goes before ours."""
    return next(filter(Path.is_file, (folder / DRAWN_LABELS, folder / LABELS)), None)
