"""The numbers, a row for each: of every case, summarised, and of volume agreement."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lobemr.anatomy.structures import LOBES, Structure
from lobemr.evaluation import describe
from lobemr.evaluation.comparison import Score
from lobemr.evaluation.study import ALL_CASES, Evaluation
from lobemr.tables.csv_writing import Cell

Row = dict[str, Cell]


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
                    **score.metrics,
                    "slice_plane": comparison.slice_plane,
                    "grid": "resampled" if comparison.resampled else "same",
                    "consensus": evaluation.consensus and structure in LOBES,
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


def _emptiness(score: Score) -> list[str]:
    if score.absent:
        return ["absent from both"]
    if score.in_reference and score.in_prediction:
        return []
    return [f"missing from the {'prediction' if score.in_reference else 'reference'}"]
