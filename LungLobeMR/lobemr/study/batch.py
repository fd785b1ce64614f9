"""Running a batch from start to finish."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from lobemr.analysis.reporting import PAGE
from lobemr.analysis.request import Request
from lobemr.datasets.batch_folder import PATHS, is_batch_output, read_study
from lobemr.datasets.cases import Case
from lobemr.datasets.finding import find_cases
from lobemr.errors import InputError
from lobemr.jobs.background import map_in_background, usable_cores
from lobemr.segmentation.models import Models, load_models
from lobemr.storage.locking import check_locks, locked
from lobemr.storage.overwriting import check_writable, naming_older_files, staged_tables
from lobemr.storage.staging import staged_file
from lobemr.study.case_work import Done, Turn, digest_case, is_up_to_date, run_case
from lobemr.study.entries import ARRIVING, UNFINISHED, Entry, tally, write_index
from lobemr.study.file_memory import FileMemory
from lobemr.study.following import make_entries, move_folders
from lobemr.study.normal_limits import check_controls
from lobemr.study.study_pages import WORKBOOK, update_pages
from lobemr.study.study_tables import TABLES
from lobemr.tables.csv_writing import write_csv

SHARES = "shares"


def run_batch(
    source: Path,
    output: Path,
    options: Request | None = None,
    *,
    keep_columns: Collection[str] = (),
    controls: str = "",
    dicom: bool = False,
    settle_minutes: float = 0,
    share: tuple[int, int] | None = None,
    workers: int | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
    say: Callable[[str], None] = lambda message: None,
) -> list[Entry]:
    """Analyse the exams of a folder or a list, and write the study's files.

    `options` hold where a case's row says nothing. With `share` as (2, 10), only the second of
    every ten cases is done, and the study's files are left to a later run without it.
    """
    options = options or Request()
    assert not isinstance(options.models, Models), "Workers load the models from their folders."
    files = [output / name for name in (*TABLES, PAGE, WORKBOOK)]
    for path in (*files, output / PATHS):
        check_writable(path, [source])
    with _holding(output, share, say):
        memory = FileMemory(output)
        with naming_older_files(files):
            cases = find_cases(source, output, say, keep=keep_columns)
            check_controls(cases, controls, say)
            loaded = replace(options, models=load_models(options.models))
        digest = partial(digest_case, options=options, digest=memory.digest)
        entries = _find_places(cases, output, options, digest, share, say)
        entries = [
            replace(entry, resumed=True)
            if is_up_to_date(entry, loaded, memory.digest)
            else replace(entry, failure=UNFINISHED)
            for entry in entries
        ]
        # The first format of the folder noted its tables' hashes in its index.
        ours = list(read_study(output).get("written", {}).values())
        memory.save(_share_folder(output, share) if share else output)
        if not share:
            write_index(output, entries, options.models, controls)
            _write_paths(output, entries, say)
        workers = max(min(workers or usable_cores(), len(entries)), 1)
        threads = max(usable_cores() // workers, 1)
        turn = Turn(options, threads, 60 * settle_minutes, dicom, draws=bool(share))
        entries = _run_unfinished(entries, turn, memory, workers, progress, say)
        memory.save(_share_folder(output, share) if share else output)
        entries = _refuse_other_series(entries, options)
        _name_shared_exams(entries, say)
        if share:
            with staged_file(_share_folder(output, share) / "done.txt") as scratch:
                scratch.write_text(f"{tally(entries)}\n", encoding="utf-8")
        else:
            write_index(output, entries, options.models, controls)
            cases = [entry.case for entry in entries]
            update_pages(output, cases=cases, dicom=dicom, workers=workers, say=say, ours=ours)
    return entries


@contextmanager
def _holding(
    output: Path, share: tuple[int, int] | None, say: Callable[[str], None]
) -> Iterator[None]:
    """Keep other runs out of the folder, but let different shares of a study work side by side."""
    with ExitStack() as held:
        if share:
            # The other shares hold this lock for a moment each, and a whole run throughout.
            with locked(output, wait_seconds=10):
                check_locks(output, say)
                held.enter_context(locked(_share_folder(output, share)))
                if not is_batch_output(output):
                    write_index(output, [], [])
        else:
            held.enter_context(locked(output))
            check_locks(output, say)
            for folder in output.glob(f"{SHARES}/*-of-*"):
                with locked(folder):
                    pass  # No share is still at work.
        yield


def _share_folder(output: Path, share: tuple[int, int]) -> Path:
    return output / SHARES / "{}-of-{}".format(*share)


def _find_places(
    cases: list[Case],
    output: Path,
    options: Request,
    digest: Callable[[Case], str],
    share: tuple[int, int] | None,
    say: Callable[[str], None],
) -> list[Entry]:
    """Make this run's entries, and bring the folders of earlier runs to them."""
    if not share:
        entries = make_entries(cases, output, digest)
        move_folders(entries, options, say)
        return entries
    own = cases[share[0] - 1 :: share[1]]
    names = {case.name for case in own}
    others = {Entry(c, output).folder: partial(digest, c) for c in cases if c.name not in names}
    entries = make_entries(own, output, digest)
    with locked(output / SHARES, wait_seconds=24 * 3600):
        if reached := [entry for entry in entries if entry.reached]:
            move_folders(reached, options, say, others)
    return entries


