"""The rows of summary.csv: means, paired changes, differences between groups, and correlations."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations

import numpy as np

from lobemr.storage.json_format import Record
from lobemr.study.trial_data import ALL, LUNG, NO_GROUP, Sample, Trial, When
from lobemr.tables.statistics import holm, mann_whitney, mean_with_interval, spearman, wilcoxon

SUMMARY_COLUMNS = (
    *("statistic", "measure", "lobe", "visit", "since", "group", "versus", "n", "n_versus"),
    *("estimate", "ci_low", "ci_high", "sd", "median", "q1", "q3"),
    *("p", "p_holm", "p_rank", "p_rank_holm"),
)
# With more, `group` is a site or a genotype, and hundreds of pairs would answer no question.
MOST_GROUPS_COMPARED = 6


def summarize_trial(trial: Trial) -> list[Record]:
    """Give every statistic of every measure and region, at each visit and for each change."""
    rows = [
        {"measure": measure, "lobe": region, **when._asdict(), **row}
        for measure in trial.titles
        for when in trial.times
        for region in trial.regions(measure)
        for row in _analyse(trial, measure, region, when)
    ]
    _correct(rows, "p")
    _correct(rows, "p_rank")
    return rows


def _analyse(trial: Trial, measure: str, region: str, when: When) -> Iterator[Record]:
    sample = trial.sample(measure, region, when)
    samples = {group: own for group in trial.groups if (own := trial.within(sample, group))}
    for group, own in samples.items():
        values = _array(own)
        row = {"statistic": "change" if when.since else "mean", "group": group, **_estimate(values)}
        row["q1"], row["median"], row["q3"] = np.percentile(values, [25, 50, 75]).tolist()
        row["sd"] = float(values.std(ddof=1)) if len(values) > 1 else None
        if not when.since:
            row["p"] = None
        elif len(values) > 1:
            row["p_rank"] = wilcoxon(values, np.zeros(len(values))).p
        yield row
    tested = [group for group in samples if group != NO_GROUP]
    if len(trial.groups) > MOST_GROUPS_COMPARED:
        tested = []
    for versus, group in combinations(tested, 2):
        pair = _array(samples[group]), _array(samples[versus])
        row = {"statistic": "difference", "group": group, "versus": versus, **_estimate(*pair)}
        rank = mann_whitney(*pair).p if min(map(len, pair)) > 1 else None
        yield row | {"n_versus": len(pair[1]), "p_rank": rank}
    for column in trial.listed:
        listed = trial.sample(measure, region, when, column)
        for group in dict.fromkeys([ALL, *tested]):
            own = listed if group == ALL else trial.within(listed, group)
            if found := spearman(_array(own), np.array([sample[subject] for subject in own])):
                row = {"statistic": "correlation", "group": group, "versus": column, "n": len(own)}
                yield row | {"estimate": found.statistic, "p": found.p}


def _array(sample: Sample) -> np.ndarray:
    # Rounding in a subtraction must not break a tie.
    return np.round(list(sample.values()), 10)


def _estimate(*samples: np.ndarray) -> Record:
    numbers = mean_with_interval(*samples)
    row = dict(zip(("estimate", "ci_low", "ci_high", "p"), numbers, strict=True))
    return {"n": len(samples[0]), **row}


def _correct(rows: list[Record], column: str) -> None:
    """Correct each test for the lobes and, between groups, for the pairs of groups."""
    families = defaultdict(list)
    for row in rows:
        if row.get(column) is not None:
            whose = () if row["statistic"] == "difference" else (row["group"], row.get("versus"))
            what = (row[key] for key in ("statistic", "measure", "visit", "since"))
            families[*what, *whose, row["lobe"] == LUNG].append(row)
    for family in families.values():
        for row, p in zip(family, holm([row[column] for row in family]), strict=True):
            row[f"{column}_holm"] = p
