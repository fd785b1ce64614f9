"""`Manifest`: analysis.json, which says what an exam's folder holds and what a reader decided."""

import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from lobemr.analysis.decisions import Review
from lobemr.analysis.exam_numbers import Numbers
from lobemr.analysis.facts import ExamFacts, fingerprint
from lobemr.analysis.request import Request
from lobemr.datasets.batch_folder import MANIFEST_FORMAT
from lobemr.storage.json_format import Record
from lobemr.version import VERSION


@dataclass(frozen=True)
class Manifest:
    """The fields up to `made_from` are those of `Analysis`."""

    review: Review = field(default_factory=Review)
    facts: ExamFacts = field(default_factory=ExamFacts)
    request: Request = field(default_factory=lambda: Request().fulfilled())
    no_maps: str = ""
    made_from: dict[str, str] = field(default_factory=dict)
    # By name: the map's "record", and the "files" of its volumes.
    other_maps: dict[str, Record] = field(default_factory=dict)
    # None where there are no lobes.
    numbers: Numbers | None = None
    # The hash of each file as it was written: those that the analysis is read from, and those
    # that are drawn from it.
    files: dict[str, str] = field(default_factory=dict)
    drawn_files: dict[str, str] = field(default_factory=dict)
    # A digest of the numbers and `files`, and of what the report and the DICOM were drawn for.
    state: str = ""
    report_for: str = ""
    dicom_for: str = ""
    # Once asked for, DICOM is kept up to date, so that nothing outdated is sent to a PACS.
    wants_dicom: bool = False

    def with_state(self) -> "Manifest":
        content = [asdict(self.facts), self.numbers and asdict(self.numbers), self.files]
        return replace(self, state=fingerprint(json.dumps(content, sort_keys=True), VERSION))

    def write(self, path: Path) -> None:
        parts: Record = {"review": self.review.to_record(), "request": self.request.to_record()}
        parts |= {"facts": asdict(self.facts), "numbers": self.numbers and asdict(self.numbers)}
        MANIFEST_FORMAT.write(path, {"lobemr_version": VERSION} | vars(self) | parts)

    @classmethod
    def from_record(cls, record: Record) -> "Manifest":
        parts: dict[str, Any] = {key: record[key] for key in cls.__dataclass_fields__}
        parts["review"] = Review.from_record(record["review"])
        parts["facts"] = ExamFacts.from_record(record["facts"])
        parts["request"] = Request.from_record(record["request"])
        parts["numbers"] = record["numbers"] and Numbers.from_record(record["numbers"])
        return cls(**parts)
