"""`Entry`: a case as it stands in a study's folder, and the index that lists them all."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from lobemr.analysis.exam_manifest import Manifest
from lobemr.analysis.exam_numbers import Numbers
from lobemr.analysis.folder import read_manifest
from lobemr.datasets.batch_folder import CASES, INDEX, INDEX_FORMAT, OLDER_INDEX, read_index
from lobemr.datasets.cases import Case
from lobemr.errors import InputError
from lobemr.results.flags import flag_codes
from lobemr.storage.json_format import Record

UNFINISHED = "The batch has not reached this exam yet."
ARRIVING = "Its files are still arriving, so it is left for the next run."
# What the index keeps of a case. Paths are not among it, as they may name a patient.
_SHOWN = ("name", "subject", "visit", "date", "columns", "line", "excluded")
_STATE = ("source", "failure", "reached")


@dataclass(frozen=True)
class Entry:
    case: Case
    output: Path
    # The digest of its exam's content, as it was when last in reach. Empty if it never was.
    source: str = ""
    # Why the last run gave no result.
    failure: str = ""
    reached: bool = True
    resumed: bool = False

    @property
    def folder(self) -> Path:
        return self.output / CASES / self.case.folder_name

    @cached_property
    def stored(self) -> Manifest | None:
        """What the case's folder says of itself, unless it was made for another exam."""
        # A damaged manifest is reported in the case's own turn.
        with suppress(InputError):
            manifest = read_manifest(self.folder)
            # In a new study, an exam's digest is first known when its turn has come.
            is_new = self.reached and not self.source
            if manifest and (is_new or self.source == manifest.facts.source):
                return manifest
        return None

    @property
    def numbers(self) -> Numbers | None:
        """What was measured. A failed case has that only if its exam was out of reach."""
        withheld = self.failure if self.reached else not self.source
        return None if withheld or not self.stored else self.stored.numbers

    @property
    def earlier_run(self) -> bool:
        return bool(self.failure and self.numbers)

    @property
    def edited(self) -> bool:
        return bool(self.numbers and self.numbers.edited)

    @property
    def reviewed(self) -> bool:
        return bool(self.numbers and self.numbers.reviewed)

    @property
    def excluded(self) -> str:
        """The reason that a reader or the list gave; empty unless the case is excluded."""
        return (self.stored and self.stored.review.excluded) or self.case.excluded

    @property
    def reader(self) -> str:
        """Who excluded or reviewed the case."""
        if self.stored and self.stored.review.excluded:
            return self.stored.review.excluded_by
        return self.numbers.reader if self.numbers else ""

    @property
    def counted(self) -> Numbers | None:
        """Its numbers, if they go into the study."""
        return None if self.excluded else self.numbers

    @property
    def flags(self) -> str:
        return flag_codes(self.numbers.flags) if self.numbers else "failed"

    @property
    def quality(self) -> str:
        return self.numbers.quality if self.numbers else ""

    @property
    def confidence(self) -> float | None:
        """That of the least sure lobe."""
        rows = self.numbers.lobe_rows if self.numbers else ()
        return min((row["confidence"] for row in rows if row["confidence"]), default=None)


def uncertain_first(entries: Sequence[Entry]) -> list[Entry]:
    """Sort cases for reviewing: failures, then by uncertainty, then those dealt with."""

    def rank(entry: Entry) -> tuple[bool, bool, bool, float]:
        uncertainty = entry.numbers.uncertainty if entry.numbers else 0
        return bool(entry.excluded), entry.reviewed, not entry.failure, -uncertainty

    return sorted(entries, key=rank)


def write_index(
    output: Path, entries: Sequence[Entry], model_folders: Sequence[Path], controls: str = ""
) -> None:
    cases = [
        {key: getattr(entry.case, key) for key in _SHOWN}
        | {key: getattr(entry, key) for key in _STATE}
        for entry in entries
    ]
    models = [str(path.absolute() if path.exists() else path) for path in model_folders]
    INDEX_FORMAT.write(output / INDEX, {"models": models, "controls": controls, "cases": cases})
    (output / OLDER_INDEX).unlink(missing_ok=True)


def read_entries(output: Path) -> list[Entry]:
    """Read the cases of a study's last run, with what has been done to them since."""
    return [make_entry(output, listed) for listed in read_index(output)]


def make_entry(output: Path, listed: Record) -> Entry:
    case = Case(path=Path(), **{key: listed[key] for key in _SHOWN if key in listed})
    entry = Entry(case, output, **{key: listed[key] for key in _STATE if key in listed})
    if not (entry.failure and entry.stored):
        return entry
    # A running batch may have finished it by now, or a reader may have drawn its lobes.
    if entry.failure in (UNFINISHED, entry.stored.review.resolved):
        return replace(entry, failure="") if entry.stored.numbers else entry
    if not entry.source and "reached" not in listed:
        # This is how version 2 of the index marked an exam that was out of reach.
        return replace(entry, source=entry.stored.facts.source, reached=False)
    return entry


def tally(entries: Sequence[Entry]) -> str:
    arriving = sum(entry.failure == ARRIVING for entry in entries)
    failed = sum(bool(entry.failure) for entry in entries) - arriving
    flagged = sum(bool(entry.flags) for entry in entries if not entry.failure)
    counts = {
        "With ventilation and perfusion": sum(
            bool(e.numbers and e.numbers.has_maps) for e in entries
        ),
        "Reviewed": sum(entry.reviewed for entry in entries),
        "Excluded": sum(bool(entry.excluded) for entry in entries),
        "Failed cases that keep an earlier run's rows": sum(e.earlier_run for e in entries),
        "Still arriving": arriving,
    }
    total = len(entries) - arriving
    return f"Segmented {total - failed} of {total}; {flagged} flagged, {failed} failed." + "".join(
        f" {what}: {count}." for what, count in counts.items() if count
    )
