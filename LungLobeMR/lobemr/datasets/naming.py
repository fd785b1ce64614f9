"""Giving each case its subject, visit, date and name.

A subject is the list's column, else the DICOM patient ID, else BIDS's `sub-`, else the top folder.
Exports name their folders after patients, so no name comes from a folder that holds DICOM, nor from
the path of an exam that a list names.
"""

import hashlib
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from pathlib import Path

from lobemr.datasets.cases import Case, is_reachable
from lobemr.datasets.lists import PERSON_COLUMNS
from lobemr.datasets.pseudonyms import Person, common_folder, give_pseudonyms
from lobemr.datasets.visit_order import is_real_date, order_visits
from lobemr.exams.dicom.identity import DicomIdentity, identify, identities
from lobemr.labels.sidecar import split_ending

# Folders that sort files, and say nothing about whose they are.
SORTING_FOLDER = re.compile(r"subset\d|images?(tr|ts)?|img|cts?|dicom", re.IGNORECASE)
# Top folders that hold many people. The same name in two groups may be two people.
_ALL_EXAMS = re.compile(r"(raw_?)?data|raw|nii|nifti|mri?|scans|exams|subjects")
_A_VISIT = re.compile(r"pre|post|before|after|baseline|follow.?up|(visit|week|month).?\d+")
_A_GROUP = re.compile(r"patients|controls?|healthy|volunteers|cf|treated|placebo")
_STAND_IN = r"anon[a-z]*|unknown|none|null|n/?a|removed|deidentified|patient|(no)?id|x+"
NO_ID = re.compile(rf"({_STAND_IN}|[\W_0])*", re.IGNORECASE)
_NO_NAME = re.compile(rf"({_STAND_IN}|(no)?name|john|jane|doe|[\W_\d])*", re.IGNORECASE)
_PHASE = re.compile(r"(?<![a-z])(?:pre|post)(?![a-z])", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class _Found:
    case: Case
    header: DicomIdentity | None
    # Its path from the top folder down, without the file's ending.
    parts: tuple[str, ...]
    # As sub-01 and ses-2; empty outside BIDS.
    bids_subject: str
    bids_session: str

    @cached_property
    def own_parts(self) -> tuple[str, ...]:
        """Its `parts`, with the one that names the person first."""
        first, *rest = self.parts
        visit = []
        while rest and _ALL_EXAMS.fullmatch(first.lower()):
            first = rest.pop(0)
        if rest and _A_VISIT.fullmatch(first.lower()):
            first, visit = rest.pop(0), [first]
        if rest and _A_GROUP.fullmatch(first.lower()):
            first += f"_{rest.pop(0)}"
        return first, *visit, *rest

    @property
    def top(self) -> str:
        return (self.bids_subject or self.own_parts[0]).casefold()


def name_cases(
    cases: Sequence[Case],
    say: Callable[[str], None],
    root: Path | None = None,
    study: Path | None = None,
) -> list[Case]:
    """Fill in what the cases lack. `root` is the folder that was searched, and None for a list.

    Generated pseudonyms are remembered in the folder `study`.
    """
    below = root or common_folder([case.path for case in cases if is_reachable(case.path)])
    found = [_look_at(case, below) for case in _with_listed_people(cases, study)]
    _check_listed_subjects(found, say)
    subjects = _dicom_subjects(found, study, say)
    of_top = defaultdict(set)
    for each in filter(lambda each: each.header, found):
        of_top[each.top].add(each.case.subject or subjects[each])
    stems = Counter(each.parts[-1] for each in found)
    folders = Counter(each.parts[:-1] for each in found)
    only_image_files = not of_top and not all(case.problem for case in cases)
    # A list's names may be there to hide those of the folders.
    hidden_tops = {
        each.top: each.case.name
        for each in reversed(found)
        if not root and each.case.name and each.own_parts[0] not in each.case.name
    }

    def describe(each: _Found) -> Case:
        """Return the case with the subject, visit, date and name that its files give."""
        case, parts, session = each.case, each.parts, each.bids_session
        if each.header:
            subject, day = subjects.get(each, ""), each.header.study_date
            name = name_dicom(subject, day)
            return Case(name, case.path, subject, session, with_hyphens(day))
        # A mistyped path, or an archive beside DICOM, leads to no header and may hold a name.
        if not is_reachable(case.path) or (case.problem and not only_image_files):
            name = f"line {case.line}" if case.line else "unreadable"
            return Case(name, case.path, "" if root else case.name, unidentified=True)
        own = each.own_parts
        if owners := {one for part in (*parts, *own) for one in of_top.get(part.casefold(), ())}:
            subject = owners.pop() if len(owners) == 1 else ""
            return Case(f"{subject}_image".lstrip("_"), case.path, subject, session)
        if subject := each.bids_subject:
            name = parts[-1] if parts[-1].startswith(subject) else f"{subject}_{session}"
            return Case(name.rstrip("_"), case.path, subject, session)
        name = case.name if root else parts[-1] if stems[parts[-1]] == 1 else "/".join(parts)
        is_shown = root or not (case.name or case.subject)
        # A visit's folder names it, whatever its one file is called.
        is_alone = len(own) > 2 and folders[parts[:-1]] == 1 and case.path.is_file()
        visit = "/".join(own[1 : -1 if is_alone else None]) if is_shown else ""
        return Case(name, case.path, hidden_tops.get(each.top, own[0]), visit)

    # What a list says goes first. Its dates are never mixed with those that an anonymiser moved.
    moved = {
        each.case.subject or subjects.get(each)
        for each in found
        if each.header and each.case.date
        if with_hyphens(each.header.study_date)[:7] not in each.case.date
    }
    named = []
    for number, each in enumerate(found, 1):
        case, files = each.case, describe(each)
        named.append(
            replace(
                case,
                name=files.name if root else case.name or files.name,
                subject=case.subject or files.subject or f"unknown {number}",
                visit=case.visit or files.visit,
                date=case.date or files.date * ((case.subject or files.subject) not in moved),
                unidentified=files.unidentified and not case.subject,
            )
        )
    visits = Counter(case.subject for case in named)
    counted = _count_visits(named, found)
    for index, (each, case) in enumerate(zip(found, counted, strict=True)):
        if each.case.subject and not each.case.name:
            which = f"_{each.case.visit or case.date or case.visit}" * (visits[case.subject] > 1)
            counted[index] = replace(case, name=case.subject + which)
    return counted


def name_dicom(patient_id: str, study_date: str) -> str:
    """Name a DICOM case, as "007_2024-03-31" for the date 20240331."""
    return "_".join(filter(None, (patient_id, with_hyphens(study_date))))


def with_hyphens(day: str) -> str:
    """Write 20240331 as 2024-03-31. What an anonymiser puts for a date becomes empty."""
    try:
        day = date.fromisoformat(day).isoformat()
    except ValueError:
        return ""
    return day if is_real_date(day) else ""


def fold_text(text: str) -> str:
    """Drop letter case, and store accents in one way: macOS and Windows differ."""
    return unicodedata.normalize("NFKC", text).casefold()


def _count_visits(cases: Sequence[Case], found: Sequence[_Found]) -> list[Case]:
    """Call nameless visits 1, 2 and so on in their order, or a, b if that is unknown."""
    by_subject: dict[str, dict[int, Case]] = defaultdict(dict)
    for index, (case, each) in enumerate(zip(cases, found, strict=True)):
        # A path that is not shown may still say pre or post. Its numbers may be anything.
        hint = " ".join(_PHASE.findall("/".join(each.parts)))
        by_subject[case.subject][index] = replace(case, visit=case.visit or hint)
    counted = list(cases)
    for own in by_subject.values():
        ordered, known = order_visits(list(own.values()))
        turns = {id(case): turn for turn, case in enumerate(ordered)}
        for index, case in own.items():
            turn = turns[id(case)]
            name = str(turn + 1) if known else chr(ord("a") + turn % 26) * (turn // 26 + 1)
            counted[index] = replace(case, visit=cases[index].visit or name)
    return counted


def _with_listed_people(cases: Sequence[Case], study: Path | None) -> list[Case]:
    """Take a column "patient" for the subject, but show it only if it holds codes, as CF12 is."""
    cells = [next(filter(None, map(case.columns.get, PERSON_COLUMNS)), "") for case in cases]
    if not all(re.fullmatch(r"(\S*\d\S*)?", cell) for cell in cells):
        cells = [" ".join(fold_text(cell).split()) for cell in cells]
        paths = defaultdict(list)
        for case, cell in zip(cases, cells, strict=True):
            if cell and not case.subject:
                paths[cell].append(case.path)
        names = give_pseudonyms([Person([cell], own) for cell, own in paths.items()], study)
        shown = dict(zip(paths, names, strict=True))
        cells = [shown.get(cell, "") for cell in cells]
    return [
        replace(
            case,
            subject=case.subject or cell,
            columns={key: text for key, text in case.columns.items() if key not in PERSON_COLUMNS},
        )
        for case, cell in zip(cases, cells, strict=True)
    ]


def _dicom_subjects(
    found: list[_Found], study: Path | None, say: Callable[[str], None]
) -> dict[_Found, str]:
    """Find the subject of each DICOM exam: its patient ID, or a code if that is no one person's."""
    by_id: dict[str, dict[_Found, DicomIdentity]] = defaultdict(dict)
    for each in found:
        if each.header:
            by_id[each.header.patient_id][each] = each.header
    several_tops = len({each.top for each in found if each.header}) > 1
    on_everyone = len(by_id) == 1 and (several_tops or any(each.case.files for each in found))
    subjects = {}
    strangers: dict[object, dict[_Found, DicomIdentity]] = defaultdict(dict)
    for patient_id, exams in by_id.items():
        is_one = _is_one_person(patient_id, [*exams.values()], on_everyone=on_everyone)
        is_one = is_one and len({each.bids_subject for each in exams} - {""}) < 2
        for each, header in sorted(exams.items(), key=lambda exam: exam[1].study_date):
            if is_one or each.bids_subject:
                subjects[each] = patient_id if is_one else each.bids_subject
            elif not each.case.subject:
                # A folder that holds all exams, or several side by side, tells nobody apart.
                place = each.top if several_tops and not each.case.files else each
                person = place, patient_id, header.patient_name, header.birth_date, header.sex
                strangers[person][each] = header
    people = [
        Person(
            [f"{h.study_uid} {h.series_uid} {h.sop_instance_uid}" for h in exams.values()],
            [each.case.path for each in exams if not each.case.files],
            "anon-" + hashlib.sha256(next(iter(exams.values())).study_uid.encode()).hexdigest()[:6],
        )
        for exams in strangers.values()
    ]
    for exams, name in zip(strangers.values(), give_pseudonyms(people, study), strict=True):
        subjects |= dict.fromkeys(exams, name)
    if people:
        say(
            "Some DICOM patient IDs are empty or may be shared by several people. Those exams are "
            "of one subject only if they lie in one top folder. A list can give their subjects."
        )
    return subjects


def _check_listed_subjects(found: list[_Found], say: Callable[[str], None]) -> None:
    """Tell of one subject with two people's exams, and of one exam under two subjects."""
    headers = defaultdict(list)
    owners: dict[object, dict[str, None]] = defaultdict(dict)
    for each in filter(lambda each: each.case.subject, found):
        case, header = each.case, each.header
        if header:
            headers[case.subject].append(header)
        if header or is_reachable(case.path):
            owners[header or os.path.realpath(case.path), str(case.series)][case.subject] = None
    for subject, own in headers.items():
        if _are_several_people(own):
            say(f"The exams of {subject} differ in date of birth or sex. Check the list's paths.")
    for subjects in filter(lambda subjects: len(subjects) > 1, owners.values()):
        say(f"The same exam is listed for {' and '.join(subjects)}. Check the list's paths.")


def _are_several_people(headers: list[DicomIdentity]) -> bool:
    births = {header.birth_date for header in headers} - {""}
    return len(births) > 1 or {header.sex for header in headers} >= {"M", "F"}


def _is_one_person(patient_id: str, headers: list[DicomIdentity], *, on_everyone: bool) -> bool:
    """Tell a person's ID from one that an anonymiser left empty or gave to several people."""
    # Anonymisers put the first of January for a date of birth.
    born = any(h.birth_date and not h.birth_date.endswith("0101") for h in headers)
    names = {re.sub(r"[\W_]+", "", header.patient_name).casefold() for header in headers}
    if NO_ID.fullmatch(patient_id) or _are_several_people(headers):
        return False
    name = headers[0].patient_name
    nameless = name == patient_id or _NO_NAME.fullmatch(name)
    return born or (len(names) == 1 and not (on_everyone and nameless))


def _look_at(case: Case, root: Path) -> _Found:
    first = case.files[0] if case.files else case.path
    # If all images are cut short, what is left of one may still say whose it is.
    header = identify(first) or next((h for _, h in identities(first) if h.patient_id), None)
    path, root = case.path.absolute(), root.absolute()
    parts = list(path.relative_to(root).parts if path.is_relative_to(root) else path.parts[-1:])
    if parts and is_reachable(path) and path.is_file():
        parts[-1] = split_ending(path)[0]
    telling = [part for part in parts if part != ".." and not SORTING_FOLDER.fullmatch(part)]
    # BIDS repeats both in a file's name. A folder above the one searched says nothing.
    text = "/".join(("", root.name, *parts, ""))
    subject, session = (
        [*re.findall(rf"(?<=[/_]){entity}-[A-Za-z0-9]+(?=[/_])", text)[-1:], ""][0]
        for entity in ("sub", "ses")
    )
    parts = telling or parts or [root.resolve().name]
    return _Found(case, header, tuple(parts), subject, session if subject else "")
