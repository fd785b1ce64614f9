"""Maps that were made elsewhere: reading them once, and measuring them after every edit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from lobemr.analysis.function_table import FunctionSummary
from lobemr.analysis.quantify import find_defects, quantify
from lobemr.errors import InputError
from lobemr.exams.reading import read_map
from lobemr.functional.defects import DefectRule
from lobemr.images.volume import Volume
from lobemr.results.result import Result
from lobemr.storage.json_format import Record


@dataclass(frozen=True)
class MapSource:
    values: Path | Volume = field(repr=False)
    # The image that was taken with the map.
    anatomy: Path | Volume | None = field(default=None, repr=False)
    # Whether it is no map, but an image of the same lungs after breathing out.
    expiration: bool = False
    register: bool = True


@dataclass(frozen=True, eq=False)
class OtherMap:
    # Stored in the exam's folder, each with its key after the map's name. The map itself has "".
    volumes: Mapping[str, Volume] = field(default_factory=dict)
    unit: str = ""
    notes: str = ""
    # Why it cannot be measured.
    problem: str = ""

    @property
    def values(self) -> Volume | None:
        return self.volumes.get("")

    def to_record(self) -> Record:
        return {"unit": self.unit, "notes": self.notes, "problem": self.problem}

    @classmethod
    def from_record(cls, record: Record, volumes: Mapping[str, Volume]) -> "OtherMap":
        return cls(volumes, **record)


class MeasuredMap(NamedTuple):
    """A map's rows, with what to draw. `rule` says in words what a defect is."""

    title: str
    rows: Sequence[Record]
    values: Volume | None = None
    defects: Volume | None = None
    rule: str = ""


def read_other_map(source: MapSource, segmentation: Result) -> OtherMap:
    """Read a map for the exam of `segmentation`. Raises InputError if it cannot be used."""
    if isinstance(source.values, Volume):
        return OtherMap({"": source.values})
    exam = read_map(source.values)
    return OtherMap({"": exam.stack}, exam.unit, " ".join(exam.notes))


def measure_other_map(
    name: str,
    other: OtherMap,
    lobes: Result,
    exam_rule: DefectRule,
    summary: FunctionSummary | None,
) -> MeasuredMap:
    """Measure a map within the lobes. One that cannot be measured has one row, with the reason."""
    # Thresholds in the units of ventilation and perfusion mean nothing in another map.
    rule = None if exam_rule.limits else exam_rule
    try:
        if (values := other.values) is None:
            raise InputError(other.problem)
        rows = quantify(lobes.labels, lobes.anatomy, {name: values}, rule, lobes.flags)
    except InputError as error:
        return MeasuredMap(name, [{"map": name, "notes": f"Not measured: {error}"}])
    for row in rows:
        row |= {"unit": other.unit, "notes": f"{other.notes} {row['notes']}".strip()}
    if rule is None:
        return MeasuredMap(name, rows, values)
    return MeasuredMap(
        name, rows, values, find_defects(lobes.labels, values, rule), rule.describe()
    )