def _run_unfinished(
    entries: list[Entry],
    turn: Turn,
    memory: FileMemory,
    workers: int,
    progress: Callable[[int, int], None],
    say: Callable[[str], None],
) -> list[Entry]:
    done = {entry.case.name: entry for entry in entries if entry.resumed}
    waiting = [entry for entry in entries if not entry.resumed]
    progress(len(done), len(entries))
    for sent, answer in map_in_background("The work", partial(run_case, turn), waiting, workers):
        if isinstance(answer, InputError):
            answer = Done(replace(sent, failure=f"{answer} Or try --jobs 1."))
        entry = done[sent.case.name] = answer.entry
        memory.used.update(answer.digests)
        for message in answer.said:
            say(f"{entry.case.name}: {message}")
        if entry.failure and entry.failure != ARRIVING:
            say(f"{entry.case.name} failed: {entry.failure}")
        elif entry.flags and not entry.failure:
            say(f"{entry.case.name} flagged: {entry.flags}")
        progress(len(done), len(entries))
    return [done[entry.case.name] for entry in entries]


def _refuse_other_series(entries: list[Entry], options: Request) -> list[Entry]:
    """Fail each case where a place in the list of series is another kind of scan than in most."""
    if not options.series or isinstance(options.series, str):
        return entries
    kinds = {
        entry.case.name: re.sub(r", \d+ slice.*", "", entry.stored.facts.description)
        for entry in entries
        if entry.stored and entry.stored.facts.description and not entry.case.series
    }
    counts = Counter(kinds.values())
    failure = (
        "--series gives a place in a list, which is another kind of scan here ({}) than in other "
        "exams. Leave it out, or give a DICOM number as dicom:4, or a part of the description."
    )
    odd = {
        name: failure.format(kind) for name, kind in kinds.items() if 2 * counts[kind] <= len(kinds)
    }
    return [replace(e, failure=e.failure or odd.get(e.case.name, "")) for e in entries]


def _name_shared_exams(entries: Sequence[Entry], say: Callable[[str], None]) -> None:
    by_images = defaultdict(list)
    for entry in entries:
        if entry.stored and entry.numbers and entry.stored.facts.pixels:
            by_images[entry.stored.facts.pixels[0]].append(entry.case)
    for cases in by_images.values():
        if len({case.subject for case in cases}) > 1:
            names = ", ".join(case.name for case in cases)
            say(f"One exam is listed for several subjects, as {names}. Check their paths.")


def _write_paths(output: Path, entries: Sequence[Entry], say: Callable[[str], None]) -> None:
    rows = ({"case": e.case.name, "path": str(e.case.path.absolute())} for e in entries)
    with staged_tables([output / PATHS], say) as staged:
        write_csv(staged[output / PATHS], ("case", "path"), rows)
