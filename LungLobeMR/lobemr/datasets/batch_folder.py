"""The names of the files in a batch's output folder, and the cases that it holds."""

from pathlib import Path

from lobemr.datasets.cases import Case, to_folder_name
from lobemr.storage.json_format import JsonFormat, Record
from lobemr.tables.csv_reading import read_csv

CASES = "cases"
# The one file that holds the exams' paths, and so perhaps their patients' names.
PATHS = "IDENTIFYING-paths.csv"
# Marks the folder as a batch's output, and lists the cases of its last run.
INDEX, OLDER_INDEX = "study.json", ".batch"
INDEX_FORMAT = JsonFormat("lobemr batch", 3)

# In each exam's folder.
IMAGE, LABELS, DRAWN_LABELS = "image.nii.gz", "lobes.nii.gz", "lobes.seg.nrrd"
MANIFEST, MANIFEST_FORMAT = "analysis.json", JsonFormat("lobemr analysis", 1)


def is_batch_output(folder: Path) -> bool:
    """Tell whether `folder` is a batch's output folder, or the folder of its cases."""
    folder = folder.parent if folder.name == CASES else folder
    # An older study that was copied without its hidden files has no index.
    return bool(read_study(folder)) or ((folder / PATHS).is_file() and (folder / CASES).is_dir())


def read_study(output: Path) -> Record:
    """Read the whole index of a batch's output. Empty if there is none."""
    return INDEX_FORMAT.read(output / INDEX) or INDEX_FORMAT.read(output / OLDER_INDEX) or {}


def read_index(output: Path) -> list[Record]:
    """Read what the last run knew of each case: all of `Case` that is fit to show, and more."""
    return read_study(output).get("cases", [])


def read_older_outcome(folder: Path) -> Record:
    """Read what lobemr 0.1.0 and 0.2.0 kept in a case's folder in place of the manifest."""
    return JsonFormat("lobemr batch outcome", 2).read(folder / ".outcome") or {}


def read_paths(output: Path) -> dict[str, Path]:
    """Read where each case's exam was, by the case's name."""
    rows = read_csv(output / PATHS, ["case", "path"]) if (output / PATHS).is_file() else []
    return {row["case"]: Path(row["path"]) for row in rows}


def batch_cases(output: Path) -> list[Case]:
    """List the cases that have lobes in a batch's output. Their `labels` are those lobes."""
    output = output.parent if output.name == CASES else output
    paths = read_paths(output)
    listed = {to_folder_name(entry["name"]): entry for entry in read_index(output)}
    cases = []
    for folder in sorted((output / CASES).glob("*")):
        entry = listed.get(folder.name) or {"name": _name_in_first_format(folder)}
        # A failed case's folder may still hold another exam's lobes.
        stale = entry.get("failure") and entry["source"] not in ("", _source_of(folder))
        if not stale and (labels := find_result(folder)):
            name = entry["name"]
            subject = entry.get("subject") or name
            cases.append(Case(name, paths.get(name, folder / IMAGE), subject, labels=labels))
    return cases


def _source_of(folder: Path) -> str:
    manifest = MANIFEST_FORMAT.read(folder / MANIFEST)
    return (manifest["facts"] if manifest else read_older_outcome(folder)).get("source", "")


def _name_in_first_format(folder: Path) -> str:
    name = str((read_older_outcome(folder).get("rows") or [{}])[0].get("case", ""))
    # Someone who renamed the folder meant the new name.
    return name if to_folder_name(name) == folder.name else folder.name


def find_result(folder: Path) -> Path | None:
    """Find the lobes in an exam's folder. A correction saved from Slicer goes before ours."""
    return next(filter(Path.is_file, (folder / DRAWN_LABELS, folder / LABELS)), None)
