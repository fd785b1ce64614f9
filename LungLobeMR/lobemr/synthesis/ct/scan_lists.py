"""A list that selects CTs from a folder: a table, or just one name on each line."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

from lobemr.datasets.lists import locate
from lobemr.errors import InputError
from lobemr.synthesis.ct.scans import Scan, folder_name, scan_at, scans_in_folder, stem_of
from lobemr.synthesis.pusterla.manifest import use_named
from lobemr.tables.csv_reading import Row, read_csv, text_of

LIST_ENDINGS = (".csv", ".tsv", ".txt")
# Any of the first three can say which CT a row is about.
_SPELLINGS = {
    "path": ("file", "filename", "file_name", "file_path", "filepath", "folder", "image", "ct"),
    "id": ("case", "case_id", "name", "seriesuid", "series_uid", "uid", "scan", "scan_id"),
    "subject": ("subject_id", "patient", "patient_id", "patientid", "person"),
    "lobes": ("labels", "label", "segmentation", "lobes_path"),
    "use": ("split",),
    "licence": ("license",),
}
_ALIASES = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings}


def scans_in_list(list_file: Path, root: Path, output: Path) -> list[Scan]:
    """A CT is named by its path from `root`, or by its name anywhere below it."""

    @cache
    def by_name() -> dict[str, list[Scan]]:
        index: dict[str, list[Scan]] = {}
        for scan in scans_in_folder(root, output, lambda message: None):
            for name in {scan.name, stem_of(scan.path), scan.path.name}:
                index.setdefault(name.casefold(), []).append(scan)
        return index

    # LUNA16's annotations have a row for each nodule.
    scans: dict[object, Scan] = {}
    for row in _rows(list_file):
        scan = _scan(row, root, by_name, f"{list_file.name}, line {row.line}")
        key = scan.name if scan.problem else (scan.path, scan.series)
        first = scans.setdefault(key, scan)
        if (first.subject, first.use, first.lobes) != (scan.subject, scan.use, scan.lobes):
            raise InputError(
                f"{list_file.name}, line {row.line} repeats a CT with another subject, use or "
                "lobes. Keep one of its rows."
            )
    return list(scans.values())


def _rows(list_file: Path) -> list[Row]:
    text = text_of(list_file)
    cells = {
        re.sub(r"[\W_]+", "_", cell).strip("_") for cell in re.split(r"[,;\t|\n]", text.lower())
    }
    columns = {_ALIASES.get(cell, cell) for cell in cells}
    if key := next((name for name in ("path", "id", "subject") if name in columns), None):
        return read_csv(list_file, [key], _ALIASES)
    lines = enumerate((line.strip(' \t,;"') for line in text.splitlines()), start=1)
    return [Row(number, {"path": line}) for number, line in lines if line and line[0] != "#"]


def _scan(row: Row, root: Path, by_name: Callable[[], dict[str, list[Scan]]], where: str) -> Scan:
    if row["path"] and (path := locate(row["path"], root)).exists():
        found = [scan_at(path, root)]
    else:
        names = [row["path"], row["id"]] if row["path"] or row["id"] else [row["subject"]]
        found = next(filter(None, (by_name().get(name.casefold()) for name in names)), [])
    if len(found) != 1:
        problem = (
            f"{len(found)} CTs have that name. Give its path."
            if found
            else "No CT has that path or name. Check it. A table needs a column 'path' or 'id'."
        )
        return Scan(where, root, problem=problem)
    if not re.fullmatch(r"([0-9]+(\.0+)?)?", row["series"]):
        raise InputError(f"{where}: 'series' takes a number from the list of the CT's series.")
    (scan,) = found
    return replace(
        scan,
        name=folder_name(row["id"]) if row["id"] and row["path"] else scan.name,
        lobes=locate(row["lobes"], root) if row["lobes"] else scan.lobes,
        series=int(float(row["series"])) if row["series"] else None,
        subject=row["subject"],
        use=row["use"] and use_named(row["use"], where),
        notes={column: row[column] for column in ("collection", "licence") if row[column]},
    )
