"""Running a batch from start to finish."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from lobemr.analysis.function_table import check_rule
from lobemr.anatomy.anatomy import NOTHING_DECLARED, Declared
from lobemr.datasets.batch_folder import MARKER, MARKER_FORMAT, PATHS
from lobemr.datasets.cases import Case
from lobemr.datasets.finding import find_cases
from lobemr.errors import InputError
from lobemr.exams.assembly import Frames
from lobemr.functional.defects import DEFAULT_RULE, DefectRule
from lobemr.functional.exam_maps import DEFAULT_SETTINGS, Settings
from lobemr.jobs.background import map_in_background, usable_cores
from lobemr.segmentation.models import load_models
from lobemr.storage.locking import locked
from lobemr.storage.overwriting import check_writable, naming_older_files, staged_tables
from lobemr.storage.staging import staged_file
from lobemr.study.case_numbers import PAGE
from lobemr.study.case_work import Method, is_up_to_date, run_case
from lobemr.study.entries import UNFINISHED, Entry, tally, write_index
from lobemr.study.following import make_entries, move_folders
from lobemr.study.study_pages import WORKBOOK, update_pages
from lobemr.study.study_tables import TABLES, write_tables
from lobemr.tables.csv_writing import write_csv

SHARES = "shares"


def run_batch(
    source: Path,
    output: Path,
    *,
    lung_only: bool = False,
    frames: Frames = None,
    series: int | Sequence[int] | None = None,
    declared: Declared = NOTHING_DECLARED,
    model_folders: Sequence[Path] = (),
    function: Settings | None = DEFAULT_SETTINGS,
    rule: DefectRule = DEFAULT_RULE,
    share: tuple[int, int] | None = None,
    workers: int | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
    say: Callable[[str], None] = lambda message: None,
) -> list[Entry]:
    """Take the exams of a folder or CSV list to lobes and function, and write the study's files.

    A `function` of None maps no film. With `share` as (2, 10), only the second of every ten cases
    is done and the study's files are left to a later run without it.
    """
    check_rule(rule)
    files = [output / name for name in (*TABLES, PAGE, WORKBOOK)]
    for path in (*files, output / PATHS):
        check_writable(path, [source])
    with _holding(output, share):
        with naming_older_files(files):
            found = find_cases(source, output, say)
            hashes = load_models(model_folders).hashes
        cases = [_with_defaults(case, frames, series, declared) for case in found]
        cases = cases[share[0] - 1 :: share[1]] if share else cases
        workers = max(min(workers or usable_cores(), len(cases)), 1)
        threads = max(usable_cores() // workers, 1)
        method = Method(lung_only, tuple(model_folders), dict(hashes), threads, function, rule)
        entries = make_entries(cases, output)
        if share:
            entries = _run_unfinished(
                _mark_unfinished(entries, method), method, workers, progress, say
            )
            with staged_file(_share_folder(output, share) / "done.txt") as scratch:
                scratch.write_text(f"{tally(entries)}\n", encoding="utf-8")
            return entries
        # The first format of the folder noted its tables' hashes here.
        ours = list((MARKER_FORMAT.read(output / MARKER) or {}).get("written", {}).values())
        move_folders(entries, say)
        entries = _mark_unfinished(entries, method)
        write_index(output, entries, model_folders)
        _write_paths(output, entries, say)
        entries = _run_unfinished(entries, method, workers, progress, say)
        write_index(output, entries, model_folders)
        write_tables(output, say, ours)
        update_pages(output, workers=workers, say=say, ours=ours)
    return entries


@contextmanager
def _holding(output: Path, share: tuple[int, int] | None) -> Iterator[None]:
    """Keep other runs out of the folder, but let different shares of a study work side by side."""
    with ExitStack() as held:
        if share:
            # The other shares hold this lock for a moment each, and a whole run throughout.
            with locked(output, wait_seconds=10):
                held.enter_context(locked(_share_folder(output, share)))
                if not (output / MARKER).exists():
                    write_index(output, [], [])
        else:
            held.enter_context(locked(output))
            for folder in output.glob(f"{SHARES}/*-of-*"):
                with locked(folder):
                    pass  # No share is still at work.
        yield


def _share_folder(output: Path, share: tuple[int, int]) -> Path:
    return output / SHARES / "{}-of-{}".format(*share)


def _with_defaults(
    case: Case, frames: Frames, series: int | Sequence[int] | None, declared: Declared
) -> Case:
    """Give a case the command's options, where its row says nothing."""
    own = case.declared
    declared = Declared(own.situs or declared.situs, own.absent or declared.absent)
    return replace(
        case, frames=case.frames or frames, series=case.series or series, declared=declared
    )


def _mark_unfinished(entries: Sequence[Entry], method: Method) -> list[Entry]:
    return [
        replace(entry, resumed=True)
        if is_up_to_date(entry, method)
        else replace(entry, failure=UNFINISHED)
        for entry in entries
    ]


def _run_unfinished(
    entries: list[Entry],
    method: Method,
    workers: int,
    progress: Callable[[int, int], None],
    say: Callable[[str], None],
) -> list[Entry]:
    done = {entry.case.name: entry for entry in entries if entry.resumed}
    waiting = [entry for entry in entries if not entry.resumed]
    progress(len(done), len(entries))
    for sent, answer in map_in_background("The work", partial(run_case, method), waiting, workers):
        if isinstance(answer, InputError):
            answer = replace(sent, failure=f"{answer} Or try --jobs 1."), []
        entry, said = answer
        done[entry.case.name] = entry
        for message in said:
            say(f"{entry.case.name}: {message}")
        if entry.failure:
            say(f"{entry.case.name} failed: {entry.failure}")
        elif entry.flags:
            say(f"{entry.case.name} flagged: {entry.flags}")
        progress(len(done), len(entries))
    return [done[entry.case.name] for entry in entries]


def _write_paths(output: Path, entries: Sequence[Entry], say: Callable[[str], None]) -> None:
    rows = ({"case": e.case.name, "path": str(e.case.path.absolute())} for e in entries)
    with staged_tables([output / PATHS], say) as staged:
        write_csv(staged[output / PATHS], ("case", "path"), rows)
