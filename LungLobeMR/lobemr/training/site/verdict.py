"""Whether fine-tuning helped: whole exams, segmented with the models from before and after."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np

from lobemr.errors import InputError
from lobemr.evaluation.metrics import dice
from lobemr.segmentation.models import Models, load_models
from lobemr.segmentation.pipeline import segment_volume
from lobemr.tables.csv_writing import Cell, write_csv
from lobemr.training.site.cohort import Cohort, Say
from lobemr.training.site.exams import Labelled

COMPARISON = "comparison.csv"
# A change in mean Dice that is too small to matter.
_SAME = 0.002
_FEW_PEOPLE = 5


@dataclass(frozen=True)
class Verdict:
    better: bool
    text: str


def judge_models(
    before: Sequence[Path], after: Sequence[Path], cohorts: Sequence[Cohort], run: Path, say: Say
) -> Verdict:
    """Score the exams that no stage learnt from, and write their scores to the run's folder."""
    learnt = {exam.case.subject for cohort in cohorts for exam in cohort.of_use("train")}
    by_detail = sorted(cohorts, key=lambda cohort: not cohort.exams[0].with_lobes)
    unseen = ([e for e in each.exams if e.case.subject not in learnt] for each in by_detail)
    if not (exams := next(filter(None, unseen), [])):
        return Verdict(False, "Every exam was learnt from, so none can show whether that helped.")
    tests = [exam for exam in exams if exam.case.use == "test"]
    exams = tests or exams
    old, new = load_models(before), load_models(after)
    scores = []
    for number, exam in enumerate(exams, 1):
        say(f"Comparing the models on exam {number} of {len(exams)}")
        labelled = exam.read()
        scores.append([_score(labelled, models, exam.with_lobes) for models in (old, new)])
    rows: list[dict[str, Cell]] = [
        {"case": exam.case.name, "use": exam.case.use, "dice_before": first, "dice_after": second}
        for exam, (first, second) in zip(exams, scores, strict=True)
    ]
    write_csv(run / COMPARISON, list(rows[0]), rows)
    people = len({exam.case.subject for exam in exams})
    return word_verdict(scores, people, "lobes" if exams[0].with_lobes else "lung", bool(tests))


def word_verdict(scores: list[list[float]], people: int, part: str, tested: bool) -> Verdict:
    """Put each exam's Dice before and after into plain words."""
    before, after = np.mean(scores, axis=0)
    gain, wins = after - before, sum(new > old for old, new in scores)
    if gain > _SAME:
        text = f"The new model is better: it makes {gain / (1 - before):.0%} less error."
    else:
        word = "worse" if gain < -_SAME else "no better"
        text = f"The new model is {word}. Keep the one that it started from."
    text += (
        f" Mean Dice of the {part} went from {before:.3f} to {after:.3f}, and rose in {wins} of "
        f"{len(scores)} exams that it did not learn from."
    )
    if not tested:
        text += " These exams also chose the step to keep, which flatters it a little."
    if people < _FEW_PEOPLE:
        text += f" They are of only {people} {'person' if people == 1 else 'people'}."
    return Verdict(gain > _SAME, text)


def _score(exam: Labelled, models: Models, with_lobes: bool) -> float:
    """Return the mean Dice of the lobes, or the lung's, with no outline given. A refusal is 0."""
    try:
        found = segment_volume(exam.image, lung_only=not with_lobes, situs="usual", models=models)
    except InputError:
        return 0.0
    if not with_lobes:
        return dice(exam.labels, found.labels.voxels)
    drawn = np.unique(exam.labels[exam.labels > 0])
    return fmean(dice(exam.labels == label, found.labels.voxels == label) for label in drawn)
