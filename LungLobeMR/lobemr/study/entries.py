"""`Entry`: a case as it stands in a study's folder, and the index that lists them all."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from lobemr.datasets.batch_folder import CASES, MARKER, MARKER_FORMAT, read_index, read_outcome
from lobemr.datasets.cases import Case
from lobemr.storage.json_format import Record

# What the index keeps of a case. Paths are not among it, as they may name a patient.
_SHOWN = ("name", "subject", "visit", "date", "columns")
_STATE = ("source", "failure")


@dataclass(frozen=True)
class Entry:
    case: Case
    output: Path
    # The digest of its exam's content; empty where the exam could not be reached.
    source: str = ""
    # Why the last run gave no result.
    failure: str = ""
    resumed: bool = False

    @property
    def folder(self) -> Path:
        return self.output / CASES / self.case.folder_name

    @cached_property
    def outcome(self) -> Record:
        """What was measured. A failed case has that only if its exam was out of reach."""
        return {} if self.failure and self.source else read_outcome(self.folder)

    @property
    def measured(self) -> bool:
        return bool(self.outcome.get("rows"))

    @property
    def earlier_run(self) -> bool:
        return bool(self.failure) and self.measured

    @property
    def flags(self) -> str:
        return self.outcome["rows"][0]["flags"] if self.measured else "failed"

    @property
    def confidence(self) -> float | None:
        """That of the least sure lobe."""
        rows = self.outcome.get("rows", ())
        return min((row["confidence"] for row in rows if row["confidence"]), default=None)


def doubtful_first(entries: Sequence[Entry]) -> list[Entry]:
    return sorted(entries, key=lambda entry: (not entry.failure, -entry.outcome.get("doubt", 0)))


def write_index(output: Path, entries: Sequence[Entry]) -> None:
    cases = [
        {key: getattr(entry.case, key) for key in _SHOWN}
        | {key: getattr(entry, key) for key in _STATE}
        for entry in entries
    ]
    MARKER_FORMAT.write(output / MARKER, {"cases": cases})


def read_entries(output: Path) -> list[Entry]:
    return [
        Entry(
            Case(path=Path(), **{key: each[key] for key in _SHOWN}),
            output,
            **{key: each[key] for key in _STATE},
        )
        for each in read_index(output)
    ]


def tally(entries: Sequence[Entry]) -> str:
    failed = sum(bool(entry.failure) for entry in entries)
    flagged = sum(bool(entry.flags) for entry in entries if not entry.failure)
    total, earlier = len(entries), sum(entry.earlier_run for entry in entries)
    counts = f"Segmented {total - failed} of {total}; {flagged} flagged, {failed} failed."
    return counts + f" Failed cases that keep an earlier run's rows: {earlier}." * bool(earlier)
