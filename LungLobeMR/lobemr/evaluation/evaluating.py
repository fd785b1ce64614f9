"""What is to be compared, from files or from a scene, and comparing all of it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from lobemr.anatomy.anatomy import NOTHING_DECLARED, Declared
from lobemr.anatomy.structures import WHOLE_LUNG, Structure
from lobemr.errors import InputError
from lobemr.evaluation.comparison import Comparison, Score, compare
from lobemr.evaluation.lobe_masks import STRUCTURES, Masks

ALL_CASES = "all cases"
NO_GROUP = "no group"


class Readers(NamedTuple):
    """They read one case's masks when needed, so a cohort is never in memory at once."""

    reference: Callable[[], Masks]
    predictions: dict[str, Callable[[], Masks]]
    declared: Declared = NOTHING_DECLARED


class LeftOut(NamedTuple):
    """A case that was not scored. `method` is empty if that holds for all methods."""

    case: str
    method: str
    reason: str
    refused: bool = False


@dataclass(frozen=True)
class Study:
    methods: tuple[str, ...]
    cases: dict[str, Readers]
    left_out: tuple[LeftOut, ...] = ()
    groups: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Evaluation:
    """The scores of a study. `comparisons` is keyed by method, then by case."""

    study: Study
    comparisons: dict[str, dict[str, Comparison]]
    left_out: tuple[LeftOut, ...]
    consensus: bool

    @property
    def cases(self) -> list[str]:
        by_method = self.comparisons.values()
        return [case for case in self.study.cases if any(case in each for each in by_method)]

    @property
    def structures(self) -> list[Structure]:
        return [each for each in STRUCTURES if self.methods_with(each)]

    @property
    def groups(self) -> list[str]:
        """In the order of the groups file, with NO_GROUP last."""
        found = set(map(self.group_of, self.cases))
        order = dict.fromkeys([*self.study.groups.values(), NO_GROUP])
        return [group for group in order if group in found] if self.study.groups else []

    def group_of(self, case: str) -> str:
        return self.study.groups.get(case, NO_GROUP)

    def methods_with(self, structure: Structure) -> list[str]:
        return [method for method in self.comparisons if self.scores(method, structure)]

    def scores(
        self, method: str, structure: Structure, group: str = ALL_CASES, *, absent: bool = False
    ) -> dict[str, Score]:
        """Return the scores by case. Those of an absent structure come only with `absent`."""
        return {
            case: score
            for case, comparison in self.comparisons[method].items()
            if (score := comparison.scores.get(structure))
            and (absent or not score.absent)
            and group in (ALL_CASES, self.group_of(case))
        }

    def values(
        self, method: str, structure: Structure, metric: str, group: str = ALL_CASES
    ) -> list[float]:
        return [score.metrics[metric] for score in self.scores(method, structure, group).values()]


def evaluate(
    study: Study,
    *,
    consensus: bool = False,
    slice_plane: str | None = None,
    progress: Callable[[float, str], None] | None = None,
) -> Evaluation:
    """Score every case. Refused ones are listed; if they are all there is, it is an error."""
    comparisons: dict[str, dict[str, Comparison]] = {method: {} for method in study.methods}
    refused: list[LeftOut] = []
    for done, (name, case) in enumerate(study.cases.items()):
        if progress:
            progress(done / len(study.cases), f"Case {done + 1} of {len(study.cases)}")
        for method, outcome in _compare_case(case, consensus, slice_plane):
            if isinstance(outcome, InputError):
                refused.append(LeftOut(name, method, str(outcome), refused=True))
            else:
                comparisons[method][name] = outcome
    if refused and (len(study.cases) == 1 or not any(comparisons.values())):
        first = refused[0]
        raise InputError(f"{first.case}, {first.method or 'reference'}: {first.reason}")
    scored = {method: _as_attempted(found) for method, found in comparisons.items()}
    return Evaluation(study, scored, (*study.left_out, *refused), consensus)


def _compare_case(
    case: Readers, consensus: bool, slice_plane: str | None
) -> Iterator[tuple[str, Comparison | InputError]]:
    """Yield each method's comparison or refusal. That of the reference has no method."""
    try:
        reference = case.reference()
    except InputError as error:
        yield "", error
        return
    score = partial(compare, consensus=consensus, slice_plane=slice_plane, declared=case.declared)
    for method, prediction in case.predictions.items():
        try:
            yield method, score(reference, prediction())
        except InputError as error:
            yield method, error


def number_repeats(names: list[str]) -> list[str]:
    """Add a number to each repeated name."""
    taken: list[str] = []
    for name in names:
        choices = [name, *(f"{name} ({number + 2})" for number in range(len(taken)))]
        taken.append(next(choice for choice in choices if choice not in taken))
    return taken


def _as_attempted(comparisons: dict[str, Comparison]) -> dict[str, Comparison]:
    """Drop the lobe scores of a method that only ever gives lungs."""
    contents = {each.prediction_content for each in comparisons.values()}
    if "lobes" in contents or "lungs" not in contents:
        return comparisons
    return {
        case: replace(each, scores={WHOLE_LUNG: each.scores[WHOLE_LUNG]})
        for case, each in comparisons.items()
    }
