"""Finding the exams in a folder."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from lobemr.datasets.batch_folder import is_batch_output
from lobemr.datasets.cases import ROLE, Case, slices_in
from lobemr.datasets.totalsegmentator import find_dataset, list_chests
from lobemr.exams.dicom.identity import DicomIdentity, find_scattered_studies, identify, identities
from lobemr.exams.dicom.walking import walk
from lobemr.images.image_files import is_image_file
from lobemr.labels.sidecar import split_ending

_LABEL_MAP = re.compile(
    rf"{ROLE}|organs|(.*[\W_])?(lobes|\w*mask|labels?|labelmap|d?seg|segmentation)", re.IGNORECASE
)
_ROLE_SUFFIX = re.compile(rf"[-_. ]{ROLE}$")
_IMAGE_SUFFIX = re.compile(r"[-_. ](image|img|mri?|ct)$")
_ARCHIVE = re.compile(r"(.+)\.(zip|7z|rar|tar|tar\.gz|tgz|iso)", re.IGNORECASE)
_BIDS_EXTRAS = ("derivatives", "code", "docs", "logs", "phenotype", "stimuli")
_PACKED = "The exam is in an archive. Unpack it."
_NOTHING_TO_READ = "The folder holds no DICOM and no image file. Copy the exam into it again."
# The problems of what may be an exam, and may as well be a backup or a folder of notes.
UNREAD = (_PACKED, _NOTHING_TO_READ)


def cases_in_folder(root: Path, output: Path | None, say: Callable[[str], None]) -> list[Case]:
    """Find a case for each image file and each sub-folder with a DICOM study, named by its path."""
    if dataset := find_dataset(root):
        return list_chests(dataset, say)
    search = _Search(root, (output or root).resolve())
    files, folders = search.entries(root)
    cases = [search.case(root)] if slices_in(root) else search.image_cases(files, folders)
    if _are_series(_identify_all(folders)):
        cases.append(search.case(root))
        others = [folder for folder in folders if not identify(folder)]
        cases += [case for folder in others for case in search.cases_in(folder) if not case.problem]
    else:
        cases += search.cases_among(files, {folder: search.cases_in(folder) for folder in folders})
        cases += _loose_dicom(search, files, alone=all(case.problem for case in cases))
    if search.passed_over:
        say(f"Image files taken for label maps or by-products, and left out: {search.passed_over}")
    return cases


@dataclass
class _Search:
    root: Path
    output: Path
    passed_over: int = 0

    def case(self, path: Path) -> Case:
        parts = list(path.relative_to(self.root).parts) or [self.root.resolve().name]
        if path.is_file() and (is_image_file(path) or path.suffix.lower() == ".dcm"):
            parts[-1] = split_ending(path)[0]
        return Case("/".join(parts), path)

    def holds_output(self, folder: Path) -> bool:
        return folder.resolve() in self.output.parents

    def entries(self, folder: Path) -> tuple[list[Path], list[Path]]:
        entries = sorted(p for p in folder.iterdir() if not p.name.startswith((".", "__MACOSX")))
        folders = [
            path
            for path in entries
            if path.is_dir()
            and not is_batch_output(path)
            # A link back up the tree would be followed for ever.
            and path.resolve() not in (self.output, folder.resolve(), *folder.resolve().parents)
        ]
        return [path for path in entries if not path.is_dir()], _without_bids_extras(folders)

    def image_cases(
        self, files: list[Path], folders: list[Path], *, only_named_image: bool = False
    ) -> list[Case]:
        images = {file: split_ending(file) for file in files if is_image_file(file)}
        names = {stem.casefold() for stem, _ in images.values()}
        names |= {folder.name.casefold() for folder in folders}
        names |= {_IMAGE_SUFFIX.sub("", name) for name in names}
        stems = {
            file: split for file, split in images.items() if not _labels_another(split[0], names)
        }
        named_image = [file for file, (stem, _) in stems.items() if stem.lower() == "image"]
        others = [
            file
            for file, (stem, ending) in stems.items()
            if not _LABEL_MAP.fullmatch(stem) and ending != ".seg.nrrd"
        ]
        chosen = (named_image if only_named_image else []) or others or list(stems)
        self.passed_over += len(images) - len(chosen)
        return [self.case(file) for file in chosen]

    def cases_in(self, folder: Path) -> list[Case]:
        try:
            # The first file settles it for most exams, so their thousand others are not listed.
            with os.scandir(folder) as listing:
                shown = (e for e in listing if e.is_file() and not e.name.startswith("."))
                if any(identify(Path(entry)) for entry in shown):
                    return [self.case(folder)]
            files, folders = self.entries(folder)
        except OSError as error:
            return [
                replace(self.case(folder), problem=f"Cannot open the folder: {error.strerror}.")
            ]
        headers = _identify_all(folders)
        if _are_series(headers):
            self.passed_over += sum(map(is_image_file, walk(folder)))
            return [self.case(folder)]
        cases = [self.case(folder)] if slices_in(folder) else []
        if not (cases or headers):
            cases = self.image_cases(files, folders, only_named_image=True)
        inside = {inner: self.cases_in(inner) for inner in folders}
        if sum(map(bool, inside.values())) > 1 and not cases:
            cases = self.cases_among(files, inside)
        else:
            cases += [case for found in inside.values() for case in found]
            cases = cases or self.archives(files, folders)
        # A visit that cannot be read does not rename the one that can.
        if len(main := [case for case in cases if not case.problem] or cases) == 1:
            name = self.case(folder).name
            return [replace(case, name=name) if case is main[0] else case for case in cases]
        return cases

    def cases_among(self, files: list[Path], inside: dict[Path, list[Case]]) -> list[Case]:
        """In a folder of exams, what cannot be read is a failed exam, and is not left out."""
        cases = []
        for folder, found in inside.items():
            if found or self.holds_output(folder):
                cases += found
            else:
                # If there is damaged DICOM, reading it will name the damage.
                problem = "" if any(identities(folder)) else _NOTHING_TO_READ
                cases.append(replace(self.case(folder), problem=problem))
        return cases + self.archives(files, list(inside))

    def archives(self, files: list[Path], folders: list[Path]) -> list[Case]:
        unpacked = {folder.name.casefold() for folder in folders}
        return [
            replace(self.case(file), problem=_PACKED)
            for file in files
            if (packed := _ARCHIVE.fullmatch(file.name)) and packed[1].casefold() not in unpacked
        ]


def _without_bids_extras(folders: list[Path]) -> list[Path]:
    """In a BIDS data set, keep the raw data, or the source data if there is nothing else."""

    def holds_subjects(name: str) -> bool:
        return any(folder.name == name and any(folder.glob("sub-*/")) for folder in folders)

    if any(folder.name.startswith("sub-") for folder in folders) or holds_subjects("rawdata"):
        return [folder for folder in folders if folder.name not in ("sourcedata", *_BIDS_EXTRAS)]
    if holds_subjects("sourcedata"):
        return [folder for folder in folders if folder.name not in _BIDS_EXTRAS]
    return folders


def _labels_another(stem: str, names: set[str]) -> bool:
    """Tell c1_lung beside c1, a label map, from c1_lung alone, which may be an image."""
    stem = stem.casefold()
    while suffix := _ROLE_SUFFIX.search(stem):
        if (stem := stem[: suffix.start()]) in names:
            return True
    return False


def _identify_all(folders: list[Path]) -> dict[Path, DicomIdentity]:
    return {folder: header for folder in folders if (header := identify(folder))}


def _are_series(found: dict[Path, DicomIdentity]) -> bool:
    """Tell whether folders hold one patient's series, and not studies, or copies of one."""
    headers = found.values()
    patients = {(header.patient_id, header.patient_name) for header in headers}
    studies = {header.study_uid for header in headers}
    # CD exports also spread one series over several folders.
    images = {(header.series_uid, header.sop_instance_uid) for header in headers}
    if len(patients) != 1 or len(images) >= 2 * len(studies):
        return len(patients) == 1
    if len(images) < 2 or len({header.study_date for header in headers}) > 1:
        return False
    # Some anonymisers give each file a study of its own.
    first = [header for _, header in islice(identities(next(iter(found))), 8)]
    return (
        bool(
            find_scattered_studies(
                (h.patient_id, h.study_date, h.series_uid, h.study_uid) for h in first
            )
        )
        and len({h.series_uid for h in headers}) > 1
    )


def _loose_dicom(search: _Search, files: list[Path], *, alone: bool) -> list[Case]:
    """Make an exam of each multi-frame file, and of single frames if there is nothing else."""
    cases = []
    for file in files:
        if header := identify(file):
            if header.frame_count == 1:
                problem = "DICOM files lie loose among the exams. Give each exam a sub-folder."
                return [replace(search.case(search.root), problem="" if alone else problem)]
            cases.append(search.case(file))
    return cases
