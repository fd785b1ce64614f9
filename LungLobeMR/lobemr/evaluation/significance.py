"""The table of tests: between methods within each group, and between groups for each method."""

from collections.abc import Callable, Iterator

import numpy as np

from lobemr.anatomy.structures import Structure
from lobemr.evaluation import statistics
from lobemr.evaluation.metric_tables import Row
from lobemr.evaluation.paper_tables import ASTLEY
from lobemr.evaluation.statistics import FEWEST_CASES, Outcome
from lobemr.evaluation.study import ALL_CASES, NO_GROUP, Evaluation

_Samples = dict[str, np.ndarray]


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
    """Of the cases that all methods have, but for those where nobody has the structure."""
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
