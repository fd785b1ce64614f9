"""Finding segmentations, and the case that each belongs to."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from lobemr.datasets.batch_folder import CASES, batch_cases, is_batch_output
from lobemr.datasets.cases import ROLE, Case, number_repeats
from lobemr.datasets.finding import LIST_ENDINGS, find_cases
from lobemr.datasets.naming import SORTING_FOLDER, fold_text, name_cases
from lobemr.datasets.totalsegmentator import find_dataset, list_chests
from lobemr.errors import InputError
from lobemr.exams.dicom.identity import identify
from lobemr.images.image_files import is_image_file
from lobemr.labels.label_maps import holds_labels
from lobemr.labels.parts import lobe_files
from lobemr.labels.sidecar import SEG_NRRD, holds_work, read_record

LABEL_FOLDER = re.compile(r"labels?(tr|ts)?|masks?|lobes|segmentations?|references", re.IGNORECASE)
_ENDING = re.compile(r"(\.seg)?\.(nii(\.gz)?|nrrd|nhdr|mha|mhd|dcm)$", re.IGNORECASE)
_SUFFIXES = re.compile(rf"( ({ROLE}|image|img|mri?|ct|0000))+$")
_KEEP_ONE = "Keep one there, or name image and labels in a CSV list."


def strip_ending(name: str) -> str:
    return _ENDING.sub("", name)


def pair_cases(cases: Sequence[Case], others: Sequence[Case]) -> list[Case | None]:
    """Find each case's partner: the only other with its path, its name or its ID.

    An exam's own file or folder also counts as its name, as references are named after it.
    """
    rounds = [(key, key) for key in (_whole_path, _exact_name, _loose_name)]
    rounds += [(key, _loose_name) for key in (_exam_name, _subject)]
    rounds += [(_loose_name, key) for key in (_exam_name, _subject)]
    partners: dict[int, int] = {}
    for own_key, other_key in rounds:
        alike: dict[str, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for side, (key, members) in enumerate(((own_key, cases), (other_key, others))):
            for index, case in enumerate(members):
                alike[key(case)][side].append(index)
        taken = set(partners.values())
        for name, (own, other) in alike.items():
            if name and len(own) == len(other) == 1 and other[0] not in taken:
                partners.setdefault(own[0], other[0])
    return [others[partners[index]] if index in partners else None for index in range(len(cases))]


def find_segmentations(
    source: Path, nested: Collection[str] = (), say: Callable[[str], None] = lambda _: None
) -> list[Case]:
    """Find the segmentations in a file, a folder, a list or a study, as cases with `labels`.

    A case's `path` is its exam where that is known, and else its labels. A sub-folder is one case,
    unless a name in `nested`, such as "p2/2023", lies below it.
    """
    if not source.exists():
        raise InputError(f"There is no file or folder {source}. Check the path.")
    if source.suffix.lower() in LIST_ENDINGS:
        return _listed_segmentations(source)
    if dataset := find_dataset(source):
        return list_chests(dataset, say)
    if is_one_segmentation(source):
        name, whole = strip_ending(source.resolve().name), source.resolve()
        alone = source.is_file() and name.casefold() in ("lobes", "lung")
        found = [(whole.parent.name if alone else name, source)]
    elif is_batch_output(source):
        return batch_cases(source)
    else:
        if (source / CASES).is_dir() and not _image_files(source):
            source /= CASES
        above = {fold_text(name[:at]) for name in nested for at, c in enumerate(name) if c == "/"}
        found = list(_named_files(source, above))
    by_name = defaultdict(list)
    for name, file in found:
        by_name[name].append(file)
    cases = [_with_best_of(by_name[name], Case(name, by_name[name][0])) for name in by_name]
    return sorted(_named_by_dicom(cases, source), key=lambda case: _natural_order(case.name))


def is_one_segmentation(path: Path) -> bool:
    return path.suffix.lower() not in LIST_ENDINGS if path.is_file() else len(lobe_files(path)) > 1


def is_label_file(path: Path) -> bool:
    """Tell a segmentation from an image, by its name wherever that is enough."""
    if not is_image_file(path):
        return False
    if path.name.lower().endswith(SEG_NRRD) or read_record(path) is not None:
        return True
    # Scanners call series "T2 lung" too, so there the voxels decide.
    word = last_word(path)
    return holds_labels(path) if word in ("lung", "lungs") else bool(re.fullmatch(ROLE, word))


def last_word(path: Path) -> str:
    return re.split(r"[-_. ]+", strip_ending(path.name).casefold())[-1]


def attach_labels_from(folders: Iterable[Path], cases: Sequence[Case]) -> list[Case]:
    """Give each case the segmentation in `folders` that is named after it, if there is one."""
    nested = [case.name for case in cases] + [f"{c.path.parent.name}/" for c in cases]
    found = [each for folder in folders for each in find_segmentations(folder, nested)]
    return [
        replace(case, labels=partner.labels, problem=case.problem or partner.problem)
        if partner and partner.labels != case.path
        else case
        for case, partner in zip(cases, pair_cases(cases, found), strict=True)
    ]


def attach_labels_beside(
    cases: Sequence[Case], root: Path, *, only_lobes: bool = False
) -> list[Case]:
    """Give each case the segmentation in its DICOM folder, or beside it and named after it.

    In a folder that an exam has to itself, any will do. With `only_lobes`, the file's name must end
    in "lobes", and name the exam or nothing.
    """

    def label_files(folder: Path) -> list[Path]:
        files = _image_files(folder) if folder.is_dir() else []
        return [f for f in files if (last_word(f) == "lobes" if only_lobes else is_label_file(f))]

    neighbours = defaultdict(list)
    for case in cases:
        neighbours[case.path.parent].append(case)
    attached = {}
    for folder, own in neighbours.items():
        by_name = defaultdict(list)
        for file in label_files(folder):
            by_name[_bare_name(file.name)].append(file)
        spare = [file for files in by_name.values() for file in files]
        if only_lobes:
            spare = by_name["lobes"] if folder != root else []
        unclaimed = folder != root and not any(by_name[_bare_name(c.path.name)] for c in own)
        for case in own:
            files = label_files(case.path) or by_name[_bare_name(case.path.name)]
            files = files or (spare if unclaimed or len(own) == 1 else [])
            attached[id(case)] = _with_best_of(files, case)
            if files and (case.files or (files is spare and len(own) > 1)):
                problem = f"{len(own)} images lie beside the segmentation. {_KEEP_ONE}"
                attached[id(case)] = replace(case, labels=files[0], problem=problem)
    return [attached[id(case)] for case in cases]


def _listed_segmentations(source: Path) -> list[Case]:
    """Read a list's `labels`. Where it has no such column, its paths are the segmentations."""
    cases = find_cases(source)
    if labelled := [
        replace(c, labels=c.labels or c.lung_mask) for c in cases if c.labels or c.lung_mask
    ]:
        return labelled
    return [replace(case, labels=case.path) for case in cases]


