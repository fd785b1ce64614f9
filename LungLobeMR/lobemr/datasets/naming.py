"""Giving each case its subject, visit, date and name.

A subject is the list's column, else the DICOM patient ID, else the top folder. Exports name their
folders after patients, so no name or subject comes from a folder that holds DICOM.
"""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import takewhile
from pathlib import Path

from lobemr.datasets.cases import Case
from lobemr.datasets.lists import PERSON_COLUMNS
from lobemr.exams.dicom.identity import DicomIdentity, identify, identities
from lobemr.labels.sidecar import split_ending

# Folders that sort files, and say nothing about whose they are.
SORTING_FOLDER = re.compile(r"subset\d|images?(tr|ts)?|img|cts?|dicom", re.IGNORECASE)
_STAND_IN = r"anon[a-z]*|unknown|none|null|n/?a|removed|deidentified|patient|(no)?id|x+"
NO_ID = re.compile(rf"({_STAND_IN}|[\W_0])*", re.IGNORECASE)
_NO_NAME = re.compile(rf"({_STAND_IN}|(no)?name|john|jane|doe|[\W_\d])*", re.IGNORECASE)


@dataclass(frozen=True)
class _Found:
    case: Case
    header: DicomIdentity | None
    # Its path from the top folder down, without the file's ending.
    parts: tuple[str, ...]

    @property
    def top(self) -> str:
        return self.parts[0].casefold()


def name_cases(
    cases: Sequence[Case], say: Callable[[str], None], root: Path | None = None
) -> list[Case]:
    """Fill in what the cases lack. `root` is the folder that was searched, and None for a list."""
    below = root or _common_folder([case.path for case in cases if _exists(case.path)])
    found = [
        _Found(
            case, _find_header(case.files[0] if case.files else case.path), _parts(case.path, below)
        )
        for case in cases
    ]
    subjects = _dicom_subjects([each for each in found if each.header], say)
    _check_listed_subjects(found, say)
    of_top = defaultdict(set)
    for each in filter(lambda each: each.header, found):
        of_top[each.top].add(each.case.subject or subjects[id(each)])
    stems = Counter(each.parts[-1] for each in found)
    only_image_files = not of_top and not all(case.problem for case in cases)
    first_named: dict[str, str] = {}

    def describe(each: _Found) -> Case:
        """Return the case with the subject, visit, date and name that its files give."""
        case, parts = each.case, each.parts
        if each.header:
            subject, day = subjects[id(each)], each.header.study_date
            return Case(name_dicom(subject, day), case.path, subject, date=with_hyphens(day))
        # A mistyped path, or an archive beside DICOM, leads to no header and may hold a name.
        if not _exists(case.path) or (case.problem and not only_image_files):
            name = f"line {case.line}" if case.line else "unreadable"
            return Case(name, case.path, "" if root else case.name, unidentified=True)
        if owners := {one for part in parts for one in of_top.get(part.casefold(), ())}:
            subject = owners.pop() if len(owners) == 1 else ""
            return Case(f"{subject}_image".lstrip("_"), case.path, subject)
        if root:
            return Case(case.name, case.path, parts[0], visit="/".join(parts[1:]))
        if case.name and parts[0] not in case.name:
            # The list's names may be there to hide those of the folders.
            return Case(case.name, case.path, first_named.setdefault(each.top, case.name))
        name = parts[-1] if stems[parts[-1]] == 1 else "/".join(parts)
        return Case(name, case.path, parts[0], visit="/".join(parts[1:]))

    return _complete(_with_listed_people(cases), list(map(describe, found)), found, listed=not root)


def name_dicom(patient_id: str, study_date: str) -> str:
    """Name a DICOM case, as "007_2024-03-31" for the date 20240331."""
    return "_".join(filter(None, (patient_id, with_hyphens(study_date))))


def with_hyphens(day: str) -> str:
    try:
        return date.fromisoformat(day).isoformat()
    except ValueError:  # Anonymisers write 00000000.
        return ""


