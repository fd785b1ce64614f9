"""An evaluation's tables, for the command line, the panel and the report alike."""

from collections.abc import Callable, Iterator
from pathlib import Path

from lobemr.evaluation.metric_tables import (
    Row,
    agreement_rows,
    case_rows,
    left_out_rows,
    summary_rows,
)
from lobemr.evaluation.paper_tables import table1_rows, table4_rows
from lobemr.evaluation.significance import significance_rows
from lobemr.evaluation.study import Evaluation
from lobemr.tables.csv_writing import write_csv

Tables = dict[str, list[Row]]
# File name, without .csv: title and rows.
TABLES: dict[str, tuple[str, Callable[[Evaluation], Iterator[Row]]]] = {
    "metrics": ("Metrics by case", case_rows),
    "table1": ("Lobe accuracy (Pusterla's Table 1)", table1_rows),
    "table4": ("Median and range (Astley's Table 4)", table4_rows),
    "tests": ("Statistical tests", significance_rows),
    "bland-altman": ("Bland–Altman agreement of volumes", agreement_rows),
    "summary": ("Summary of every metric", summary_rows),
    "left-out": ("Cases left out", left_out_rows),
}


def tables_of(evaluation: Evaluation) -> Tables:
    return {name: list(rows(evaluation)) for name, (_, rows) in TABLES.items()}


def write_rows(rows: list[Row], path: Path) -> None:
    write_csv(path, list(rows[0]), rows)


def write_tables(tables: Tables, folder: Path) -> None:
    """A table with no rows is written as "none", so that an earlier run's does not linger."""
    for name, rows in tables.items():
        write_csv(folder / f"{name}.csv", list(rows[0]) if rows else ["none"], rows)
