"""The files of an evaluation: the reference, each method's predictions, and the groups."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from lobemr.anatomy.anatomy import NOTHING_DECLARED, Anatomy, Declared
from lobemr.datasets.batch_folder import batch_cases, is_batch_output
from lobemr.datasets.cases import Case, hide_paths
from lobemr.datasets.finding import LIST_ENDINGS
from lobemr.datasets.label_pairing import (
    find_segmentations,
    is_one_segmentation,
    match_names,
    pair_cases,
    strip_ending,
)
from lobemr.datasets.naming import fold_text
from lobemr.datasets.totalsegmentator import META, find_dataset, list_scans
from lobemr.errors import InputError
from lobemr.evaluation.evaluating import ALL_CASES, LeftOut, Readers, Study, number_repeats
from lobemr.evaluation.lobe_masks import Masks, masks_of
from lobemr.images.image_files import is_image_file
from lobemr.labels.label_mapping import UNSTATED, LabelMapping, list_some
from lobemr.labels.parts import read_parts
from lobemr.labels.sidecar import find_record, is_edited
from lobemr.tables.cells import read_numbers
from lobemr.tables.csv_reading import Row, fold_column, read_csv

MAX_GROUPS = 30
AGE_GROUP = "age-group"
# The age in years at which each group ends.
_AGE_GROUPS = {6: "0–5 y", 12: "6–11 y", 18: "12–17 y", 65: "18–64 y", 130: "65 y and over"}
_GROUP_COLUMNS = ("group", "groups", "groupname", "groupid")
_ALIASES = dict.fromkeys(
    ["case_id", "case_name", "id", "subject", "subject_id", "patient_id", "file", "image_id"],
    "case",
)


class Source(NamedTuple):
    """A file or folder of one method or reader. With no `name`, it is named after the path."""

    path: Path
    mapping: LabelMapping = UNSTATED
    name: str = ""


def find_study(
    reference: Source,
    predictions: Sequence[Source],
    groups: Path | None = None,
    group_by: str = "",
    declared: Declared = NOTHING_DECLARED,
    say: Callable[[str], None] = lambda _: None,
) -> Study:
    """Pair each method's segmentations with the references. None is read yet."""
    if not predictions:
        raise InputError("There is nothing to compare. Add a method's file or folder.")
    dataset = None if groups else find_dataset(reference.path)
    if dataset and (group_by or any(scan.columns["age"] for scan in list_scans(dataset))):
        groups, group_by = dataset / META, group_by or AGE_GROUP
    if group_by and not groups:
        raise InputError("--group-by names a column of the groups file. Give that with --groups.")
    paths = [source.path for source in (reference, *predictions)]
    nested = [case.name for path in paths if is_batch_output(path) for case in batch_cases(path)]
    references, *found = (_find_cases(path, nested, say) for path in paths)
    methods = _name_methods(predictions, found, reference.path)
    partners: dict[str, list[Case | None]] = {}
    left_out = []
    for method, source, own in zip(methods, predictions, found, strict=True):
        lone = is_one_segmentation(reference.path) and is_one_segmentation(source.path)
        partners[method] = [*own] if lone else pair_cases(references, own)
        if not any(partners[method]):
            raise InputError(
                f"No case of {method} ({_some(own)}) is named like a reference "
                f"({_some(references)}). Give each pair the same name, or give either as a "
                "list with the columns 'case' and 'path'."
            )
    cases, shown = {}, []
    mappings = {method: source.mapping for method, source in zip(methods, predictions, strict=True)}
    for index, case in enumerate(references):
        paired = {method: each for method in methods if (each := partners[method][index])}
        # A reference may be named after a DICOM folder, and so after its patient.
        name = next((c.name for c in (case, *paired.values()) if _is_dicom(c)), "")
        name = name if name and name not in cases else case.name
        left_out += [LeftOut(name, m, "no prediction") for m in methods if m not in paired]
        if paired:
            readers = {m: partial(_read_masks, c, mappings[m]) for m, c in paired.items()}
            cases[name] = Readers(partial(_read_masks, case, reference.mapping), {**readers})
            shown.append(case)
    for method, own in zip(methods, found, strict=True):
        used = {case.name for case in partners[method] if case}
        left_out += [LeftOut(c.name, method, "no reference") for c in own if c.name not in used]
    table = _read_table(groups, dict(zip(cases, shown, strict=True))) if groups else []
    for name, row in [*((name, Row(0, {})) for name in cases), *table]:
        own_anatomy = Declared.parse(row["situs"], row["absent"])
        situs, absent = own_anatomy.situs or declared.situs, own_anatomy.absent or declared.absent
        cases[name] = cases[name]._replace(declared=Declared(situs, absent))
    grouped = _read_groups(table, group_by, groups) if groups else {}
    return Study(tuple(methods), cases, tuple(left_out), grouped)


def _find_cases(path: Path, nested: list[str], say: Callable[[str], None]) -> list[Case]:
    if cases := find_segmentations(path, nested, say):
        return cases
    raise InputError(
        f"{path} holds no label map (.nii.gz, .nrrd, .seg.nrrd, .mha), by itself or in a "
        "folder for each case. Choose the folder that does."
    )