def _image_files(folder: Path) -> list[Path]:
    return sorted(p for p in folder.iterdir() if is_image_file(p) and not p.name.startswith("."))


def _named_files(path: Path, above: set[str], prefix: str = "") -> Iterator[tuple[str, Path]]:
    yield from ((prefix + strip_ending(file.name), file) for file in _image_files(path))
    for folder in sorted(p for p in path.iterdir() if p.is_dir() and not p.name.startswith(".")):
        name, files = prefix + folder.name, _image_files(folder)
        lobes = [file for file in files if strip_ending(file.name).casefold() == "lobes"]
        if is_one_segmentation(folder):
            yield name, folder
        elif fold_text(name) in above and not lobes:
            yield from _named_files(folder, above, f"{name}/")
        else:
            yield from ((name, file) for file in lobes or [*filter(is_label_file, files)] or files)


def _named_by_dicom(cases: list[Case], root: Path) -> list[Case]:
    """Name a segmentation that lies with DICOM as a batch names that exam, not by its folder."""
    exams = {}
    folders = {
        parent: {_bare_name(p.name): p for p in parent.iterdir() if p.is_dir()}
        for parent in {case.path.parent for case in cases}
    }
    for index, case in enumerate(cases):
        parent = case.path.parent
        folder = folders[parent].get(_bare_name(case.path.name))
        folder = parent if case.name.endswith(parent.resolve().name) else folder
        if folder and identify(folder):
            exams[index] = replace(case, path=folder)
    top = root if root.is_dir() else root.parent
    named = number_repeats(name_cases(list(exams.values()), lambda _: None, root=top))
    renamed = dict(zip(exams, named, strict=True))
    return [renamed.get(index, case) for index, case in enumerate(cases)]


def _with_best_of(files: list[Path], case: Case) -> Case:
    """A person's work goes before an automatic result, and lobes go before lungs."""

    def rank(file: Path) -> tuple[bool, bool]:
        name = file.name.lower()
        return len(files) > 1 and holds_work(file), "lobe" in name or not re.search(
            "lung|mask", name
        )

    best = max(map(rank, files), default=None)
    chosen = [file for file in files if rank(file) == best]
    if len(chosen) > 1:
        problem = f"{len(chosen)} files could be its segmentation. Keep one there."
        return replace(case, labels=chosen[0], problem=problem)
    return replace(case, labels=chosen[0]) if chosen else case


def _whole_path(case: Case) -> str:
    return str(case.path.resolve())


def _exact_name(case: Case) -> str:
    return case.name


def _subject(case: Case) -> str:
    return _loosen(case.subject)


def _exam_name(case: Case) -> str:
    parts = [part for part in case.path.parts if not SORTING_FOLDER.fullmatch(strip_ending(part))]
    return _loosen(parts[-1]) if parts and case.path != case.labels else ""


def _bare_name(name: str) -> str:
    """The same for case1_image.nrrd and for Case1-lobes.nii.gz."""
    return _SUFFIXES.sub("", re.sub(r"[-_./ ]+", " ", fold_text(strip_ending(name))))


def _loosen(name: str) -> str:
    """The bare name, less the leading zeros that spreadsheets drop."""
    return _bare_name(re.sub(r"(?<![\d.])0+(?=\d)", "", re.sub(r"_0000(?=\.|$)", "", name)))


def _loose_name(case: Case) -> str:
    return _loosen(case.name)


def _natural_order(name: str) -> list[str]:
    """A sort key that puts case2 before case10."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def match_names(names: Iterable[str], cases: Sequence[Case]) -> list[str | None]:
    """For each case, the one of `names`, such as a table's rows have, that means it."""
    # With its labels for its path, a stand-in is spelled by its name alone.
    stand_ins = [
        Case(name, Path(f"row {n}"), labels=Path(f"row {n}")) for n, name in enumerate(names)
    ]
    return [partner.name if partner else None for partner in pair_cases(cases, stand_ins)]
