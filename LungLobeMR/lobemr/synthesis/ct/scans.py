"""Finding the CTs in a folder, and the lobes that lie beside them."""

import hashlib
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from lobemr.datasets.cases import Case
from lobemr.datasets.first_headers import first_header
from lobemr.datasets.folders import cases_in_folder
from lobemr.datasets.patients import patient_at
from lobemr.images.image_files import IMAGE_ENDINGS, is_image_file
from lobemr.labels.endings import SEG_NRRD, split_ending
from lobemr.synthesis.ct.ct_files import Series
from lobemr.synthesis.ct.stack_folder import RECORD

# LUNA16 comes with a folder of lung masks that are named like its CTs.
_LABEL_FOLDER = re.compile(r"seg-lungs.*|labels?(tr|ts)?|masks?|lobes|segmentations?", re.I)
_SAYS_NOTHING = re.compile(r"subset\d|images?(tr|ts)?|img|cts?|dicom", re.I)


@dataclass(frozen=True)
class Scan:
    """One CT that is to join a training set. `name` becomes its folder there."""

    name: str
    path: Path
    lobes: Path | None = None
    series: Series = None
    subject: str = ""
    use: str = ""
    notes: Mapping[str, str] = field(default_factory=dict)
    # Why it cannot be used, where that is plain before trying.
    problem: str = ""


def scans_in_folder(root: Path, output: Path, say: Callable[[str], None]) -> list[Scan]:
    notes: list[str] = []
    scans = [
        replace(scan_at(case.path, root), problem=case.problem)
        for case in cases_in_folder(root, output, notes.append)
        if not any(map(_LABEL_FOLDER.fullmatch, _folders_between(root, case.path)))
        and not (case.path.parent / RECORD).exists()
    ]
    # Beside DICOM folders, the lobes are the only image files, and so look like cases.
    lobes = {scan.lobes for scan in scans if scan.lobes}
    # The notes say that label maps were left out, which is untrue of lobes that are used.
    if notes and not lobes:
        say("\n".join(notes))
    return [scan for scan in scans if scan.path not in lobes]


def scan_at(path: Path, root: Path) -> Scan:
    """Named by its own path alone, so that no CT that is added later renames it."""
    parts = list(path.relative_to(root).parts if path.is_relative_to(root) else path.parts[-2:])
    if parts and not path.is_dir():
        parts[-1] = stem_of(path)
    telling = [part for part in parts if part != ".." and not _SAYS_NOTHING.fullmatch(part)]
    name = "_".join(telling or parts or [root.resolve().name])
    patient = patient_at(path)
    if patient.is_named_in(name):
        study = str(first_header(path).get("StudyInstanceUID"))
        name = f"{patient.alias}-{hashlib.sha256(study.encode()).hexdigest()[:6]}"
    return Scan(folder_name(name), path, _lobes_beside(path))


def lone_scan(path: Path) -> Scan:
    """Named as it would be among the other CTs of its folder."""
    path = path.absolute()
    in_own_folder = _SAYS_NOTHING.fullmatch(stem_of(path))
    return scan_at(path, path.parent.parent if in_own_folder else path.parent)


def folder_name(name: str) -> str:
    # LUNA16's names are DICOM UIDs, which are safe though long.
    return name if re.fullmatch(r"[\d.]{0,63}\d", name) else Case(name, Path()).folder_name


def stem_of(path: Path) -> str:
    has_ending = is_image_file(path) or path.suffix.lower() == ".dcm"
    return split_ending(path)[0] if has_ending else path.name


def with_lobes_from(folder: Path, scans: list[Scan]) -> list[Scan]:
    """Give each CT the file in `folder` that has its name, unless a list has named one."""
    files: dict[str, list[Path]] = {}
    for file in filter(is_image_file, sorted(folder.rglob("*"))):
        names = {scan_at(file, folder).name, stem_of(file)}
        for name in {re.sub(r"[-_. ](lobes|seg|labels?)$", "", n.casefold()) for n in names}:
            files.setdefault(name, []).append(file)
    matched = []
    for scan in scans:
        keys = (scan.name.casefold(), stem_of(scan.path).casefold())
        found = [f for f in next(filter(None, map(files.get, keys)), []) if f != scan.path]
        if len(found) == 1:
            scan = replace(scan, lobes=found[0])
        elif not (scan.lobes or scan.problem):
            count = len(found) or "no"
            scan = replace(scan, problem=f"The folder of lobes has {count} files of that name.")
        matched.append(scan)
    return matched


def _folders_between(root: Path, path: Path) -> tuple[str, ...]:
    return (path if path.is_dir() else path.parent).relative_to(root).parts


def _lobes_beside(path: Path) -> Path | None:
    stem = stem_of(path).lower()
    stems = [f"{stem}{joint}lobes" for joint in "_-."]
    if path.is_dir():
        return _label_map_in(path.parent, stems) or _label_map_in(path, ["lobes"])
    return _label_map_in(path.parent, stems + ["lobes"] * bool(_SAYS_NOTHING.fullmatch(stem)))


def _label_map_in(folder: Path, stems: list[str]) -> Path | None:
    present = {file.name.lower(): file for file in folder.glob("*")}
    wanted = (stem + ending for stem in stems for ending in (SEG_NRRD, *IMAGE_ENDINGS))
    return next(filter(None, map(present.get, wanted)), None)
