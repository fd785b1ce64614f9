"""Keeping each case's folder with its exam, when names change or an exam is out of reach."""

import secrets
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from lobemr.analysis.exam_manifest import Manifest
from lobemr.analysis.facts import digest_copy, digest_pixels
from lobemr.analysis.folder import holds_correction, settle_folder
from lobemr.analysis.request import Request
from lobemr.datasets.batch_folder import CASES, read_paths
from lobemr.datasets.cases import Case, number_repeats
from lobemr.exams.reading import read_exam
from lobemr.storage.overwriting import set_aside
from lobemr.study.case_work import request_for
from lobemr.study.entries import Entry, read_entries


def make_entries(cases: Sequence[Case], output: Path, digest: Callable[[Case], str]) -> list[Entry]:
    """Give each case its place in `output`. One that is out of reach is known by its path."""
    if not any((output / CASES).glob("[!.]*")):
        return [Entry(case, output) for case in cases]
    with ThreadPoolExecutor(4) as pool:
        sources = list(pool.map(digest, cases))
    entries = [Entry(case, output, source) for case, source in zip(cases, sources, strict=True)]
    if all(sources):
        return entries
    paths, earlier = read_paths(output), defaultdict(list)
    for old in read_entries(output):
        # What is in reach under another name now is not out of reach under this one.
        if (path := paths.get(old.case.name)) and old.source not in filter(None, sources):
            for place in (path, *path.parents):
                earlier[place].append(replace(old, case=replace(old.case, path=path)))
    entries = [
        found
        for entry in entries
        for found in ([entry] if entry.source else _recall(entry, earlier, cases))
    ]
    named = number_repeats(entry.case for entry in entries)
    return [replace(entry, case=case) for entry, case in zip(entries, named, strict=True)]


def _recall(entry: Entry, earlier: dict[Path, list[Entry]], cases: Sequence[Case]) -> list[Entry]:
    """Find what was at the path of an exam that is out of reach. The list says whose it is now."""
    case, place = entry.case, entry.case.path.absolute()
    olds = earlier.get(place, [])
    if case.unidentified and place in earlier:
        # The same path may stand in several rows, which are then recalled together.
        earlier[place] = []
        recalled = [replace(old.case, problem=case.problem, line=case.line) for old in olds]
        if len(olds) == 1 and case.line:
            recalled = [replace(recalled[0], columns=case.columns, excluded=case.excluded)]
        return [
            Entry(each, entry.output, old.source, reached=False)
            for each, old in zip(recalled, olds, strict=True)
        ]
    if len(olds) > 1 or sum(other.path == case.path for other in cases) > 1:
        # A name may have been counted, and so have moved to another exam.
        own = case.subject, case.visit, case.date
        olds = [old for old in olds if (old.case.subject, old.case.visit, old.case.date) == own]
    if len(olds) != 1:
        return [replace(entry, reached=False)]
    old = olds[0].case
    if old.date and not case.date:
        # Its date came from a header, and its visit and name may have come from that.
        case = replace(case, date=old.date)
        if old.subject == case.subject:
            case = replace(case, name=old.name, visit=old.visit)
    return [Entry(case, entry.output, olds[0].source, reached=False)]


def move_folders(
    entries: Sequence[Entry],
    options: Request,
    say: Callable[[str], None],
    others: Mapping[Path, Callable[[], str]] | None = None,
) -> None:
    """Rename each case's folder that was made for an exam which now has another name.

    A share gives the folders of the `others`, each with the way to its exam's digest.
    """
    places = {entry.folder: entry for entry in entries}
    folders = {
        folder: manifest
        for folder in sorted((entries[0].output / CASES).glob("[!.]*"))
        if (manifest := settle_folder(folder))
    }
    worked = {f for f in folders if folders[f].review.holds_work or holds_correction(f)}
    for folder in folders.keys() & (others or {}).keys():
        # Another share may be at work in it.
        if folder not in worked or (others or {})[folder]() in ("", folders[folder].facts.source):
            del folders[folder]
    worked &= folders.keys()
    owners = _find_owners(entries, folders, worked, options)
    moves = {folder: entry for folder, entry in owners.items() if folder != entry.folder}
    # By way of other names, as two cases may have swapped theirs.
    parked = {f.rename(f.with_name(f"moving-{secrets.token_hex(4)}")): e for f, e in moves.items()}
    taken, stranded = {entry.folder for entry in owners.values()}, worked - owners.keys()
    for folder in stranded & places.keys() if others is not None else ():
        set_aside(folder)  # Its exam may be another share's.
    for folder, entry in parked.items():
        if entry.folder.exists():
            set_aside(entry.folder)
        folder.rename(entry.folder)
    # The older names are not told, since those of the first format may be patients'.
    for folder in worked & moves.keys():
        say(f"A reader's work has followed its exam, and is now in {moves[folder].case.name}.")
    if others is None and (count := sum(f in taken or f not in places for f in stranded)):
        say(f"Reviewed cases of no exam in this run, which stay out of the tables: {count}")


def _find_owners(
    entries: Sequence[Entry], folders: Mapping[Path, Manifest], worked: set[Path], options: Request
) -> dict[Path, Entry]:
    """Match folders to cases. A person's work goes before an automatic result of the same exam."""
    owners: dict[Path, Entry] = {}
    waiting = {entry.folder: entry for entry in entries if entry.source}

    def assign(
        among: Iterable[Path],
        of_folder: Callable[[Manifest], Iterable[str]],
        of_entry: Callable[[Entry], Iterable[str]],
    ) -> None:
        lost = sorted(set(among) - owners.keys())
        known: dict[str, list[Path]] = defaultdict(list)
        for place, entry in waiting.items() if lost else ():
            for digest in of_entry(entry):
                known[digest].append(place)
        # A folder's first digest that any case has decides: a later one may tell less.
        fits = {f: next(filter(None, map(known.get, of_folder(folders[f]))), []) for f in lost}
        for folder in sorted(lost, key=lambda folder: folder not in fits[folder]):
            if free := [place for place in fits[folder] if place in waiting]:
                owners[folder] = waiting.pop(folder if folder in free else free[0])

    def by_files(among: Iterable[Path]) -> None:
        assign(among, lambda manifest: [manifest.facts.source], lambda entry: [entry.source])

    def by_pixels(among: Iterable[Path]) -> None:
        assign(among, lambda m: m.facts.pixels, lambda e: pixels.get(e.source) or _read(e, options))

    pixels = {manifest.facts.source: manifest.facts.pixels for manifest in folders.values()}
    by_files(worked)
    # Files change while the images stay, as under new IDs or another compression.
    by_pixels(worked)
    by_files(folders)
    # A folder of the first format is named after the exam's, which may be the patient's name.
    by_pixels(folder for folder in folders if not folders[folder].facts.source)
    # DICOM that stayed behind would be sent on under a patient ID that has since been put right.
    by_pixels(f for f in folders if folders[f].wants_dicom and f not in waiting)
    return owners


def _read(entry: Entry, options: Request) -> tuple[str, ...]:
    """Read an exam for the digests of its pixels."""
    # An exam that cannot be read fails in its own turn, with the cause.
    with suppress(Exception):
        asked = request_for(entry.case, options)
        exam = read_exam(
            entry.case.path, frames=asked.frames, series=asked.series, files=asked.files
        )
        return *digest_pixels(exam), digest_copy(exam.stack)
    return ()
