"""Finding the cases in files and folders, and pairing them by name."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from lobemr.errors import InputError
from lobemr.evaluation.case_names import folded, is_role, matched, natural_order, without_ending
from lobemr.evaluation.evaluating import Case, LeftOut, Study, number_repeats
from lobemr.evaluation.groups import read_groups
from lobemr.evaluation.lobe_masks import Masks, listed
from lobemr.evaluation.mapping import UNSTATED, LabelMapping
from lobemr.evaluation.segmentation_files import label_files, lobe_files, read_masks
from lobemr.study.layout import CASES, OUTCOME, case_name_of


class Source(NamedTuple):
    """A file or folder of one method or reader. With no `name`, it is named after the path."""

    path: Path
    mapping: LabelMapping = UNSTATED
    name: str = ""


def find_study(
    reference: Source, predictions: Sequence[Source], groups: Path | None = None, group_by: str = ""
) -> Study:
    if not predictions:
        raise InputError("There is nothing to compare. Add a method's file or folder.")
    methods = _method_names(reference, predictions)
    nesting = {name for source in (reference, *predictions) for name in _nesting(source.path)}
    references = _cases_in(reference.path, nesting)
    paired: dict[str, dict[str, Callable[[], Masks]]] = defaultdict(dict)
    left_out = []
    for method, source in zip(methods, predictions, strict=True):
        found = _cases_in(source.path, nesting)
        if _is_one_case(reference.path) and _is_one_case(source.path):
            partners = dict(zip(references, found, strict=True))
        else:
            partners = matched(references, found)
        if not partners:
            raise InputError(
                f"No case of {method} ({listed(list(found), 3)}) is named like a reference "
                f"({listed(list(references), 3)}). Give partners the same name."
            )
        for case, partner in partners.items():
            paired[case][method] = partial(_read_only, found[partner], source.mapping)
        left_out += [LeftOut(c, method, "no prediction") for c in references if c not in partners]
        used = set(partners.values())
        left_out += [LeftOut(c, method, "no reference") for c in found if c not in used]
    cases = {
        case: Case(partial(_read_only, paths, reference.mapping), paired[case])
        for case, paths in references.items()
        if case in paired
    }
    study = Study(tuple(methods), cases, tuple(left_out))
    return replace(study, groups=read_groups(groups, cases, group_by)) if groups else study


def _nesting(path: Path) -> Iterator[str]:
    """The folders that a batch's cases lay in: a/ and a/b/ for the case a/b/c."""
    for folder in _folders_in(_batch_cases(path)) if path.is_dir() else ():
        parts = folded(case_name_of(folder)).split("/")
        yield from ("/".join(parts[:depth]) + "/" for depth in range(1, len(parts)))


def _batch_cases(path: Path) -> Path:
    return path / CASES if (path / CASES).is_dir() and not label_files(path) else path


def _folders_in(path: Path) -> list[Path]:
    return [each for each in path.iterdir() if each.is_dir() and not each.name.startswith(".")]


def _cases_in(path: Path, nesting: set[str]) -> dict[str, list[Path]]:
    """Each case's files; more than one means that it is not clear which to take."""
    if not path.exists():
        raise InputError(f"There is no file or folder {path}. Check the path.")
    if _is_one_case(path):
        return {_name_of(path): [path]}
    found = defaultdict(list)
    for case, file in _named_files(_batch_cases(path), nesting):
        found[case].append(file)
    if not found:
        raise InputError(
            f"{path} holds no label map (.nii.gz, .nrrd, .seg.nrrd, .mha), by itself or in a "
            "folder for each case. Choose the folder that does."
        )
    return {case: found[case] for case in sorted(found, key=natural_order)}


def _named_files(path: Path, nesting: set[str], above: str = "") -> Iterator[tuple[str, Path]]:
    for file in label_files(path):
        yield above + without_ending(file.name), file
    for folder in _folders_in(path):
        name = above + case_name_of(folder)
        # A batch's own folder holds one case, even if others are nested under its name.
        if folded(f"{name}/") in nesting and not (folder / OUTCOME).exists():
            yield from _named_files(folder, nesting, f"{name}/")
        else:
            yield from ((name, file) for file in _in_case(folder))


def _in_case(folder: Path) -> list[Path]:
    if _is_one_case(folder):
        return [folder]
    files = label_files(folder)
    names = {file: without_ending(file.name).casefold() for file in files}
    return (
        [file for file in files if names[file] == "lobes"]
        or [file for file in files if is_role(names[file])]
        or files
    )


def _is_one_case(path: Path) -> bool:
    return path.is_file() or len(lobe_files(path)) > 1


def _method_names(reference: Source, predictions: Sequence[Source]) -> list[str]:
    """Where paths end alike, as a/001.nii.gz and b/001.nii.gz do, what differs names them."""
    paths = {source.path.resolve() for source in (reference, *predictions)}

    def name_of(path: Path) -> str:
        name, whole = _name_of(path), path.resolve()
        alike = [other for other in paths - {whole} if _name_of(other) == name]
        taken = {part for other in alike for part in _parts_of(other)}
        return (
            next((part for part in _parts_of(whole) if part not in taken), name) if alike else name
        )

    return number_repeats([source.name or name_of(source.path) for source in predictions])


def _parts_of(path: Path) -> list[str]:
    return [without_ending(path.name), *reversed(path.parent.parts), path.name]


def _name_of(path: Path) -> str:
    whole = path.resolve()
    name = without_ending(whole.name)
    return whole.parent.name if whole.is_file() and name.casefold() in ("lobes", "lung") else name


def _read_only(paths: list[Path], mapping: LabelMapping) -> Masks:
    if len(paths) > 1:
        names = listed(sorted(path.name for path in paths))
        raise InputError(f"Several files could be its segmentation: {names}. Keep one there.")
    return read_masks(paths[0], mapping)
