"""Keeping each case's folder with its exam, when names change or an exam is out of reach."""

import secrets
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from lobemr.datasets.batch_folder import CASES, OUTCOME, read_outcome, read_paths
from lobemr.datasets.cases import Case, number_repeats
from lobemr.errors import InputError
from lobemr.storage.overwriting import set_aside
from lobemr.study.case_work import (
    digest_source,
    digest_stack,
    holds_correction,
    read_case_exam,
)
from lobemr.study.entries import Entry, read_entries


def make_entries(cases: Sequence[Case], output: Path) -> list[Entry]:
    """Give each case its place in `output`. One that is out of reach keeps its earlier name."""
    if not any((output / CASES).glob(f"*/{OUTCOME}")):
        return [Entry(case, output) for case in cases]
    with ThreadPoolExecutor(4) as pool:
        sources = list(pool.map(digest_source, cases))
    paths = read_paths(output)
    reached = {case.path.absolute() for case, source in zip(cases, sources, strict=True) if source}
    earlier = defaultdict(list)
    for entry in read_entries(output):
        if (path := paths.get(entry.case.name)) and path not in reached:
            for place in (path, *path.parents):
                earlier[place].append(replace(entry.case, path=path))
    # The same path may stand in several rows, which are then recalled together.
    found = []
    for case, source in zip(cases, sources, strict=True):
        if source or (place := case.path.absolute()) not in earlier:
            found.append((case, source))
        else:
            found += [(replace(old, problem=case.problem), "") for old in earlier[place]]
            earlier[place] = []
    named = number_repeats(case for case, _ in found)
    return [Entry(case, output, source) for case, (_, source) in zip(named, found, strict=True)]


def move_folders(entries: Sequence[Entry], say: Callable[[str], None]) -> None:
    """Rename each case's folder that was made for an exam which now has another name."""
    output = entries[0].output
    folders = {
        path.parent: read_outcome(path.parent) for path in output.glob(f"{CASES}/*/{OUTCOME}")
    }
    corrected = set(filter(holds_correction, folders))
    wanted: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        wanted[entry.source].append(entry)
    in_place = {entry.folder: entry for entry in entries}
    owners = {folder: e for folder, e in in_place.items() if folder in folders and not e.source}

    def assign(folder: Path, candidates: Sequence[Entry]) -> None:
        free = [entry for entry in candidates if entry.folder not in taken]
        if free and folder not in owners:
            owners[folder] = next((entry for entry in free if entry.folder == folder), free[0])
            taken.add(owners[folder].folder)

    def is_in_place(folder: Path) -> bool:
        return folder in in_place and in_place[folder].source == folders[folder].get("source")

    taken = set(owners)
    # A person's work goes before an automatic result for the same exam.
    order = sorted(folders, key=lambda f: (f not in corrected, not is_in_place(f), f))
    for folder in order:
        assign(folder, wanted.get(folders[folder].get("source") or "-", ()))
    # Files change while the images stay, and the first format of a folder has only their digest.
    lost = [f for f in order if f not in owners and (f in corrected or "made_from" in folders[f])]
    by_stack = defaultdict(list)
    for entry in entries if lost else ():
        if entry.folder not in taken:
            by_stack[_digest_images(entry)].append(entry)
    for folder in lost:
        assign(folder, by_stack.get(folders[folder].get("stack", "-"), ()))

    moves = {folder: entry for folder, entry in owners.items() if folder != entry.folder}
    # By way of other names, as two cases may have swapped theirs.
    parked = {f.rename(f.with_name(f"moving-{secrets.token_hex(4)}")): e for f, e in moves.items()}
    for folder, entry in parked.items():
        if entry.folder.exists():
            set_aside(entry.folder)
        folder.rename(entry.folder)
    # The older names are not told, since those of the first format may be patients'.
    for folder in filter(corrected.__contains__, moves):
        say(f"A corrected case has followed its exam, and is now {moves[folder].case.name}.")
    if stranded := [f for f in corrected if f not in owners and (f in taken or f not in in_place)]:
        say(
            f"Corrected cases of no exam in this run, which stay out of the tables: {len(stranded)}"
        )


def _digest_images(entry: Entry) -> str:
    # An exam that cannot be read fails in its own turn, with the cause.
    with suppress(InputError, OSError):
        return digest_stack(read_case_exam(entry.case, entry.folder).stack)
    return ""
