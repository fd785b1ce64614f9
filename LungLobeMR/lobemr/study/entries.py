"""`Entry`: a case as it stands in a study's folder, and the index that lists them all."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from lobemr.datasets.batch_folder import CASES, MARKER, MARKER_FORMAT, read_index, read_outcome
from lobemr.datasets.cases import Case
from lobemr.storage.json_format import Record

UNFINISHED = "The batch has not reached this exam yet."
# What the index keeps of a case. Paths are not among it, as they may name a patient.
_SHOWN = ("name", "subject", "visit", "date", "columns", "line")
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
    def stored(self) -> Record:
        """What the case's folder says of itself, unless it was made for another exam."""
        outcome = read_outcome(self.folder)
        return outcome if self.source in ("", outcome.get("source")) else {}

    @property
    def outcome(self) -> Record:
        """What was measured. A failed case has that only if its exam was out of reach."""
        return {} if self.failure and self.source else self.stored

    @property
    def measured(self) -> bool:
        return bool(self.outcome.get("rows"))

    @property
    def earlier_run(self) -> bool:
        return bool(self.failure) and self.measured

    @property
    def edited(self) -> bool:
        return bool(self.outcome.get("edited"))

    @property
    def reviewed(self) -> bool:
        return bool(self.outcome.get("reviewed"))

    @property
    def excluded(self) -> str:
        """The reason that a reader gave; empty unless the case is excluded."""
        return self.stored.get("review", {}).get("excluded", "")

    @property
    def reader(self) -> str:
        """Who excluded or reviewed the case."""
        return self.stored["review"]["by"] if self.excluded else self.outcome.get("reader", "")

    @property
    def counts(self) -> bool:
        """Whether its numbers go into the study."""
        return self.measured and not self.excluded

    @property
    def flags(self) -> str:
        return self.outcome["rows"][0]["flags"] if self.measured else "failed"

    @property
    def confidence(self) -> float | None:
        """That of the least sure lobe."""
        rows = self.outcome.get("rows", ())
        return min((row["confidence"] for row in rows if row["confidence"]), default=None)

    def lobe_numbers(self) -> dict[str, Record]:
        """Return the row of each lobe: with function where that was measured, else its volume."""
        with_function = [row for row in self.outcome.get("function_rows", ()) if row.get("lobe")]
        return {row["lobe"]: row for row in with_function or self.outcome.get("rows", ())}


def doubtful_first(entries: Sequence[Entry]) -> list[Entry]:
    """Sort cases into the order for reviewing: failures, then by doubt, then those dealt with."""

    def rank(entry: Entry) -> tuple[bool, bool, bool, float]:
        doubt = entry.outcome.get("doubt", 0)
        return bool(entry.excluded), entry.reviewed, not entry.failure, -doubt

    return sorted(entries, key=rank)


def write_index(output: Path, entries: Sequence[Entry], model_folders: Sequence[Path]) -> None:
    cases = [
        {key: getattr(entry.case, key) for key in _SHOWN}
        | {key: getattr(entry, key) for key in _STATE}
        for entry in entries
    ]
    models = [str(path.absolute() if path.exists() else path) for path in model_folders]
    MARKER_FORMAT.write(output / MARKER, {"models": models, "cases": cases})


def read_entries(output: Path) -> list[Entry]:
    """Read the cases of a study's last run, with what has been done to them since."""
    return [make_entry(output, listed) for listed in read_index(output)]


def make_entry(output: Path, listed: Record) -> Entry:
    case = Case(path=Path(), **{key: listed[key] for key in _SHOWN if key in listed})
    entry = Entry(case, output, **{key: listed[key] for key in _STATE})
    # A running batch may have finished it by now, or a reader may have drawn its lobes.
    if entry.failure and entry.failure in (UNFINISHED, entry.stored.get("mended")):
        return replace(entry, failure="") if entry.stored.get("rows") else entry
    return entry


def tally(entries: Sequence[Entry]) -> str:
    failed = sum(bool(entry.failure) for entry in entries)
    flagged = sum(bool(entry.flags) for entry in entries if not entry.failure)
    counts = {
        "With ventilation and perfusion": sum(bool(e.outcome.get("has_maps")) for e in entries),
        "Reviewed": sum(entry.reviewed for entry in entries),
        "Excluded": sum(bool(entry.excluded) for entry in entries),
        "Failed cases that keep an earlier run's rows": sum(e.earlier_run for e in entries),
    }
    total = len(entries)
    return f"Segmented {total - failed} of {total}; {flagged} flagged, {failed} failed." + "".join(
        f" {what}: {count}." for what, count in counts.items() if count
    )
