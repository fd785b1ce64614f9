"""Writing a trial's result: summary.csv, summary.html and its figures."""

import hashlib
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from lobemr.storage.json_format import JsonFormat
from lobemr.storage.overwriting import staged_tables
from lobemr.storage.staging import sha256_of
from lobemr.study.trial_data import Trial
from lobemr.tables.csv_writing import write_csv
from lobemr.tables.pages import write_page
from lobemr.tables.workbooks import Table
from lobemr.version import VERSION

SUMMARY_TABLE, SUMMARY_PAGE = "summary.csv", "summary.html"
# What the files were made from, and the hash of each.
_MADE_FROM, _FORMAT = ".summary", JsonFormat("lobemr summary", 1)


def write_summary(
    output: Path,
    tables: Mapping[str, Table],
    listed: Collection[str],
    say: Callable[[str], None] = lambda _: None,
) -> None:
    """Summarise a study's tables into `output`, unless they are as they were last time.

    `listed` names the tables' columns that come from the study's list.
    """
    tables = {name: (columns, list(rows)) for name, (columns, rows) in tables.items()}
    cells = [[row.get(key) for key in columns] for columns, rows in tables.values() for row in rows]
    source = hashlib.sha256(ascii((VERSION, [*listed], cells)).encode()).hexdigest()
    before = _FORMAT.read(output / _MADE_FROM) or {"source": "", "files": {}}
    if before["source"] == source and all((output / name).exists() for name in before["files"]):
        return
    # SciPy's statistics take longer to import than an unchanged study takes to check.
    from lobemr.study.trial_page import FIGURES, TrialPage
    from lobemr.study.trial_statistics import SUMMARY_COLUMNS, summarize_trial

    trial = Trial(tables, listed)
    rows = summarize_trial(trial)
    page = TrialPage(trial, rows)
    names = [SUMMARY_TABLE, SUMMARY_PAGE, *(f"{FIGURES}/{name}" for name in page.figures)]
    with staged_tables([output / name for name in names], say) as staged:
        write_csv(staged[output / SUMMARY_TABLE], SUMMARY_COLUMNS, rows)
        write_page(staged[output / SUMMARY_PAGE], "The study's result", page.parts)
        for name, content in page.figures.items():
            staged[output / FIGURES / name].write_bytes(content)
    # A figure of ours that has no successor would show outdated numbers.
    for path in (output / FIGURES).glob("*"):
        name = f"{FIGURES}/{path.name}"
        is_outdated = name in before["files"] and name not in names
        if is_outdated and sha256_of(path) == before["files"][name]:
            path.unlink()
    files = {name: sha256_of(output / name) for name in names}
    _FORMAT.write(output / _MADE_FROM, {"source": source, "files": files})
