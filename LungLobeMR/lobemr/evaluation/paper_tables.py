"""Pusterla's Table 1 and Astley's Table 4, worded and rounded as in the papers."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from lobemr.anatomy.structures import LUNG_OF, WHOLE_LUNG
from lobemr.evaluation import describe
from lobemr.evaluation.comparison import Score
from lobemr.evaluation.evaluating import ALL_CASES, Evaluation
from lobemr.evaluation.metric_tables import ASTLEY, Row
from lobemr.tables.csv_writing import Cell

# A structure's figures; and the all-lobes cell, from the figures of each lobe.
_Figures = Sequence[float | None]
_Measure = tuple[
    Callable[[list[Score]], _Figures], Callable[..., Cell], Callable[[list[_Figures]], Cell]
]


def all_lobes(means: Sequence[float], sds: Sequence[float]) -> _Figures:
    """Compute the mean and sample SD of the lobes' means, and the pooled SD."""
    return describe.mean(means), describe.sd(means), describe.pooled_sd(sds)


def table1_rows(evaluation: Evaluation) -> Iterator[Row]:
    structures = evaluation.structures
    scored = [each.scores for found in evaluation.comparisons.values() for each in found.values()]
    columns = [lobe for lobe in LUNG_OF if any(lobe in scores for scores in scored)]

    def row(title: str, method: str, measure: _Measure, label: str = "", lung: bool = True) -> Row:
        figures_of, worded, overall = measure
        scores = {each: list(evaluation.scores(method, each).values()) for each in structures}
        figures = {each: figures_of(found) for each, found in scores.items() if found}
        lobes = [figures[lobe] for lobe in LUNG_OF if lobe in figures]
        cells: Row = {"measure": title, "method": label or method}
        cells["cases"] = len(evaluation.comparisons[method])
        if structures != [WHOLE_LUNG]:
            for lobe in columns:
                absent = "absent" if evaluation.scores(method, lobe, absent=True) else None
                cells[lobe.key] = worded(*figures[lobe]) if lobe in figures else absent
            cells["all lobes"] = overall(lobes) if lobes else None
        cells["lung"] = worded(*figures[WHOLE_LUNG]) if lung and WHOLE_LUNG in figures else None
        return cells

    methods = [method for method, found in evaluation.comparisons.items() if found]
    lobed = [m for m in methods if any(evaluation.scores(m, lobe) for lobe in LUNG_OF)]
    for method in methods:
        yield row("Dice (%)", method, (partial(_spread, "dice", 100), _plus_minus, _all_dice))
    for method in methods:
        yield row("HD by slice (mm)", method, (_pooled_slices, _bracketed, _all_slices))
    reference = (partial(_spread, "reference_percent", 1), _plus_minus, _all_shares)
    prediction = (partial(_spread, "prediction_percent", 1), _plus_minus, _all_shares)
    # One reference row serves unless the methods differ in their cases or their consensus lungs.
    shared = not evaluation.consensus and len({tuple(evaluation.comparisons[m]) for m in lobed}) < 2
    for method in lobed:
        if not shared or method == lobed[0]:
            label = "reference" if shared else f"reference of {method}"
            yield row("Share of lung (%)", method, reference, label, lung=False)
        yield row("Share of lung (%)", method, prediction, lung=False)
    for method in lobed:
        measure = (partial(_correlation, "percent"), _rounded, _all_r)
        yield row("Pearson r of shares", method, measure, lung=False)
    for method in methods:
        yield row("Pearson r of volumes", method, (partial(_correlation, "ml"), _rounded, _all_r))


def table4_rows(evaluation: Evaluation) -> Iterator[Row]:
    groups = (*evaluation.groups, ALL_CASES)
    for structure in sorted(evaluation.structures, key=lambda each: each.label):
        for group in groups:
            for method in evaluation.comparisons:
                if not (scores := evaluation.scores(method, structure, group)):
                    continue
                row: Row = {"structure": structure.key, "group": group, "method": method}
                row["n"] = len(scores)
                for metric, (heading, decimals) in ASTLEY.items():
                    values = [score.metrics[metric] for score in scores.values()]
                    figures = describe.median(values), min(values), max(values)
                    row[heading] = "{} ({}, {})".format(*(_text(f, decimals) for f in figures))
                yield row


def _spread(metric: str, scale: int, scores: list[Score]) -> _Figures:
    values = [scale * score.metrics[metric] for score in scores]
    return describe.mean(values), describe.sd(values)


def _pooled_slices(scores: list[Score]) -> _Figures:
    values = np.concatenate([score.slice_hd_mm for score in scores])
    return describe.median(values), describe.quartile(values, 3)


def _correlation(unit: str, scores: list[Score]) -> _Figures:
    sides = ([s.metrics[f"{side}_{unit}"] for s in scores] for side in ("reference", "prediction"))
    return [describe.pearson(*sides)]


def _column(lobes: list[_Figures], index: int) -> list[float]:
    """Take one figure of each lobe; none if any lacks it, so that no lobe drops out."""
    values = [value for figures in lobes if (value := figures[index]) is not None]
    return values if len(values) == len(lobes) else []


def _all_dice(lobes: list[_Figures]) -> str:
    mean, sd, pooled = all_lobes(_column(lobes, 0), _column(lobes, 1))
    return _plus_minus(mean, sd) + ("" if pooled is None else f" ({_text(pooled)})")


def _all_slices(lobes: list[_Figures]) -> str:
    columns = _column(lobes, 0), _column(lobes, 1)
    return "{} ({})".format(*(_plus_minus(describe.mean(c), describe.sd(c)) for c in columns))


def _all_shares(lobes: list[_Figures]) -> str | None:
    pooled = describe.pooled_sd(_column(lobes, 1))
    return None if pooled is None else f"pooled SD {_text(pooled)}"


def _all_r(lobes: list[_Figures]) -> Cell:
    return _rounded(describe.mean(_column(lobes, 0)))


def _plus_minus(mean: float | None, sd: float | None) -> str:
    return f"{_text(mean)} ± {_text(sd)}"


def _bracketed(median: float, third_quartile: float) -> str:
    return f"{_text(median)} ({_text(third_quartile)})"


def _rounded(r: float | None) -> Cell:
    return "n/a" if r is None else round(r, 3)


def _text(value: float | None, decimals: int = 1) -> str:
    return "n/a" if value is None else "∞" if math.isinf(value) else f"{value:.{decimals}f}"
