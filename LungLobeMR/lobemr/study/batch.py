"""Running a batch from start to finish."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from lobemr.datasets.batch_folder import MARKER, MARKER_FORMAT, PATHS
from lobemr.datasets.finding import find_cases
from lobemr.errors import InputError
from lobemr.exams.assembly import Frames
from lobemr.jobs.background import map_in_background, usable_cores
from lobemr.segmentation.models import load_models
from lobemr.storage.locking import locked
from lobemr.storage.overwriting import check_writable, naming_older_files, staged_tables
from lobemr.study.case_work import Method, is_up_to_date, run_case
from lobemr.study.entries import Entry, write_index
from lobemr.study.following import make_entries, move_folders
from lobemr.study.study_tables import PAGE, TABLE, write_study
from lobemr.tables.csv_writing import write_csv

_UNFINISHED = "The batch has not reached this exam yet."


def run_batch(
    source: Path,
    output: Path,
    *,
    lung_only: bool = False,
    frames: Frames = None,
    series: int | Sequence[int] | None = None,
    model_folders: Sequence[Path] = (),
    workers: int | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
    say: Callable[[str], None] = lambda message: None,
) -> list[Entry]:
    """Segment the exams of a folder or CSV list into `output`, and write the table and page."""
    for name in (TABLE, PAGE, PATHS):
        check_writable(output / name, [source])
    with locked(output):
        with naming_older_files([output / TABLE, output / PAGE]):
            cases = find_cases(source, output, say)
            hashes = load_models(model_folders).hashes
        cases = [replace(c, frames=c.frames or frames, series=c.series or series) for c in cases]
        workers = min(workers or usable_cores(), len(cases))
        threads = max(usable_cores() // workers, 1)
        method = Method(lung_only, tuple(model_folders), dict(hashes), threads)
        # The first format of the folder noted its tables' hashes here.
        ours = (MARKER_FORMAT.read(output / MARKER) or {}).get("written", {}).values()
        entries = make_entries(cases, output)
        move_folders(entries, say)
        entries = [
            replace(entry, resumed=True)
            if is_up_to_date(entry, method)
            else replace(entry, failure=_UNFINISHED)
            for entry in entries
        ]
        write_index(output, entries)
        _write_paths(output, entries, say)
        entries = _run_unfinished(entries, method, workers, progress, say)
        write_index(output, entries)
        write_study(output, entries, say, ours)
    return entries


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
    for entry, answer in map_in_background(
        "Its process", partial(run_case, method), waiting, workers
    ):
        if isinstance(answer, InputError):
            answer = replace(entry, failure=f"{answer} Or try --jobs 1.")
        done[entry.case.name] = answer
        if answer.failure:
            say(f"{entry.case.name} failed: {answer.failure}")
        elif answer.flags:
            say(f"{entry.case.name} flagged: {answer.flags}")
        progress(len(done), len(entries))
    return [done[entry.case.name] for entry in entries]


def _write_paths(output: Path, entries: Sequence[Entry], say: Callable[[str], None]) -> None:
    rows = ({"case": e.case.name, "path": str(e.case.path.absolute())} for e in entries)
    with staged_tables([output / PATHS], say) as staged:
        write_csv(staged[output / PATHS], ("case", "path"), rows)
