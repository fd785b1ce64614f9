"""Generated pseudonyms, which a study remembers so that each stays with its person."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count, takewhile
from pathlib import Path
from typing import NamedTuple

from lobemr.datasets.batch_folder import CASES, read_index, read_paths
from lobemr.datasets.cases import is_reachable
from lobemr.datasets.subject_split import hash_text
from lobemr.errors import InputError
from lobemr.storage.locking import locked
from lobemr.tables.csv_reading import read_csv
from lobemr.tables.csv_writing import write_csv

# It holds only hashes, but anyone can try names against those.
PSEUDONYMS = "IDENTIFYING-pseudonyms.csv"
_GENERATED = re.compile(r"person-\d+|anon-[0-9a-f]{6}(-\d+)?")


class Person(NamedTuple):
    # Texts that no other person has: a name in a list, or the UIDs of each exam.
    marks: Sequence[str]
    paths: Sequence[Path]
    # The pseudonym for a newcomer. Without one, it is the next of person-1, person-2 and so on.
    proposed: str = ""


def give_pseudonyms(people: Sequence[Person], output: Path | None) -> list[str]:
    """Return each person's pseudonym, and remember it in the study at `output`, if there is one."""
    if not (output and people):
        return _choose(people, {}, {})
    file = output / PSEUDONYMS
    (output / CASES).mkdir(parents=True, exist_ok=True)
    # The shares of a study start side by side.
    with locked(output / CASES, wait_seconds=60):
        rows = read_csv(file, ["subject", "key"]) if file.exists() else []
        known = {row["key"]: row["subject"] for row in rows}
        names = _choose(people, known, _earlier_exams(output))
        given = zip(people, names, strict=True)
        keys = known | {hash_text(mark): name for person, name in given for mark in person.marks}
        if keys != known:
            write_csv(file, ("subject", "key"), ({"subject": keys[k], "key": k} for k in keys))
    return names


def common_folder(paths: Sequence[Path]) -> Path:
    """Find the deepest folder that holds all `paths`."""
    levels = zip(*(path.absolute().parent.parts for path in paths), strict=False)
    return Path(*(level[0] for level in takewhile(lambda level: len(set(level)) == 1, levels)))


def _choose(
    people: Sequence[Person], known: dict[str, str], earlier: dict[Path, set[str]]
) -> list[str]:
    remembered = set(known.values())
    # A pseudonym whose person has left the study is never given to another.
    taken = remembered.union(*earlier.values())
    numbered = (f"person-{number}" for number in count(1))
    names: dict[str, None] = {}
    for person in people:
        own = [known[key] for key in map(hash_text, person.marks) if key in known]
        own += [name for name in _names_at(person.paths, earlier) if name not in remembered]
        name = next((name for name in own if name not in names), "")
        fresh = (f"{person.proposed}-{n}".removesuffix("-1") for n in count(1))
        name = name or next(n for n in (fresh if person.proposed else numbered) if n not in taken)
        names[name] = None
        taken.add(name)
    return list(names)


def _names_at(paths: Sequence[Path], earlier: dict[Path, set[str]]) -> Iterator[str]:
    for path in paths:
        parts = path.absolute().parts
        tails = (Path(*parts[start:]) for start in range(len(parts)))
        if len(names := next(filter(None, map(earlier.get, tails)), set())) == 1:
            yield from names


def _earlier_exams(output: Path) -> dict[Path, set[str]]:
    """Read the last run's pseudonyms by their exams' paths, as older studies have no other record.

    A path that is gone counts from the exams' common folder, which may have been moved.
    """
    index = read_index(output)
    if not index and (output / "lobes.csv").is_file():
        # The study was copied without its hidden files.
        with suppress(InputError):
            rows = read_csv(output / "lobes.csv", ["case"])
            index = [{"name": row["case"], "subject": row["subject"]} for row in rows]
    index = [case for case in index if _GENERATED.fullmatch(case["subject"])]
    paths = read_paths(output) if index else {}
    top = len(common_folder(list(paths.values())).parts)
    earlier = defaultdict(set)
    for case in index:
        path = paths.get(case["name"], Path())
        earlier[path if is_reachable(path) else Path(*path.parts[top:])].add(case["subject"])
    return earlier