def _complete(
    cases: list[Case], described: list[Case], found: list[_Found], *, listed: bool
) -> list[Case]:
    """Join what a list says, which goes first, with what the files say."""
    visits = Counter(case.subject for case in cases)
    joined: list[Case] = []
    for case, files in zip(cases, described, strict=True):
        name, day = files.name, case.date or files.date
        if visits[case.subject] == 1 and case.subject:
            name = case.subject
        elif case.subject and (case.visit or day):
            name = f"{case.subject}_{case.visit or day}"
        elif case.subject:
            name = f"{case.subject}/{name.removeprefix(f'{files.subject}/')}"
        name = case.name if listed and case.name else name
        subject = case.subject or files.subject or f"unknown {len(joined) + 1}"
        visit = case.visit or ("" if day else files.visit)
        lost = not case.subject and files.unidentified
        joined.append(
            replace(case, name=name, subject=subject, visit=visit, date=day, unidentified=lost)
        )
    # Without its date, an exam's time of day says nothing of its turn.
    times = [f.header.study_time if f.header and f.header.study_date else "" for f in found]
    counted: Counter[str] = Counter()
    for index in sorted(range(len(joined)), key=lambda n: (joined[n].date, times[n])):
        case = joined[index]
        counted[case.subject] += 1
        joined[index] = replace(case, visit=case.visit or str(counted[case.subject]))
    return joined


def _with_listed_people(cases: Sequence[Case]) -> list[Case]:
    """Take a column "patient" for the subject, but show it only if it holds codes, as CF12 is."""
    people = [next(filter(None, map(case.columns.get, PERSON_COLUMNS)), "") for case in cases]
    shown = {person: person for person in people}
    if not all(re.fullmatch(r"(\S*\d\S*)?", person) for person in people):
        shown = {person: person and f"person-{number}" for number, person in enumerate(shown, 1)}
    return [
        replace(
            case,
            subject=case.subject or shown[person],
            columns={key: cell for key, cell in case.columns.items() if key not in PERSON_COLUMNS},
        )
        for case, person in zip(cases, people, strict=True)
    ]


def _dicom_subjects(found: list[_Found], say: Callable[[str], None]) -> dict[int, str]:
    """Find the subject of each DICOM exam: its patient ID, or a code if that is no one person's."""
    headers = {id(each): each.header for each in found if each.header}
    by_id = defaultdict(list)
    for each in found:
        by_id[headers[id(each)].patient_id].append(each)
    several_tops = len({each.top for each in found}) > 1
    scattered = several_tops or any(each.case.files for each in found)
    subjects: dict[int, str] = {}
    codes: dict[object, str] = {}
    for patient_id, exams in by_id.items():
        own = [headers[id(each)] for each in exams]
        if _is_one_person(patient_id, own, on_everyone=len(by_id) == 1 and scattered):
            subjects |= dict.fromkeys(map(id, exams), patient_id)
            continue
        for each, header in sorted(zip(exams, own, strict=True), key=lambda x: x[1].study_date):
            # A folder that holds all exams, or several side by side, tells nobody apart.
            place = each.top if several_tops and not each.case.files else id(each)
            person = place, patient_id, header.patient_name, header.birth_date, header.sex
            code = "anon-" + hashlib.sha256(header.study_uid.encode()).hexdigest()[:6]
            repeat = f"-{len(codes) + 1}" * (code in codes.values())
            subjects[id(each)] = codes.setdefault(person, code + repeat)
    if codes and not all(each.case.subject for each in found):
        say(
            "Some DICOM patient IDs are empty or may be shared by several people. Those exams are "
            "of one subject only if they lie in one top folder. A list can give their subjects."
        )
    return subjects


def _check_listed_subjects(found: list[_Found], say: Callable[[str], None]) -> None:
    """Tell of a list's subject whose exams are of two people, as after a slip in one path."""
    by_subject = defaultdict(list)
    for each in found:
        if each.case.subject and each.header:
            by_subject[each.case.subject].append(each.header)
    for subject, headers in by_subject.items():
        if _are_several_people(headers):
            say(f"The exams of {subject} differ in date of birth or sex. Check the list's paths.")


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


def _find_header(path: Path) -> DicomIdentity | None:
    """Identify an exam by its first image or, if all are cut short, by what is left of one."""
    return identify(path) or next((each for _, each in identities(path) if each.patient_id), None)


def _parts(path: Path, root: Path) -> tuple[str, ...]:
    path, root = path.absolute(), root.absolute()
    parts = list(path.relative_to(root).parts if path.is_relative_to(root) else path.parts[-1:])
    if parts and _exists(path) and path.is_file():
        parts[-1] = split_ending(path)[0]
    telling = [part for part in parts if part != ".." and not SORTING_FOLDER.fullmatch(part)]
    return tuple(telling or parts or [root.resolve().name])


def _common_folder(paths: list[Path]) -> Path:
    levels = zip(*(path.absolute().parent.parts for path in paths), strict=False)
    return Path(*(level[0] for level in takewhile(lambda level: len(set(level)) == 1, levels)))


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:  # Not ours to read, or no path at all. Reading the exam will say which.
        return False
