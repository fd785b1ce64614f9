"""`Review`: what a reader decided about an exam, beside what they drew."""

from dataclasses import asdict, dataclass

from lobemr.analysis.request import declared_to_record
from lobemr.anatomy.anatomy import Declared
from lobemr.storage.json_format import Record


@dataclass(frozen=True)
class Review:
    """Who corrected or accepted the lobes is told by their `Result`, as it goes with each edit."""

    # The reason for taking the exam out of its study, and who gave it.
    excluded: str = ""
    excluded_by: str = ""
    # Each overrules the request's from then on. None leaves it to the request.
    declared: Declared | None = None
    skip_slices: tuple[int, ...] | None = None
    # The failure of a batch that the reader put right by drawing the lobes.
    resolved: str = ""

    @property
    def holds_work(self) -> bool:
        return bool(self.excluded) or self.declared is not None or self.skip_slices is not None

    def to_record(self) -> Record:
        return asdict(self) | {"declared": self.declared and declared_to_record(self.declared)}

    @classmethod
    def from_record(cls, record: Record) -> "Review":
        declared, skipped = record.get("declared"), record.get("skip_slices")
        parsed: Record = {
            "declared": declared and Declared.parse(**declared),
            "skip_slices": None if skipped is None else tuple(skipped),
        }
        return cls(**record | parsed)