def _read_masks(case: Case, mapping: LabelMapping) -> Masks:
    if case.problem or not case.labels:
        raise InputError(case.problem)
    try:
        parts, record = read_parts(case.labels, mapping), find_record(case.labels)
        return masks_of(
            parts, edited=is_edited(case.labels), recorded=Anatomy.from_record(record or {})
        )
    except InputError as error:
        # The case and the method say which file it is, and its own name may be a patient's.
        raise InputError(hide_paths(str(error), case).removeprefix("<labels>: ")) from error


def _is_dicom(case: Case) -> bool:
    return bool(case.subject) and not is_image_file(case.path)


def _some(cases: Sequence[Case]) -> str:
    return list_some([case.name for case in cases], 3)


def _name_methods(sources: Sequence[Source], found: list[list[Case]], reference: Path) -> list[str]:
    """Name each by the last part of its path that no other path has."""

    def parts_of(path: Path) -> list[str]:
        name = path.stem if path.suffix.lower() in LIST_ENDINGS else strip_ending(path.name)
        return [name, *reversed(path.parent.parts), path.name]

    paths = {reference.resolve(), *(source.path.resolve() for source in sources)}
    names = []
    for source, (first, *_) in zip(sources, found, strict=True):
        path = source.path.resolve()
        taken = {part for other in paths - {path} for part in parts_of(other)}
        own = [part for part in parts_of(path) if part not in taken]
        if is_one_segmentation(path) and _is_dicom(first):
            # It lies with DICOM, whose folders may be named after the patient.
            own = [first.name]
        elif path.is_file() and own[:2] in (["lobes", first.name], ["lung", first.name]):
            own = own[1:]
        names.append(source.name or (own or parts_of(path))[0])
    return number_repeats(names)


def _read_table(path: Path, cases: dict[str, Case]) -> list[tuple[str, Row]]:
    """Read the rows that are about `cases`. One may name a case, its reference or its subject."""
    try:
        rows = read_csv(path, ["case"])
    except InputError:
        rows = read_csv(path, ["case"], _ALIASES)
    names = dict.fromkeys(row["case"] for row in rows if row["case"])
    meant = defaultdict(list)
    for (name, case), match in zip(
        cases.items(), match_names(names, [*cases.values()]), strict=True
    ):
        meant[name if name in names else match or case.subject or name.split("/")[0]].append(name)
    if found := [(name, row) for row in rows for name in meant[row["case"]]]:
        return found
    raise InputError(
        f"{path.name} names none of the cases. Its 'case' column should hold their names: "
        f"{list_some(list(cases), 3)}."
    )


def _read_groups(table: list[tuple[str, Row]], wanted: str, path: Path) -> dict[str, str]:
    if fold_column(wanted) == "age_group" and "age_group" not in table[0][1].cells:
        return _group_by_age(table, path)
    if not (column := _group_column([row for _, row in table], wanted, path)):
        return {}
    spellings: dict[str, str] = {}
    groups: dict[str, str] = {}
    for case, row in table:
        if name := " ".join(row[column].split()):
            group = spellings.setdefault(fold_text(name).rstrip("."), name)
            if groups.setdefault(case, group) != group:
                raise InputError(
                    f"{path.name}, line {row.line}: case {case} is in both "
                    f"'{groups[case]}' and '{group}'. Keep one row."
                )
    if not groups:
        raise InputError(f"The column '{column}' of {path.name} is empty. Fill in the groups.")
    if len(spellings) > MAX_GROUPS or ALL_CASES in groups.values():
        raise InputError(
            f"The column '{column}' of {path.name} must hold at most {MAX_GROUPS} groups, none "
            f"named '{ALL_CASES}'. Choose another column."
        )
    return groups


def _group_by_age(table: list[tuple[str, Row]], path: Path) -> dict[str, str]:
    """Group cases by the column `age`, youngest first. One without an age is in no group."""
    column = _group_column([row for _, row in table], "age", path)
    ages = {case: read_numbers([row[column]])[0] for case, row in table}
    known = sorted((age, case) for case, age in ages.items() if isinstance(age, int | float))
    return {
        case: next(name for end, name in _AGE_GROUPS.items() if age < end)
        for age, case in known
        if 0 <= age < max(_AGE_GROUPS)
    }


def _group_column(rows: list[Row], wanted: str, path: Path) -> str:
    others = [name for name in dict.fromkeys(n for row in rows for n in row.cells) if name]
    others = [name for name in others if name != "case"]
    spellings = ["".join(filter(str.isalnum, wanted.casefold()))] if wanted else _GROUP_COLUMNS
    for spelling in spellings:
        for name in others:
            if name.replace("_", "") == spelling:
                return name
    if not wanted and {"situs", "absent"} & set(others):
        return ""
    raise InputError(
        f"{path.name} has no column '{wanted or 'group'}'. Add it, or name the column to group by "
        f"with --group-by: {list_some(others) or 'it has no other'}."
    )
