"""All that is shown of one result: its analysis, its name, and the visit before."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import slicer

from lobemr.analysis.analysis import Analysis
from lobemr.analysis.context import Context
from lobemr.analysis.request import Request
from lobemr.analysis.visit_change import compare_numbers
from lobemr.errors import InputError
from LungLobeMRLib.logic.derived_nodes import name_place
from LungLobeMRLib.logic.exam_nodes import case_of, date_of, exam_of, patient_of, results_in
from LungLobeMRLib.logic.node_analysis import analysis_of, refresh

# The role by which a result refers to one that the user chose as its last visit. It is no part
# of that exam, and so lacks the dot of the other roles.
LAST_VISIT = "LungLobeMRLastVisit"


class Visit(NamedTuple):
    analysis: Analysis
    date: str
    name: str


@dataclass(frozen=True)
class ExamState:
    node: slicer.vtkMRMLSegmentationNode = None
    # None while the segments cannot be measured, for the reason in `problem`.
    analysis: Analysis | None = None
    problem: str = ""
    context: Context = field(default_factory=Context)
    last: Visit | None = None
    place: object = None

    @property
    def request(self) -> Request | None:
        return self.analysis.request if self.analysis else None


# What a study knows of each of its cases that is in the scene.
from_study: dict[slicer.vtkMRMLSegmentationNode, tuple[Context, Visit | None]] = {}


def state_of(node: slicer.vtkMRMLSegmentationNode | None) -> ExamState:
    """Bring a result up to date with its segments, and gather what there is to show of it."""
    if node is None:
        return ExamState()
    if isinstance(analysis := refresh(node), str):
        return ExamState(node, problem=analysis)
    exam = exam_of(node)
    context, last = from_study.get(node) or (
        Context(case_of(exam), date=date_of(exam)),
        _find_last_visit(node),
    )
    # Both visits share one colour scale.
    spans = [context.colour_ranges, analysis.colour_ranges]
    spans += [last.analysis.colour_ranges] if last else []
    ranges = {}
    for name in analysis.colour_ranges:
        lows, highs = zip(*(each[name] for each in spans if name in each), strict=True)
        ranges[name] = min(lows), max(highs)
    changes = []
    if last:
        rows = compare_numbers(last.analysis.numbers, analysis.numbers)
        changes = [row | {"previous_visit": last.name, "previous_date": last.date} for row in rows]
    context = replace(context, colour_ranges=ranges, changes=changes)
    return ExamState(node, analysis, "", context, last, name_place(node, analysis))


def link_last_visit(
    node: slicer.vtkMRMLSegmentationNode, earlier: slicer.vtkMRMLSegmentationNode
) -> None:
    """Take the user's word for the last visit, unless the IDs or the dates speak against it."""
    exams = exam_of(node), exam_of(earlier)
    if len({*map(patient_of, exams)} - {""}) > 1:
        raise InputError("That exam has another patient ID. Choose this patient's last visit.")
    if analysis_of(node).facts.is_same_exam(analysis_of(earlier).facts):
        raise InputError("That is this very exam. Choose the folder of the visit before.")
    if all(dates := [*map(date_of, exams)]) and dates[1] > dates[0]:
        raise InputError("That exam is the later one. Open it, and choose this as its last visit.")
    node.SetNodeReferenceID(LAST_VISIT, earlier.GetID())


def _find_last_visit(node: slicer.vtkMRMLSegmentationNode) -> Visit | None:
    """Find the result that the user chose, or else the same patient's latest one before."""
    exam, chosen = exam_of(node), node.GetNodeReference(LAST_VISIT)
    patient, date = patient_of(exam), date_of(exam)
    earlier = [
        each
        for each in reversed(results_in(node.GetScene()))
        if patient and patient_of(exam_of(each)) == patient and "" < date_of(exam_of(each)) < date
    ]
    chosen = chosen or max(earlier, key=lambda each: date_of(exam_of(each)), default=None)
    if chosen is None or isinstance(analysis := refresh(chosen), str):
        return None
    other = exam_of(chosen)
    return Visit(analysis, date_of(other), case_of(other))
