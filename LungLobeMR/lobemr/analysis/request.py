"""`Request`: every option of an analysis, whichever way the exam comes in."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from lobemr.analysis.function_table import check_rule
from lobemr.analysis.other_maps import MapSource
from lobemr.anatomy.anatomy import NOTHING_DECLARED, Declared
from lobemr.errors import InputError
from lobemr.exams.assembly import Frames
from lobemr.exams.series_option import Series
from lobemr.functional.defects import DEFAULT_RULE, DefectRule
from lobemr.functional.exam_maps import DEFAULT_SETTINGS, Settings
from lobemr.images.volume import Volume
from lobemr.results.result import Result
from lobemr.segmentation.models import Models
from lobemr.storage.json_format import Record


@dataclass(frozen=True)
class Request:
    # Which part of an exam's files is meant: see `read_exam`.
    frames: Frames = None
    series: Series = None
    files: tuple[Path, ...] = field(default=(), repr=False)

    # Corrected lobes in place of segmenting, or a lung mask to divide into lobes.
    lobes: Path | Result | None = field(default=None, repr=False)
    lung_mask: Path | Volume | None = field(default=None, repr=False)
    # Keeps the previous analysis's lobes, however they were made, unless the anatomy changes.
    keep_lobes: bool = False
    lung_only: bool = False
    declared: Declared = NOTHING_DECLARED
    models: Models | tuple[Path, ...] = ()

    # None maps no time series, but keeps the previous maps for as long as their lobes stay.
    function: Settings | None = DEFAULT_SETTINGS
    # Refuses an exam that cannot be mapped, which otherwise keeps its lobes and says why.
    needs_maps: bool = False
    rule: DefectRule = DEFAULT_RULE
    # Maps that were made elsewhere, by name. None keeps those of the previous analysis.
    other_maps: Mapping[str, MapSource] | None = field(default=None, repr=False)
    # Whether a batch aligns its list's maps to the lobes.
    register: bool = True

    def __post_init__(self) -> None:
        if self.lobes is not None and self.lung_mask is not None:
            raise InputError("Give either lobes or a lung mask, not both.")
        check_rule(self.rule)

    def fulfilled(self) -> "Request":
        """Return the request that changes nothing in this one's result. It names no exam's file."""
        models = () if isinstance(self.models, Models) else self.models
        gone: dict[str, Any] = dict.fromkeys(("frames", "lobes", "lung_mask", "other_maps"))
        return replace(self, **gone, files=(), keep_lobes=True, needs_maps=False, models=models)

    def to_record(self) -> Record:
        return {
            "lung_only": self.lung_only,
            "declared": declared_to_record(self.declared),
            "function": self.function and asdict(self.function),
            "rule": self.rule.to_record(),
        }

    @classmethod
    def from_record(cls, record: Record) -> "Request":
        return cls(
            keep_lobes=True,
            lung_only=record["lung_only"],
            declared=Declared.parse(**record["declared"]),
            function=record["function"] and Settings(**record["function"]),
            rule=DefectRule.from_record(record["rule"]),
        )


def declared_to_record(declared: Declared) -> Record:
    """Return the keywords from which `Declared.parse` makes it again."""
    return {"situs": declared.situs, "absent": sorted(declared.absent)}
