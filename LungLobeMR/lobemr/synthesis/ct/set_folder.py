"""A training set that CTs are added to. Whoever is in it keeps their use."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from lobemr.datasets.subject_split import USES, next_use, stated_use
from lobemr.errors import InputError
from lobemr.segmentation.masked_pictures import CHILD_LUNG_AREA_CM2
from lobemr.storage.json_format import JsonFormat
from lobemr.storage.overwriting import check_writable
from lobemr.synthesis.ct.stack_folder import record_in
from lobemr.synthesis.pusterla.manifest import MANIFEST, Member, read_manifest, write_manifest
from lobemr.synthesis.pusterla.preparation import check_lung_area

# Pusterla's.
SHARES = {"train": 0.7, "validate": 0.15, "test": 0.15}
_SETTINGS = "training-set.json"
_FORMAT = JsonFormat("lobemr training set", 1)


def is_training_set(folder: Path) -> bool:
    return (folder / _SETTINGS).is_file()


def lung_area_of(folder: Path) -> float:
    """Read the lung area that a set's CTs are scaled to. It needs no right to write."""
    return (_FORMAT.read(folder / _SETTINGS) or {}).get("lung_area_cm2", CHILD_LUNG_AREA_CM2)


class SetFolder:
    """A training set, to be changed while holding its lock. The first CT fixes the lung area."""

    def __init__(self, folder: Path, lung_area_cm2: float | None = None) -> None:
        self.folder = folder
        check_writable(folder / MANIFEST)
        settings = _FORMAT.read(folder / _SETTINGS)
        has_manifest = (folder / MANIFEST).exists()
        if settings is None and has_manifest:
            raise InputError(
                f"{folder} has a {MANIFEST} that this version of lobemr did not make. "
                "Choose another folder for the training set."
            )
        fixed = settings["lung_area_cm2"] if settings else None
        if None not in (fixed, lung_area_cm2) and fixed != lung_area_cm2:
            raise InputError(
                f"This set is scaled to a lung area of {fixed:g} cm². Choose that, or a new folder."
            )
        self.lung_area_cm2 = fixed or (
            CHILD_LUNG_AREA_CM2 if lung_area_cm2 is None else lung_area_cm2
        )
        check_lung_area(self.lung_area_cm2)
        members = read_manifest(folder) if has_manifest else []
        self.members = {member.name.casefold(): member for member in members}
        self.records = {key: record_in(folder / each.name) for key, each in self.members.items()}

    def name_with(self, key: str, value: str) -> str:
        """Return the name of a CT whose record has this value, if there is one."""
        found = (name for name, record in self.records.items() if record.get(key) == value)
        return next((self.members[name].name for name in found), "")

    def place(self, name: str, marks: list[str], subject: str, use: str = "") -> Member:
        """Return the CT as a member, with the person and the use of any CT that shares a mark."""
        own = self.members.get(name.casefold())
        kin = [
            member
            for key, member in self.members.items()
            if member is own
            or not set(marks).isdisjoint(self.records[key].get("person", ()))
            or member.subject.casefold() == subject.casefold()
        ]
        use = stated_use([*((member.name, member.use) for member in kin), (name, use)])
        people = {member.subject.casefold(): member.use for member in self.members.values()}
        subject = kin[0].subject if kin else subject or name
        return own or Member(name, subject, use or next_use(people.values(), SHARES))

    def enter(self, member: Member, notes: Mapping[str, str]) -> None:
        """Put a CT whose files are written into the manifest."""
        key = member.name.casefold()
        member = replace(member, notes={**member.notes, **notes})
        former = self.members.get(key)
        self.members[key], self.records[key] = member, record_in(self.folder / member.name)
        if former is None or (former, former.notes) != (member, member.notes):
            _FORMAT.write(self.folder / _SETTINGS, {"lung_area_cm2": self.lung_area_cm2})
            write_manifest(self.folder, self.members.values())

    def summary(self) -> str:
        def count(use: str) -> int:
            return len({m.subject.casefold() for m in self.members.values() if m.use == use})

        return (
            f"CTs in the set: {len(self.members)}. People: "
            + ", ".join(f"{count(use)} {use}" for use in USES)
            + "."
        )
