"""The table of a training set's CTs, which decides what each is used for."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from lobemr.datasets.subject_split import parse_use
from lobemr.errors import InputError
from lobemr.tables.csv_reading import read_csv
from lobemr.tables.csv_writing import write_csv

MANIFEST, IMAGE, LOBES = "manifest.csv", "image.nii.gz", "lobes.nii.gz"


@dataclass(frozen=True)
class Member:
    """One CT. `name` is its folder, and `subject` is shared by all scans of one person."""

    name: str
    subject: str
    use: str
    # The other columns, the user's own among them.
    notes: Mapping[str, str] = field(default_factory=dict, compare=False)

    @property
    def collection(self) -> str:
        return self.notes.get("collection", "")

    @property
    def licence(self) -> str:
        return self.notes.get("licence", "")


def read_manifest(folder: Path) -> list[Member]:
    path = folder / MANIFEST
    if not path.is_file():
        raise InputError(
            f"{folder} is not a training set: it has no {MANIFEST}. Make one with 'lobemr synth'."
        )
    members = []
    use_of: dict[tuple[str, str], str] = {}
    for row in read_csv(path, required=("id", "use")):
        notes = {k: v for k, v in row.cells.items() if k and k not in ("id", "subject", "use")}
        use = parse_use(row["use"], f"{path}, line {row.line}")
        member = Member(row["id"], row["subject"] or row["id"], use, notes)
        for key in (("subject", member.subject.casefold()), ("id", member.name.casefold())):
            if use_of.setdefault(key, use) != use:
                raise InputError(
                    f"{path}, line {row.line}: the same {key[0]} is in both {use_of[key]} and "
                    f"{use}. Give all scans of one person the same use."
                )
        members.append(member)
    return members


def write_manifest(folder: Path, members: Iterable[Member]) -> None:
    rows = [
        {"id": member.name, "subject": member.subject, "use": member.use, **member.notes}
        for member in sorted(members, key=lambda member: member.name)
    ]
    write_csv(folder / MANIFEST, list(dict.fromkeys(key for row in rows for key in row)), rows)
