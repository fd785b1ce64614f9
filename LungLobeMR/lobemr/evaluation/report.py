"""Writing an evaluation: its tables as CSV, and one HTML page with tables and plots."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path

from lobemr.anatomy.structures import Structure
from lobemr.evaluation.evaluating import ALL_CASES, NO_GROUP, Evaluation
from lobemr.evaluation.metric_tables import (
    ASTLEY,
    Row,
    agreement,
    agreement_rows,
    case_rows,
    left_out_rows,
    significance_rows,
    summary_rows,
)
from lobemr.evaluation.paper_tables import table1_rows, table4_rows
from lobemr.evaluation.plots import colour_of, plot_bland_altman, plot_violins
from lobemr.evaluation.table_words import for_screen, title_of
from lobemr.labels.label_mapping import list_some
from lobemr.storage.overwriting import staged_tables
from lobemr.tables.csv_writing import Cell, write_csv
from lobemr.tables.pages import Html, element, table, write_page
from lobemr.tables.statistics import ALPHA
from lobemr.version import VERSION

Tables = dict[str, list[Row]]
# File name, without .csv: title and rows.
TABLES: dict[str, tuple[str, Callable[[Evaluation], Iterator[Row]]]] = {
    "metrics": ("Metrics by case", case_rows),
    "table1": ("Accuracy by lobe", table1_rows),
    "table4": ("Median and range", table4_rows),
    "tests": ("Statistical tests", significance_rows),
    "bland-altman": ("Bland–Altman agreement of volumes", agreement_rows),
    "summary": ("Summary of every metric", summary_rows),
    "left-out": ("Cases left out", left_out_rows),
}
_SUMMARIES = ("table1", "table4", "bland-altman", "summary")
_NOTES = {
    "table1": "This follows Table 1 of Pusterla et al. Dice and shares are the mean ± SD over "
    "cases. The Hausdorff distance (HD) by slice is the median (third quartile) over the slices of "
    "all cases, and is ∞ in a slice where only one segmentation has the lobe. 'All lobes' is the "
    "mean ± SD of the lobes' figures, with the pooled SD of Dice in brackets.",
    "table4": "This follows Table 4 of Astley et al. Each cell is the median (minimum, maximum). "
    "Average HD is the larger of the two directed means.",
    "tests": "Tests are two-sided, and parametric if every sample passes the Shapiro–Wilk test at "
    "0.05 (the smallest p is shown). Tukey's and Dunn's p values are adjusted for the pairs within "
    "their test. Nothing is adjusted across tests.",
    "bland-altman": "Differences are prediction minus reference. The limits are bias ± 1.96 SD.",
    "metrics": "A lobe that is absent is listed here, but is left out of the summaries.",
}
# The columns that may wrap.
_WORDS = ("measure", "method", "compared", "test", "reason")
_VIOLIN_NOTE = "A dot is a case, the bar spans the quartiles, and the white dot is the median."


def tables_of(evaluation: Evaluation) -> Tables:
    """Return every table by name. A row that sums up a method says how many cases were edited."""
    tables = {name: list(rows(evaluation)) for name, (_, rows) in TABLES.items()}
    for row in (row for name in _SUMMARIES for row in tables[name]):
        found = evaluation.comparisons.get(str(row["method"]), {})
        cases = [
            c for c in found if row.get("group", ALL_CASES) in (ALL_CASES, evaluation.group_of(c))
        ]
        row["edited"] = sum(bool(found[case].edited) for case in cases) if found else None
    return tables


def write_outputs(
    evaluation: Evaluation,
    *,
    metrics: Path | None = None,
    tables: Path | None = None,
    report: Path | None = None,
    say: Callable[[str], None] = print,
) -> None:
    """Write the metrics by case, the folder of all tables and the page: all of them or none."""
    files = {tables / f"{name}.csv": name for name in TABLES} if tables else {}
    files |= {metrics: "metrics"} if metrics else {}
    found = tables_of(evaluation) if tables or report else {"metrics": list(case_rows(evaluation))}
    with staged_tables([*files, report] if report else files, say) as staged:
        for path, name in files.items():
            # An empty table is written too, so that an earlier run's does not linger.
            write_csv(staged[path], list(found[name][0]) if found[name] else ["none"], found[name])
        if report:
            write_page(staged[report], "Lung lobe evaluation", _parts(evaluation, found))


def cautions(evaluation: Evaluation) -> list[str]:
    """List what to know before reading the numbers."""

    def named(case: str, method: str) -> str:
        return f"{case} ({method})" if method and len(evaluation.comparisons) > 1 else case

    by_case = [
        (named(case, method), comparison)
        for method, comparisons in evaluation.comparisons.items()
        for case, comparison in comparisons.items()
    ]
    left_out = [(named(each.case, each.method), each.refused) for each in evaluation.left_out]
    cases = {
        "Left out, as the reference or the prediction is missing": [
            case for case, refused in left_out if not refused
        ],
        "Left out, as they could not be read or compared": [
            case for case, refused in left_out if refused
        ],
        "The prediction was edited, so its score is not the method's own": [
            case for case, each in by_case if each.edited
        ],
        "Resampled to the reference's grid": [case for case, each in by_case if each.resampled],
        "A lobe or the lung is missing from one segmentation, and scores worst": [
            case
            for case, each in by_case
            if any(
                score.in_reference != score.in_prediction and not score.removed
                for score in each.scores.values()
            )
        ],
        "A lobe is absent, and is left out of the summaries": [
            case for case, each in by_case if any(score.absent for score in each.scores.values())
        ],
        "Scored on the whole lung only, as one segmentation has no lobes": [
            case
            for case, each in by_case
            if len(each.scores) == 1
            and "lobes" in (each.reference_content, each.prediction_content)
        ],
        "In no group": [
            case
            for case in evaluation.cases
            if evaluation.study.groups and evaluation.group_of(case) == NO_GROUP
        ],
    }
    return [f"{what}: {list_some(which)}." for what, which in cases.items() if which]


def _parts(evaluation: Evaluation, tables: Tables) -> Iterator[Html]:
    def section(name: str, *content: Html) -> Iterator[Html]:
        if tables[name]:
            yield element("h2", TABLES[name][0])
            yield element("p", _NOTES.get(name, ""), class_="note")
            yield from content

    methods = ", ".join(evaluation.comparisons)
    yield element("p", f"Cases: {len(evaluation.cases)}. Methods: {methods}. lobemr {VERSION}.")
    if evaluation.consensus:
        yield element("p", "Lobes are compared inside the consensus lung.", class_="warning")
    yield from (element("p", caution, class_="warning") for caution in cautions(evaluation))
    yield from section("left-out", _table(tables["left-out"]))
    yield from section("table1", _table(tables["table1"], decimals=3))
    yield from section("table4", *_by_structure(evaluation, tables["table4"]))
    if evaluation.structures:
        yield from _distributions(evaluation)
    yield from section("bland-altman", *_by_structure(evaluation, tables["bland-altman"], True))
    yield from section("tests", *_by_structure(evaluation, tables["tests"]))
    yield from section("metrics", _fold_away("Every case", _table(tables["metrics"])))


def _distributions(evaluation: Evaluation) -> Iterator[Html]:
    def series(structure: Structure, metric: str, group: str = ALL_CASES) -> list[list[float]]:
        return [evaluation.values(m, structure, metric, group) for m in evaluation.comparisons]

    yield element("h2", "Distributions")
    yield element("p", _VIOLIN_NOTE, class_="note")
    key: list[str] = []
    for index, method in enumerate(evaluation.comparisons):
        colour = f"background: rgb{colour_of(index)}; margin-left: 1em"
        key += [element("span", class_="swatch", style=colour), method]
    yield element("p", *key)
    structures, groups = evaluation.structures, evaluation.groups
    for metric, (heading, _) in ASTLEY.items():
        by_structure = {each.name: series(each, metric) for each in structures}
        yield plot_violins(title_of(heading), by_structure)
    if groups:
        yield element("h3", f"{structures[-1].name} by group")
        for metric, (heading, _) in ASTLEY.items():
            by_group = {group: series(structures[-1], metric, group) for group in groups}
            yield plot_violins(title_of(heading), by_group)


def _by_structure(evaluation: Evaluation, rows: list[Row], plotted: bool = False) -> Iterator[Html]:
    """Show the whole lung's rows, and fold away those of each lobe."""
    for structure in sorted(evaluation.structures, key=lambda each: each.label):
        own = [
            {key: value for key, value in row.items() if key != "structure"}
            for row in rows
            if row["structure"] == structure.key
        ]
        drawn = evaluation.methods_with(structure) if plotted else []
        found = {method: agreement(evaluation, method, structure) for method in drawn}
        figures = [plot_bland_altman(found, list(evaluation.comparisons))] if found else []
        if own:
            yield _fold_away(structure.name, *figures, _table(own), shown=structure.label == 0)


def _fold_away(title: str, *content: Html, shown: bool = False) -> Html:
    return element("details", element("summary", title), *content, **{"open": ""} if shown else {})


def _table(rows: list[Row], decimals: int | None = None) -> Html:
    def shown(column: str, cell: Cell) -> Cell:
        if isinstance(cell, float) and decimals:
            cell = f"{cell:.{decimals}f}"
        cell = cell if column == "p" else for_screen(column, cell)
        if isinstance(cell, str) and column not in _WORDS:
            return element("span", cell, style="white-space: nowrap")
        if column == "p" and isinstance(cell, float):
            text = "< 0.0001" if cell < 1e-4 else f"{cell:.4f}"
            return element("b" if cell < ALPHA else "span", text, style="white-space: nowrap")
        return "∞" if cell == math.inf else cell

    grid = table(
        [*map(title_of, rows[0] if rows else ())],
        ([*map(shown, row, row.values())] for row in rows),
    )
    return element("div", grid, style="overflow-x: auto; font-size: 0.85em")
