"""The tables of plain numbers: by case, summarised, of volume agreement and of tests."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from lobemr.anatomy.structures import LUNG_OF, Structure
from lobemr.evaluation import describe
from lobemr.evaluation.comparison import Score
from lobemr.evaluation.evaluating import ALL_CASES, NO_GROUP, Evaluation
from lobemr.tables import statistics
from lobemr.tables.csv_writing import Cell
from lobemr.tables.statistics import FEWEST_CASES, Outcome

Row = dict[str, Cell]
# Astley's three metrics: heading and decimals.
ASTLEY = {"dice": ("Dice", 3), "avg_hd_mm": ("Average HD (mm)", 2), "xor": ("XOR", 3)}
_Samples = dict[str, np.ndarray]


def case_rows(evaluation: Evaluation) -> Iterator[Row]:
    for case in evaluation.cases:
        for method, comparisons in evaluation.comparisons.items():
            if (comparison := comparisons.get(case)) is None:
                continue
            for structure, score in comparison.scores.items():
                yield {
                    "case": case,
                    "method": method,
                    **({"group": evaluation.group_of(case)} if evaluation.study.groups else {}),
                    "structure": structure.key,
                    **_shown_metrics(score),
                    "slice_plane": comparison.slice_plane,
                    "grid": "resampled" if comparison.resampled else "same",
                    "consensus": evaluation.consensus and structure in LUNG_OF,
                    "edited": comparison.edited,
                    "situs": comparison.anatomy.situs,
                    "note": "; ".join([*_emptiness(score), *comparison.notes]),
                }


def summary_rows(evaluation: Evaluation) -> Iterator[Row]:
    for method, structure, group in _subsets(evaluation):
        scores = list(evaluation.scores(method, structure, group).values())
        for metric in scores[0].metrics:
            values = [score.metrics[metric] for score in scores]
            yield {
                "method": method,
                "group": group,
                "structure": structure.key,
                "metric": metric,
                "n": len(values),
                "mean": describe.mean(values),
                "sd": describe.sd(values),
                "median": describe.median(values),
                "min": min(values),
                "max": max(values),
            }


class Agreement(NamedTuple):
    """Bland and Altman's analysis of volumes in ml, as prediction minus reference."""

    means: np.ndarray
    differences: np.ndarray
    bias: float
    limits: tuple[float, float] | None


def agreement(
    evaluation: Evaluation, method: str, structure: Structure, group: str = ALL_CASES
) -> Agreement:
    reference, prediction = (
        np.array(evaluation.values(method, structure, metric, group))
        for metric in ("reference_ml", "prediction_ml")
    )
    differences = prediction - reference
    bias, sd = float(differences.mean()), describe.sd(differences)
    limits = None if sd is None else (bias - 1.96 * sd, bias + 1.96 * sd)
    return Agreement((reference + prediction) / 2, differences, bias, limits)


def agreement_rows(evaluation: Evaluation) -> Iterator[Row]:
    for method, structure, group in _subsets(evaluation):
        found = agreement(evaluation, method, structure, group)
        lower, upper = found.limits or (None, None)
        yield {
            "method": method,
            "group": group,
            "structure": structure.key,
            "n": len(found.means),
            "bias_ml": found.bias,
            "lower_limit_ml": lower,
            "upper_limit_ml": upper,
        }


def left_out_rows(evaluation: Evaluation) -> Iterator[Row]:
    for each in evaluation.left_out:
        yield {"case": each.case, "method": each.method or "all", "reason": each.reason}


def _subsets(evaluation: Evaluation) -> Iterator[tuple[str, Structure, str]]:
    structures = evaluation.structures
    for group in (ALL_CASES, *evaluation.groups):
        for method in evaluation.comparisons:
            for structure in structures:
                if evaluation.scores(method, structure, group):
                    yield method, structure, group


def _shown_metrics(score: Score) -> Row:
    """Pick the metrics to show. A resected lobe has only the volume that a method gave it."""
    if not score.removed:
        return {**score.metrics}
    invented = {"prediction_ml": score.metrics["prediction_ml"]} if score.in_prediction else {}
    return {**dict.fromkeys(score.metrics), **invented}


def _emptiness(score: Score) -> list[str]:
    if score.removed:
        return ["absent", *["the prediction draws it"] * score.in_prediction]
    if score.absent:
        return ["absent from both"]
    if score.in_reference and score.in_prediction:
        return []
    return [f"missing from the {'prediction' if score.in_reference else 'reference'}"]


def significance_rows(evaluation: Evaluation) -> Iterator[Row]:
    groups = [group for group in evaluation.groups if group != NO_GROUP]
    for structure in sorted(evaluation.structures, key=lambda each: each.label):
        for metric in ASTLEY:
            about: Row = {"structure": structure.key, "metric": metric}
            for group in (ALL_CASES, *groups):
                samples = _paired(evaluation, structure, metric, group)
                where = about | {"between": "methods", "within": group}
                yield from _rows(where, samples, statistics.between_methods)
            for method in evaluation.methods_with(structure):
                samples = {
                    group: np.array(evaluation.values(method, structure, metric, group))
                    for group in groups
                }
                where = about | {"between": "groups", "within": method}
                yield from _rows(where, samples, statistics.between_groups)


def _paired(evaluation: Evaluation, structure: Structure, metric: str, group: str) -> _Samples:
    """Take the cases that all methods have, less those where nobody has the structure."""
    scores = {
        method: evaluation.scores(method, structure, group, absent=True)
        for method in evaluation.methods_with(structure)
    }
    cases = [
        case
        for case in evaluation.cases
        if all(case in each for each in scores.values())
        and not all(each[case].absent for each in scores.values())
    ]
    return {
        method: np.array([each[case].metrics[metric] for case in cases])
        for method, each in scores.items()
    }


def _rows(
    where: Row, samples: _Samples, test: Callable[[list[np.ndarray]], Outcome]
) -> Iterator[Row]:
    def row(names: list[str], name: str, *figures: float | None) -> Row:
        sizes = [len(samples[each]) for each in names]
        return where | {
            "compared": " vs ".join(names),
            "n": sizes[0] if where["between"] == "methods" else sum(sizes),
            "test": name,
            **dict(zip(("shapiro_p", "statistic", "p"), figures, strict=True)),
        }

    if len(samples) < 2:
        return
    names = [name for name, values in samples.items() if len(values) >= FEWEST_CASES]
    if too_small := [name for name in samples if name not in names]:
        yield row(too_small, f"none: fewer than {FEWEST_CASES} cases", None, None, None)
    if len(names) < 2:
        return
    tested = [samples[name] for name in names]
    outcome = test(tested)
    yield row(names, outcome.test, statistics.normality_p(tested), outcome.statistic, outcome.p)
    for (a, b), p in outcome.pairs.items():
        yield row([names[a], names[b]], outcome.post_hoc, None, None, p)
